"""Times single calls and batches against ONNX Runtime."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.jvm import KERNELS, PLAIN, Entrant, Jvm, Race
from benchmarks.page import figure, table

_JVMS = 3
_WARM_UP_MS = 400
_ROUNDS = 7
_BATCH_SIZES = (2, 8, 32, 256)
_BATCHED_MODELS = {"tanh": "24-64-64-4", "lstm": "LSTM"}


class Workload(NamedTuple):
    model: str
    rows: int = 1


WORKLOADS = (
    Workload("tanh"),
    Workload("sac"),
    Workload("td3"),
    Workload("wide"),
    Workload("lstm"),
    Workload("game"),
    Workload("noise"),
    Workload("impala"),
    Workload("resnet"),
    Workload("transformer"),
    Workload("tanh", 256),
    Workload("sac-noise", 256),
    Workload("td3", 256),
    Workload("lstm", 1000),
)

_README_TITLES = {
    Workload("tanh"): "one call of a typical PPO policy, 24-64-64-4",
    Workload("sac"): "one call of a typical SAC policy, 11-256-256-3",
    Workload("lstm"): "one call of an LSTM of 64 units",
    Workload("game"): "one call of a Nature CNN, on a game's frames",
    Workload("noise"): "the same, on random pixels",
    Workload("impala"): "one call of IMPALA's residual network",
    Workload("tanh", 256): "a batch of 256 for that PPO policy",
    Workload("lstm", 1000): "1,000 agents with that LSTM",
}

_SUBJECTS = {"JAVA": "core", "DEFAULT": "with the artifact"}
"""With only sb2jvm-core, the Java engine always runs. With sb2jvm-onnxruntime too, the library picks the engine."""


class Results(NamedTuple):
    speedups: dict[str, dict[Workload, float]]
    """This maps each setup, such as "core, Vector API", to its speed-up over ONNX Runtime on each workload."""
    peer_microseconds: dict[Workload, float]
    """This holds the time that ONNX Runtime takes for one whole call of each workload."""


def title(workload: Workload, titles: Mapping[str, str]) -> str:
    if workload.rows == 1:
        return titles[workload.model]
    count = f"{workload.rows:,} agents" if workload.model == "lstm" else f"batch of {workload.rows}"
    return f"{count}: {titles[workload.model]}"


def _race(workload: Workload, *subjects: str) -> Race:
    return Race(workload.model, tuple(Entrant(subject, workload.rows) for subject in subjects))


def measure(jvm: Jvm, jvms: int = _JVMS) -> Results:
    """Runs all workloads in several JVMs for each kind of kernels, and takes the medians."""
    races = [_race(workload, *_SUBJECTS, "PEER") for workload in WORKLOADS]
    runs = {kernels: [jvm.race(races, kernels, _WARM_UP_MS, _ROUNDS) for _ in range(jvms)] for kernels in KERNELS}
    results = Results({}, {})
    for line, workload in enumerate(WORKLOADS):
        results.peer_microseconds[workload] = workload.rows * statistics.median(run[line][-1] for run in runs[PLAIN])
        for column, jars in enumerate(_SUBJECTS.values()):
            for kernels in KERNELS:
                speedup = statistics.median(run[line][-1] / run[line][column] for run in runs[kernels])
                results.speedups.setdefault(f"{jars}, {kernels}", {})[workload] = speedup
    return results


def speedup_table(results: Results, titles: Mapping[str, str]) -> str:
    rows = []
    for workload in WORKLOADS:
        cells = [figure(column[workload]) for column in results.speedups.values()]
        rows.append([title(workload, titles), figure(results.peer_microseconds[workload]), *cells])
    return table(["workload", "ONNX Runtime, µs", *results.speedups], rows)


def readme_table(results: Results) -> str:
    rows = []
    for workload, name in _README_TITLES.items():
        rows.append([name, *(_rounded(column[workload]) for column in results.speedups.values())])
    return table(["times faster than ONNX Runtime", *results.speedups], rows)


def _rounded(speedup: float) -> str:
    """Formats a speed-up with two significant digits, in bold where the library is clearly slower."""
    digits = f"{speedup:#.2g}".rstrip(".")
    return f"**{digits}**" if speedup < 0.9 else digits


def compared_with(other: Results, results: Results) -> str:
    """Describes how the speed-ups on another JDK compare with this JDK's, in words that follow "the ratios are"."""
    ratios = []
    for setup, column in results.speedups.items():
        ratios += [other.speedups[setup][workload] / speedup for workload, speedup in column.items()]
    return f"{min(ratios):.2f} to {max(ratios):.2f} times these, with a median of {statistics.median(ratios):.2f}"


def named_engines(jvm: Jvm) -> str:
    """Returns the table of timings for ONNX Runtime and TensorFlow when a caller selects them explicitly."""
    workloads = {Workload("tanh"): "one call", Workload("tanh", 256): "batch of 256"}
    engines = ("ONNX_RUNTIME", "TENSORFLOW")
    times = jvm.race([_race(workload, *engines, "PEER") for workload in workloads], PLAIN, _WARM_UP_MS, _ROUNDS)
    rows = []
    for column, engine in enumerate(engines):
        rows.append([f"`Engine.{engine}`", *(figure(line[-1] / line[column]) for line in times)])
    return table(["24-64-64-4", *workloads.values()], rows)


def batch_gains(jvm: Jvm) -> str:
    """Returns the table that compares batches with single calls. Small batches run first, to reach the JIT first."""
    races = []
    for model in _BATCHED_MODELS:
        races += [Race(model, (Entrant("JAVA", rows), Entrant("JAVA"))) for rows in _BATCH_SIZES]
    rows = []
    for kernels in KERNELS:
        gains: dict[str, list[str]] = {model: [] for model in _BATCHED_MODELS}
        for race, (batched, single) in zip(races, jvm.race(races, kernels, _WARM_UP_MS, _ROUNDS), strict=True):
            gains[race.model].append(figure(single / batched))
        rows += [[f"{_BATCHED_MODELS[model]}, {kernels}", *cells] for model, cells in gains.items()]
    return table(["rows in a batch", *map(str, _BATCH_SIZES)], rows)
