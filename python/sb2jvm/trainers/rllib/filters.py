"""Reads RLlib's MeanStdFilter from each of its saved forms, and describes it as layers."""

from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import PickledObject, class_name
from sb2jvm.policy.layers import Clip, LayerList, Normalize
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.saved_policy import Config, FilterStatistics, unsupported_feature_error
from sb2jvm.trainers.rllib.spaces import decode_array

_RLLIB_FILTER_MODULE = "ray.rllib.utils.filter."
_UNSUPPORTED_NESTED_FILTER_TEXT = "A MeanStdFilter on a Dict or Tuple that was not flattened first"


def read_pickled_filter(record: PickledObject | None, origin: str) -> FilterStatistics | None:
    """Reads the observation filter that a rollout worker pickled. Returns None if the worker filters nothing."""
    if record is None or record.path == f"{_RLLIB_FILTER_MODULE}NoFilter":
        return None
    if record.path not in (f"{_RLLIB_FILTER_MODULE}MeanStdFilter", f"{_RLLIB_FILTER_MODULE}ConcurrentMeanStdFilter"):
        raise unsupported_feature_error(f"The observation_filter {class_name(record.maker)}")
    statistics = _first_present_field(record.fields, "rs", "running_stats")
    if not isinstance(statistics, PickledObject):
        raise unsupported_feature_error(_UNSUPPORTED_NESTED_FILTER_TEXT)
    return _build_filter(record.fields, statistics.fields, origin)


def read_connector_filter(state: Config, origin: str) -> FilterStatistics:
    """Reads the observation filter from a connector's saved state."""
    if isinstance(state["shape"], dict) or len(state["running_stats"]) != 1:
        raise unsupported_feature_error(_UNSUPPORTED_NESTED_FILTER_TEXT)
    if state["shape"] is None:
        raise unsupported_feature_error("A MeanStdFilter on a Discrete observation that was not flattened first")
    statistics = dict(state["running_stats"][0])
    for key, value in statistics.items():
        if isinstance(value, str):
            statistics[key] = decode_array(value)
    return _build_filter(state, statistics, origin)


def _build_filter(settings: Config, statistics: Config, origin: str) -> FilterStatistics:
    return FilterStatistics(
        int(_first_present_field(statistics, "_n", "num_pushes")),
        np.asarray(_first_present_field(statistics, "_M", "mean_array"), np.float64).ravel(),
        np.asarray(_first_present_field(statistics, "_S", "sum_sq_diff_array", "std_array"), np.float64).ravel(),
        _first_present_field(settings, "demean", "de_mean_to_zero"),
        _first_present_field(settings, "destd", "de_std_to_one"),
        _first_present_field(settings, "clip", "clip_by_value"),
        origin,
    )


def _first_present_field(values: Config, *names: str) -> Any:
    """Returns the value of a field that Ray's releases save under different names."""
    return values[next((name for name in names if name in values), names[0])]


def filter_steps(saved: FilterStatistics, release: releases.RayReleaseRange) -> LayerList:
    if saved.count < 2:
        raise Refusal(
            f"The observation filter in {saved.origin} has seen {saved.count} observations, so it has no statistics. "
            "Export a checkpoint that was saved after training, with synchronize_filters on."
        )
    std = np.sqrt(np.maximum(saved.squared_deviation_sum, 0) / (saved.count - 1)) + release[releases.FILTER_EPSILON]
    mean = saved.mean if saved.demean else np.zeros_like(saved.mean)
    normalize = Normalize(mean, std if saved.destd else 1.0, measured=bool(saved.demean and saved.destd))
    return [normalize, Clip(-saved.clip, saved.clip)] if saved.clip else [normalize]
