"""Defines an array that holds no numbers, and records the NumPy operations that are applied to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from sb2jvm.numpy_tracer.branches import (
    PASS_PLAY_ADVICE,
    Untraceable,
    assume_condition_true,
    decide_branch,
    is_tracing_without_play,
)
from sb2jvm.numpy_tracer.ranges import ElementwiseHistory
from sb2jvm.numpy_tracer.unknown import UnknownValue, find_unknown, mutate_array_and_return_refusal
from sb2jvm.numpy_tracer.vectors import TracedVector, combine_vectors_with_layer
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.layers import (
    BinaryOperation,
    Branches,
    Clip,
    Layer,
    LayerList,
    Overflow,
    RoundToFloat,
    RoundToHalf,
    Truncate,
)

NUMPY_FUNCTION_HANDLERS: dict[Any, Callable[..., Any]] = {}
"""This table gives the function that traces each NumPy function. `elementwise` and `array_functions` fill it."""

_METHODS_FORWARDED_TO_NUMPY = {
    *("ravel", "repeat", "squeeze", "swapaxes", "take", "clip", "dot", "round"),
    *("all", "any", "max", "mean", "min", "std", "sum", "var", "argmax", "argmin", "cumsum", "prod"),
}
_MAX_VALUES_TO_BRANCH_ON = 64
_PYTHON_TYPE_BY_DTYPE_KIND = {"b": bool, "i": int, "u": int, "f": float}


class WrittenToPlainArray(Untraceable):
    """Says that code stored a traced value in a real array. Tracing may succeed if `np.zeros` returns traced arrays."""


@dataclass(frozen=True)
class ArrayTraits:
    """Holds the facts that a traced array passes on to the arrays that are computed from it."""

    name: str = ""
    """This is the name of the observation field that the array comes from, which the summary's diagram shows."""
    batched: bool = False
    """This is true if the array's first axis runs over the sub-environments of a vector environment."""
    from_integers: bool = False
    dtype_is_only_declared: bool = False
    """This is true if only the space declares the dtype, so that the environment may really emit other numbers."""
    from_float32: bool = False
    """This is true for a float32 array that was cast to a wider type, and so has no extra digits."""
    is_python: bool = False
    """This is true for a Python number, which takes the dtype of any array that it is combined with."""


@dataclass(eq=False)
class _SharedMemory:
    """Maps each position of a traced array to an entry of a traced vector. Views share this memory, as in NumPy.

    Each assignment adds a vector. The vectors are joined only when read, so a loop that fills an array adds few steps.
    """

    vectors: list[TracedVector]
    owners: Array
    entries: Array


class TracedArray(NDArrayOperatorsMixin):
    """Imitates a NumPy array, and records the operations on it.

    It is no subclass of `ndarray`, so an operation that it cannot follow raises an error, and never freezes a value.
    """

    def __init__(self, memory: _SharedMemory, positions: Array, dtype: DTypeLike, traits: ArrayTraits) -> None:
        self._memory = memory
        self._positions = positions
        self.dtype = np.dtype(dtype)
        self.traits = traits

    @classmethod
    def from_vector(cls, vector: TracedVector, entries: Array, dtype: DTypeLike, traits: ArrayTraits) -> TracedArray:
        """Returns the traced array that holds these entries of a traced vector, in the shape of `entries`."""
        positions = np.arange(entries.size).reshape(entries.shape)
        return cls(_SharedMemory([vector], np.zeros(entries.size, int), entries.ravel()), positions, dtype, traits)

    @classmethod
    def constant(cls, values: Array) -> TracedArray:
        entries = np.arange(values.size).reshape(values.shape)
        return cls.from_vector(
            TracedVector.constant(values.astype(np.float64).ravel()), entries, values.dtype, ArrayTraits()
        )

    @property
    def shape(self) -> Shape:
        return tuple(self._positions.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def vector(self) -> TracedVector:
        """Returns a traced vector that contains this array's entries, and perhaps others."""
        return self._vector_at(self._positions)[0]

    @property
    def entries(self) -> Array:
        return self._vector_at(self._positions)[1]

    def _vector_at(self, positions: Any) -> tuple[TracedVector, Array]:
        """Returns one traced vector that holds the numbers at these positions, and their indices in that vector."""
        memory = self._memory
        entries = np.array(memory.entries[positions])
        if len(memory.vectors) == 1 or not entries.size:
            return memory.vectors[0], entries
        owners = np.asarray(memory.owners[positions])
        places = {owner: owners == owner for owner in np.unique(owners)}
        parts = [
            TracedArray.from_vector(memory.vectors[owner], entries[where], self.dtype, self.traits)
            for owner, where in places.items()
        ]
        vector, joined_entries = gather_into_one_vector(parts)
        for where, part in zip(places.values(), joined_entries, strict=True):
            entries[where] = part
        return vector, entries

    @property
    def history(self) -> ElementwiseHistory:
        return ElementwiseHistory.trace_back(self.vector, self.entries.ravel())

    def example_with_same_dtype_and_shape(self) -> Any:
        """Returns a real array or number that has this traced array's dtype and shape."""
        ones = np.broadcast_to(np.ones((), self.dtype), self.shape)
        return ones.item() if self.traits.is_python else ones[()]

    def flat_vector(self) -> TracedVector:
        """Returns the traced vector that holds exactly this array's entries, in order."""
        vector, entries = self._vector_at(self._positions)
        return vector.selected(entries.ravel())

    def input_indices(self) -> Array:
        return self.vector.input_indices_of(self.entries.ravel())

    def new_array_from_vector(self, vector: TracedVector, shape: Shape, dtype: Any = None) -> TracedArray:
        """Returns a traced array that holds a whole vector which was computed from this array, and keeps the traits."""
        entries = np.arange(vector.size).reshape(shape)
        traits = replace(self.traits, from_float32=False, is_python=False)
        return TracedArray.from_vector(vector, entries, self.dtype if dtype is None else dtype, traits)

    def apply_steps(self, steps: LayerList, shape: Shape | None = None, origins: Array | None = None) -> TracedArray:
        """Flattens this array, applies the steps, and returns the result in the given shape."""
        shape = self.shape if shape is None else shape
        return self.new_array_from_vector(self.flat_vector().followed_by(steps, math.prod(shape), origins), shape)

    def relabel_dtype(self, dtype: DTypeLike) -> TracedArray:
        """Returns the same numbers labelled with another dtype, without casting them."""
        return TracedArray.from_vector(self.vector, self.entries, dtype, replace(self.traits, is_python=False))

    def with_bounds(self, low: int, high: int) -> TracedArray:
        """Returns the same numbers, marked as known to lie between `low` and `high`."""
        result = self.apply_steps([])
        result.vector.bounds = np.full(self.size, low), np.full(self.size, high)
        return result

    def with_traits(self, **traits: Any) -> TracedArray:
        return TracedArray.from_vector(self.vector, self.entries, self.dtype, replace(self.traits, **traits))

    def rearranged(self, move: Callable[[Array], Any]) -> Any:
        """Applies a function that only rearranges entries. The result is a view wherever NumPy's would be."""
        moved = move(self._positions)
        if isinstance(moved, list | tuple):
            return [self._array_at(part) for part in moved]
        return self._array_at(moved)

    def _array_at(self, positions: object) -> TracedArray:
        if isinstance(positions, np.ndarray) and np.may_share_memory(positions, self._positions):
            return TracedArray(self._memory, positions, self.dtype, self.traits)
        return TracedArray.from_vector(*self._vector_at(positions), self.dtype, self.traits)

    def refuse_unsafe_rounding(self) -> None:
        """Refuses to round a float64 value that may be exactly whole, since float32 could round it the other way."""
        history = self.history
        if self.dtype != np.float64 or history.rounds_alike_in_float32:
            return
        if self.traits.from_integers:
            raise Untraceable("rounds a float64 result that comes from whole numbers, which float32 would get wrong")
        if is_tracing_without_play() and history.comes_from_observation:
            raise Untraceable(
                "rounds a float64 result, which float32 would get wrong for values such as 0.57", PASS_PLAY_ADVICE
            )

    def cast_with_integer_overflow(self, dtype: DTypeLike) -> TracedArray:
        """Wraps whole numbers around as an integer dtype does. Only types of one or two bytes are taken to overflow."""
        target = np.dtype(dtype)
        if target.itemsize > 2:
            return self.relabel_dtype(target)
        return self.apply_steps([Overflow(target.name)]).relabel_dtype(target)

    def astype(self, dtype: DTypeLike, order: object = None, *, copy: bool = True) -> TracedArray:
        target = np.dtype(dtype)
        if target == self.dtype:
            return self.copy() if copy else self
        if target.kind == "b":
            nonzero: TracedArray = self != 0
            return nonzero
        if target.kind in "iu":
            if self.dtype.kind != "f":
                return (
                    self.relabel_dtype(target)
                    if np.can_cast(self.dtype, target)
                    else self.cast_with_integer_overflow(target)
                )
            self.refuse_unsafe_rounding()
            return self.apply_steps([Truncate()]).cast_with_integer_overflow(target).with_traits(from_integers=True)
        if target.kind != "f":
            raise Untraceable(f"casts to {target}")
        if target == np.float16:
            return self.apply_steps([RoundToHalf()]).relabel_dtype(target)
        if target == np.float32 and not np.can_cast(self.dtype, target) and self.may_exceed_float32_precision:
            return self.apply_steps([RoundToFloat()], origins=self.input_indices()).relabel_dtype(target)
        return self.relabel_dtype(target).with_traits(from_float32=self.dtype == np.float32)

    @property
    def may_exceed_float32_precision(self) -> bool:
        """Returns whether the export may hold these numbers with more digits than float32 has."""
        history = self.history
        is_wide_result = any(isinstance(layer, BinaryOperation) and layer.wide for layer in history.vector.steps)
        only_clipped = all(isinstance(step, Clip) for step in history.steps)
        return bool((self.input_indices() >= 0).any()) or (only_clipped and (is_wide_result or history.starts_at_input))

    def as_python_number(self, kind: type) -> TracedArray:
        """Traces `float(x)`, `int(x)` or `bool(x)` for an array of one number."""
        number: TracedArray = self.reshape(()).astype(kind)
        return number.with_traits(is_python=True)

    def item(self) -> TracedArray:
        return self.as_python_number(_PYTHON_TYPE_BY_DTYPE_KIND[self.dtype.kind])

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.ndim else self.item()

    def copy(self, order: object = None) -> TracedArray:
        return self.with_traits()

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> TracedArray:
        return self.copy()

    def fill(self, value: object) -> None:
        self[...] = value

    def flatten(self, order: Any = "C") -> Any:
        return self.rearranged(lambda positions: positions.flatten(order))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.rearranged(lambda positions: positions.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Any:
        return self.rearranged(lambda positions: positions.transpose(*axes))

    @property
    def T(self) -> Any:
        return self.transpose()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS_FORWARDED_TO_NUMPY:
            return partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(self.example_with_same_dtype_and_shape(), name):
            raise AttributeError(name)
        raise Untraceable(f"uses an array's {name}, which sb2jvm cannot record")

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[TracedArray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, TracedArray) and key.dtype == bool:
            raise Untraceable("picks entries by a mask, so that their count varies", "Use np.where.")
        if isinstance(key, TracedArray) and key.ndim:
            chosen = _one_hot(key.ravel(), len(self))[..., None]
            rows = np.where(chosen, self.reshape(len(self), -1), 0).sum(axis=1)
            return rows.reshape(key.shape + self.shape[1:]).relabel_dtype(self.dtype)
        return self.rearranged(lambda positions: positions[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, TracedArray) and key.dtype == bool and key.shape == self.shape and np.ndim(value) == 0:
            key, value = ..., np.where(key, value, self)
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) == self.ndim and _is_traced_index(keys[-1]) and all(isinstance(each, int) for each in keys[:-1]):
            # An assignment at a traced index becomes one `np.where`, since a real index would need a run for each
            # value.
            key = (*keys[:-1], slice(None))
            value = np.where(_one_hot(keys[-1], self.shape[-1]), value, self[key])
        fresh = as_array(value).astype(self.dtype)
        if not isinstance(fresh, TracedArray):
            fresh = TracedArray.constant(fresh)
        memory, positions = self._memory, self._positions[key]
        vector, entries = fresh.vector, fresh.entries
        # The table of entries is copied before the write, because copies of this array may share it.
        memory.entries = memory.entries.copy()
        memory.entries[positions], memory.owners[positions] = entries, len(memory.vectors)
        memory.vectors.append(vector)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
        if method != "__call__":
            raise Untraceable(f"calls np.{ufunc.__name__}.{method}, which sb2jvm cannot record")
        condition, dtype = options.pop("where", True), options.pop("dtype", None)
        if dtype is not None:
            inputs = tuple(as_array(each).astype(dtype) for each in inputs)
        result = _call_numpy_handler(ufunc, inputs, options)
        if condition is not True:
            result = _call_numpy_handler(np.where, (condition, result, out[0]), {})
        if isinstance(result, TracedArray) and all(map(is_python_number, inputs)):
            result = result.with_traits(is_python=True)
        return _write_to_out_argument(result, out[0])

    def __array_function__(self, function: Any, types: object, arguments: Any, keywords: dict[str, Any]) -> Any:
        options = {name: value for name, value in keywords.items() if name != "out"}
        return _write_to_out_argument(_call_numpy_handler(function, arguments, options), keywords.get("out"))

    def __bool__(self) -> bool:
        truth = self.as_python_number(bool)
        return decide_branch(truth, truth.flat_vector())

    def __index__(self) -> int:
        """Lets a whole number with few possible values serve as an index, by running the code once for each value."""
        if self.ndim or self.dtype.kind == "f":
            raise TypeError("only a single whole number can be an index")
        low, high = (0, 1) if self.dtype == bool else np.ravel(self.history.bounds()).tolist()
        if not high - low < _MAX_VALUES_TO_BRANCH_ON:
            remedy = "Look values up with np.take, or first clip the number to its range with np.clip."
            raise Untraceable(
                f"uses as an index or a key a number with more than {_MAX_VALUES_TO_BRANCH_ON} values", remedy
            )
        for choice in range(math.ceil(low), math.floor(high)):
            if self == choice:
                return choice
        assume_condition_true((self == math.floor(high)).flat_vector())
        return math.floor(high)

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __round__(self, digits: int | None = None) -> Any:
        rounded: Any = np.round(self, digits or 0)
        return rounded.relabel_dtype(np.int64).as_python_number(int) if digits is None else rounded

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise WrittenToPlainArray(
            "puts a value into a plain number or array, or passes it to code that sb2jvm cannot record",
            "Build a new array in each call, with NumPy's own functions. To look values up in a table, use np.take. "
            "To keep earlier steps, use FrameStackObservation or VecFrameStack.",
        )

    __float__ = __int__ = __array__

    def __str__(self) -> str:
        return str(
            UnknownValue(
                "makes text of a value, and does more with that text than log it", PASS_PLAY_ADVICE
            ).derived_unknown()
        )

    def __format__(self, specification: str) -> str:
        return str(self)


Operand: TypeAlias = TracedArray | Array
"""This type covers the operands of a traced operation, of which some may be real arrays."""


def _one_hot(indices: TracedArray, count: int) -> Any:
    """Returns booleans along a new last axis that are true at each index. A negative index counts from the end."""
    if indices.dtype.kind != "u" and (indices.history.bounds()[0] < 0).any():
        indices = indices % count
    return indices[..., None] == np.arange(count)


def _is_traced_index(key: object) -> bool:
    return isinstance(key, TracedArray) and not key.ndim and key.dtype.kind in "iu"


def is_python_number(value: object) -> bool:
    return value.traits.is_python if isinstance(value, TracedArray) else type(value) in (bool, int, float)


def _call_numpy_handler(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    if (unknown := find_unknown([*arguments, *options.values()])) is not None:
        return unknown.derived_unknown()
    if function not in NUMPY_FUNCTION_HANDLERS:
        raise Untraceable(f"calls np.{function.__name__}, which sb2jvm cannot record")
    try:
        return NUMPY_FUNCTION_HANDLERS[function](*arguments, **options)
    except Exception as error:
        raise Untraceable(f"calls np.{function.__name__} in a way that sb2jvm cannot record: {error}") from error


def _write_to_out_argument(result: object, out: object) -> Any:
    if out is None:
        return result
    if not isinstance(out, TracedArray):
        remedy = "Make a new array in each call."
        raise mutate_array_and_return_refusal(out, WrittenToPlainArray("writes into an array of its own", remedy))
    if not out.ndim:  # NumPy's scalars are immutable, so `x += 1` makes a new scalar.
        return result
    out[...] = result
    return out


def contains_traced(value: object) -> bool:
    return any(map(contains_traced, value)) if isinstance(value, list | tuple) else isinstance(value, TracedArray)


def as_array(value: Any) -> Any:
    """Works like `np.asarray`, but also accepts a traced array and lists that hold traced arrays."""
    if isinstance(value, TracedArray):
        return value
    return join_arrays(np.stack, value) if contains_traced(value) else np.asarray(value)


def merged_traits(arrays: Sequence[Any]) -> ArrayTraits:
    traits = [array.traits for array in arrays if isinstance(array, TracedArray)]
    names = {each.name for each in traits}
    return ArrayTraits(
        name=names.pop() if len(names) == 1 else "",
        batched=any(each.batched for each in traits),
        from_integers=all(each.from_integers for each in traits),
    )


def combine_arrays_with_layer(make: Callable[[list[LayerList]], Layer], *operands: Any) -> TracedArray:
    """Returns the result of one step that combines operands of the same shape. The last operand gives the dtype."""
    parts = [each.flat_vector() if isinstance(each, TracedArray) else each.ravel() for each in operands]
    last = operands[-1]
    entries = np.arange(last.size).reshape(last.shape)
    return TracedArray.from_vector(
        combine_vectors_with_layer(parts, make, last.size), entries, last.dtype, merged_traits(operands)
    )


def gather_into_one_vector(arrays: Sequence[Any]) -> tuple[TracedVector, list[Array]]:
    """Concatenates real and traced arrays into one traced vector, and returns it with each array's indices in it."""
    vectors = {array.vector if isinstance(array, TracedArray) else None for array in arrays}
    if len(vectors) == 1:
        return arrays[0].vector, [array.entries for array in arrays]
    parts, names, origins, entries, size = [], [], [], [], 0
    for array in arrays:
        entries.append(np.arange(size, size + array.size).reshape(array.shape))
        size += array.size
        if isinstance(array, TracedArray) and array.size:
            parts.append(array.flat_vector())
            names.append(array.traits.name)
            origins.append(array.input_indices())
        elif array.size:
            parts.append(array.astype(np.float64).ravel())
            names.append("")
            origins.append(np.full(array.size, -1))
    return combine_vectors_with_layer(
        parts, lambda operand_steps: Branches(operand_steps, names), size, np.concatenate(origins)
    ), entries


def join_arrays(join: Callable[[list[Array]], Array], values: Sequence[Any]) -> TracedArray:
    """Applies a function such as `np.concatenate` to arrays of which some are traced."""
    arrays = [as_array(value) for value in values]
    vector, entries = gather_into_one_vector(arrays)
    dtype = np.result_type(*(array.dtype for array in arrays))
    return TracedArray.from_vector(vector, join(entries), dtype, merged_traits(arrays))
