"""Builds the tables of statistics with which Java checks that its observations look like those of training.

A table has a row for each entry of the flat observation whose statistics are known. The first column is the entry's
index, and docs/format.md defines the others.
"""

import numpy as np

from sb2jvm.formats.normalizer import training_statistics
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

# Statistics need this many distinct observations. Fewer would say little, and could reveal the observations.
_MIN_RECORDED_OBSERVATIONS = 50
# A mean or deviation needs this many independent samples to be compared. Java's check has the same limit.
_MIN_INDEPENDENT_SAMPLES = 2
_MAX_NON_IMAGE_2D_FIELD_SIZE = 1024
_FLOAT32_EXACT_INTEGER_LIMIT = 2**24


def observation_statistics_tables(policy: Policy) -> dict[str, Array]:
    """Returns the available tables of observation statistics: from the normaliser, and from recorded episodes."""
    entries = _non_image_observation_indices(policy.observation_space)
    if not entries.size:
        return {}
    mean, std = training_statistics(policy)
    tables = {"training": np.column_stack([entries, mean[entries], std[entries]])}
    if policy.played_observations is not None:
        values = policy.played_observations[:, entries].astype(np.float64)
        if len({row.tobytes() for row in values}) >= _MIN_RECORDED_OBSERVATIONS:
            tables["recorded"] = np.column_stack([entries, *_recorded_observation_statistics(values)])
    known = {name: _drop_non_finite_rows(table) for name, table in tables.items()}
    return {name: table for name, table in known.items() if len(table)}


def _non_image_observation_indices(space: spaces.Space) -> Array:
    """Returns the indices of the observation's entries that are not pixels. Java detects images by the same rule."""
    entries: list[int] = []
    for field in spaces.fields(space):
        rank = len(field.space.shape)
        shaped_as_image = rank > 2 or (rank == 2 and field.size > _MAX_NON_IMAGE_2D_FIELD_SIZE)
        is_image = shaped_as_image and isinstance(field.space, spaces.Box)
        if not is_image and field.indices.stop <= _FLOAT32_EXACT_INTEGER_LIMIT:
            entries += field.indices
    return np.array(entries, np.intp)


def _recorded_observation_statistics(values: Array) -> list[Array]:
    """Returns the statistics of each entry, from observations that are given in the order in which they occurred.

    The minimum, the maximum and the median are rounded, since each would reveal a value of a real observation. An entry
    that hardly varied, such as one customer's age, would show in its mean too, so only its order of magnitude is kept.
    """
    count = len(values)
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        changes = np.mean(steps != 0, axis=0)
        variance = values.var(axis=0)
        # With a correlation r from step to step, n values are worth n (1 - r) / (1 + r) independent ones.
        one_minus_r = np.minimum(np.mean(steps**2, axis=0) / (2 * variance), 1)
        independent = np.where(changes > 0, count * one_minus_r / (2 - one_minus_r), 0)
        varied = independent >= _MIN_INDEPENDENT_SAMPLES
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
    """Returns the greatest power of two that is at most each value. Zero gives 0.5."""
    _, exponents = np.frexp(values)
    return np.asarray(np.ldexp(0.5, exponents))


def _drop_non_finite_rows(table: Array) -> Array:
    """Returns the table in float32, without the rows whose statistics are unknown or overflow float32."""
    with np.errstate(over="ignore"):
        narrowed = table.astype(np.float32)
    finite: Array = narrowed[np.isfinite(narrowed).all(axis=1)]
    return finite
