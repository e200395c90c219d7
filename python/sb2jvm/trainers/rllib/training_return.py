"""Finds the mean return that RLlib reported at a checkpoint's iteration, in the checkpoint or the trial's logs."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sb2jvm.loading.input_path import InputPath
from sb2jvm.trainers.rllib.policy_files import ALGORITHM_STATE_FILE, read_algorithm_state
from sb2jvm.trainers.rllib.saved_policy import Config, SavedPolicy
from sb2jvm.trainers.training_record import NEVER_TRAINED_NOTE, ignoring_unreadable_record, mean_return

# The metrics of a single policy come first, since an episode's return is the sum over all its agents.
_RETURN_METRIC_KEYS = (
    "env_runners/module_episode_returns_mean/{policy}",
    "env_runners/policy_reward_mean/{policy}",
    "policy_reward_mean/{policy}",
    "env_runners/episode_return_mean",
    "env_runners/episode_reward_mean",
    "episode_reward_mean",
)
_MAX_PARENT_FOLDERS_SEARCHED = 5
"""This many folders above the weights are searched for the trainer's state, since an RLModule's lie that deep."""


def add_training_return(saved: SavedPolicy) -> None:
    """Sets the policy's mean return in training, or adds a note that the policy was never trained."""
    with ignoring_unreadable_record(), suppress(csv.Error):
        folder, state = _find_trainer_state(saved.file.absolute())
        iteration = state.get("training_iteration", state.get("iteration"))
        if iteration == 0:
            saved.notes.append(NEVER_TRAINED_NOTE)
        elif iteration is not None:
            result = _metrics_in_checkpoint(state) or _metrics_in_logs(folder.parent, int(iteration))
            for metric in _RETURN_METRIC_KEYS:
                if saved.training_return is None:
                    saved.training_return = mean_return([result.get(metric.format(policy=saved.policy))])


def _find_trainer_state(weights: Path) -> tuple[Path, Config]:
    """Returns the checkpoint's folder, and Tune's metadata or the Algorithm's state from that folder."""
    for folder in weights.parents[:_MAX_PARENT_FOLDERS_SEARCHED]:
        for name in (f"{weights.name}.tune_metadata", ".tune_metadata"):
            if (folder / name).is_file():
                return folder, InputPath(folder / name).unpickled_value
        if (folder / ALGORITHM_STATE_FILE).is_file():
            return folder, read_algorithm_state(folder / ALGORITHM_STATE_FILE)
    return weights.parent, {}


def _metrics_in_checkpoint(state: Config) -> dict[str, object]:
    """Returns the metrics saved inside the checkpoint. RLlib's new API stack keeps a window of values for each."""
    result = dict(_flatten_metrics(state.get("last_result") or {}))
    for key, window in state.get("metrics_logger", {}).get("stats", {}).items():
        metric = "/".join(key if isinstance(key, tuple) else key.split("--"))
        if _is_return_metric(metric):
            result[metric] = mean_return(window.get("values") or window.get("latest_merged") or ())
    return result


def _metrics_in_logs(trial: Path, iteration: int) -> dict[str, object]:
    """Returns one iteration's metrics from a trial's logs, or nothing if a restored trial logged the iteration twice.

    Training may still be appending to these files, which is why they are not opened through `InputPath`.
    """
    results = []
    if (trial / "result.json").is_file():
        wanted = re.compile(rb'"training_iteration": %d\b' % iteration)
        with (trial / "result.json").open("rb") as lines:
            results = [dict(_flatten_metrics(json.loads(line))) for line in lines if wanted.search(line)]
    elif (trial / "progress.csv").is_file():
        with (trial / "progress.csv").open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines):
                if row["training_iteration"] == str(iteration):
                    results.append({key: float(text) for key, text in row.items() if text and _is_return_metric(key)})
    return results[0] if len(results) == 1 else {}


def _is_return_metric(name: str) -> bool:
    return any(name.startswith(metric.format(policy="")) for metric in _RETURN_METRIC_KEYS)


def _flatten_metrics(metrics: Config, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields nested metrics under the slash-separated names that progress.csv gives them."""
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _flatten_metrics(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value
