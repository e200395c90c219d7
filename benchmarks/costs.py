"""This module measures the Java library's start-up time, memory use and scaling over threads."""

import statistics

import onnx

from benchmarks.jvm import KERNELS, Jvm, jar
from benchmarks.page import figure, table

_STARTS = {"tanh": ("24-64-64-4", 5), "game": ("Nature CNN", 3)}
"""This lists the models whose start-up is timed, each with its title and how many times it is started."""

# Without a garbage collector or thread-local buffers, the JVM's heap grows by exactly what is allocated.
_COUNTING_FLAGS = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseEpsilonGC", "-XX:-UseTLAB", "-Xlog:disable"]


def start_up(jvm: Jvm) -> str:
    rows = []
    for model, (title, starts) in _STARTS.items():
        rows.append([f"{title}, ONNX Runtime", *_start(jvm, model, starts, "PEER", [])[:2], ""])
        for kernels, flags in KERNELS.items():
            rows.append([f"{title}, {kernels}", *_start(jvm, model, starts, "JAVA", flags)])
    return table(["", "ms to the first action", "ms to the 1,000th", "MB allocated until warm"], rows)


def _start(jvm: Jvm, model: str, starts: int, subject: str, flags: list[str]) -> list[str]:
    inputs = onnx.load(jvm.models / model / "policy.onnx").graph.input
    arguments = [subject, model, str(inputs[0].type.tensor_type.shape.dim[1].dim_value)]
    # The class path has only the jars that an application would have, so that the JVM opens no others.
    jars = [jar("sb2jvm-benchmarks"), jar("onnxruntime" if subject == "PEER" else "sb2jvm-core")]
    runs = [jvm.numbers("ColdStart", arguments, flags, jars)[0] for _ in range(starts)]
    first, thousandth, _ = map(statistics.median, zip(*runs, strict=True))
    *_, megabytes = jvm.numbers("ColdStart", arguments, flags + _COUNTING_FLAGS, jars)[0]
    return [f"{first:.0f}", f"{thousandth:,.0f}", f"{megabytes:.1f}"]


def footprint(jvm: Jvm) -> str:
    call, runner, threads = jvm.numbers("Footprint", ["tanh"])[0]
    kilobytes = jar("sb2jvm-core").stat().st_size / 1000
    return (
        f"On the 24-64-64-4 policy, a warm `getActionInto` allocates {call:.0f} bytes, and a runner takes "
        f"{runner:.0f}.\n"
        f"Two threads make {figure(threads)} times the calls of one. The core jar has {kilobytes:.0f} KB."
    )
