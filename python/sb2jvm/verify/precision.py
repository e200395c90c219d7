"""Tests whether a difference could come from recorded numbers that were rounded, or that the export rounds."""

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.difference import Difference

_MOST_DECIMALS = 6
_NOISE_DRAWS = 3
# A few draws of noise do not move every action as far as rounding did.
_LEAST_SHARE_EXPLAINED = 0.8
_NOISE_MARGIN = 2


def rounded_actions(difference: Difference) -> str:
    continuous = same_action.continuous_entries(difference.manifest.action)
    rounding = _rounding_of(difference.expected[:, continuous])
    if rounding is None:
        return ""
    words, steps = rounding
    allowed = np.broadcast_to(difference.tolerance, difference.gaps.shape).copy()
    allowed[:, continuous] += steps / 2
    if (difference.gaps > allowed).any():
        return ""
    return f"The recorded actions are the export's, rounded to {words}. Record them with all their digits."


def rounded_observations(difference: Difference) -> str:
    if difference.rows["obs"].dtype.kind != "f":
        return ""
    observations = difference.rows["obs"].astype(np.float64)
    # A column of small whole numbers, such as a flag, has lost nothing.
    exact = (observations == np.rint(observations)).all(axis=0) & (np.abs(observations).max(axis=0) < 2**24)
    if exact.all():
        return ""
    values = observations[:, ~exact]
    float32_steps = np.spacing(np.abs(values).astype(np.float32)).astype(np.float64)
    is_float32, reads_doubles = (values == values.astype(np.float32)).all(), difference.manifest.format > 1

    if is_float32 and reads_doubles:
        steps = float32_steps
        fault = "The observations were saved as float32, and this policy reads the lost digits. Save them as float64."
    elif rounding := _rounding_of(values):
        words, steps = rounding
        fault = f"The observations look rounded to {words}, which could cause this. Record them with all their digits."
    elif not is_float32 and not reads_doubles:
        steps = float32_steps
        fault = (
            "The observations have digits that float32 lacks, and the export rounds those away, which could cause "
            "this. If the trainer kept them, give the observation space the type float64."
        )
    else:
        return ""
    return fault if _noise_explains(difference, ~exact, steps) else ""


def _rounding_of(values: Array) -> tuple[str, Array] | None:
    """The coarse precision that all the values have, in words, and the distance to each value's neighbours in it."""
    if not values.size:
        return None
    for decimals in range(_MOST_DECIMALS + 1):
        step = 10.0**-decimals
        # Few float32 values lie on the grid by chance, unless the grid is nearly as fine as float32 itself.
        is_coarse = np.median(np.abs(values)) < step * 2**21
        if is_coarse and (np.round(values, decimals).astype(np.float32) == values.astype(np.float32)).all():
            return f"{decimals} decimal place{'' if decimals == 1 else 's'}", np.full(values.shape, step)
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16)
    return ("float16", np.spacing(np.abs(halves)).astype(np.float64)) if (halves == values).all() else None


def _noise_explains(difference: Difference, columns: Array, steps: Array) -> bool:
    """Whether changing the observations' `columns` by `steps` moves the export's actions as far as they differ."""
    random, moved = np.random.default_rng(0), np.zeros_like(difference.actual)
    for _ in range(_NOISE_DRAWS):
        noise = steps * random.choice([-1, 1], steps.shape)
        for sign in (1, -1):
            observations = difference.rows["obs"].astype(np.float64)
            observations[:, columns] += sign * noise
            actions = difference.act({**difference.rows, "obs": observations})
            moved = np.fmax(moved, np.abs(actions - difference.actual))
    explained = np.asarray((difference.gaps <= _NOISE_MARGIN * moved + difference.tolerance).all(axis=1))
    return bool(explained[difference.differing].mean() >= _LEAST_SHARE_EXPLAINED)
