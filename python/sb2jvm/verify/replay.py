"""This module feeds recorded steps to Java as an application would, and compares its actions with the trainer's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import read_manifest
from sb2jvm.loading.input_path import InputPath
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import jvm
from sb2jvm.verify.comparison import Comparison, Tolerance
from sb2jvm.verify.rows import Rows, validate_rows

_MISSING_ENGINE_EXCEPTION = "org.sb2jvm.MissingEngineException"


class JavaRunner(Protocol):
    """This protocol types Java's `PolicyRunner`, or an instance of the class generated in an exported jar."""

    def reset(self) -> None: ...

    def reward(self, reward: float) -> None: ...

    def getAction(self, *arguments: object) -> Sequence[float]: ...


def verify(
    export: Path,
    rows: Rows,
    engine: jvm.EngineName | None = None,
    tolerance: Tolerance | None = None,
    classpath: Sequence[Path] = (),
) -> Comparison:
    """Replays recorded steps in Java and compares the actions. Only a process's first call sets the class path."""
    manifest = read_export_manifest(export)
    rows = validate_rows(rows, manifest)
    jvm.start(classpath)
    with _open_java_runner(export, engine, manifest.java_class) as (runner, used):
        return Comparison(used, manifest.action, _replay_actions_in_java(runner, rows), rows["action"], tolerance)


def read_export_manifest(path: Path) -> Manifest:
    """Returns the metadata of an export. Raises `Refusal` for any other file."""
    if manifest := read_manifest(path):
        return manifest
    raise InputPath(path).wrong_file_refusal("is not a whole export. Pass what `sb2jvm export` wrote")


@contextmanager
def _open_java_runner(
    export: Path, engine: jvm.EngineName | None, jar_class: str | None
) -> Iterator[tuple[JavaRunner, str]]:
    """Yields a Java runner for the export, and the name of the engine that it runs on."""
    from jpype import JException

    try:
        if jar_class is None:
            with jvm.load_policy(export, engine) as policy:
                yield policy.newRunner(), policy.engine().name()
        elif engine in (None, "JAVA"):
            with jvm.jar_class_loader(export) as loader:
                yield loader.loadClass(jar_class).getConstructor().newInstance(), "JAVA"
        else:
            raise Refusal(
                Message("{export} is a jar, which runs on its own Java engine. Leave {--engine} out.", export=export)
            )
    except JException as error:
        reason = error.getMessage() or str(error.getCause() or error)
        if error.getClass().getName() == _MISSING_ENGINE_EXCEPTION:
            raise Refusal(Message("{reason}. Name its jars with {--classpath}.", reason=reason)) from error
        raise Refusal(f"{reason}.") from error


def replay_get_action_arguments(runner: JavaRunner, rows: Rows) -> Iterator[list[object]]:
    """Yields the arguments of `getAction` for each recorded step, after passing the runner any reset and reward."""
    from jpype import JArray, JBoolean

    for index, observation in enumerate(rows["obs"]):
        if "episode_start" in rows and rows["episode_start"][index].item():
            runner.reset()
        if "prev_reward" in rows:
            runner.reward(float(rows["prev_reward"][index].item()))
        arguments = [_to_java_array(observation)]
        if "mask" in rows:
            arguments.append(JArray(JBoolean)(rows["mask"][index] != 0))
        yield arguments


def _to_java_array(observation: Array) -> object:
    """Converts an observation to a Java `float[]`, or to a `double[]` if a `float[]` would lose digits."""
    from jpype import JArray, JDouble, JFloat

    if np.can_cast(observation.dtype, np.float32):
        return JArray(JFloat)(observation.astype(np.float32))
    return JArray(JDouble)(observation.astype(np.float64))


def _replay_actions_in_java(runner: JavaRunner, rows: Rows) -> Array:
    from jpype import JException

    found: list[Array] = []
    try:
        for arguments in replay_get_action_arguments(runner, rows):
            found.append(np.array(runner.getAction(*arguments)))
    except JException as error:
        raise Refusal(f"Java refused row {len(found)}: {error.getMessage()}.") from error
    return np.array(found)
