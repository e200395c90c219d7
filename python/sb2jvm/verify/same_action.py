"""This module defines when two actions count as equal. Every Python check uses it, and Java's `selfTest` follows it."""

import numpy as np

from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.policy.arrays import Array

ABSOLUTE_TOLERANCE = 1e-5
RELATIVE_TOLERANCE = 1e-4
_TIE_TOLERANCE = 1e-4


def tolerance(space: SpaceLayout, expected: Array) -> Array:
    """Returns how far each action entry may be from the trainer's, given all the actions that the trainer gave.

    A discrete entry must be equal. Rounding in a continuous one follows the size of the numbers that made it, which may
    cancel to a result near zero. So its tolerance follows the entry's size: its largest magnitude in any row, and at
    least 1, or half the distance between its bounds if that is less.
    """
    half_widths = [np.broadcast_to(field.high / 2 - field.low / 2, field.size) for field in space.fields]
    largest = np.abs(expected.astype(np.float64)).max(axis=0)
    size = np.fmax(largest, np.fmin(np.concatenate(half_widths), 1))
    return np.where(continuous_entries(space), ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * size, 0)


def continuous_entries(space: SpaceLayout) -> Array:
    """Returns a boolean array that is true for each entry of the flat vector that belongs to a Box."""
    return np.repeat([field.kind == "box" for field in space.fields], [field.size for field in space.fields])


def near_tie(score: Array, best: Array) -> Array:
    """Returns whether rounding could put `score` above `best`, in which case either choice counts as the trainer's."""
    with np.errstate(invalid="ignore"):
        allowed_gap = _TIE_TOLERANCE + _TIE_TOLERANCE / 10 * np.abs(best)
        return np.asarray((np.abs(best - score) <= allowed_gap) | (score == best))
