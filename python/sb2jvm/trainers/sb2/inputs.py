"""Builds the preprocessing that Stable-Baselines 2 itself applies to an observation."""

from collections.abc import Mapping

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.layers import Clip, LayerList, Normalize, Select
from sb2jvm.trainers.sb2.checkpoint import Checkpoint

_HER_OBSERVATION_KEY_ORDER = ("observation", "achieved_goal", "desired_goal")


def her_space_and_flattening_steps(data: Mapping[str, object]) -> tuple[spaces.Space, LayerList]:
    """Returns HER's Dict space, and the step that puts its parts in the order that `HERGoalEnvWrapper` uses."""
    space = read_space(data["her_obs_space"])
    indices = {field.path: field.indices for field in spaces.fields(space)}
    order: list[int] = []
    for key in _HER_OBSERVATION_KEY_ORDER:
        order += indices[(key,)]
    return space, [Select(order)]


def image_scaling_steps(space: spaces.LeafSpace) -> LayerList:
    """Returns the step by which the trainer's `observation_input` maps a CNN's input from finite bounds to 0..1."""
    if not isinstance(space, spaces.Box) or not space.bounded:
        return []
    with np.errstate(over="ignore"):
        span = (space.high - space.low).ravel()
    if not span.any():
        return []
    if not span.all() or not np.isfinite(span).all():
        raise Refusal(f"The trainer divides by the widths of the bounds of {space}, and some are zero or overflow.")
    return [Normalize(space.low.ravel(), span, measured=False)]


def ddpg_normalization_steps(checkpoint: Checkpoint, shape: Shape) -> LayerList:
    """Returns the steps of DDPG's own observation normaliser, which clips even when it does not normalise."""
    clip = Clip(*map(float, checkpoint.data["observation_range"]))
    if not checkpoint.data["normalize_observations"]:
        return [clip]
    end = len(checkpoint.weights)
    if checkpoint.data["normalize_returns"]:  # The return normaliser's three variables come last in the file.
        end -= 3
    saved = checkpoint.weights[end - 3 : end]
    if [(array.shape, array.dtype) for array in saved] != [(shape, np.float64), (shape, np.float64), ((), np.float64)]:
        raise Refusal(
            "This DDPG model normalised its observations, but releases before 2.5 did not save the statistics. "
            "No tool can recover its actions: train it again with a later release."
        )
    total, squares, count = saved
    # The trainer's mpi_running_mean_std.RunningMeanStd casts to float32 before it subtracts the squared mean.
    mean = (total / count).astype(np.float32)
    std = np.sqrt(np.maximum((squares / count).astype(np.float32) - mean**2, np.float32(0.01)))
    return [Normalize(mean.ravel(), std.ravel()), clip]
