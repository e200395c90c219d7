"""The tables that Java's observation check compares with. docs/format.md defines their columns.

A table has a line for each entry of the flat observation that it knows. The first column is the entry's index.
"""

import numpy as np

from sb2jvm.formats.normalizer import training_statistics
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

# Statistics of fewer distinct observations would say little, and could give the observations away.
_FEWEST_RECORDED = 50
# Java's `Reference` has the same number: it compares no mean or deviation that rests on fewer independent values.
_FEWEST_INDEPENDENT = 2
_LARGEST_TABLE_FIELD = 1024
_EXACT_IN_FLOAT32 = 2**24


def check_tables(policy: Policy) -> dict[str, Array]:
    """The tables `training` and `recorded`, each if the policy has what it is made from."""
    entries = _entries_outside_images(policy.observation_space)
    if not entries.size:
        return {}
    mean, std = training_statistics(policy)
    tables = {"training": np.column_stack([entries, mean[entries], std[entries]])}
    if policy.played_observations is not None:
        values = policy.played_observations[:, entries].astype(np.float64)
        if len({row.tobytes() for row in values}) >= _FEWEST_RECORDED:
            tables["recorded"] = np.column_stack([entries, *_recorded_columns(values)])
    known = {name: _finite_lines(table) for name, table in tables.items()}
    return {name: table for name, table in known.items() if len(table)}


def _entries_outside_images(space: spaces.Space) -> Array:
    """The indices of the entries that are no pixels. Java's `EntryStats.isImage` tells an image by the same rule."""
    entries: list[int] = []
    for field in spaces.fields(space):
        rank = len(field.space.shape)
        shaped_as_image = rank > 2 or (rank == 2 and field.size > _LARGEST_TABLE_FIELD)
        is_image = shaped_as_image and isinstance(field.space, spaces.Box)
        if not is_image and field.indices.stop <= _EXACT_IN_FLOAT32:
            entries += field.indices
    return np.array(entries, np.intp)


def _recorded_columns(values: Array) -> list[Array]:
    """The statistics of observations in the order of play, one a line.

    The least, the greatest and the median are values that some observation held, so they are rounded. An entry that
    hardly varied, such as one customer's age, would show in its mean too, so only its order of magnitude is kept.
    """
    count = len(values)
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        changes = np.mean(steps != 0, axis=0)
        variance = values.var(axis=0)
        # With a correlation r from step to step, n values are worth n (1 - r) / (1 + r) independent ones.
        one_minus_r = np.minimum(np.mean(steps**2, axis=0) / (2 * variance), 1)
        independent = np.where(changes > 0, count * one_minus_r / (2 - one_minus_r), 0)
        varied = independent >= _FEWEST_INDEPENDENT
        mean = np.where(varied, values.mean(axis=0), 0)
        std = np.where(varied, np.sqrt(variance), 0)
        grid = _power_of_two_below(np.where(varied, std / 4, np.abs(values).max(axis=0)))
        least = np.floor(values.min(axis=0) / grid) * grid
        greatest = np.ceil(values.max(axis=0) / grid) * grid
        median_size = np.median(np.abs(values), axis=0)
        size_grid = _power_of_two_below(median_size / 4)
        usual_size = np.where(varied, np.round(median_size / size_grid) * size_grid, 0)
    return [mean, std, least, greatest, usual_size, changes, independent]


def _power_of_two_below(values: Array) -> Array:
    """The greatest power of two that is at most each value. Zero gives 0.5."""
    _, exponents = np.frexp(values)
    return np.asarray(np.ldexp(0.5, exponents))


def _finite_lines(table: Array) -> Array:
    """The table in float32, without the lines of entries whose statistics are unknown or too large for that."""
    with np.errstate(over="ignore"):
        narrowed = table.astype(np.float32)
    finite: Array = narrowed[np.isfinite(narrowed).all(axis=1)]
    return finite
