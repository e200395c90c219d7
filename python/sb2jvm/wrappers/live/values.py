"""Handles observations and actions as environments pass them: an array, or nested dictionaries and tuples of arrays."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values, nest_like_space
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.numpy_tracer.traced_array import ArrayTraits, TracedArray, as_array, contains_traced, join_arrays
from sb2jvm.numpy_tracer.vectors import TracedVector, Untraceable
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Dense, OneHot
from sb2jvm.wrappers.live.live_spaces import GymSpace, gym_space_class_name, without_non_numeric_fields
from sb2jvm.wrappers.steps import observation_buffer_cast_steps


class NonNumericField:
    """Replaces a field that Java cannot pass, such as text.

    A wrapper may drop the field or pass it on, but not read it.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Untraceable(f"reads the field `{self._name}`, which holds no fixed count of numbers for Java to pass")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __eq__ = __ne__ = __hash__ = _refuse
    __str__ = __format__ = __add__ = __radd__ = _refuse


def map_arrays(function: Callable[[Any], Any], value: object) -> Any:
    """Applies a function to each array in a nested observation or action, and keeps the structure."""
    if isinstance(value, Mapping):
        return {key: map_arrays(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map_arrays(function, part) for part in value)
    return value if isinstance(value, NonNumericField) else function(value)


def with_keys_in_order(order: Callable[[list[Any]], Iterable[Any]], value: Any) -> Any:
    """Returns a nested value in which the function `order` has rearranged the keys of each dictionary."""
    if isinstance(value, Mapping):
        return {key: with_keys_in_order(order, value[key]) for key in order(list(value))}
    if isinstance(value, tuple):
        return tuple(with_keys_in_order(order, part) for part in value)
    return value


def arrays_of(value: object) -> list[Any]:
    found: list[Any] = []
    map_arrays(lambda part: found.append(as_array(part)), value)
    return found


def copy_arrays(value: object) -> Any:
    return map_arrays(lambda part: as_array(part).copy(), value)


def map_leaves(function: Callable[[Any, Any], Any], space: GymSpace, value: object) -> Any:
    """Calls `function(subspace, array)` for each array of a nested value, and keeps the structure."""
    pairs = zip(leaf_values(space, space), leaf_values(space, value), strict=True)
    return nest_like_space(space, (function(leaf, as_array(part)) for leaf, part in pairs))


def cast_to_space(space: GymSpace, value: object) -> Any:
    """Casts a nested value to its space's dtypes, as storing it in a vector environment's buffers does."""
    return _add_non_numeric_placeholders(space, map_leaves(cast_array, without_non_numeric_fields(space), value))


def _add_non_numeric_placeholders(space: GymSpace, value: Any) -> Any:
    """Adds an `NonNumericField` placeholder to a Dict value for each field of the space that the value lacks."""
    if gym_space_class_name(space) != "Dict":
        return value
    whole = type(value)()
    for key, part in space.spaces.items():
        whole[key] = _add_non_numeric_placeholders(part, value[key]) if key in value else NonNumericField(key)
    return whole


def cast_array(leaf: GymSpace, part: Any) -> Any:
    """Casts an array to its space's dtype. An environment may emit fractions although its Box says whole numbers."""
    if not (isinstance(part, TracedArray) and part.traits.dtype_is_only_declared and part.dtype == leaf.dtype):
        return part.astype(leaf.dtype)
    origins = part.input_indices()
    if (origins < 0).any():
        return part
    return part.apply_steps(
        observation_buffer_cast_steps(spaces.fields(read_space(leaf))[0].space), origins=origins
    ).with_traits(dtype_is_only_declared=False)


def _value_dtype(leaf: GymSpace, is_action: bool) -> Any:
    """Returns the dtype of a space's values. A policy gives floats for a Box of actions, whatever the Box's dtype."""
    return (
        np.result_type(leaf.dtype, np.float32)
        if is_action and gym_space_class_name(leaf) == "Box"
        else np.dtype(leaf.dtype)
    )


def traced_input(space: GymSpace, is_action: bool = False) -> tuple[TracedVector, Any]:
    """Returns a new flat input for tracing, and a traced observation or action of the space that is made from it."""
    kept = space if is_action else without_non_numeric_fields(space)
    fields = spaces.fields(read_space(kept))
    low, high = np.hstack([spaces.bounds(field.space) for field in fields], dtype=np.float64)
    vector = TracedVector.input(len(low), None if is_action else (low, high))
    parts = []
    for field, leaf in zip(fields, leaf_values(kept, kept), strict=True):
        dtype = _value_dtype(leaf, is_action)
        unchecked = gym_space_class_name(leaf) == "Box" and dtype not in (np.float32, np.float64)
        traits = ArrayTraits(".".join(field.path), from_integers=dtype.kind != "f", dtype_is_only_declared=unchecked)
        entries = np.arange(field.offset, field.offset + field.size).reshape(leaf.shape)
        parts.append(TracedArray.from_vector(vector, entries, dtype, traits))
    return vector, _add_non_numeric_placeholders(space, nest_like_space(kept, iter(parts)))


def concatenate_flat(arrays: list[Any]) -> Any:
    """Concatenates arrays into one flat array, which is traced if any of the arrays is."""
    flat = [as_array(array).ravel() for array in arrays]
    return join_arrays(np.concatenate, flat) if contains_traced(flat) else np.concatenate(flat)


def one_hot(choices: TracedArray, counts: Any) -> TracedArray:
    sizes = np.ravel(counts).tolist()
    return choices.apply_steps([OneHot(sizes)], (sum(sizes),))


def look_up_rows(choices: TracedArray, counts: object, table: Array) -> Any:
    """Returns the sum of the table's rows that the discrete choices pick, as a one-hot product."""
    rows = one_hot(choices, counts).relabel_dtype(np.float32).apply_steps([Dense(table)], table.shape[1:])
    # One-hot encoding hides a NaN, which Java must report. `first - first` is NaN for a NaN, and 0 otherwise.
    first = choices.ravel()[0].relabel_dtype(np.float32)
    return rows + (first - first)


def mixed_radix_place_values(counts: Array) -> Array:
    """Returns the place value of each digit in a number whose digits have these bases, the last varying fastest."""
    return np.asarray(np.prod(counts) // np.cumprod(counts))


def space_value_from_row(space: Any, row: Array, is_action: bool = False) -> Any:
    """Turns a flat row of numbers into an observation or an action of a Gymnasium space."""
    kept, parts = without_non_numeric_fields(space), []
    for leaf in leaf_values(kept, kept):
        numbers, row = np.split(row, [math.prod(leaf.shape)])
        with np.errstate(invalid="ignore"):
            typed = numbers.astype(_value_dtype(leaf, is_action))
        # Numbers that the Box's integer dtype cannot hold stay uncast, since an environment may really emit them.
        is_misfit = (
            gym_space_class_name(leaf) == "Box" and typed.dtype.kind != "f" and not np.array_equal(typed, numbers)
        )
        parts.append((numbers if is_misfit else typed).reshape(leaf.shape)[()])
    return _add_non_numeric_placeholders(space, nest_like_space(kept, iter(parts)))


def value_nearest_to_zero(space: GymSpace, is_action: bool = False) -> Any:
    """Returns the value of a Gymnasium space that lies nearest to zero."""
    bounds = [spaces.bounds(field.space) for field in spaces.fields(read_space(without_non_numeric_fields(space)))]
    return space_value_from_row(space, np.clip(0, *np.hstack(bounds, dtype=np.float64)), is_action)
