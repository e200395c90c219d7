"""A model in this process, with its wrapped environment. It is only read: training can go on afterwards."""

import io
from dataclasses import replace
from typing import Any

from sb2jvm.checking.check import checked_policy
from sb2jvm.errors import Refusal, concerning, guarded
from sb2jvm.loading.archives import Archive
from sb2jvm.options import Options, advice_on_unused
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.sb3 import normalization, policies
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.trainers.sb3.context_from_files import context_from_files
from sb2jvm.trainers.sb3.trainer import SB3
from sb2jvm.wrappers.live import Wrapped, inspect_env
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code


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
        advice = advice_on_unused(unused, "the model's environment must have its wrapper, or you must export a file")
        raise Refusal(f"{Options.listed(unused)} has no meaning for this live model. {advice}")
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
    from sb2jvm.trainers.sb3.player import playing  # It imports torch, which is there only once a model is.

    with playing(model, checkpoint, wrapped) as player:
        return checked_policy(player)
