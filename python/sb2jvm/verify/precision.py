"""This module tests whether rounding, in the recording or in the export, could explain differing actions."""

import numpy as np

from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.mismatch import RecordingMismatch

_MAX_DECIMAL_PLACES_TESTED = 6
_ROUNDING_NOISE_TRIALS = 3
# Random noise does not move every action as far as rounding did, so explaining this share of mismatches is enough.
_MIN_SHARE_OF_MISMATCHES_EXPLAINED = 0.8
_MAX_GAP_TO_NOISE_EFFECT_RATIO = 2


def diagnose_rounded_actions(difference: RecordingMismatch) -> str:
    continuous = same_action.continuous_entries(difference.manifest.action)
    rounding = _detect_rounding(difference.expected[:, continuous])
    if rounding is None:
        return ""
    words, steps = rounding
    allowed = np.broadcast_to(difference.tolerance, difference.gaps.shape).copy()
    allowed[:, continuous] += steps / 2
    if (difference.gaps > allowed).any():
        return ""
    return f"The recorded actions are the export's, rounded to {words}. Record them with all their digits."


def diagnose_rounded_observations(difference: RecordingMismatch) -> str:
    if difference.rows["obs"].dtype.kind != "f":
        return ""
    observations = difference.rows["obs"].astype(np.float64)
    # An observation entry that holds small whole numbers, such as a flag, loses nothing by rounding.
    exact = (observations == np.rint(observations)).all(axis=0) & (np.abs(observations).max(axis=0) < 2**24)
    if exact.all():
        return ""
    values = observations[:, ~exact]
    float32_steps = np.spacing(np.abs(values).astype(np.float32)).astype(np.float64)
    is_float32 = (values == values.astype(np.float32)).all()
    reads_doubles = difference.manifest.format > 1

    if is_float32 and reads_doubles:
        steps = float32_steps
        fault = "The observations were saved as float32, and this policy reads the lost digits. Save them as float64."
    elif rounding := _detect_rounding(values):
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
    return fault if _noise_explains_difference(difference, ~exact, steps) else ""


def _detect_rounding(values: Array) -> tuple[str, Array] | None:
    """Detects that all values were rounded. Returns the precision's name and each value's rounding step, or None."""
    if not values.size:
        return None
    for decimals in range(_MAX_DECIMAL_PLACES_TESTED + 1):
        step = 10.0**-decimals
        # A float32 value rarely has so few decimals by chance, unless the last decimal is near float32's own precision.
        is_coarse = np.median(np.abs(values)) < step * 2**21
        if is_coarse and (np.round(values, decimals).astype(np.float32) == values.astype(np.float32)).all():
            return f"{decimals} decimal place{'' if decimals == 1 else 's'}", np.full(values.shape, step)
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16)
    if (halves == values).all():
        return "float16", np.spacing(np.abs(halves)).astype(np.float64)
    return None


def _noise_explains_difference(difference: RecordingMismatch, columns: Array, steps: Array) -> bool:
    """Returns whether noise of size `steps` in the observation's `columns` moves the actions as far as they differ."""
    random, moved = np.random.default_rng(0), np.zeros_like(difference.actual)
    for _ in range(_ROUNDING_NOISE_TRIALS):
        noise = steps * random.choice([-1, 1], steps.shape)
        for sign in (1, -1):
            observations = difference.rows["obs"].astype(np.float64)
            observations[:, columns] += sign * noise
            actions = difference.compute_actions({**difference.rows, "obs": observations})
            moved = np.fmax(moved, np.abs(actions - difference.actual))
    explained = np.asarray(
        (difference.gaps <= _MAX_GAP_TO_NOISE_EFFECT_RATIO * moved + difference.tolerance).all(axis=1)
    )
    return bool(explained[difference.differing_steps].mean() >= _MIN_SHARE_OF_MISMATCHES_EXPLAINED)
