"""The tables that Java's observation check compares with. docs/format.md defines their columns.

A table has a line for each entry of the flat observation that it knows. The first column is the entry's index.
"""

import numpy as np

from sb2jvm.formats.normalizer import training_statistics
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

FEWEST_RECORDED = 50
"""Fewer recorded observations give no statistics."""

_LARGEST_TABLE_FIELD = 1024
_EXACT_IN_FLOAT32 = 2**24


def check_tables(policy: Policy, recorded: Array | None) -> dict[str, Array]:
    """The tables by name. `recorded` holds flat observations in the order of play, one a line."""
    entries = _entries_outside_images(policy.observation_space)
    if not entries.size:
        return {}
    mean, std = training_statistics(policy)
    tables = {"training": np.column_stack([entries, mean[entries], std[entries]])}
    if recorded is not None and len(recorded) >= FEWEST_RECORDED:
        tables["recorded"] = np.column_stack([entries, *_figures(recorded[:, entries].astype(np.float64))])
    known = {name: _finite_lines(table) for name, table in tables.items()}
    return {name: table for name, table in known.items() if len(table)}


def _entries_outside_images(space: spaces.Space) -> Array:
    """The check judges an image as a whole, by its bounds. `Tally.isImage` in Java has the same rule."""
    entries: list[int] = []
    for field in spaces.fields(space):
        rank = len(field.space.shape)
        shaped_as_image = rank > 2 or (rank == 2 and field.size > _LARGEST_TABLE_FIELD)
        is_image = shaped_as_image and isinstance(field.space, spaces.Box)
        if not is_image and field.indices.stop <= _EXACT_IN_FLOAT32:
            entries += field.indices
    return np.array(entries, np.intp)


def _figures(values: Array) -> list[Array]:
    count = len(values)
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        changes = np.mean(steps != 0, axis=0)
        variance = values.var(axis=0)
        # With a correlation r from step to step, n values are worth n (1 - r) / (1 + r) independent ones.
        one_minus_r = np.minimum(np.mean(steps**2, axis=0) / (2 * variance), 1)
        independent = np.where(changes > 0, count * one_minus_r / (2 - one_minus_r), 0)
        usual_size = np.median(np.abs(values), axis=0)
        spread = [values.mean(axis=0), np.sqrt(variance), values.min(axis=0), values.max(axis=0)]
    return [*spread, usual_size, changes, independent]


def _finite_lines(table: Array) -> Array:
    with np.errstate(over="ignore"):
        narrowed = table.astype(np.float32)
    finite: Array = narrowed[np.isfinite(narrowed).all(axis=1)]
    return finite
