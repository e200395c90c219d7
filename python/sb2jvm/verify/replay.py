"""Feeds rows to Java, as an application would, and compares its actions with the trainer's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import read_manifest
from sb2jvm.loading.source import Source
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import jvm
from sb2jvm.verify.comparison import Comparison, Tolerance
from sb2jvm.verify.rows import Rows, checked

_MISSING_ENGINE = "org.sb2jvm.MissingEngineException"


class JavaRunner(Protocol):
    """A `PolicyRunner`, or an instance of a jar's own class."""

    def reset(self) -> None: ...

    def reward(self, reward: float) -> None: ...

    def getAction(self, *arguments: Any) -> Sequence[float]: ...


def verify(
    export: Path,
    rows: Rows,
    engine: jvm.Engine | None = None,
    tolerance: Tolerance | None = None,
    classpath: Sequence[Path] = (),
) -> Comparison:
    """Replay the rows in order, with state carried. Only a process's first call sets the class path."""
    manifest = require_export(export)
    rows = checked(rows, manifest)
    jvm.start(classpath)
    with open_runner(export, engine, manifest.java_class) as (runner, used):
        return Comparison(used, manifest.action, actions(runner, rows), rows["action"], tolerance)


def require_export(path: Path) -> Manifest:
    """The manifest of an export. Any other file is refused."""
    if manifest := read_manifest(path):
        return manifest
    raise Source(path).mistake("is not a whole export. Pass what `sb2jvm export` wrote")


@contextmanager
def open_runner(export: Path, engine: jvm.Engine | None, jar_class: str | None) -> Iterator[tuple[JavaRunner, str]]:
    """A runner for the export, and the name of its engine."""
    from jpype import JException

    try:
        if jar_class is None:
            with jvm.load_policy(export, engine) as policy:
                yield policy.newRunner(), policy.engine().name()
        elif engine in (None, "JAVA"):
            with jvm.open_jar(export) as loader:
                yield loader.loadClass(jar_class).getConstructor().newInstance(), "JAVA"
        else:
            raise Refusal(
                Message("{export} is a jar, which runs on its own Java engine. Leave {--engine} out.", export=export)
            )
    except JException as error:
        reason = error.getMessage() or str(error.getCause() or error)
        if error.getClass().getName() == _MISSING_ENGINE:
            raise Refusal(Message("{reason}. Name its jars with {--classpath}.", reason=reason)) from error
        raise Refusal(f"{reason}.") from error


def steps(runner: JavaRunner, rows: Rows) -> Iterator[list[Any]]:
    """Bring the runner to each row in turn, and give the arguments of that row's `getAction`."""
    from jpype import JArray, JBoolean

    for index, observation in enumerate(rows["obs"]):
        if "episode_start" in rows and rows["episode_start"][index].item():
            runner.reset()
        if "prev_reward" in rows:
            runner.reward(float(rows["prev_reward"][index].item()))
        mask = [JArray(JBoolean)(rows["mask"][index] != 0)] if "mask" in rows else []
        yield [_java_array(observation), *mask]


def _java_array(observation: Array) -> Any:
    """The observation as a `float[]`, or as a `double[]` if a `float[]` would lose digits."""
    from jpype import JArray, JDouble, JFloat

    if np.can_cast(observation.dtype, np.float32):
        return JArray(JFloat)(observation.astype(np.float32))
    return JArray(JDouble)(observation.astype(np.float64))


def actions(runner: JavaRunner, rows: Rows) -> Array:
    from jpype import JException

    found: list[Array] = []
    try:
        for arguments in steps(runner, rows):
            found.append(np.array(runner.getAction(*arguments)))
    except JException as error:
        raise Refusal(f"Java refused row {len(found)}: {error.getMessage()}.") from error
    return np.array(found)
