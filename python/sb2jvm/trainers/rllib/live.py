"""Ray's objects in the user's own process: a live Algorithm, and the objects that stand for its checkpoints."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Refusal, guarded
from sb2jvm.options import Options, advice_on_unused
from sb2jvm.policy.description import Policy

_OPTIONS = {"policy", "observation_space", "code"}


def is_algorithm(value: object) -> bool:
    return _is_rays(value, "Algorithm")


def is_checkpoint(value: object) -> bool:
    """Whether this is a Checkpoint, or a result that holds one, as Algorithm.save and Tune return them."""
    return _is_rays(value, "Checkpoint", "Result", "_TrainingResult")


@contextmanager
def checkpoint_folder(value: Any) -> Iterator[Path]:
    """The checkpoint's own folder, or a copy for the length of the block if it lies in remote storage."""
    checkpoint = value if _is_rays(value, "Checkpoint") else value.checkpoint
    if checkpoint is None:
        raise Refusal("This result has no checkpoint. Train with checkpoint_at_end, or pass the Algorithm itself.")
    with checkpoint.as_directory() as folder:
        yield Path(folder)


def read_algorithm(algorithm: Any, options: Options, java_replaces: object, play: PlayRequest | None) -> Policy:
    """The policy as it acts now, behind its environment's wrappers, and checked against its own actions."""
    if unused := options.stated() - _OPTIONS:
        advice = advice_on_unused(unused, "the Algorithm's environment or connectors must have it")
        raise Refusal("A live RLlib Algorithm shows what " + Options.listed(unused) + f" would state. {advice}")
    # This imports Ray, which a plain export from files does without.
    from sb2jvm.trainers.rllib.algorithm import checked_algorithm

    with guarded(f"the {type(algorithm).__name__} Algorithm"), tempfile.TemporaryDirectory(prefix="sb2jvm-") as scratch:
        return checked_algorithm(algorithm, options, java_replaces, play, Path(scratch))


def _is_rays(value: object, *names: str) -> bool:
    return any(kind.__module__.startswith("ray.") and kind.__name__ in names for kind in type(value).__mro__)
