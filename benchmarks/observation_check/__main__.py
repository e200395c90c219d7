"""Prints the tables of docs/observation-check.md.

    python -m benchmarks.observation_check CHECKPOINT...

Each checkpoint's name is that of its environment, as in the zoos: `CartPole-v1.zip`.
"""

import hashlib
import importlib
import pickle
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from jpype import JArray

import sb2jvm
from benchmarks.observation_check.play import ENVIRONMENTS, MISTAKES, Trial, play_at_random, play_trials
from sb2jvm.verify import jvm

TUNED_ON = {"Ant", "BipedalWalker", "CartPole", "HalfCheetah", "Humanoid", "LunarLander", "MountainCar", "Pendulum"}
"""The observation check's thresholds were tuned on these environments alone."""

_REFERENCES = ("bounds", "normaliser", "recorded")
_CAUSES = {
    "degrees for radians": "scaled by",
    "radians for degrees": "scaled by",
    "10 times too large": "scaled by",
    "1 added": "shifted by",
    "wrong sign": "wrong sign",
    "two neighbours swapped": "swapped with",
}
"""These are the words with which the observation check's warnings name each kind of mistake."""
_WORK = Path("build", "observation-check")


@dataclass(frozen=True)
class Outcome:
    """This holds the observation check's warnings for one trial. `mistake` is empty for a correct Java port."""

    policy: str
    reference: str
    mistake: str
    random_actions: bool
    harmful: bool
    findings: list[str]
    on_wrong_entry: list[bool]
    """Returns, for each warning, whether it is about an observation entry that the port got wrong."""

    @property
    def caught(self) -> bool:
        return any(self.on_wrong_entry)

    @property
    def causes(self) -> list[bool]:
        """Returns, for each warning that names a cause, whether that cause is the port's real mistake."""
        true_cause = _CAUSES.get(self.mistake, "no cause is true")
        pairs = zip(self.findings, self.on_wrong_entry, strict=True)
        return [wrong_entry and true_cause in text for text, wrong_entry in pairs if "t looks " in text]


@click.command()
@click.argument("checkpoints", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--explain", is_flag=True, help="Print each false alarm.")
def main(checkpoints: list[Path], explain: bool) -> None:
    # Box2D's environments import pygame, which would damage the signal handlers of a JVM that already runs.
    importlib.import_module("gymnasium.envs.box2d")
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
            random_trials = play_at_random(environment)
            for number, trial in enumerate([*random_trials, *trials]):
                check = policy.newObservationCheck()
                for observation in JArray.of(trial.observations):
                    check.add(observation)
                findings = list(check.findings())
                outcome = Outcome(
                    policy=str(checkpoint),
                    reference=reference,
                    mistake=trial.port.mistake,
                    random_actions=number < len(random_trials),
                    harmful=trial.mean_return < harmful_below,
                    findings=[str(finding) for finding in findings],
                    on_wrong_entry=[finding.index() in trial.port.entries for finding in findings],
                )
                if explain and findings and not trial.port.mistake:
                    player = "random actions" if outcome.random_actions else "its own actions"
                    print(f"{checkpoint}, with {player}, by its {reference}:\n{check}")
                outcomes.append(outcome)
    return outcomes


def _trials(checkpoint: Path, export: Path, environment: str) -> tuple[Trial, list[Trial]]:
    """Plays the trials, or reads those of an earlier run. Delete the work folder after a change to play.py."""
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
    right = [each for each in outcomes if not each.mistake and not each.random_actions]
    random = [each for each in outcomes if each.random_actions]
    wrong = [each for each in outcomes if each.mistake]
    harmful = [each for each in wrong if each.harmful]
    counted = {
        "right ports with a finding": [bool(each.findings) for each in right],
        "the same, with random actions": [bool(each.findings) for each in random],
        "right ports given a cause": [bool(each.causes) for each in [*right, *random]],
        "wrong ports caught": [each.caught for each in wrong],
        "harmful ones caught": [each.caught for each in harmful],
        "catches with the wrong entry first": [each.on_wrong_entry[0] for each in wrong if each.caught],
        "causes named for wrong ports that were true": [cause for each in wrong for cause in each.causes],
        **{mistake: [each.caught for each in wrong if each.mistake == mistake] for mistake in MISTAKES},
    }
    policies = {each.policy for each in outcomes}
    return {"policies": str(len(policies))} | {title: f"{sum(hits)} of {len(hits)}" for title, hits in counted.items()}


if __name__ == "__main__":
    main()
