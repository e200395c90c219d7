"""A Stable-Baselines3 model in this process, as a player."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sb2jvm.checking.edge_cases import rows_with_layout
from sb2jvm.checking.live_torch import EvalMode, evaluating
from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.checking.script import ScriptPlan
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

_TRACED = "The network is not the one that the trainer builds from its settings, so it was traced as it runs."


@contextmanager
def playing(model: Any, checkpoint: Checkpoint, wrapped: Wrapped) -> Iterator[LivePlayer]:
    """`model` is an algorithm, or a policy alone."""
    policy = getattr(model, "policy", model)
    network = getattr(policy, "_orig_mod", policy)  # A compiled policy holds the real one.
    is_stock = is_as_built(network, _own_activations(network))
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
        self.script_plan = ScriptPlan(space, heads(checkpoint.action_space), wrapped.moments, real_observations=held)
        self.reads_mask = outputs.masked
        self._model = model
        self._checkpoint = checkpoint
        self._is_stock = is_stock
        self._eval_mode = eval_mode
        self._outputs = outputs
        self._last_memory: Any = None

    def act(self, situation: Situation) -> Decision:
        space = self._model.observation_space
        shapes = [leaf.shape for leaf in leaves(space, space)]
        batch = nested(space, (part.reshape(1, *shape) for part, shape in zip(situation.fields, shapes, strict=True)))
        masks = {"action_masks": situation.mask[None] > 0} if self.reads_mask else {}
        starts = np.array([situation.is_first])
        action, self._last_memory = self._model.predict(batch, situation.memory, starts, True, **masks)
        outputs = [tensor.detach().cpu().numpy().ravel() for tensor in self._outputs.tensors]
        self.stock_scores = 0 if self._outputs.decides else len(outputs[0])
        return Decision(np.ravel(action), np.concatenate(outputs), self._last_memory)

    def stock_policy(self) -> Policy | None:
        try:
            return self.behind_wrappers(policies.stock_policy(self._checkpoint)) if self._is_stock else None
        except Refusal:  # Whatever keeps the files from giving the network, a trace may still give it.
            return None

    def traced_policy(self) -> Policy:
        traced = self._eval_mode.trace(*self._outputs.to_trace(self._last_memory), quick=True)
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
