"""Times every parity case on every engine, to find the policies that the main benchmark does not stand for."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.jvm import ROOT, Jvm, default_home
from benchmarks.models import export_case, write_case
from benchmarks.page import figure, publish, table

_SUBJECTS = {
    "JAVA": "Java engine, no JVM flags",
    "SIMD": "Java engine, Vector API",
    "SAMPLING": "`sampleAction`, no JVM flags",
    "ONNX_RUNTIME": "`ONNX_RUNTIME`",
    "TENSORFLOW": "`TENSORFLOW`",
}


def write_cases(corpus: Path, folder: Path) -> list[str]:
    names = []
    for case in sorted(path.parent for path in corpus.rglob("case.json")):
        name = case.relative_to(corpus).as_posix()
        if write_case(case, folder / name):
            export_case(case, folder / name / "sampling.onnx", "--sampling")
            names.append(name)
    return names


def time_cases(jvm: Jvm, subject: str, names: list[str]) -> dict[str, float]:
    times = {name: float(time) for name, time in map(str.split, jvm.main("Survey", subject, *names).splitlines())}
    for name, time in times.items():
        print(f"{subject} {name} {figure(time)}", file=sys.stderr)
    return times


def summarize(title: str, peer: dict[str, float], times: dict[str, float]) -> list[str]:
    speedups = {name: peer[name] / time for name, time in times.items()}
    worst = min(speedups, key=speedups.__getitem__)
    faster = sum(speedup > 1 for speedup in speedups.values())
    median = statistics.median(speedups.values())
    return [title, f"{faster} of {len(times)}", figure(median), f"{figure(speedups[worst])} ({worst})"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", default=ROOT / "tests/corpus")
    parser.add_argument("--write", action="store_true", help="put the table into the docs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jvm = Jvm(default_home(), Path(scratch))
        names = write_cases(arguments.corpus, jvm.models)
        peer = time_cases(jvm, "PEER", names)
        rows = [summarize(title, peer, time_cases(jvm, subject, names)) for subject, title in _SUBJECTS.items()]
    heads = ["", "cases faster than the peer", "times faster, median", "times faster, worst"]
    publish({"survey": table(heads, rows)}, arguments.write)


if __name__ == "__main__":
    main()
