"""Ray's objects in the user's own process: a live Algorithm, and the objects that stand for its checkpoints."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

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


def read_algorithm(
    algorithm: Any, options: Options, describe: Callable[[Path, Options], Policy], java_replaces: object = None
) -> Policy:
    """The policy as it acts now, checked against its own actions. `describe` reads a checkpoint of any trainer."""
    if unused := options.stated() - _OPTIONS:
        advice = advice_on_unused(unused, "the Algorithm's environment or connectors must have it")
        raise Refusal(f"A live RLlib Algorithm shows what {Options.listed(unused)} would state. {advice}")
    # These modules import Ray and onnx, which a plain export from files does without.
    from sb2jvm.trainers.rllib import player

    with guarded(f"the {type(algorithm).__name__} Algorithm"), tempfile.TemporaryDirectory(prefix="sb2jvm-") as scratch:
        note = _what_java_replaces(algorithm, java_replaces)
        policy = player.checked_algorithm(algorithm, options, Path(scratch), describe)
    return replace(policy, notes=[*policy.notes, note], side_files=())


def _what_java_replaces(algorithm: Any, java_replaces: object) -> str:
    """No wrapper goes inside this export, so the user must name any that may change observations or actions."""
    from sb2jvm.wrappers.live.library_wrappers import NEUTRAL

    wrappers = _wrappers(algorithm)
    changing = [name for name, library_class in wrappers if library_class not in NEUTRAL - {"Wrapper"}]
    if not changing:
        return "Java stands in for the environment that RLlib was handed."
    names = [name for name, _ in wrappers]
    if isinstance(java_replaces, type):
        java_replaces = java_replaces.__name__
    stated = java_replaces if isinstance(java_replaces, str) else type(java_replaces).__name__
    if stated not in names[: names.index(changing[0]) + 1]:
        raise Refusal(
            f"The environment has the wrapper {changing[0]}, which cannot go inside the export of an Algorithm. Pass "
            f'java_replaces="{changing[0]}", and Java then passes observations as that wrapper gives them. Or pass a '
            "function that gives the action to sb2jvm.export_actor, with the wrapped environment."
        )
    return f"Java stands in for {stated}, with all within it."


def _wrappers(algorithm: Any) -> list[tuple[str, str]]:
    """Each wrapper's class from the outermost on, with the class of Gym's from which it descends."""

    # This may run on a remote worker, which need not have sb2jvm.
    def listed(runner: Any) -> list[tuple[str, str]] | None:
        env, found = getattr(runner, "env", None), []
        while env is not None:
            library = [
                kind.__name__ for kind in type(env).__mro__ if kind.__module__.startswith(("gym.", "gymnasium."))
            ]
            if {"Wrapper", "VectorWrapper", "VectorEnvWrapper"} & set(library):
                found.append((type(env).__name__, library[0]))
                env = env.env
            elif "SyncVectorEnv" in library:
                env = env.envs[0]
            else:
                return found
        return None

    group = algorithm.env_runner_group if hasattr(algorithm, "env_runner_group") else algorithm.workers
    each_runner = group.foreach_env_runner if hasattr(group, "foreach_env_runner") else group.foreach_worker
    return next((wrappers for wrappers in each_runner(listed) if wrappers is not None), [])


def _is_rays(value: object, *names: str) -> bool:
    return any(kind.__module__.startswith("ray.") and kind.__name__ in names for kind in type(value).__mro__)
