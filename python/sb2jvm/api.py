"""This module holds `export` and `export_actor`, the functions that Python programs call."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Message, Option, Refusal, refusing_unexpected_errors
from sb2jvm.exporting import Exported, export_checkpoint, write_export
from sb2jvm.loading.modified_files import refusing_modified_files
from sb2jvm.options import (
    Format,
    Options,
    OutputOptions,
    as_python_argument,
    expand_user_path,
    refusals_in_python_spelling,
)
from sb2jvm.policy.space_syntax import parse_space
from sb2jvm.trainers.actor.results import ResultKind, ResultMeaning
from sb2jvm.trainers.rllib import live as rllib_live

PathLike: TypeAlias = str | os.PathLike[str]

_DEFAULT_EPISODES = 5
_EXPORT_ACTOR_OPTION_SPELLINGS = {
    Option("state", "IN=OUT"): 'state={"input": "output"}',
    Option("fixed", "NAME=VALUE"): 'fixed={"input": value}',
    Option("output_name", "NAME"): 'output="name"',
    Option("output_name"): "`output`",
}
"""This maps an option to its spelling in `export_actor`, where that differs from its spelling in `export`."""


class LiveModel(Protocol):
    """This protocol types a Stable-Baselines3 or sb3-contrib algorithm without importing the trainer."""

    def get_env(self) -> object: ...


class RayAlgorithm(Protocol):
    def get_policy(self) -> object: ...


class RayCheckpoint(Protocol):
    def as_directory(self) -> object: ...


class RayResult(Protocol):
    @property
    def checkpoint(self) -> object: ...


RayObject: TypeAlias = RayAlgorithm | RayCheckpoint | RayResult
"""This alias types an RLlib Algorithm, a Checkpoint, or a result that holds one, without importing Ray."""


def export(
    checkpoint_or_model: PathLike | LiveModel | RayObject,
    out: PathLike | None = None,
    *,
    format: Format = "onnx",
    sampling: bool = False,
    force: bool = False,
    class_name: str | None = None,
    against: PathLike | None = None,
    play: object = None,
    episodes: int = _DEFAULT_EPISODES,
    java_replaces: object = None,
    **options: Any,
) -> Exported:
    """Write a policy to a file that Java can run, as `sb2jvm export` does.

    Args:
        checkpoint_or_model: A checkpoint's path, or a live Stable-Baselines3 model. A live model's statistics,
            frame count and image layout come from its environment, never from files nearby. It is only read, so
            a training callback may export it. A live RLlib Algorithm, and Ray's Checkpoint or Result, work too.
        out: Where to write. An earlier export there is replaced. The default is the checkpoint's name, or the
            model's class's, in the current folder.
        against: Recorded rows, from `Recorder`. Nothing is written unless the export gives their actions.
        play: For a live model, an environment that is wrapped as in training. sb2jvm resets it, plays `episodes` real
            episodes with the model, and writes nothing unless the export gives the same actions.
        java_replaces: For a live model, the wrapper that Java stands in for, with all inside it: the object, or its
            class's name. The default is the innermost environment, so that every wrapper goes inside the export. A
            dict with the key "observation" or "action" moves one side only.
        options: Facts that the files lack, such as `vec_normalize`, `clip_obs` or `policy`.

    docs/python-api.md lists the arguments. Most are the command-line options of the same names.

    Raises:
        Refusal: No right export can be made. The message gives the cause and the next step; nothing is written.
        TypeError, ValueError: An argument is of the wrong kind, or out of range.
    """
    output = OutputOptions(_optional_path(out), format, class_name, sampling, force, _optional_path(against))
    stated_options, request = Options(**options), _validated_play_request(play, episodes)
    with refusals_in_python_spelling(), ExitStack() as cleanup:
        if rllib_live.is_checkpoint_or_result(checkpoint_or_model):
            checkpoint_or_model = cleanup.enter_context(rllib_live.open_checkpoint_folder(checkpoint_or_model))
        if isinstance(checkpoint_or_model, str | os.PathLike):
            if java_replaces is not None:
                raise Refusal(
                    "`java_replaces` names a wrapper of a live model, and a file shows none. Load the model with its "
                    "environment and pass the model. Without it, Java must do the work of every Gymnasium wrapper."
                )
            if request:
                raise Refusal(
                    "`play` needs the real model, and a file's code is never run. Load the model with its trainer and "
                    "pass it. To see how well a file's export plays, call sb2jvm.evaluate."
                )
            return _with_options_as_python_arguments(
                export_checkpoint(expand_user_path(checkpoint_or_model), stated_options, output)
            )
        if rllib_live.is_algorithm(checkpoint_or_model):
            policy = rllib_live.describe_live_algorithm(checkpoint_or_model, stated_options, java_replaces, request)
        else:
            # Importing the live-model reader late lets an export from files start sooner.
            from sb2jvm.trainers.sb3.live import describe_live_model

            policy = describe_live_model(checkpoint_or_model, stated_options, java_replaces, request)
        name = type(checkpoint_or_model).__name__
        with refusing_unexpected_errors(f"the {name} model"):
            return _with_options_as_python_arguments(write_export(policy, output, origin=name, stem=name, inputs=[]))


def export_actor(
    actor: Callable[..., object] | PathLike,
    env: object,
    out: PathLike | None = None,
    *,
    returns: ResultKind | None = None,
    mean_and_log_std: bool = False,
    state: object = None,
    mask: bool | str = False,
    output: str | Sequence[str] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    act: Callable[[Any, bool], object] | None = None,
    play: object = None,
    episodes: int = _DEFAULT_EPISODES,
    java_replaces: object = None,
    against: PathLike | None = None,
    format: Format = "onnx",
    sampling: bool = False,
    force: bool = False,
    class_name: str | None = None,
) -> Exported:
    """Write an actor from any trainer, with its environment's wrappers, to a file that Java can run.

    The export is checked against the actor before it is written. The actor and `env` are left as they were.

    Args:
        actor: A torch module or function, called as `actor(obs, *state)` on a batch of one and giving `result` or
            `(result, *state)`; a Keras model; or the path of an ONNX file.
        env: The wrapped Gymnasium environment that the actor played in, or `(observation_space, action_space)`.
        out: Where to write. An earlier export there is replaced.
        returns: What the result is; it must be stated. `action` is used as it is. `unclipped` is clipped to the bounds.
            `unit` is clipped to -1..1, and `tanh` is passed through tanh; both are then mapped onto the bounds. Of
            `logits` and `values`, the best wins. A Tuple or Dict action may take a list or dict, with a word for each
            part.
        mean_and_log_std: True if the means in the result are followed by as many log deviations, which are ignored.
        state: For code, the first value of each state tensor. For ONNX, `{"input": "output with its next value"}`.
        mask: True if Java passes a mask of the allowed choices, or the observation's key that holds one.
        output: For ONNX, the output that is the result, or one for each part of the action.
        fixed: For ONNX, the inputs that have a constant value, with those values.
        act: `act(observation, first)` is the trainer's own way to get the action that the outermost wrapper takes.
            `first` is true at an episode's start. Nothing is written unless the export gives the same actions.

    The other arguments are those of `export`. docs/actors.md has an example for each trainer.

    Raises:
        Refusal: No right export can be made. The message gives the cause and the next step; nothing is written.
        TypeError, ValueError: An argument is of the wrong kind, or out of range.
    """
    # Importing the actor modules late lets an export from files start sooner.
    from sb2jvm.trainers.actor.describing import describe_actor
    from sb2jvm.trainers.actor.live import choose_actor_opener
    from sb2jvm.wrappers.live import inspect_env

    destination = OutputOptions(_optional_path(out), format, class_name, sampling, force, _optional_path(against))
    meaning = ResultMeaning(returns, Options(mean_and_log_std=mean_and_log_std).mean_and_log_std)
    if not isinstance(mask, bool | str):
        raise TypeError(f"mask is {mask!r:.100}, but must be True, False or a key of the observation.")
    if act is not None and not callable(act):
        raise TypeError(f"act is {act!r:.100}, but must be a function of an observation and whether it is the first.")
    request, files = _validated_play_request(play, episodes), []
    if isinstance(actor, str | os.PathLike):
        actor = expand_user_path(actor)
        files.append(actor)
    origin = files[0].name if files else getattr(actor, "__name__", type(actor).__name__)
    with refusals_in_python_spelling(_EXPORT_ACTOR_OPTION_SPELLINGS):
        if isinstance(env, tuple | list):
            env = [_parse_space_if_text(space) for space in env]
        wrapped = inspect_env(env, java_replaces, played=request is not None, is_policy_recurrent=state is not None)
        with refusing_unexpected_errors("the actor"):
            wrapped.refuse_network_reading_env_state(actor)
            with refusing_modified_files():
                opener = choose_actor_opener(actor, state, output, fixed)
                policy = describe_actor(opener, wrapped, meaning, mask, sampling, act, request)
            return _with_options_as_python_arguments(
                write_export(policy, destination, origin, stem="actor-policy", inputs=files)
            )


def _with_options_as_python_arguments(exported: Exported) -> Exported:
    """Returns the export's result, with each option in its summary spelled as a Python argument instead of a flag."""
    return replace(exported, summary=Message.from_parts(exported.summary).format_options_with(as_python_argument))


def _parse_space_if_text(space: object) -> object:
    return parse_space(space, "`env`", need_bounds=True) if isinstance(space, str) else space


def _validated_play_request(env: object, episodes: int) -> PlayRequest | None:
    if operator.index(episodes) < 1:
        raise ValueError(f"episodes is {episodes}, but must be 1 or more.")
    if env is not None and not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"play is {env!r:.100}, but must be an environment that is wrapped as in training.")
    return None if env is None else PlayRequest(env, episodes)


def _optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
