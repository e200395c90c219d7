"""What is measured, and its targets."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.jvm import Jvm, jar
from benchmarks.models import MODELS

KERNELS = ("JAVA", "SIMD")
_FORKS = 3
_COLD_STARTS = 9


class Workload(NamedTuple):
    """`targets` are how many times faster than the peer each of `KERNELS` should be."""

    method: str
    model: str
    targets: tuple[float, float]

    @property
    def title(self) -> str:
        return MODELS[self.model].title + (", batch of 256" if self.method == "batch" else "")


WORKLOADS = (
    Workload("call", "small", (5, 10)),
    Workload("call", "medium", (3, 4)),
    Workload("call", "large", (1.5, 2)),
    Workload("call", "lstm", (3, 4)),
    Workload("call", "cnn", (0.5, 1)),
    Workload("batch", "small", (0.6, 1)),
    Workload("batch", "medium", (0.6, 1)),
)


@dataclass
class Results:
    """Samples, by what was measured, its subject and its model."""

    samples: dict[tuple[str, str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    crowded_versions: list[str] = field(default_factory=list)

    def median(self, what: str, subject: str, model: str) -> float:
        return statistics.median(self.samples[what, subject, model])

    def speedup(self, workload: Workload, subject: str, variant: str = "") -> float:
        peer = self.median(workload.method, "PEER", workload.model)
        return peer / self.median(workload.method + variant, subject, workload.model)

    def add_jmh(self, what: str, subject: str, runs: dict[str, Any]) -> None:
        print(f"Timed {what} on {subject}", file=sys.stderr)
        for model, run in runs.items():
            self.samples[what, subject, model] += run["primaryMetric"]["rawData"][0]
            if allocation := run["secondaryMetrics"].get("gc.alloc.rate.norm"):
                self.samples[f"{what} bytes", subject, model] += allocation["rawData"][0]


def measure(jvm: Jvm, others: Sequence[Jvm]) -> Results:
    results = Results()
    # Subjects take turns, so that a slow minute of the machine does not fall on one of them.
    for _ in range(_FORKS):
        for subject in ("PEER", *KERNELS, "ONNX_RUNTIME"):
            _time_workloads(results, jvm, subject)
        results.add_jmh("two threads", "JAVA", jvm.jmh("call", "JAVA", ["small"], "-t", "2"))
    _time_workloads(results, jvm, "TENSORFLOW")

    crowd = "+".join(workload.model for workload in WORKLOADS if workload.method == "call")
    for each in (jvm, *others):
        results.crowded_versions.append(each.version)
        for subject in KERNELS:
            _time_workloads(results, each, subject, each.version, "-p", f"crowd={crowd}")

    for _ in range(_COLD_STARTS):
        for subject, model in ("PEER", "small"), ("JAVA", "small"), ("JAVA", "large"), ("JAVA", "tenfold"):
            results.samples["cold start", subject, model].append(float(jvm.main("ColdStart", subject, model)))
        results.samples["cold start", "SIMD", "small"].append(float(jvm.main("ColdStart", "SIMD", "small")))
    results.samples["runner bytes", "JAVA", "small"].append(float(jvm.main("RunnerSize", "JAVA", "small")))
    results.samples["jar bytes", "JAVA", ""].append(jar("sb2jvm-core").stat().st_size)
    return results


def _time_workloads(results: Results, jvm: Jvm, subject: str, variant: str = "", *options: str) -> None:
    for method in "call", "batch":
        models = [workload.model for workload in WORKLOADS if workload.method == method]
        results.add_jmh(method + variant, subject, jvm.jmh(method, subject, models, "-prof", "gc", *options))
