"""Accepts Ray's objects in the user's own process: a live Algorithm, a Checkpoint or a training result."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Refusal, refusing_unexpected_errors
from sb2jvm.options import Options, advice_on_unused_options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.rllib.classes import is_instance_of_ray_class

_ACCEPTED_OPTIONS = {"policy", "observation_space", "code"}


def is_algorithm(value: object) -> bool:
    return is_instance_of_ray_class(value, "Algorithm")


def is_checkpoint_or_result(value: object) -> bool:
    """Returns whether a value is Ray's Checkpoint, or a result that holds one, from Algorithm.save or Tune."""
    return is_instance_of_ray_class(value, "Checkpoint", "Result", "_TrainingResult")


@contextmanager
def open_checkpoint_folder(value: Any) -> Iterator[Path]:
    """Yields the checkpoint's local folder, or a temporary copy if the checkpoint is in remote storage."""
    checkpoint = value if is_instance_of_ray_class(value, "Checkpoint") else value.checkpoint
    if checkpoint is None:
        raise Refusal("This result has no checkpoint. Train with checkpoint_at_end, or pass the Algorithm itself.")
    with checkpoint.as_directory() as folder:
        yield Path(folder)


def describe_live_algorithm(
    algorithm: object, options: Options, java_replaces: object, play: PlayRequest | None
) -> Policy:
    """Describes a live Algorithm's policy with its environment's wrappers, checked against the Algorithm's actions."""
    if unused := options.names_set_by_user() - _ACCEPTED_OPTIONS:
        advice = advice_on_unused_options(unused, "the Algorithm's environment or connectors must have it")
        raise Refusal(
            "A live RLlib Algorithm shows what " + Options.format_option_list(unused) + f" would state. {advice}"
        )
    # The import is late because it loads Ray, which an export from files does not need.
    from sb2jvm.trainers.rllib.algorithm import describe_and_check_algorithm

    with (
        refusing_unexpected_errors(f"the {type(algorithm).__name__} Algorithm"),
        tempfile.TemporaryDirectory(prefix="sb2jvm-") as scratch,
    ):
        return describe_and_check_algorithm(algorithm, options, java_replaces, play, Path(scratch))
