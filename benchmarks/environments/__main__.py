"""Times each bridge to a Java simulator in a process of its own, and prints the table of docs/performance.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.export import trainer
from benchmarks.jvm import ROOT
from benchmarks.page import figure, publish, table
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import find_jdk, write_files_to_folder

HERE = Path(__file__).parent
SIMULATORS = ("CartPole", "Dict", "image", "slow")
ROWS = {
    "py4j": ("py4j, by hand", ("CartPole", "Dict")),
    "JPype": ("JPype, by hand", ("CartPole", "Dict", "image")),
    "JavaEnv": ("`JavaEnv`", SIMULATORS),
    "make_vec_env": ("Gymnasium's, 32 in `make_vec_env`", ("CartPole",)),
    "JavaVecEnv": ("`JavaVecEnv` of 32", SIMULATORS),
    "JavaVecEnv-threads": ("the same, `threads=2`", ("image", "slow")),
}
"""This gives each Python-to-Java bridge its title and the simulators that it is timed on."""


def compile_simulators(folder: Path) -> None:
    jdk = find_jdk()
    core = CoreSources.from_shipped_files().compiled_classes(jdk)
    sources = {
        file.name: file.read_bytes() for file in (HERE / "Workload.java", ROOT / "examples/cartpole/CartPoleEnv.java")
    }
    write_files_to_folder({**core, **jdk.compile(sources, core)}, folder)


def measure(bridge: str, simulator: str, classpath: str) -> float:
    python = sys.executable if bridge in ("py4j", "JPype", "JavaEnv") else trainer("sb3")
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([python, HERE / "bridges.py", bridge, simulator, classpath], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.environments", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table into the docs")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as classes:
        compile_simulators(Path(classes))
        for bridge, (title, timed) in ROWS.items():
            figures = {simulator: figure(measure(bridge, simulator, classes)) for simulator in timed}
            rows.append([title, *(figures.get(simulator, "") for simulator in SIMULATORS)])
    publish({"environments": table(["steps a second", *SIMULATORS], rows)}, arguments.write)


if __name__ == "__main__":
    main()
