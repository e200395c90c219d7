"""Builds the parts of a `ProbePlan` that Stable-Baselines 2 and 3 share."""

import os
from typing import Any

import numpy as np

from sb2jvm.checking.plan import MeanAndStdByField, consecutive_index_ranges
from sb2jvm.policy import spaces
from sb2jvm.wrappers.files.vector import VecEnvWrappers


def wrapper_settings_for_probe(wrappers: VecEnvWrappers, frames: spaces.Space) -> dict[str, Any]:
    """Returns the settings from which the user's interpreter rebuilds the wrappers. `order` is innermost first."""
    order = ["stack"] if wrappers.frames > 1 else []
    job: dict[str, Any] = {"order": order, "frames": wrappers.frames, "channels_order": []}
    statistics = wrappers.statistics
    if statistics and wrappers.normalizes:
        normalized_size = sum(mean.size for mean, _ in statistics.moments.values())
        frame_size = sum(field.size for field in spaces.fields(frames) if field.path in statistics.moments)
        if normalized_size > frame_size:  # The statistics cover whole stacks, so normalising follows stacking.
            order.append("normalize")
        else:
            order.insert(0, "normalize")
        job.update(statistics=os.path.abspath(statistics.path), clip_obs=statistics.clip, epsilon=statistics.epsilon)
    return job


def mean_and_std_by_field(wrappers: VecEnvWrappers, frames: spaces.Space) -> MeanAndStdByField:
    """Returns the mean and standard deviation of each vector field. For a stack, returns those of its newest frame."""
    saved = wrappers.statistics.moments if wrappers.statistics else {}
    found = {}
    for field in spaces.fields(frames):
        if field.path in saved and len(field.space.shape) == 1:
            mean, variance = saved[field.path]
            found[field.path] = (mean[-field.size :], np.sqrt(variance[-field.size :]))
    return found


def logit_ranges(space: spaces.Space) -> list[range]:
    """Returns, for each discrete action, the range of the network's outputs that holds its logits or Q-values."""
    if isinstance(space, spaces.MultiBinary):  # MaskablePPO has two logits for each MultiBinary entry.
        return consecutive_index_ranges([2] * spaces.flat_size(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return consecutive_index_ranges(spaces.choice_counts(space))
    return []
