"""Observations and actions as environments pass them: an array, or dictionaries and tuples of arrays."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.numpy_tracer.terms import Term
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits, as_array, joined
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Dense, OneHot
from sb2jvm.wrappers.live.live_spaces import described, kind_of
from sb2jvm.wrappers.steps import emitted_as


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to each array of a value."""
    if isinstance(value, Mapping):
        return {key: mapped(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(mapped(function, part) for part in value)
    return function(value)


def arrays_of(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(lambda part: found.append(as_array(part)), value)
    return found


def copied(value: Any) -> Any:
    return mapped(lambda part: as_array(part).copy(), value)


def each_leaf(function: Callable[[Any, Any], Any], space: Any, value: Any) -> Any:
    """Apply a function to each leaf of a live space, and the value's array for it."""
    pairs = zip(leaves(space, space), leaves(space, value), strict=True)
    return nested(space, (function(leaf, as_array(part)) for leaf, part in pairs))


def cast(space: Any, value: Any) -> Any:
    """The value after it was stored in arrays of the space's types."""
    return each_leaf(stored, space, value)


def stored(leaf: Any, part: Any) -> Any:
    """An array's cast to its space's type. An environment may emit fractions though its Box says whole numbers."""
    if not (isinstance(part, TracedArray) and part.traits.unchecked and part.dtype == leaf.dtype):
        return part.astype(leaf.dtype)
    origins = part.origins()
    if (origins < 0).any():
        return part
    return part.through(emitted_as(described(leaf)), origins=origins).with_traits(unchecked=False)


def _dtype(leaf: Any, is_action: bool) -> Any:
    """Actors give floats for a Box, whatever its type."""
    return np.result_type(leaf.dtype, np.float32) if is_action and kind_of(leaf) == "Box" else np.dtype(leaf.dtype)


def recorded_input(space: Any, is_action: bool = False) -> tuple[Term, Any]:
    """A new input, and the value of a live space that consists of it."""
    fields = spaces.fields(described(space))
    term = Term.input(sum(field.size for field in fields))
    parts = []
    for field, leaf in zip(fields, leaves(space, space), strict=True):
        dtype = _dtype(leaf, is_action)
        unchecked = kind_of(leaf) == "Box" and dtype not in (np.float32, np.float64)
        traits = Traits(".".join(field.path), from_integers=dtype.kind != "f", unchecked=unchecked)
        entries = np.arange(field.offset, field.offset + field.size).reshape(leaf.shape)
        parts.append(TracedArray.of(term, entries, dtype, traits))
    return term, nested(space, iter(parts))


def flattened(arrays: list[Any]) -> Any:
    """Arrays side by side. The result is recorded if any of them is."""
    flat = [as_array(array).ravel() for array in arrays]
    return joined(np.concatenate, flat) if any(isinstance(part, TracedArray) for part in flat) else np.concatenate(flat)


def one_hot(choices: TracedArray, counts: Any) -> TracedArray:
    sizes = np.ravel(counts).tolist()
    return choices.through([OneHot(sizes)], (sum(sizes),))


def looked_up(choices: TracedArray, counts: Any, table: Array) -> Any:
    """The sum of the table's rows that the choices pick."""
    rows = one_hot(choices, counts).typed(np.float32).through([Dense(table)], table.shape[1:])
    # A one-hot block hides a NaN, which Java must report. This adds it back, or else adds 0.
    first = choices.ravel()[0].typed(np.float32)
    return rows + (first - first)


def strides(counts: Array) -> Array:
    """What each digit is worth, if the last one varies fastest."""
    return np.asarray(np.prod(counts) // np.cumprod(counts))


def from_row(space: Any, row: Array, is_action: bool = False) -> Any:
    """The value of a live space that a flat row holds."""
    parts = []
    for leaf in leaves(space, space):
        numbers, row = np.split(row, [math.prod(leaf.shape)])
        parts.append(numbers.astype(_dtype(leaf, is_action)).reshape(leaf.shape)[()])
    return nested(space, iter(parts))
