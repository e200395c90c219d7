"""Exports a Stable-Baselines3 model or policy that lives in this process, without disturbing its training."""

import io
from dataclasses import replace
from typing import Any

from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Message, Refusal, naming_trainer_in_refusals, refusing_unexpected_errors
from sb2jvm.loading.archives import Archive
from sb2jvm.options import Options, advice_on_unused_options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.trainers.sb3 import normalization, policies
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint
from sb2jvm.trainers.sb3.context_from_files import context_from_files
from sb2jvm.trainers.sb3.policy_file import checkpoint_from_policy_file
from sb2jvm.trainers.sb3.trainer import SB3_TRAINER
from sb2jvm.wrappers.live import InspectedWrappers, TrainingProgress, inspect_env
from sb2jvm.wrappers.live.live_spaces import descends_from, is_library_code

_UNSEEN_WRAPPERS_NOTE = "The model has no environment, so the work of any Gym wrapper or scaler in training is Java's."


def describe_live_model(model: Any, options: Options, java_replaces: object, play: PlayRequest | None) -> Policy:
    """Returns the checked description of a live model, with the wrappers of its environment or else of `play`."""
    is_algorithm = descends_from(model, "BaseAlgorithm")
    if not is_algorithm and not descends_from(model, "BasePolicy"):
        raise TypeError(f"Expected a checkpoint's path or a Stable-Baselines3 model, not {type(model).__name__}.")
    for owner in (model, model.policy) if is_algorithm else (model,):
        if "predict" in vars(owner) or not is_library_code(owner.predict):
            raise Refusal(
                f"{type(owner).__name__} has a predict of its own, which sb2jvm cannot reproduce. Write its work as a "
                "torch function, and pass that to export_actor."
            )
    if play:
        play = replace(play, env=_as_vec_env(play.env))
    env = model.get_env() if is_algorithm else None
    if env is None and play:
        env = play.env
    meaningful = SB3_TRAINER.options if env is None else {"no_vec_normalize"}
    if unused := options.names_set_by_user() - meaningful:
        advice = advice_on_unused_options(
            unused, "the model's environment must have its wrapper, or you must export a file"
        )
        raise Refusal(Options.format_option_list(unused) + f" has no meaning for this live model. {advice}")
    if env is None and java_replaces is not None:
        raise Refusal("java_replaces names a wrapper, but the model has no environment. Load it with one.")
    name = f"The {type(model).__name__} model"
    with refusing_unexpected_errors(name), naming_trainer_in_refusals(TRAINER_NAME):
        checkpoint = _model_as_checkpoint(model, name) if is_algorithm else _policy_as_checkpoint(model, name)
        if env is None:
            return _describe_without_environment(model, checkpoint, options)
        _refuse_vec_normalize_mismatch(env, checkpoint, options.no_vec_normalize)
        training = TrainingProgress.from_sb3_model(model) if is_algorithm else None
        is_recurrent = hasattr(getattr(model, "policy", model), "lstm_actor")
        wrapped = inspect_env(env, java_replaces, model.observation_space, training, play is not None, is_recurrent)
        notes = [*wrapped.notes, *policies.notes_on_image_inputs(wrapped.observation_space)]
        return _describe_and_check(model, checkpoint, replace(wrapped, notes=notes), play)


def _as_vec_env(env: object) -> object:
    """Returns the environment wrapped as Stable-Baselines3 would wrap it for training."""
    from stable_baselines3.common.base_class import BaseAlgorithm

    try:
        return BaseAlgorithm._wrap_env(env, verbose=0, monitor_wrapper=False)
    except (AssertionError, AttributeError, ValueError, NotImplementedError) as error:
        raise Refusal(f"`play` is no environment that Stable-Baselines3 takes: {error}") from error


def _model_as_checkpoint(model: Any, name: str) -> Checkpoint:
    saved = io.BytesIO()
    model.save(saved)
    return Checkpoint.from_archive(Archive(saved.getvalue(), name))


def _policy_as_checkpoint(policy: Any, name: str) -> Checkpoint:
    """Saves the policy in memory as `policy.save` would, but also accepts lambdas and local classes as arguments."""
    import cloudpickle
    import torch

    saved, arguments = io.BytesIO(), policy._get_constructor_parameters()
    torch.save({"state_dict": policy.state_dict(), "data": arguments}, saved, pickle_module=cloudpickle)
    return checkpoint_from_policy_file(Archive(saved.getvalue(), name))


def _describe_without_environment(model: object, checkpoint: Checkpoint, options: Options) -> Policy:
    """Describes a model that has no environment. The options state its wrappers, so only the network is checked."""
    context = context_from_files(checkpoint, None, options)
    bare = inspect_env((checkpoint.observation_space, checkpoint.action_space))
    policy = _describe_and_check(model, checkpoint, bare, None)
    surrounded = replace(
        policies.with_vec_env_wrapper_steps(policy, checkpoint, context), java_work=[_UNSEEN_WRAPPERS_NOTE]
    )
    if len(surrounded.steps) == len(policy.steps):
        return surrounded
    return replace(surrounded, test_rows={}, held_to=[f"{policy.held_to[0]}, for the network alone"])


def _refuse_vec_normalize_mismatch(env: object, checkpoint: Checkpoint, unnormalized: bool) -> None:
    from stable_baselines3.common.vec_env import unwrap_vec_normalize

    wrapper = unwrap_vec_normalize(env)
    if wrapper is not None and wrapper.norm_obs and unnormalized:
        raise Refusal(Message("The model's environment normalises observations. Leave {--no-vec-normalize} out."))
    if wrapper is None and not unnormalized and normalization.was_trained_with_vec_normalize(checkpoint):
        raise Refusal(
            Message(
                "The model was trained under VecNormalize, but its present environment has none. "
                "Wrap that with VecNormalize.load, or pass {--no-vec-normalize} if only rewards were normalised."
            )
        )


def _describe_and_check(
    model: object, checkpoint: Checkpoint, wrapped: InspectedWrappers, play: PlayRequest | None
) -> Policy:
    from sb2jvm.trainers.sb3.player import open_player  # The import is late because torch is optional.

    with open_player(model, checkpoint, wrapped) as player:
        return describe_and_check(player, play_episodes(player, play))
