"""Times single calls and batches against ONNX Runtime."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.jvm import KERNELS, PLAIN, Entrant, Jvm, Race
from benchmarks.page import figure, table

_FORKS = 3
_WARM_UP_MS = 600
_ROUNDS = 9
_SMALL_BATCHES = (2, 8, 32)
_SMALL_BATCH_MODELS = ("tanh", "td3", "lstm")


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
    Workload("tanh", 256),
    Workload("sac-noise", 256),
    Workload("td3", 256),
    Workload("lstm", 1000),
)


class Timing(NamedTuple):
    """The microseconds of a whole call on the Java engine, and on ONNX Runtime in the same JVM."""

    ours: float
    peer: float

    @property
    def speedup(self) -> float:
        return self.peer / self.ours


Timings = dict[str, dict[Workload, Timing]]
"""By the key in `KERNELS`, and then by workload."""


def title(workload: Workload, titles: Mapping[str, str]) -> str:
    if workload.rows == 1:
        return titles[workload.model]
    count = f"{workload.rows:,} agents" if workload.model == "lstm" else f"batch of {workload.rows}"
    return f"{count}: {titles[workload.model]}"


def _race(workload: Workload, *subjects: str) -> Race:
    return Race(workload.model, tuple(Entrant(subject, workload.rows) for subject in subjects))


def measure(jvm: Jvm, forks: int = _FORKS) -> Timings:
    """For each workload, the timing of the JVM with the median speed-up."""
    races = [_race(workload, "JAVA", "PEER") for workload in WORKLOADS]
    timings: Timings = {}
    for kernels in KERNELS:
        runs = [jvm.race(races, kernels, _WARM_UP_MS, _ROUNDS) for _ in range(forks)]
        timings[kernels] = {}
        for index, workload in enumerate(WORKLOADS):
            found = [Timing(*(time * workload.rows for time in run[index])) for run in runs]
            timings[kernels][workload] = sorted(found, key=lambda timing: timing.speedup)[forks // 2]
    return timings


def times(jvm: Jvm, timings: Timings, titles: Mapping[str, str]) -> str:
    """The table of microseconds. The other two engines are timed for it."""
    races = [_race(workload, "ONNX_RUNTIME", "TENSORFLOW") for workload in WORKLOADS]
    engines = jvm.race(races, PLAIN, _WARM_UP_MS // 2, _ROUNDS // 3)
    rows = []
    for workload, others in zip(WORKLOADS, engines, strict=True):
        peer = statistics.mean(timings[kernels][workload].peer for kernels in KERNELS)
        ours = [timings[kernels][workload].ours for kernels in KERNELS]
        microseconds = [peer, *ours, *(time * workload.rows for time in others)]
        rows.append([title(workload, titles), *map(figure, microseconds)])
    return table(["microseconds", "ONNX Runtime", *KERNELS, "`Engine.ONNX_RUNTIME`", "`Engine.TENSORFLOW`"], rows)


def speedups(by_version: Mapping[str, Timings], titles: Mapping[str, str]) -> str:
    columns = {
        f"JDK {version}, {kernels}": timings[kernels] for version, timings in by_version.items() for kernels in KERNELS
    }
    rows = [
        [title(workload, titles), *(figure(column[workload].speedup) for column in columns.values())]
        for workload in WORKLOADS
    ]
    return table(["times faster than ONNX Runtime", *columns], rows)


def small_batches(jvm: Jvm, titles: Mapping[str, str]) -> str:
    """Each model runs its small batches before the large one, so that the JIT meets those first."""
    races = []
    for model in _SMALL_BATCH_MODELS:
        races += [Race(model, (Entrant("JAVA", rows), Entrant("JAVA"))) for rows in (*_SMALL_BATCHES, 256)]
    rows = []
    for kernels in KERNELS:
        gains: dict[str, list[str]] = {model: [] for model in _SMALL_BATCH_MODELS}
        for race, (batched, single) in zip(races, jvm.race(races, kernels, _WARM_UP_MS // 2, _ROUNDS), strict=True):
            gains[race.model].append(figure(single / batched))
        rows += [[titles[model], kernels, *cells] for model, cells in gains.items()]
    sizes = [f"{size} rows" for size in (*_SMALL_BATCHES, 256)]
    return table(["times faster than single calls", "kernels", *sizes], rows)
