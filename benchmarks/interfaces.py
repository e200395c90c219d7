"""Times live export, `play`, `evaluate` and `library`, and prints the table of docs/performance.md."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.export import SB2JVM, measure, run_once, trainer
from benchmarks.jvm import ROOT
from benchmarks.page import figure, publish, table
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import find_jdk, write_files_to_folder

_SCALES = (1, 10)
_EPISODES = 5
_CARTPOLE = ROOT / "examples/cartpole"
_LIVE_TITLES = {
    "first export": "`export` in a callback, first call",
    "later export": "the same, later calls",
    "play": "`export` with `play`",
    "evaluate": "`evaluate`",
    "evaluate_policy": "Stable-Baselines3's `evaluate_policy`",
}


def live_rows(scratch: Path) -> list[list[str]]:
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    command = [trainer("sb3"), str(Path(__file__).with_name("live.py"))]
    runs = []
    for scale in _SCALES:
        printed = subprocess.check_output([*command, str(scale)], cwd=scratch, env=environment)
        runs.append(json.loads(printed))
    return [[title, *(figure(run[name]) for run in runs)] for name, title in _LIVE_TITLES.items()]


def java_evaluation_row(scratch: Path) -> list[str]:
    export, classes, source = scratch / "cartpole.onnx", scratch / "classes", _CARTPOLE / "CartPoleEnv.java"
    run_once([*SB2JVM, "export", _CARTPOLE / "model.pkl", "-o", export])
    jdk = find_jdk()
    write_files_to_folder(
        jdk.compile({source.name: source.read_bytes()}, CoreSources.from_shipped_files().compiled_classes(jdk)), classes
    )
    command = [*SB2JVM, "evaluate", str(export), "--java-env", source.stem, "--classpath", str(classes)]
    times = [measure(*command, "--episodes", str(_EPISODES * scale)).seconds for scale in _SCALES]
    return ["`evaluate --java-env`, whole process", *map(figure, times)]


def library_row(scratch: Path) -> list[str]:
    """Points the cache at an empty folder for the rest of this process, so that the build starts from nothing."""
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    cost = run_once([*SB2JVM, "library", "-o", scratch / "repository"])
    return ["`library`, with nothing cached", figure(cost.seconds), ""]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table into the docs")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = [*live_rows(scratch), java_evaluation_row(scratch), library_row(scratch)]
    publish({"interfaces": table(["seconds", "small", "ten times larger"], rows)}, arguments.write)


if __name__ == "__main__":
    main()
