"""The measurements as tables, beside their targets."""

from benchmarks.measurements import KERNELS, WORKLOADS, Results
from benchmarks.page import figure, table

KERNEL_TITLES = {"JAVA": "no JVM flags", "SIMD": "Vector API"}
_SUBJECT_TITLES = {"PEER": "peer", **KERNEL_TITLES, "ONNX_RUNTIME": "`ONNX_RUNTIME`", "TENSORFLOW": "`TENSORFLOW`"}


def _verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, **missed**"


def speedups(results: Results) -> str:
    rows = []
    for workload in WORKLOADS:
        row = [workload.title]
        for subject, target in zip(KERNELS, workload.targets, strict=True):
            speedup = results.speedup(workload, subject)
            row += [figure(speedup), _verdict(f"{target:g}", speedup >= target)]
        rows.append(row)
    return table(["times faster than the peer", KERNEL_TITLES["JAVA"], "target", KERNEL_TITLES["SIMD"], "target"], rows)


def times(results: Results) -> str:
    rows = (
        [workload.title, *(figure(results.median(workload.method, name, workload.model)) for name in _SUBJECT_TITLES)]
        for workload in WORKLOADS
    )
    return table(["microseconds", *_SUBJECT_TITLES.values()], rows)


def crowded(results: Results) -> str:
    columns = [(version, subject) for version in results.crowded_versions for subject in KERNELS]
    rows = (
        [workload.title, *(figure(results.speedup(workload, subject, version)) for version, subject in columns)]
        for workload in WORKLOADS
    )
    heads = (f"JDK {version}, {KERNEL_TITLES[subject]}" for version, subject in columns)
    return table(["times faster than the peer", *heads], rows)


def costs(results: Results) -> str:
    cold, peer, simd = (results.median("cold start", subject, "small") for subject in ("JAVA", "PEER", "SIMD"))
    large, tenfold = (results.median("cold start", "JAVA", model) for model in ("large", "tenfold"))
    calls = [workload.model for workload in WORKLOADS if workload.method == "call"]
    allocated = max(results.median("call bytes", subject, model) for subject in KERNELS for model in calls)
    jar = results.median("jar bytes", "JAVA", "") / 1000
    runner = results.median("runner bytes", "JAVA", "small")
    threads = 2 * results.median("call", "JAVA", "small") / results.median("two threads", "JAVA", "small")
    wrapped = max(1 / results.speedup(workload, "ONNX_RUNTIME") for workload in WORKLOADS)
    rows = [
        ("load to first action, fresh JVM", f"{cold:.0f} ms", _verdict("under 60 ms", cold < 60)),
        (f"the same against the peer's {peer:.0f} ms", f"{peer / cold:.1f}x", _verdict("5x", peer >= 5 * cold)),
        ("the same with the Vector API", f"{simd:.0f} ms", "none"),
        (
            "the same for 376-400-300-17, and for 9.8 times its weights",
            f"{large:.0f} ms, {tenfold:.0f} ms",
            _verdict("at most 9.8x", tenfold <= 9.8 * large),
        ),
        # JMH counts its own allocations too, and the smallest object has 16 bytes.
        ("allocation in `getActionInto`, worst model", f"{allocated:.1f} bytes", _verdict("no object", allocated < 16)),
        ("core jar", f"{jar:.0f} KB", _verdict("under 200 KB", jar < 200)),
        ("one more runner", f"{runner:.0f} bytes", _verdict("under 4 KB", runner < 4000)),
        ("two threads, a runner each, against one", f"{threads:.2f}x", _verdict("1.8x", threads >= 1.8)),
        ("`ONNX_RUNTIME`'s time against the peer's, worst row", f"{wrapped:.2f}x", _verdict("1.15x", wrapped <= 1.15)),
    ]
    return table(["", "measured", "target"], rows)
