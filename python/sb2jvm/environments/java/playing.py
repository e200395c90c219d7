"""This module plays an export in a Java simulator, with both running in one child JVM."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.environments.java.launch import ClassPath, LaunchSettings
from sb2jvm.environments.java.process import RequestKind, encode_request_body, open_simulator
from sb2jvm.jvm.paths import path_text_for_java, scratch_folder


@dataclass
class JavaEpisodeResults:
    """This holds each episode's return, averaged over agents, its length, and the observation check's warnings."""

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
    on_episode: Callable[[float, int], None] | None = None,
) -> JavaEpisodeResults:
    """Plays episodes in the JVM. Episode k starts with `reset(seed + k)`, and `on_episode` gets each result."""
    play = JavaEpisodeResults()
    process, _ = open_simulator(LaunchSettings.from_arguments(class_name, classpath, config, jvm_options=()))
    with closing(process):
        with _loadable_model_path(export) as model:
            process.send_request(
                RequestKind.LOAD_POLICY, encode_request_body(path_text_for_java(model), sample, max_steps)
            )
        for episode in range(episodes):
            reply = process.send_request(RequestKind.PLAY_EPISODE, encode_request_body(seed + episode))
            episode_return, length = json.loads(reply)
            play.returns.append(episode_return)
            play.lengths.append(length)
            if on_episode:
                on_episode(episode_return, length)
        play.findings = json.loads(process.send_request(RequestKind.FINDINGS))
    return play


@contextmanager
def _loadable_model_path(export: Path) -> Iterator[Path]:
    """Yields a path that Java's `Policy.load` accepts: the export itself, or a copy of the ONNX file in a jar."""
    if not zipfile.is_zipfile(export):
        yield export
        return
    with zipfile.ZipFile(export) as jar, scratch_folder() as folder:
        (name,) = (name for name in jar.namelist() if name.endswith(".onnx"))
        yield Path(jar.extract(name, folder))
