"""Prints the tables of docs/observation-check.md.

    python -m benchmarks.observation_check CHECKPOINT...

Each checkpoint's name is that of its environment, as in the zoos: `CartPole-v1.zip`.
"""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from jpype import JArray

import sb2jvm
from benchmarks.observation_check.play import ENVIRONMENTS, MISTAKES, Trial, play_trials
from sb2jvm.verify import jvm

TUNED_ON = {"Ant", "BipedalWalker", "CartPole", "HalfCheetah", "Humanoid", "LunarLander", "MountainCar", "Pendulum"}
"""The check's thresholds were chosen on these environments alone."""

_REFERENCES = ("bounds", "normaliser", "recorded")
_WORK = Path("build", "observation-check")


@dataclass(frozen=True)
class Outcome:
    """What the check said of one trial. A right port has no `mistake`."""

    policy: str
    reference: str
    mistake: str
    harmful: bool
    alarmed: bool
    named: bool
    named_first: bool


@click.command()
@click.argument("checkpoints", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--explain", is_flag=True, help="Print each false alarm.")
def main(checkpoints: list[Path], explain: bool) -> None:
    jvm.start()
    _WORK.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, list[Outcome]] = {"Tuned on": [], "Held out": []}
    for checkpoint in checkpoints:
        environment = checkpoint.name.partition("-")[0]
        if environment not in ENVIRONMENTS:
            raise click.UsageError(f"{checkpoint} is named after none of {', '.join(ENVIRONMENTS)}.")
        outcomes["Tuned on" if environment in TUNED_ON else "Held out"] += _measure(checkpoint, environment, explain)
    for title, group in outcomes.items():
        if group:
            print(f"\n{title}:\n\n{_table(group)}")


def _measure(checkpoint: Path, environment: str, explain: bool) -> list[Outcome]:
    plain = sb2jvm.export(checkpoint, _WORK / "plain.onnx")
    recorded, trials = _trials(checkpoint, plain.path, environment)
    rows = _WORK / "rows.npz"
    np.savez(rows, obs=recorded.observations, action=recorded.actions, episode_start=recorded.episode_start)
    sharpened = sb2jvm.export(checkpoint, _WORK / "sharpened.onnx", against=rows)
    normalises = "sb2jvm.check.training" in plain.metadata
    exports = {"normaliser" if normalises else "bounds": plain.path, "recorded": sharpened.path}

    right_returns = [trial.mean_return for trial in trials if not trial.port.mistake]
    harmful_below = min(right_returns) - 0.1 * abs(min(right_returns))
    outcomes = []
    for reference, export in exports.items():
        with jvm.load_policy(export) as policy:
            for trial in trials:
                check = policy.newObservationCheck()
                for observation in JArray.of(trial.observations):
                    check.add(observation)
                hits = [finding.index() in trial.port.entries for finding in check.findings()]
                if explain and hits and not trial.port.mistake:
                    print(f"{checkpoint}, by its {reference}:\n{check}")
                harmful = trial.mean_return < harmful_below
                verdicts = bool(hits), any(hits), any(hits[:1])
                outcomes.append(Outcome(str(checkpoint), reference, trial.port.mistake, harmful, *verdicts))
    return outcomes


def _trials(checkpoint: Path, export: Path, environment: str) -> tuple[Trial, list[Trial]]:
    """Playing takes minutes, so its result is kept. Delete the folder after a change to play.py."""
    kept = _WORK / f"{hashlib.sha256(checkpoint.read_bytes()).hexdigest()[:12]}.pickle"
    if not kept.exists():
        kept.write_bytes(pickle.dumps(play_trials(export, environment)))
    played: tuple[Trial, list[Trial]] = pickle.loads(kept.read_bytes())
    return played


def _table(outcomes: list[Outcome]) -> str:
    columns = [_column([each for each in outcomes if each.reference == reference]) for reference in _REFERENCES]
    lines = [f"| | {' | '.join(_REFERENCES)} |", "| --- " * (len(columns) + 1) + "|"]
    lines += [f"| {title} | {' | '.join(column[title] for column in columns)} |" for title in columns[0]]
    return "\n".join(lines)


def _column(outcomes: list[Outcome]) -> dict[str, str]:
    right = [each for each in outcomes if not each.mistake]
    wrong = [each for each in outcomes if each.mistake]
    harmful = [each for each in wrong if each.harmful]
    counted = {
        "right ports with a finding": [each.alarmed for each in right],
        "wrong ports caught": [each.named for each in wrong],
        "harmful ones caught": [each.named for each in harmful],
        "catches with the wrong entry first": [each.named_first for each in wrong if each.named],
        **{mistake: [each.named for each in wrong if each.mistake == mistake] for mistake in MISTAKES},
    }
    policies = {each.policy for each in outcomes}
    return {"policies": str(len(policies))} | {title: f"{sum(hits)} of {len(hits)}" for title, hits in counted.items()}


if __name__ == "__main__":
    main()
