"""Checks that a live normaliser holds the statistics that the model trained with, and freezes it during play."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.env_layers import EnvLayer
from sb2jvm.wrappers.live.live_spaces import GymEnv

_MIN_OBSERVATIONS_SEEN = 32
"""A normaliser must have seen this many observations when the model's number of steps is unknown."""
_COUNT_TOLERANCE = 0.1
"""A normaliser's count may miss the model's steps by this share, since it counts resets and may be saved apart."""
_STATISTICS_ATTRIBUTES = ("obs_rms", "ret_rms", "return_rms")
_PER_STEP_STATE_ATTRIBUTES = ("returns", "discounted_reward", "accumulated_reward", "old_obs", "old_reward")


class RunningMeanStd(Protocol):
    mean: Array
    var: Array
    count: float


@dataclass(frozen=True)
class TrainingProgress:
    """Says how much a model has trained. `steps` is the sum over all its parallel `environments`."""

    steps: int
    environments: int = 1
    latest_steps: int = 0
    """This counts the steps of the latest training call, which may have resumed with a new normaliser."""
    trained_in_exported_env: bool = False
    """This is true if the latest training call used the very environment that is being exported."""

    @classmethod
    def from_sb3_model(cls, model: Any) -> "TrainingProgress":
        # `set_env` and `load` clear `_last_obs`, and replace `n_envs`, but leave `_last_episode_starts` as it was.
        starts = model._last_episode_starts
        environments = model.n_envs if starts is None else len(starts)
        latest_steps = model.num_timesteps - model._num_timesteps_at_start
        return cls(model.num_timesteps, environments, latest_steps, trained_in_exported_env=model._last_obs is not None)


def is_normalizer(layer: EnvLayer) -> bool:
    return layer.library_name in ("NormalizeObservation", "VecNormalize") and "observation" in layer.changes


def statistics_of(layer: EnvLayer) -> list[RunningMeanStd]:
    """Returns a normaliser's running statistics, one set for each normalised field. Other wrappers have none."""
    if not is_normalizer(layer) or layer.copy is None:
        return []
    statistics = vars(layer.copy()).get("obs_rms", {})
    return list(statistics.values()) if isinstance(statistics, dict) else [statistics]


def refuse_undertrained_statistics(layer: EnvLayer, training: TrainingProgress | None) -> None:
    """Refuses a normaliser that has seen too few observations to be the one that the model trained under."""
    for statistics in statistics_of(layer):
        count = float(statistics.count)
        if count < 1 and (np.any(statistics.mean != 0) or np.any(statistics.var != 1)):
            continue  # A count of zero beside changed values means that the user assigned these statistics.
        if _has_seen_enough_observations(count, layer, training):
            continue
        expected = _expected_count_clause(layer, training)
        message = (
            f"The wrapper {layer.name} has seen only {int(count)} observations{expected}, so it does "
            "not hold the statistics that the policy was trained with. Export with the environment that trained the "
            "policy, or give this wrapper the `obs_rms` of that environment."
        )
        if training and count >= _MIN_OBSERVATIONS_SEEN:
            message += " If training used these very statistics, frozen, set their `count` to the model's steps."
        raise Refusal(message)


def _share_of_steps_seen(layer: EnvLayer, training: TrainingProgress) -> float:
    """Returns the share of the model's steps that a normaliser sees: all of them only if it wraps the whole vector."""
    return 1 if layer.api.is_vectorized else 1 / training.environments


def _expected_count_clause(layer: EnvLayer, training: TrainingProgress | None) -> str:
    if training is None or not training.steps:
        return ""
    return f", where training showed it about {round(training.steps * _share_of_steps_seen(layer, training))}"


def _has_seen_enough_observations(count: float, layer: EnvLayer, training: TrainingProgress | None) -> bool:
    if training is None:
        return count >= _MIN_OBSERVATIONS_SEEN
    steps, latest = (
        training.steps * _share_of_steps_seen(layer, training),
        training.latest_steps * _share_of_steps_seen(layer, training),
    )
    if count < 1:  # A blank VecNormalize is right only for an untrained model, which has no statistics to lose.
        return not steps and layer.library_name == "VecNormalize"
    if training.trained_in_exported_env:  # A frozen normaliser may have been frozen for some or all of the training.
        return count >= (min(latest, _MIN_OBSERVATIONS_SEEN) if layer.is_frozen else latest * (1 - _COUNT_TOLERANCE))
    resumed_with_it = latest <= count <= latest * (1 + _COUNT_TOLERANCE) + training.environments
    return count >= steps * (1 - _COUNT_TOLERANCE) or (latest > 0 and resumed_with_it)


@contextmanager
def statistics_frozen(wrapper: GymEnv) -> Iterator[None]:
    """Gives a normaliser frozen copies of its statistics during a `with` block, and then restores its own state."""
    state = vars(wrapper)
    is_normalizing = any(name in state for name in _STATISTICS_ATTRIBUTES)
    originals = {
        name: state[name]
        for name in (*_STATISTICS_ATTRIBUTES, *_PER_STEP_STATE_ATTRIBUTES)
        if is_normalizing and name in state
    }
    try:
        state.update(copy.deepcopy(originals))
        for name in originals.keys() & _STATISTICS_ATTRIBUTES:
            for statistics in state[name].values() if isinstance(state[name], dict) else [state[name]]:
                if hasattr(statistics, "update"):
                    statistics.update = (
                        _skip_update  # Gymnasium 0.29 has no switch that freezes a normaliser's statistics.
                    )
        yield
    finally:
        state.update(originals)


def _skip_update(*observations: object) -> None:
    """Does nothing, in place of the method that updates a normaliser's statistics."""
