"""Plays an export in a Java simulator, wholly in the child JVM."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.environments.java.launch import ClassPath, Launch
from sb2jvm.environments.java.process import Request, encode, open_simulator
from sb2jvm.jvm.paths import for_java, scratch_folder


@dataclass
class JavaPlay:
    """With several agents, a return is the mean of theirs. `findings` are those of the observation check."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


def play_in_jvm(
    export: Path,
    class_name: str,
    classpath: ClassPath,
    *,
    episodes: int,
    seed: int,
    sample: bool,
    max_steps: int,
    config: Mapping[str, str] | None = None,
    jvm_options: Sequence[str] = (),
    on_episode: Callable[[float, int], None] | None = None,
) -> JavaPlay:
    """Episode k starts with `reset(seed + k)`. `on_episode` gets each return and length as soon as it is known."""
    play = JavaPlay()
    process, _ = open_simulator(Launch.of(class_name, classpath, config, jvm_options))
    with closing(process):
        with _model_of(export) as model:
            process.call(Request.LOAD_POLICY, encode(for_java(model), sample, max_steps))
        for episode in range(episodes):
            episode_return, length = json.loads(process.call(Request.PLAY_EPISODE, encode(seed + episode)))
            play.returns.append(episode_return)
            play.lengths.append(length)
            if on_episode:
                on_episode(episode_return, length)
        play.findings = json.loads(process.call(Request.FINDINGS))
    return play


@contextmanager
def _model_of(export: Path) -> Iterator[Path]:
    """The path that `Policy.load` takes: the export itself, or a copy of the ONNX file in a jar."""
    if not zipfile.is_zipfile(export):
        yield export
        return
    with zipfile.ZipFile(export) as jar, scratch_folder() as folder:
        (name,) = (name for name in jar.namelist() if name.endswith(".onnx"))
        yield Path(jar.extract(name, folder))
