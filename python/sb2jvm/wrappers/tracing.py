"""What the plans for Stable-Baselines 2 and 3 share."""

import os
from typing import Any

import numpy as np

from sb2jvm.checking.plan import Moments, spans
from sb2jvm.policy import spaces
from sb2jvm.wrappers.files.vector import Wrappers


def wrappers_job(wrappers: Wrappers, frames: spaces.Space) -> dict[str, Any]:
    """The wrappers for `probe.vector_wrappers`, from the environment outwards."""
    order = ["stack"] if wrappers.frames > 1 else []
    job: dict[str, Any] = {"order": order, "frames": wrappers.frames, "channels_order": []}
    if statistics := wrappers.normalizes and wrappers.statistics:
        of_stacks = sum(mean.size for mean, _ in statistics.moments.values()) > sum(
            field.size for field in spaces.fields(frames) if field.path in statistics.moments
        )
        order.insert(len(order) if of_stacks else 0, "normalize")
        job.update(statistics=os.path.abspath(statistics.path), clip_obs=statistics.clip, epsilon=statistics.epsilon)
    return job


def moments(wrappers: Wrappers, frames: spaces.Space) -> Moments:
    """Those of vectors alone. Of a stack, the newest frame's."""
    saved = wrappers.statistics.moments if wrappers.statistics else {}
    return {
        field.path: (saved[field.path][0][-field.size :], np.sqrt(saved[field.path][1][-field.size :]))
        for field in spaces.fields(frames)
        if field.path in saved and len(field.space.shape) == 1
    }


def heads(space: spaces.Space) -> list[range]:
    if isinstance(space, spaces.MultiBinary):  # MaskablePPO has two scores for each entry.
        return spans([2] * spaces.flat_size(space))
    return spans(spaces.choices(space)) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else []
