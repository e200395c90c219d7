"""The parts of a probe's plan that Stable-Baselines 2 and 3 share."""

import os
from typing import Any

import numpy as np

from sb2jvm.checking.plan import Moments, spans
from sb2jvm.policy import spaces
from sb2jvm.wrappers.files.vector import Wrappers


def wrappers_job(wrappers: Wrappers, frames: spaces.Space) -> dict[str, Any]:
    """The settings from which `probe.vector_wrappers` builds the wrappers. `order` runs from the inside out."""
    order = ["stack"] if wrappers.frames > 1 else []
    job: dict[str, Any] = {"order": order, "frames": wrappers.frames, "channels_order": []}
    if statistics := wrappers.normalizes and wrappers.statistics:
        normalized_size = sum(mean.size for mean, _ in statistics.moments.values())
        frame_size = sum(field.size for field in spaces.fields(frames) if field.path in statistics.moments)
        if normalized_size > frame_size:  # The statistics are those of whole stacks.
            order.append("normalize")
        else:
            order.insert(0, "normalize")
        job.update(statistics=os.path.abspath(statistics.path), clip_obs=statistics.clip, epsilon=statistics.epsilon)
    return job


def moments(wrappers: Wrappers, frames: spaces.Space) -> Moments:
    """The mean and deviation of each field that is a vector. Statistics of a stack give those of its newest frame."""
    saved = wrappers.statistics.moments if wrappers.statistics else {}
    found = {}
    for field in spaces.fields(frames):
        if field.path in saved and len(field.space.shape) == 1:
            mean, variance = saved[field.path]
            found[field.path] = (mean[-field.size :], np.sqrt(variance[-field.size :]))
    return found


def heads(space: spaces.Space) -> list[range]:
    """The range of the network's outputs that holds the scores of each discrete choice."""
    if isinstance(space, spaces.MultiBinary):  # MaskablePPO has two scores for each entry.
        return spans([2] * spaces.flat_size(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return spans(spaces.choices(space))
    return []
