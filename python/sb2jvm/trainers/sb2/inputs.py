"""The steps that Stable-Baselines 2 itself applies to an observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.layers import Chain, Clip, Normalize, Select
from sb2jvm.trainers.sb2.checkpoint import Checkpoint

_GOAL_ORDER = ("observation", "achieved_goal", "desired_goal")


def join_goals(data: Mapping[str, Any]) -> tuple[spaces.Space, Chain]:
    """HER's Dict space, and the step that puts its parts in the order of `HERGoalEnvWrapper`."""
    space = read_space(data["her_obs_space"])
    indices = {field.path: field.indices for field in spaces.fields(space)}
    return space, [Select([index for key in _GOAL_ORDER for index in indices[(key,)]])]


def image_scaling(space: spaces.Leaf) -> Chain:
    """The step by which the trainer's `observation_input` maps a CNN's input from finite bounds to 0..1."""
    if not isinstance(space, spaces.Box) or not space.bounded:
        return []
    with np.errstate(over="ignore"):
        span = (space.high - space.low).ravel()
    if not span.any():
        return []
    if not span.all() or not np.isfinite(span).all():
        raise Refusal(f"The trainer divides by the widths of the bounds of {space}, and some are zero or overflow.")
    return [Normalize(space.low.ravel(), span, measured=False)]


def ddpg_steps(checkpoint: Checkpoint, shape: Shape) -> Chain:
    """The steps of DDPG's own normaliser, which clips even when it does not normalise."""
    clip = Clip(*map(float, checkpoint.data["observation_range"]))
    if not checkpoint.data["normalize_observations"]:
        return [clip]
    end = len(checkpoint.weights)
    if checkpoint.data["normalize_returns"]:  # The three sums of the returns come last.
        end -= 3
    saved = checkpoint.weights[end - 3 : end]
    if [(array.shape, array.dtype) for array in saved] != [(shape, np.float64), (shape, np.float64), ((), np.float64)]:
        raise Refusal(
            "This DDPG model normalised its observations, but releases before 2.5 did not save the statistics. "
            "No tool can recover its actions: train it again with a later release."
        )
    total, squares, count = saved
    # mpi_running_mean_std.RunningMeanStd narrows to float32 before it subtracts.
    mean = (total / count).astype(np.float32)
    std = np.sqrt(np.maximum((squares / count).astype(np.float32) - mean**2, np.float32(0.01)))
    return [Normalize(mean.ravel(), std.ravel()), clip]
