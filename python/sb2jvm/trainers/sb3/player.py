"""A Stable-Baselines3 model in this process, as a player."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sb2jvm.checking.live_torch import EvalMode, evaluating
from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.checking.script import ScriptPlan
from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.live_player import Decision, LivePlayer
from sb2jvm.trainers.sb3 import policies
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import counted_from_zero
from sb2jvm.trainers.sb3.probe.outputs import Outputs
from sb2jvm.wrappers.live import Wrapped
from sb2jvm.wrappers.live.live_spaces import is_library_code
from sb2jvm.wrappers.tracing import heads

_TRACED = "The network is not the one that the trainer builds from its settings, so it was traced as it runs."
# The trainer's networks have these whatever their `activation_fn` is.
_FIXED_MODULES = ("ReLU()", "Tanh()", "Flatten(", "Identity(", "Sequential()", "ModuleDict()")


@contextmanager
def playing(model: Any, checkpoint: Checkpoint, wrapped: Wrapped) -> Iterator[LivePlayer]:
    network = getattr(model.policy, "_orig_mod", model.policy)  # A compiled policy holds the real one.
    is_stock = type(network) is model.policy_class and _is_as_built(network)
    wrapped = replace(
        wrapped,
        observation_space=_as_counted(wrapped.observation_space, checkpoint.observation_space),
        action_space=_as_counted(wrapped.action_space, checkpoint.action_space),
    )
    with evaluating(model.policy) as eval_mode, Outputs(network) as outputs:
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
        self.script_plan = ScriptPlan(wrapped.observation_space, heads(checkpoint.action_space), wrapped.moments)
        self._model = model
        self._checkpoint = checkpoint
        self._is_stock = is_stock
        self._eval_mode = eval_mode
        self._outputs = outputs
        self._fields = spaces.fields(wrapped.actor_observation_space)
        self._last_memory: Any = None

    def act(self, observation: Array, memory: Any, mask: Array, reward: float) -> Decision:
        space, parts = self._model.observation_space, []
        for field, leaf in zip(self._fields, leaves(space, space), strict=True):
            dtype = field.space.dtype if isinstance(field.space, spaces.Box) else leaf.dtype
            if dtype == "float16":  # SubprocVecEnv hands on what a wrapper gives, with all its digits.
                dtype = "float32"
            parts.append(observation[field.offset : field.indices.stop].astype(dtype).reshape(1, *leaf.shape))
        masks = {"action_masks": mask[None] > 0} if self._outputs.masked else {}
        starts = np.array([memory is None])
        action, self._last_memory = self._model.predict(nested(space, iter(parts)), memory, starts, True, **masks)
        outputs = [tensor.detach().cpu().numpy().ravel() for tensor in self._outputs.tensors]
        self.stock_scores = 0 if self._outputs.decides else len(outputs[0])
        return Decision(np.asarray(action), np.concatenate(outputs), self._last_memory)

    def stock_policy(self) -> Policy | None:
        try:
            return self.behind_wrappers(policies.stock_policy(self._checkpoint)) if self._is_stock else None
        except Refusal:  # Whatever keeps the files from giving the network, a trace may still give it.
            return None

    def traced_policy(self) -> Policy:
        traced = self._eval_mode.trace(*self._outputs.to_trace(self._last_memory), quick=True)
        policy = self.behind_wrappers(policies.traced_policy(self._checkpoint, traced, self._outputs.report))
        return replace(policy, notes=[*policy.notes, _TRACED])


def _is_as_built(network: Any) -> bool:
    """False for changes that the check could miss, since they may show only for rare observations."""
    try:
        activation = repr(network.activation_fn()) if hasattr(network, "activation_fn") else "ReLU()"
    except TypeError:
        return False
    expected = [activation, *_FIXED_MODULES]
    if limit := getattr(getattr(network, "actor", None), "clip_mean", None):  # It bounds the mean under gSDE.
        expected.append(f"Hardtanh(min_val={-limit}, max_val={limit})")
    for module in network.modules():
        patched = any(callable(value) and hasattr(type(module), name) for name, value in vars(module).items())
        if patched or module._forward_hooks or module._forward_pre_hooks:
            return False
        if is_library_code(type(module)):
            continue
        if not type(module).__module__.startswith("torch."):
            return False
        if not (module._modules or module._parameters or repr(module).startswith(tuple(expected))):
            return False
    return True


def _as_counted(java: spaces.Space, model: spaces.Space) -> spaces.Space:
    """Java's space, where each choice that reaches the trainer as it is counts from 0, as the trainer counts."""
    own = {field.path: str(field.space) for field in spaces.fields(model)}
    counted = {field.path: field.space for field in spaces.fields(counted_from_zero(java))}
    kept = {field.path: field.space for field in spaces.fields(java) if own.get(field.path) != str(field.space)}
    return spaces.with_leaves(java, {**counted, **kept})
