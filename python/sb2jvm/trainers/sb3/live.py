"""A model in this process, with its wrapped environment. It is only read: training can go on afterwards."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sb2jvm.checking.comparison import checked_live
from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.checking.script import draw_script
from sb2jvm.errors import Refusal, concerning, guarded
from sb2jvm.loading.archives import Archive
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Bernoulli, Choice, Head
from sb2jvm.policy.layers import Chain
from sb2jvm.trainers.sb3 import normalization, policies
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.trainers.sb3.context_from_files import context_from_files
from sb2jvm.trainers.sb3.inputs import counted_from_zero
from sb2jvm.trainers.sb3.probe.outputs import Outputs
from sb2jvm.trainers.sb3.trainer import SB3
from sb2jvm.verify.rows import Rows
from sb2jvm.wrappers.live import Wrapped, inspect_env
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code
from sb2jvm.wrappers.tracing import heads

_SOURCE = "model.predict"
_TRACED = "The network is not the one that the trainer builds from its settings, so it was traced as it runs."
# The trainer's networks have these whatever their `activation_fn` is.
_FIXED_MODULES = ("ReLU()", "Tanh()", "Flatten(", "Identity(", "Sequential()", "ModuleDict()")


def read_live(model: Any, options: Options, java_replaces: Any = None) -> Policy:
    """Describe the model behind the wrappers of `model.get_env()`, and check that against `model.predict`."""
    if not descends_from(model, "BaseAlgorithm"):
        raise TypeError(f"Expected a checkpoint's path or a Stable-Baselines3 model, not {type(model).__name__}.")
    for owner in (model, model.policy):
        if "predict" in vars(owner) or not is_library_code(owner.predict):
            raise Refusal(
                f"{type(owner).__name__} has a predict of its own, which sb2jvm cannot reproduce. Write its work as a "
                "torch function, and pass that to export_actor."
            )
    env = model.get_env()
    if unused := options.stated() - (SB3.options if env is None else {"no_vec_normalize"}):
        raise Refusal(f"{Options.listed(unused)} has no meaning for this live model. Leave it out, or export a file.")
    if env is None and java_replaces is not None:
        raise Refusal("java_replaces names a wrapper, but the model has no environment. Load it with one.")
    name = f"The {type(model).__name__} model"
    with guarded(name), concerning(TRAINER):
        saved = io.BytesIO()
        model.save(saved)
        checkpoint = Checkpoint.of(Archive(saved.getvalue(), name))
        if env is None:
            return _without_environment(model, checkpoint, options)
        _check_vec_normalize(model, checkpoint, options.no_vec_normalize)
        wrapped = inspect_env(env, java_replaces, model.observation_space, model.num_timesteps // env.num_envs)
        notes = [*wrapped.notes, *policies.image_notes(wrapped.observation_space)]
        return _checked(model, checkpoint, replace(wrapped, notes=notes))


def _without_environment(model: Any, checkpoint: Checkpoint, options: Options) -> Policy:
    """The options tell of the wrappers, as they do for a file. So only the network can be checked."""
    context = context_from_files(checkpoint, None, options)
    bare = inspect_env((checkpoint.observation_space, checkpoint.action_space))
    policy = _checked(model, checkpoint, bare)
    surrounded = policies.surrounded(policy, checkpoint, context)
    return surrounded if len(surrounded.steps) == len(policy.steps) else replace(surrounded, test_rows={})


def _check_vec_normalize(model: Any, checkpoint: Checkpoint, unnormalized: bool) -> None:
    wrapper = model.get_vec_normalize_env()
    if wrapper is not None and wrapper.norm_obs and unnormalized:
        raise Refusal("The model's environment normalises observations. Leave --no-vec-normalize out.")
    if wrapper is None and not unnormalized and normalization.shows_use(checkpoint):
        raise Refusal(
            "The model was trained under VecNormalize, but its present environment has none. Wrap that with "
            "VecNormalize.load, or pass --no-vec-normalize if only rewards were normalised."
        )


def _checked(model: Any, checkpoint: Checkpoint, wrapped: Wrapped) -> Policy:
    """The stock network if it acts as the model does, and otherwise a trace."""
    from sb2jvm.checking.live_torch import borrowed  # It imports torch, which is there only once a model is.

    observation_space = _as_counted(wrapped.observation_space, checkpoint.observation_space)
    action_space = _as_counted(wrapped.action_space, checkpoint.action_space)
    script = draw_script(observation_space, heads(checkpoint.action_space), wrapped.moments)

    def inside(policy: Policy) -> Policy:
        return replace(
            policy,
            observation_space=observation_space,
            action_space=action_space,
            steps=[*wrapped.steps, *policy.steps],
            action_steps=wrapped.action_steps,
            notes=[*wrapped.notes, *policy.notes],
        )

    network = getattr(model.policy, "_orig_mod", model.policy)  # Past torch.compile.
    is_as_built = type(network) is model.policy_class and _is_as_built(network)
    with borrowed(model.policy) as loan, Outputs(network) as outputs:
        predictor = _Predictor(model, outputs, wrapped.actor_observation_space, script)
        actions = wrapped.play(script, predictor.act)
        scores = np.array(predictor.scores)
        if is_as_built:
            with suppress(Refusal):  # Whatever is wrong with it, the trace may still be right.
                stock = inside(policies.stock_policy(checkpoint))
                deciding_scores = None if outputs.decides else scores[:, : predictor.width]
                checked = checked_live(_scoring(stock), script, actions, _SOURCE, deciding_scores)
                return replace(stock, notes=checked.notes, test_rows=checked.test_rows)
        traced = loan.trace(*outputs.to_trace(predictor.state), quick=True)
        policy = inside(policies.traced_policy(checkpoint, traced, outputs.report))
    return checked_live(replace(policy, notes=[*policy.notes, _TRACED]), script, actions, _SOURCE, scores)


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


def _scoring(policy: Policy) -> Policy:
    """The same policy, but with its logits, values or mean at the network's end, where the check compares them."""
    head = policy.heads[0]
    scores: Chain
    without: Head
    if isinstance(head, Choice):
        scores, without = head.scores, replace(head, scores=())
    elif isinstance(head, Bernoulli):
        scores, without = head.logits, replace(head, logits=())
    else:
        scores, without = head.mean, replace(head, mean=(), std=None)
    return replace(policy, network=[*policy.network, *scores], heads=[without])


def _as_counted(java: spaces.Space, model: spaces.Space) -> spaces.Space:
    """Java's space, where each choice that reaches the trainer as it is counts from 0, as the trainer counts."""
    own = {field.path: str(field.space) for field in spaces.fields(model)}
    counted = {field.path: field.space for field in spaces.fields(counted_from_zero(java))}
    kept = {field.path: field.space for field in spaces.fields(java) if own.get(field.path) != str(field.space)}
    return spaces.with_leaves(java, {**counted, **kept})


class _Predictor:
    """Calls `model.predict` for each row of a script, and keeps what the network gave."""

    def __init__(self, model: Any, outputs: Outputs, space: spaces.Space, script: Rows) -> None:
        self.state: Any = None
        self.scores: list[Array] = []
        self.width = 0
        """The size of the network's first output, which alone decides the action."""
        self._model = model
        self._outputs = outputs
        self._fields = spaces.fields(space)
        self._script = script

    def act(self, flat: Array, row: int) -> Array:
        space, parts = self._model.observation_space, []
        for field, leaf in zip(self._fields, leaves(space, space), strict=True):
            dtype = field.space.dtype if isinstance(field.space, spaces.Box) else leaf.dtype
            if dtype == "float16":  # SubprocVecEnv hands on what a wrapper gives, with all its digits.
                dtype = "float32"
            parts.append(flat[field.offset : field.indices.stop].astype(dtype).reshape(1, *leaf.shape))
        mask = {"action_masks": self._script["mask"][row : row + 1] > 0} if self._outputs.masked else {}
        starts = self._script["episode_start"][row : row + 1]
        action, self.state = self._model.predict(nested(space, iter(parts)), self.state, starts, True, **mask)
        given = [tensor.detach().cpu().numpy().ravel() for tensor in self._outputs.tensors]
        self.width = len(given[0])
        self.scores.append(np.concatenate(given))
        return np.asarray(action)
