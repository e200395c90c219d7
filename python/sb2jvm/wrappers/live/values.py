"""Observations and actions as environments pass them: an array, or dictionaries and tuples of arrays."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from sb2jvm.checking.probe.spaces import leaves, nested
from sb2jvm.numpy_tracer.terms import Term, Unrecordable
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits, as_array, joined
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Dense, OneHot
from sb2jvm.wrappers.live.live_spaces import described, kind_of, numeric
from sb2jvm.wrappers.steps import emitted_as


class Unread:
    """Stands for a field that Java cannot pass, such as text. A wrapper may drop it or hand it on, but not read it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Unrecordable(f"reads the field `{self._name}`, which holds no fixed count of numbers for Java to pass")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __eq__ = __ne__ = __hash__ = _refuse
    __str__ = __format__ = __add__ = __radd__ = _refuse


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to each array of a value."""
    if isinstance(value, Mapping):
        return {key: mapped(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(mapped(function, part) for part in value)
    return value if isinstance(value, Unread) else function(value)


def with_keys_in_order(order: Callable[[list[Any]], Iterable[Any]], value: Any) -> Any:
    """The same value, where `order` has rearranged the keys of each dictionary."""
    if isinstance(value, Mapping):
        return {key: with_keys_in_order(order, value[key]) for key in order(list(value))}
    if isinstance(value, tuple):
        return tuple(with_keys_in_order(order, part) for part in value)
    return value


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
    """Casts a value as storing it in arrays of the space's types does."""
    return _with_unread(space, each_leaf(stored, numeric(space), value))


def _with_unread(space: Any, value: Any) -> Any:
    """Adds an `Unread` to a value for each field of the space that the value lacks."""
    if kind_of(space) != "Dict":
        return value
    parts = space.spaces.items()
    return type(value)((key, _with_unread(part, value[key]) if key in value else Unread(key)) for key, part in parts)


def stored(leaf: Any, part: Any) -> Any:
    """Casts an array to its space's type. An environment may emit fractions although its Box says whole numbers."""
    if not (isinstance(part, TracedArray) and part.traits.unchecked and part.dtype == leaf.dtype):
        return part.astype(leaf.dtype)
    origins = part.origins()
    if (origins < 0).any():
        return part
    return part.through(emitted_as(spaces.fields(described(leaf))[0].space), origins=origins).with_traits(
        unchecked=False
    )


def _dtype(leaf: Any, is_action: bool) -> Any:
    """The type of a leaf's values. An actor gives floats for a Box, whatever its type."""
    return np.result_type(leaf.dtype, np.float32) if is_action and kind_of(leaf) == "Box" else np.dtype(leaf.dtype)


def recorded_input(space: Any, is_action: bool = False) -> tuple[Term, Any]:
    """Makes a new input term, and a traced value of the live space whose entries are that term's."""
    kept = space if is_action else numeric(space)
    fields = spaces.fields(described(kept))
    low, high = np.hstack([spaces.bounds(field.space) for field in fields], dtype=np.float64)
    term = Term.input(len(low), None if is_action else (low, high))
    parts = []
    for field, leaf in zip(fields, leaves(kept, kept), strict=True):
        dtype = _dtype(leaf, is_action)
        unchecked = kind_of(leaf) == "Box" and dtype not in (np.float32, np.float64)
        traits = Traits(".".join(field.path), from_integers=dtype.kind != "f", unchecked=unchecked)
        entries = np.arange(field.offset, field.offset + field.size).reshape(leaf.shape)
        parts.append(TracedArray.of(term, entries, dtype, traits))
    return term, _with_unread(space, nested(kept, iter(parts)))


def flattened(arrays: list[Any]) -> Any:
    """Joins arrays into one flat array, which is traced if any of them is."""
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
    """What each digit of a number is worth, where the digits have these bases and the last one varies fastest."""
    return np.asarray(np.prod(counts) // np.cumprod(counts))


def from_row(space: Any, row: Array, is_action: bool = False) -> Any:
    """The value of a live space that a flat row holds."""
    kept, parts = numeric(space), []
    for leaf in leaves(kept, kept):
        numbers, row = np.split(row, [math.prod(leaf.shape)])
        with np.errstate(invalid="ignore"):
            typed = numbers.astype(_dtype(leaf, is_action))
        # An environment may emit numbers that its Box's integer type cannot hold. Only a real wrapper may cast those.
        is_misfit = kind_of(leaf) == "Box" and typed.dtype.kind != "f" and not np.array_equal(typed, numbers)
        parts.append((numbers if is_misfit else typed).reshape(leaf.shape)[()])
    return _with_unread(space, nested(kept, iter(parts)))


def zero_value(space: Any, is_action: bool = False) -> Any:
    """The value of a live space that lies nearest to zero."""
    bounds = [spaces.bounds(field.space) for field in spaces.fields(described(numeric(space)))]
    return from_row(space, np.clip(0, *np.hstack(bounds, dtype=np.float64)), is_action)
