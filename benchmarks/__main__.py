"""Times the Java library against ONNX Runtime Java, and prints the tables of docs/performance.md."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

from benchmarks import calls, chart, costs, deep_models, models, survey
from benchmarks.jvm import ROOT, Jvm, default_home, jar
from benchmarks.page import PAGE, publish

_PARTS = ("calls", "batches", "costs", "cases")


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
    results = calls.measure(jvm)
    machine = f"Measured on: {processor()}, {platform.system()}, JDK {jvm.version}, {jar('onnxruntime').stem}."
    publish({"speed": f"{calls.readme_table(results)}\n\n{machine}"}, write, ROOT / "README.md")
    if other_jdk:
        other = Jvm(other_jdk, jvm.models)
        comparison = calls.compared_with(calls.measure(other, jvms=1), results)
        machine += f"\nOn JDK {other.version}, the first table's ratios are {comparison}."
    sections = {
        "speedups": calls.speedup_table(results, titles),
        "named": calls.named_engines(jvm),
        "machine": machine,
    }
    publish(sections, write)
    if write:
        PAGE.with_suffix(".svg").write_text(chart.draw(results, titles), encoding="utf-8")


def main() -> None:
    arguments = parse_arguments()
    parts, write = arguments.only or _PARTS, arguments.write
    with tempfile.TemporaryDirectory() as scratch:
        jvm = Jvm(default_home(), Path(scratch))
        titles = models.write_all(jvm.models, arguments.corpus, arguments.observations)
        if "calls" in parts:
            models.write_saved_model(jvm.models, "tanh", arguments.corpus)
            titles |= deep_models.write_all(jvm.models)
            time_calls(jvm, titles, arguments.also_jdk, write)
        if "batches" in parts:
            publish({"batches": calls.batch_gains(jvm)}, write)
        if "costs" in parts:
            publish({"start-up": costs.start_up(jvm), "footprint": costs.footprint(jvm)}, write)
        if "cases" in parts:
            publish({"cases": survey.cases(jvm)}, write)


if __name__ == "__main__":
    main()
