"""Runs a live Stable-Baselines3 model through `model.predict`, so that its export can be checked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch.nn import Module

from sb2jvm.checking.edge_cases import pick_real_observations
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.failures import refusal_for_known_failure
from sb2jvm.checking.live_torch import EvalMode, in_eval_mode
from sb2jvm.checking.probe.spaces import leaf_values, nest_like_space
from sb2jvm.checking.probe.user_code import KnownFailure
from sb2jvm.checking.stock_modules import is_unmodified_stock_network
from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.live_player import BATCH_DEPENDENCE, LivePlayer, PolicyInput, PolicyOutput, depends_on_batch
from sb2jvm.trainers.network_variables import restoring_variables_of
from sb2jvm.trainers.sb3 import policies
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import without_discrete_start
from sb2jvm.trainers.sb3.probe.outputs import OutputRecorder
from sb2jvm.wrappers.live import InspectedWrappers
from sb2jvm.wrappers.live.values import with_keys_in_order
from sb2jvm.wrappers.tracing import logit_ranges

_INPUTS_TRIED_IN_BATCHES = 8
_TRACED_NOTE = "The network is not the one that the trainer builds from its settings, so it was traced as it runs."


@contextmanager
def open_player(model: object, checkpoint: Checkpoint, wrapped: InspectedWrappers) -> Iterator[LivePlayer]:
    """Yields a player for an algorithm or a bare policy, which stays in evaluation mode until the block ends."""
    policy: Module = getattr(model, "policy", model)
    network = getattr(policy, "_orig_mod", policy)  # `torch.compile` keeps the original policy in `_orig_mod`.
    is_stock = is_unmodified_stock_network(network, _configured_activations(network))
    if not is_stock:
        wrapped.refuse_network_reading_env_state(network)
    wrapped = replace(
        wrapped,
        observation_space=_with_discrete_fields_from_zero(wrapped.observation_space, checkpoint.observation_space),
        action_space=_with_discrete_fields_from_zero(wrapped.action_space, checkpoint.action_space),
    )
    with (
        restoring_variables_of(network, is_stock),
        in_eval_mode(policy) as eval_mode,
        OutputRecorder(network) as outputs,
    ):
        yield _Sb3Player(model, checkpoint, wrapped, is_stock, eval_mode, outputs)


class _Sb3Player(LivePlayer):
    source = "model.predict"

    def __init__(
        self,
        model: Any,
        checkpoint: Checkpoint,
        wrapped: InspectedWrappers,
        is_stock: bool,
        eval_mode: EvalMode,
        outputs: OutputRecorder,
    ) -> None:
        super().__init__(wrapped)
        space = wrapped.observation_space
        held = _observations_in_buffers(model, space)
        self.episode_plan = EpisodePlan(
            space, logit_ranges(checkpoint.action_space), wrapped.moments, real_observations=held
        )
        self.reads_mask = outputs.masked
        self._model = model
        self._checkpoint = checkpoint
        self._is_stock = is_stock
        self._eval_mode = eval_mode
        self._outputs = outputs
        self._last_memory: Sequence[Array] | None = None
        self._first_inputs: list[PolicyInput] = []

    def act(self, policy_input: PolicyInput) -> PolicyOutput:
        if len(self._first_inputs) < _INPUTS_TRIED_IN_BATCHES:
            self._first_inputs.append(policy_input)
        batch = self._stack_observations([policy_input])
        masks = {"action_masks": policy_input.mask[None] > 0} if self.reads_mask else {}
        starts = np.array([policy_input.is_first])
        action, self._last_memory = self._model.predict(batch, policy_input.memory, starts, True, **masks)
        outputs = [tensor.detach().cpu().numpy().ravel() for tensor in self._outputs.tensors]
        self.stock_score_count = 0 if self._outputs.decides else len(outputs[0])
        return PolicyOutput(np.ravel(action), np.concatenate(outputs), self._last_memory)

    def _stack_observations(self, policy_inputs: Sequence[PolicyInput]) -> object:
        space = self._model.observation_space
        columns = zip(*(policy_input.fields for policy_input in policy_inputs), strict=True)
        pairs = zip(columns, leaf_values(space, space), strict=True)
        return nest_like_space(space, (np.reshape(column, (len(policy_inputs), *leaf.shape)) for column, leaf in pairs))

    def _refuse_dependence_on_batch(self) -> None:
        """Raises `Refusal` if one row's result depends on the rest of the batch, since Java passes a single row."""
        if not self.wrapped.layers or getattr(self._model, "n_envs", 1) == 1:
            return
        inputs = self._first_inputs
        for index, first in enumerate(inputs):
            batch = [inputs[(index + row) % len(inputs)] for row in range(self._model.n_envs)]
            alone, in_batch = (self._output_for_first_row(self._stack_observations(each)) for each in ([first], batch))
            if depends_on_batch(alone, in_batch):
                raise Refusal(
                    f"{BATCH_DEPENDENCE} If you want those of `predict` on a single observation, load the model with "
                    "one environment."
                )

    def _refuse_reliance_on_key_order(self) -> None:
        """Raises `Refusal` if the keys' order matters, and a wrapper may have left them in another than the space's."""
        if not self.wrapped.layers or self.wrapped.has_known_order:
            return
        observation = self._stack_observations(self._first_inputs[:1])
        in_reverse = self._output_for_first_row(with_keys_in_order(reversed, observation))
        if not np.allclose(self._output_for_first_row(observation), in_reverse, 1e-4, 1e-5, equal_nan=True):
            raise Refusal(
                "The network depends on the order of the observation's keys, which a wrapper decides, and not the "
                "space. Let the network pick the fields by key, in the order that it got in training."
            )

    def _refuse_write_into_frame_stack(self) -> None:
        """Raises `Refusal` if the network changes its input, which in on-policy training is VecFrameStack's buffer."""
        changing = [layer.library_name for layer in self.wrapped.layers if "observation" in layer.changes]
        is_on_policy = hasattr(self._model, "rollout_buffer")
        if is_on_policy and self._outputs.writes_into_observation and changing[:1] == ["VecFrameStack"]:
            raise Refusal(
                "The network changes its input in place, as `x /= 5` does. In training on a CPU that also changes the "
                "frames that VecFrameStack keeps, and in `predict` it does not. Write `x = x / 5`, which exports the "
                "actions of `predict`, and train again if those are poor."
            )

    def _output_for_first_row(self, batch: object) -> Array:
        self._model.predict(batch, deterministic=True)
        return np.asarray(self._outputs.tensors[0][0].cpu().numpy())

    def stock_policy(self) -> Policy | None:
        try:
            return self.add_wrapper_steps(policies.stock_policy(self._checkpoint)) if self._is_stock else None
        except Refusal:  # A network that cannot be read from its weights may still be traced.
            return None

    def traced_policy(self) -> Policy:
        try:
            example, forward = self._outputs.example_inputs_and_forward_fn(self._last_memory)
        except KnownFailure as error:
            raise refusal_for_known_failure(error.message_pieces()) from error
        traced = self._eval_mode.trace(example, forward, quick=True)
        self._refuse_dependence_on_batch()
        self._refuse_reliance_on_key_order()
        self._refuse_write_into_frame_stack()
        policy = self.add_wrapper_steps(
            policies.traced_policy(self._checkpoint, traced, self._outputs.action_decoding_flags)
        )
        return replace(policy, notes=[*policy.notes, _TRACED_NOTE])


def _configured_activations(network: Module) -> list[str]:
    """Returns the activation modules that the policy's settings name, as torch prints them."""
    found = []
    with suppress(AttributeError, TypeError):
        found.append(repr(network.activation_fn()))
    if limit := getattr(getattr(network, "actor", None), "clip_mean", None):  # `clip_mean` bounds the mean under gSDE.
        found.append(f"Hardtanh(min_val={-limit}, max_val={limit})")
    return found


def _observations_in_buffers(model: object, space: spaces.Space) -> Array:
    """Returns observations from the model's buffers that fit the space. Wrappers may have changed their values."""
    vec_env = model.get_env() if hasattr(model, "get_env") else None
    batches = [getattr(model, "_last_obs", None), getattr(model, "_last_original_obs", None)]
    for name in ("rollout_buffer", "replay_buffer"):
        if (buffer := getattr(model, name, None)) is not None:
            filled = slice(None if buffer.full else buffer.pos)
            stored = buffer.observations
            if isinstance(stored, dict):
                batches.append({key: part[filled] for key, part in stored.items()})
            else:
                batches.append(stored[filled])
    if vec_env is not None:  # DummyVecEnv keeps the last observations as they were before any vector wrapper.
        stored = vars(vec_env.unwrapped).get("buf_obs", {})
        batches.append(stored.get(None, stored))
    return pick_real_observations(space, batches)


def _with_discrete_fields_from_zero(java: spaces.Space, model: spaces.Space) -> spaces.Space:
    """Returns Java's space, with each discrete field that no wrapper changes starting at 0, as the trainer assumes."""
    own = {field.path: str(field.space) for field in spaces.fields(model)}
    counted = {field.path: field.space for field in spaces.fields(without_discrete_start(java))}
    kept = {field.path: field.space for field in spaces.fields(java) if own.get(field.path) != str(field.space)}
    return spaces.replace_leaf_spaces(java, {**counted, **kept})
