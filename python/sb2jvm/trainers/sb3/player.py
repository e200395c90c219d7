"""A Stable-Baselines3 model in this process, as a player."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sb2jvm.checking.edge_cases import rows_with_layout
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.live_torch import EvalMode, evaluating
from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.checking.stock_modules import is_as_built
from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.live_player import Decision, LivePlayer, Situation
from sb2jvm.trainers.sb3 import policies
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import counted_from_zero
from sb2jvm.trainers.sb3.probe.outputs import Outputs
from sb2jvm.wrappers.live import Wrapped
from sb2jvm.wrappers.tracing import heads

_BATCH_TOLERANCE = 1e-3
_TRACED = "The network is not the one that the trainer builds from its settings, so it was traced as it runs."


@contextmanager
def playing(model: Any, checkpoint: Checkpoint, wrapped: Wrapped) -> Iterator[LivePlayer]:
    """`model` is an algorithm, or a policy alone."""
    policy = getattr(model, "policy", model)
    network = getattr(policy, "_orig_mod", policy)  # A compiled policy holds the real one.
    is_stock = is_as_built(network, _own_activations(network))
    if not is_stock:
        wrapped.refuse_changing_input(network)
    wrapped = replace(
        wrapped,
        observation_space=_as_counted(wrapped.observation_space, checkpoint.observation_space),
        action_space=_as_counted(wrapped.action_space, checkpoint.action_space),
    )
    with evaluating(policy) as eval_mode, Outputs(network) as outputs:
        yield _Sb3Player(model, checkpoint, wrapped, is_stock, eval_mode, outputs)


class _Sb3Player(LivePlayer):
    source = "model.predict"

    def __init__(
        self,
        model: Any,
        checkpoint: Checkpoint,
        wrapped: Wrapped,
        is_stock: bool,
        eval_mode: EvalMode,
        outputs: Outputs,
    ) -> None:
        super().__init__(wrapped)
        space = wrapped.observation_space
        held = _held_observations(model, space)
        self.episode_plan = EpisodePlan(space, heads(checkpoint.action_space), wrapped.moments, real_observations=held)
        self.reads_mask = outputs.masked
        self._model = model
        self._checkpoint = checkpoint
        self._is_stock = is_stock
        self._eval_mode = eval_mode
        self._outputs = outputs
        self._last_memory: Any = None
        self._last_situations: deque[Situation] = deque(maxlen=2)

    def act(self, situation: Situation) -> Decision:
        self._last_situations.append(situation)
        batch = self._batch([situation])
        masks = {"action_masks": situation.mask[None] > 0} if self.reads_mask else {}
        starts = np.array([situation.is_first])
        action, self._last_memory = self._model.predict(batch, situation.memory, starts, True, **masks)
        outputs = [tensor.detach().cpu().numpy().ravel() for tensor in self._outputs.tensors]
        self.stock_scores = 0 if self._outputs.decides else len(outputs[0])
        return Decision(np.ravel(action), np.concatenate(outputs), self._last_memory)

    def _batch(self, situations: Sequence[Situation]) -> Any:
        space = self._model.observation_space
        columns = zip(*(situation.fields for situation in situations), strict=True)
        pairs = zip(columns, leaves(space, space), strict=True)
        return nested(space, (np.reshape(column, (len(situations), *leaf.shape)) for column, leaf in pairs))

    def _refuse_mixed_environments(self) -> None:
        """Training calls the network with a row for each environment, and Java with one row."""
        if not self.wrapped.levels or getattr(self._model, "n_envs", 1) == 1:
            return
        other, first = self._last_situations
        results = []
        for situations in ([first], [first] + [other] * (self._model.n_envs - 1)):
            self._model.predict(self._batch(situations), deterministic=True)
            results.append(self._outputs.tensors[0][0].cpu().numpy())
        if np.abs(results[0] - results[1]).max() > _BATCH_TOLERANCE * max(np.abs(results[0]).max(), 1):
            raise Refusal(
                "The network's result for one environment depends on the others in its batch, as that of attention "
                "without batch_first=True does. So no export gives the actions of training. If you want those of "
                "`predict` on a single observation, load the model with one environment."
            )

    def stock_policy(self) -> Policy | None:
        try:
            return self.behind_wrappers(policies.stock_policy(self._checkpoint)) if self._is_stock else None
        except Refusal:  # Whatever keeps the files from giving the network, a trace may still give it.
            return None

    def traced_policy(self) -> Policy:
        traced = self._eval_mode.trace(*self._outputs.to_trace(self._last_memory), quick=True)
        self._refuse_mixed_environments()
        policy = self.behind_wrappers(policies.traced_policy(self._checkpoint, traced, self._outputs.report))
        return replace(policy, notes=[*policy.notes, _TRACED])


def _own_activations(network: Any) -> list[str]:
    """The modules without weights that the policy's settings put into it, as torch prints them."""
    found = []
    with suppress(AttributeError, TypeError):
        found.append(repr(network.activation_fn()))
    if limit := getattr(getattr(network, "actor", None), "clip_mean", None):  # It bounds the mean under gSDE.
        found.append(f"Hardtanh(min_val={-limit}, max_val={limit})")
    return found


def _held_observations(model: Any, space: spaces.Space) -> Array:
    """The observations in the model's buffers that have Java's layout. Wrappers may have changed their values."""
    vec_env = model.get_env() if hasattr(model, "get_env") else None
    batches = [getattr(model, "_last_obs", None), getattr(model, "_last_original_obs", None)]
    for name in ("rollout_buffer", "replay_buffer"):
        if (buffer := getattr(model, name, None)) is not None:
            filled = slice(None if buffer.full else buffer.pos)
            stored = buffer.observations
            batches.append(
                {key: part[filled] for key, part in stored.items()} if isinstance(stored, dict) else stored[filled]
            )
    if vec_env is not None:  # DummyVecEnv keeps the last observations from before the vector wrappers.
        stored = vars(vec_env.unwrapped).get("buf_obs", {})
        batches.append(stored.get(None, stored))
    return rows_with_layout(space, batches)


def _as_counted(java: spaces.Space, model: spaces.Space) -> spaces.Space:
    """Java's space, where each choice that reaches the trainer as it is counts from 0, as the trainer counts."""
    own = {field.path: str(field.space) for field in spaces.fields(model)}
    counted = {field.path: field.space for field in spaces.fields(counted_from_zero(java))}
    kept = {field.path: field.space for field in spaces.fields(java) if own.get(field.path) != str(field.space)}
    return spaces.with_leaves(java, {**counted, **kept})
