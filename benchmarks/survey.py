"""Times the test cases and some traced networks, to find policies that the main benchmark does not stand for."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from benchmarks.export import trainer
from benchmarks.jvm import KERNELS, ROOT, Entrant, Jvm, Race
from benchmarks.models import bouncing_ball, export, export_case, write_case, write_observations
from benchmarks.page import figure, table

_CORPUS = ROOT / "tests/corpus"
_WARM_UP_MS = 8
_TRACED_WARM_UP_MS = 700
_ROUNDS = 3
_JAR_EVERY = 30
"""A jar takes a compiler run, so only one case in so many gets one."""

_TRACED = {
    "impala": "IMPALA's residual network, on 64x64x3 random pixels",
    "transformer": "Transformer of 2 layers, on 16 tokens of width 64",
    "elu": "48-512-256-128-12, ELU",
    "chw": "Nature CNN with channels first, on frames of a bouncing ball",
    "stack": "Nature CNN with `--frame-stack 4`, on frames of a bouncing ball",
}
_TITLES = {
    "JAVA": "`getActionInto`",
    "masked": "`getActionInto` with a mask",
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
                masked = subject == "JAVA" and "mask" in _inputs(jvm.models / race.model)
                speedups["masked" if masked else subject][name] = peer / time
                print(kernels, subject, name, figure(peer / time), file=sys.stderr)
        rows += [[_TITLES[kind], kernels, *_summarize(found)] for kind, found in speedups.items()]
    return table(["", "kernels", "cases faster than ONNX Runtime", "times faster, median", "worst"], rows)


def _write_cases(models: Path) -> tuple[list[str], list[Race]]:
    names: list[str] = []
    races = []
    for index, facts in enumerate(sorted(_CORPUS.rglob("case.json"))):
        case, folder = facts.parent, models / f"Case{index}"
        if json.loads(facts.read_text(encoding="utf-8"))["expect"] != "parity" or not write_case(case, folder):
            continue
        subjects = ["PEER", "JAVA"]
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
    worst = min(speedups, key=speedups.__getitem__)
    faster = sum(speedup > 1 for speedup in speedups.values())
    median = statistics.median(speedups.values())
    return [f"{faster} of {len(speedups)}", figure(median), f"{figure(speedups[worst])} (`{worst}`)"]


def traced(jvm: Jvm) -> str:
    python = trainer("sb3")
    subprocess.run([python, Path(__file__).with_name("by_hand") / "custom_networks.py", jvm.models], check=True)
    random = np.random.default_rng(0)
    stacks = bouncing_ball(random, 0)
    tracing = ["--python", python]
    options_and_observations = {
        "impala": ([*tracing, "--image-layout", "hwc"], random.integers(0, 256, (16, 64, 64, 3))),
        "transformer": (tracing, random.uniform(-1, 1, (16, 16, 8))),
        "elu": ([], random.uniform(-1, 1, (16, 48))),
        "chw": (["--image-layout", "chw"], stacks.transpose(0, 3, 1, 2)),
        "stack": (["--image-layout", "hwc", "--frame-stack", "4"], stacks[..., -1]),
    }
    for name, (options, observations) in options_and_observations.items():
        folder = jvm.models / name
        if not export(folder / "model.zip", folder / "policy.onnx", *options):
            raise RuntimeError(f"The export of {name} was refused.")
        write_observations(observations, folder)
    races = [Race(name, (Entrant("PEER"), Entrant("JAVA"))) for name in _TRACED]
    results = [jvm.race(races, kernels, _TRACED_WARM_UP_MS, _ROUNDS) for kernels in KERNELS]
    rows = []
    for title, *pairs in zip(_TRACED.values(), *results, strict=True):
        rows.append([title, *(figure(peer / ours) for peer, ours in pairs)])
    return table(["times faster than ONNX Runtime", *KERNELS], rows)
