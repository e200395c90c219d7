"""Times the Java engine against ONNX Runtime Java, and prints the tables of docs/performance.md."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

from benchmarks import chart, tables
from benchmarks.jvm import Jvm, default_home, jar
from benchmarks.measurements import measure
from benchmarks.models import MODELS, write_model
from benchmarks.page import PAGE, publish


def processor() -> str:
    details = Path("/proc/cpuinfo")
    text = details.read_text(encoding="utf-8") if details.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = ", AVX-512" if "avx512f" in text else ", AVX2" if "avx2" in text else ""
    return f"{name[1] if name else platform.machine()} ({os.cpu_count()} cores{vectors})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--corpus", type=Path, default=os.environ.get("SB2JVM_CORPUS"), help="cases with trained weights"
    )
    parser.add_argument("--also-jdk", type=Path, action="append", default=[], help="another JDK's home, to compare")
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into the docs")
    arguments = parser.parse_args()
    peer = jar("onnxruntime").stem

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trained = [model for name, model in MODELS.items() if write_model(model, arguments.corpus, folder / name)]
        jvm = Jvm(default_home(), folder)
        results = measure(jvm, [Jvm(home, folder) for home in arguments.also_jdk])
        weights = "; ".join(f"{Path(str(model.case)).name} for {model.title}" for model in trained) or "none"
        setting = f"- Machine: {processor()}, {platform.system()}, JDK {jvm.version}, {peer}."

    sections = {
        "speedups": tables.speedups(results),
        "times": tables.times(results),
        "crowded": tables.crowded(results),
        "costs": tables.costs(results),
        "setting": f"{setting}\n- Trained weights and recorded observations: {weights}.",
    }
    publish(sections, arguments.write)
    if arguments.write:
        PAGE.with_suffix(".svg").write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
