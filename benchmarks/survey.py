"""Times the test cases, to find policies that the main benchmark does not stand for."""

import json
import statistics
import sys
from pathlib import Path

import onnx

from benchmarks.jvm import KERNELS, ROOT, Entrant, Jvm, Race
from benchmarks.models import export_case, write_case
from benchmarks.page import figure, table

_CORPUS = ROOT / "tests/corpus"
_WARM_UP_MS = 8
_ROUNDS = 3
_JAR_EVERY = 30
"""Only one test case in this many is also timed as a jar, since each jar needs a compiler run."""

_TITLES = {
    "JAVA": "`getActionInto`",
    "DEFAULT": "the same, with the artifact",
    "SAMPLING": "`sampleAction`",
    "CLASS": "the generated class",
}


def cases(jvm: Jvm) -> str:
    """Prints each case's speed-ups, and returns the table that sums them up."""
    names, races = _write_cases(jvm.models)
    # The jars hold their own copy of the engine, which the JIT must compile too.
    jars = [Race(race.model, (Entrant("CLASS"),)) for race in races if Entrant("CLASS") in race.entrants]
    for_the_jit = races[::3] + 15 * jars
    rows = []
    for kernels in KERNELS:
        speedups: dict[str, dict[str, float]] = {kind: {} for kind in _TITLES}
        results = jvm.race(for_the_jit + races, kernels, _WARM_UP_MS, _ROUNDS)[len(for_the_jit) :]
        for name, race, (peer, *times) in zip(names, races, results, strict=True):
            for (subject, _), time in zip(race.entrants[1:], times, strict=True):
                speedups[subject][name] = peer / time
                print(kernels, subject, name, figure(peer / time), file=sys.stderr)
        rows += [[f"{_TITLES[kind]}, {kernels}", *_summarize(found)] for kind, found in speedups.items()]
    return table(["", "faster than ONNX Runtime", "median", "worst"], rows)


def _write_cases(models: Path) -> tuple[list[str], list[Race]]:
    names: list[str] = []
    races = []
    for index, facts in enumerate(sorted(_CORPUS.rglob("case.json"))):
        case, folder = facts.parent, models / f"Case{index}"
        if json.loads(facts.read_text(encoding="utf-8"))["expect"] != "parity" or not write_case(case, folder):
            continue
        subjects = ["PEER", "JAVA", "DEFAULT"]
        if export_case(case, folder / "sampling.onnx", "--sampling"):
            subjects.append("SAMPLING")
        if len(names) % _JAR_EVERY == 0 and not _inputs(folder) & {"mask", "prev_reward"}:
            export_case(case, folder.with_suffix(".jar"), "--format", "jar")
            subjects.append("CLASS")
        names.append(case.relative_to(_CORPUS).as_posix())
        races.append(Race(folder.name, tuple(map(Entrant, subjects))))
    return names, races


def _inputs(folder: Path) -> set[str]:
    return {tensor.name for tensor in onnx.load(folder / "policy.onnx").graph.input}


def _summarize(speedups: dict[str, float]) -> list[str]:
    faster = sum(speedup > 1 for speedup in speedups.values())
    median = statistics.median(speedups.values())
    return [f"{faster} of {len(speedups)}", figure(median), figure(min(speedups.values()))]
