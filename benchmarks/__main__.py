"""Times the Java engine against ONNX Runtime Java, and prints the tables of docs/performance.md."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

from benchmarks import calls, chart, costs, models, survey
from benchmarks.jvm import Jvm, default_home, jar
from benchmarks.page import PAGE, publish
from sb2jvm.options import Format

_PARTS = ("calls", "batches", "costs", "cases", "traced")


def processor() -> str:
    details = Path("/proc/cpuinfo")
    text = details.read_text(encoding="utf-8") if details.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    facts = [f"{os.cpu_count()} cores"]
    if "avx512f" in text:
        facts.append("AVX-512")
    elif "avx2" in text:
        facts.append("AVX2")
    return f"{name[1] if name else platform.machine()} ({', '.join(facts)})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=_PARTS, action="append", help="a part to run; the default is all")
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into the docs")
    for flag, variable, meaning in (
        ("--corpus", "SB2JVM_CORPUS", "a folder of cases with trained weights"),
        ("--observations", "SB2JVM_OBSERVATIONS", "a folder of recorded observations"),
        ("--also-jdk", "SB2JVM_ALSO_JDK", "another JDK's home, to compare"),
    ):
        parser.add_argument(flag, type=Path, default=os.environ.get(variable), help=f"{meaning} (${variable})")
    return parser.parse_args()


def time_calls(jvm: Jvm, titles: dict[str, str], other_jdk: Path | None, write: bool) -> None:
    timings = calls.measure(jvm)
    by_version = {jvm.version: timings}
    if other_jdk:
        other = Jvm(other_jdk, jvm.models)
        by_version[other.version] = calls.measure(other, forks=1)
    sections = {
        "speedups": calls.speedups(by_version, titles),
        "times": calls.times(jvm, timings, titles),
        "machine": f"Measured on: {processor()}, {platform.system()}, JDK {jvm.version}, {jar('onnxruntime').stem}.",
    }
    publish(sections, write)
    if write:
        PAGE.with_suffix(".svg").write_text(chart.draw(timings, titles), encoding="utf-8")


def main() -> None:
    arguments = parse_arguments()
    parts, write = arguments.only or _PARTS, arguments.write
    with tempfile.TemporaryDirectory() as scratch:
        jvm = Jvm(default_home(), Path(scratch))
        formats: list[Format] = ["onnx", "savedmodel"] if "calls" in parts else ["onnx"]
        titles = models.write_all(jvm.models, arguments.corpus, arguments.observations, formats)
        if "calls" in parts:
            time_calls(jvm, titles, arguments.also_jdk, write)
        if "batches" in parts:
            publish({"batches": calls.small_batches(jvm, titles)}, write)
        if "costs" in parts:
            publish({"start-up": costs.start_up(jvm, titles), "footprint": costs.footprint(jvm)}, write)
        if "cases" in parts:
            publish({"cases": survey.cases(jvm)}, write)
        if "traced" in parts:
            publish({"traced": survey.traced(jvm)}, write)


if __name__ == "__main__":
    main()
