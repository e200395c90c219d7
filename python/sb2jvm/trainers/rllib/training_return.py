"""The mean return that RLlib reported at a checkpoint's iteration, from the checkpoint or from its trial's logs."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sb2jvm.loading.source import Source
from sb2jvm.trainers.rllib.policy_files import ALGORITHM_STATE, algorithm_state
from sb2jvm.trainers.rllib.saved_policy import SavedPolicy
from sb2jvm.trainers.training_record import NEVER_TRAINED, mean_return, skipping_damage

# The return of the one policy comes first, since that of an episode is the sum over all its agents.
_METRICS = (
    "env_runners/module_episode_returns_mean/{policy}",
    "env_runners/policy_reward_mean/{policy}",
    "policy_reward_mean/{policy}",
    "env_runners/episode_return_mean",
    "env_runners/episode_reward_mean",
    "episode_reward_mean",
)
_DEEPEST_WEIGHTS = 5
"""An RLModule's weights lie this many folders deep in a checkpoint."""


def add_training_return(saved: SavedPolicy) -> None:
    """Fills in the policy's return, or notes that it never trained."""
    with skipping_damage(), suppress(csv.Error):
        folder, state = _trainer_state(saved.file.absolute())
        iteration = state.get("training_iteration", state.get("iteration"))
        if iteration == 0:
            saved.notes.append(NEVER_TRAINED)
        elif iteration is not None:
            result = _saved_result(state) or _logged_result(folder.parent, int(iteration))
            for metric in _METRICS:
                if saved.training_return is None:
                    saved.training_return = mean_return([result.get(metric.format(policy=saved.policy))])


def _trainer_state(weights: Path) -> tuple[Path, Mapping[str, Any]]:
    """The checkpoint's folder, and Tune's metadata or the Algorithm's state from it."""
    for folder in weights.parents[:_DEEPEST_WEIGHTS]:
        for name in (f"{weights.name}.tune_metadata", ".tune_metadata"):
            if (folder / name).is_file():
                return folder, Source(folder / name).pickle
        if (folder / ALGORITHM_STATE).is_file():
            return folder, algorithm_state(folder / ALGORITHM_STATE)
    return weights.parent, {}


def _saved_result(state: Mapping[str, Any]) -> dict[str, Any]:
    """The metrics inside the checkpoint. The new API stack keeps a window of values for each."""
    result = dict(_flattened(state.get("last_result") or {}))
    for key, window in state.get("metrics_logger", {}).get("stats", {}).items():
        metric = "/".join(key if isinstance(key, tuple) else key.split("--"))
        if _is_return(metric):
            result[metric] = mean_return(window.get("values") or window.get("latest_merged") or ())
    return result


def _logged_result(trial: Path, iteration: int) -> dict[str, Any]:
    """The metrics of one iteration in a trial's logs. A trial that was restored repeats iterations, so it gives none.

    Training may still be appending to these files, which is why they are not opened through `Source`.
    """
    results = []
    if (trial / "result.json").is_file():
        wanted = re.compile(rb'"training_iteration": %d\b' % iteration)
        with (trial / "result.json").open("rb") as lines:
            results = [dict(_flattened(json.loads(line))) for line in lines if wanted.search(line)]
    elif (trial / "progress.csv").is_file():
        with (trial / "progress.csv").open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines):
                if row["training_iteration"] == str(iteration):
                    results.append({key: float(text) for key, text in row.items() if text and _is_return(key)})
    return results[0] if len(results) == 1 else {}


def _is_return(name: str) -> bool:
    return any(name.startswith(metric.format(policy="")) for metric in _METRICS)


def _flattened(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested metrics under the names that progress.csv gives them."""
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value
