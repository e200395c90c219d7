"""Measures start-up, memory and threads."""

import statistics
from collections.abc import Mapping

import onnx

from benchmarks.jvm import KERNELS, Jvm, jar
from benchmarks.page import figure, table

_STARTS = {"tanh": 5, "game": 3}
"""The models that are started, and how often."""

# Without a collector or buffers for each thread, the heap grows by exactly what is allocated.
_COUNTING_FLAGS = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseEpsilonGC", "-XX:-UseTLAB", "-Xlog:disable"]


def start_up(jvm: Jvm, titles: Mapping[str, str]) -> str:
    rows = []
    for model, starts in _STARTS.items():
        rows.append([titles[model], "ONNX Runtime", *_start(jvm, model, starts, "PEER", [])[:2], ""])
        for kernels, flags in KERNELS.items():
            rows.append([titles[model], kernels, *_start(jvm, model, starts, "JAVA", flags)])
    return table(["", "", "ms to the first action", "ms to the 1,000th", "MB allocated until warm"], rows)


def _start(jvm: Jvm, model: str, starts: int, subject: str, flags: list[str]) -> list[str]:
    inputs = onnx.load(jvm.models / model / "policy.onnx").graph.input
    arguments = [subject, model, str(inputs[0].type.tensor_type.shape.dim[1].dim_value)]
    # Only the jars that an application would have, so that the JVM opens no others.
    jars = [jar("sb2jvm-benchmarks"), jar("onnxruntime" if subject == "PEER" else "sb2jvm-core")]
    runs = [jvm.numbers("ColdStart", arguments, flags, jars)[0] for _ in range(starts)]
    first, thousandth, _ = map(statistics.median, zip(*runs, strict=True))
    *_, megabytes = jvm.numbers("ColdStart", arguments, flags + _COUNTING_FLAGS, jars)[0]
    return [f"{first:.0f}", f"{thousandth:,.0f}", f"{megabytes:.1f}"]


def footprint(jvm: Jvm) -> str:
    call, runner, threads = jvm.numbers("Footprint", ["tanh"])[0]
    rows = [
        ["allocated by a warm `getActionInto`", f"{call:.0f} bytes"],
        ["one more runner", f"{runner:.0f} bytes"],
        ["calls of two threads, each with a runner, against one thread", f"{figure(threads)} times"],
        ["the core jar", f"{jar('sb2jvm-core').stat().st_size / 1000:.0f} KB"],
    ]
    return table(["", "measured"], rows)
