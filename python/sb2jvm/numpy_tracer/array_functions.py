"""Traces NumPy's functions that rearrange, join or reduce an array's entries."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from sb2jvm.numpy_tracer.branches import Untraceable
from sb2jvm.numpy_tracer.precision import is_float64_observation
from sb2jvm.numpy_tracer.traced_array import NUMPY_FUNCTION_HANDLERS, Operand, TracedArray, as_array, join_arrays
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.layers import Dense, Reduce

_REARRANGING_FUNCTIONS = (
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.broadcast_to, np.copy),
    *(np.transpose, np.swapaxes, np.moveaxis, np.flip, np.fliplr, np.flipud, np.rot90, np.roll),
    *(np.take, np.delete, np.repeat, np.tile, np.split, np.array_split),
)
_ARRAY_PARAMETER_NAMES = ("a", "m", "A", "arr", "ary", "array")
JOINING_FUNCTIONS = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)


def _trace_rearranging(function: Any, *arguments: object, **options: Any) -> Any:
    """Traces a function that only rearranges entries, by running it on an array of the entries' positions."""
    a, *others = arguments or [options.pop(next(name for name in _ARRAY_PARAMETER_NAMES if name in options))]
    if not isinstance(a, TracedArray):
        raise Untraceable("uses a value as an index", "Index with a single number, or use np.where.")
    return a.rearranged(lambda positions: function(positions, *others, **options))


def _trace_joining(function: Any, arrays: Any, *arguments: Any, dtype: Any = None, **options: Any) -> TracedArray:
    result = join_arrays(lambda entries: function(entries, *arguments, **options), list(arrays))
    return result if dtype is None else result.astype(dtype)


def _append(arr: object, values: object, axis: int | None = None) -> TracedArray:
    return join_arrays(lambda entries: np.append(entries[0], entries[1], axis), [arr, values])


def _insert(arr: Any, obj: Any, values: object, axis: int | None = None) -> TracedArray:
    inserted = as_array(values).astype(as_array(arr).dtype)
    return join_arrays(lambda entries: np.insert(entries[0], obj, entries[1], axis), [arr, inserted])


def _pad(array: TracedArray, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _trace_rearranging(np.pad, array, pad_width, mode)
    if mode != "constant":
        raise Untraceable(f"pads in the mode {mode!r}, which sb2jvm cannot record")
    filling = np.asarray(constant_values).astype(array.dtype)
    return join_arrays(lambda entries: np.pad(entries[0], pad_width, constant_values=entries[1]), [array, filling])


def _full_like(a: TracedArray, fill_value: object, dtype: Any = None) -> TracedArray:
    """Traces `np.full_like`. The result is a traced array, so that code can assign traced values to its entries."""
    filled = a.relabel_dtype(dtype or a.dtype)
    filled[...] = fill_value
    return filled


def _reduce(
    operator: Literal["Sum", "Max", "ArgMax"], a: TracedArray, axis: int | Shape | None = None, keepdims: bool = False
) -> TracedArray:
    axes = [int(each) % a.ndim for each in np.ravel(range(a.ndim) if axis is None else axis)]
    if a.traits.batched and 0 in axes and a.shape[0] == 1:
        raise Untraceable("mixes the values of several environments")
    kept = [each for each in range(a.ndim) if each not in axes]
    # NumPy's own reduction of a blank array gives the result's shape.
    shape = np.broadcast_to(False, a.shape).any(tuple(axes), keepdims=keepdims).shape
    result: TracedArray = a.transpose([*kept, *axes]).apply_steps([Reduce(operator, a.size // math.prod(shape))], shape)
    return result.relabel_dtype(np.ones(1, a.dtype).sum().dtype) if operator == "Sum" else result


def _sum(a: TracedArray, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> TracedArray:
    total = _reduce("Sum", a if dtype is None else a.astype(dtype), axis, keepdims)
    return total if dtype is None else total.astype(dtype)


def _argmax(a: TracedArray, axis: int | None = None, *, keepdims: bool = False) -> TracedArray:
    indices = _reduce("ArgMax", a, axis, keepdims)
    return indices.relabel_dtype(np.int64).with_traits(from_integers=True).with_bounds(0, a.size // indices.size - 1)


def _prod(a: Any, axis: int | None = None) -> Any:
    return math.prod(a.ravel() if axis is None else np.moveaxis(a, axis, 0))


def _cumsum(a: TracedArray, axis: int | None = None) -> Any:
    rows = a.ravel() if axis is None else a.swapaxes(axis, -1)
    sums = np.sum(rows[..., None, :] * np.tri(rows.shape[-1], dtype=rows.dtype), -1)
    return sums if axis is None else sums.swapaxes(axis, -1)


def _sort(a: Operand, axis: int = -1) -> Any:
    """Sorts by ranks. An entry's rank is the number of entries that are less than it, or equal to it and earlier."""
    rows = a.swapaxes(axis, -1)
    entries, others, count = rows[..., :, None], rows[..., None, :], rows.shape[-1]
    ranks = np.sum(np.where(np.tri(count, k=-1, dtype=bool), others <= entries, others < entries), -1)
    chosen: Any = np.where(ranks[..., None, :] == np.arange(count)[:, None], others, 0)
    return chosen.sum(-1).relabel_dtype(a.dtype).swapaxes(axis, -1)


def _median(a: Any, axis: int | None = None) -> Any:
    rows = _sort(a.ravel() if axis is None else np.moveaxis(a, axis, -1))
    count = rows.shape[-1]
    return _mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)


def _cross(a: Operand, b: Operand) -> Any:
    a, b = as_array(a), as_array(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("both vectors must have three entries")
    return np.roll(a, -1, -1) * np.roll(b, 1, -1) - np.roll(a, 1, -1) * np.roll(b, -1, -1)


def _diff(a: TracedArray, *, axis: int = -1) -> Any:
    return np.delete(a, 0, axis) - np.delete(a, -1, axis)


def _as_floats(a: TracedArray) -> TracedArray:
    return a if a.dtype.kind == "f" else a.astype(np.float64)


def _min(a: TracedArray, axis: int | Shape | None = None, keepdims: bool = False) -> Any:
    return np.negative(_reduce("Max", -_as_floats(a), axis, keepdims)).relabel_dtype(a.dtype)  # type: ignore[attr-defined]


def _mean(a: TracedArray, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if not is_float64_observation(a) or dtype is not None:
        total = _sum(_as_floats(a), axis, dtype, keepdims=keepdims)
        return total / (a.size // total.size)
    # Averaging the offsets from the first entry keeps digits that a float32 sum of map coordinates would lose.
    first = a.rearranged(lambda positions: positions.min(axis, keepdims=True))
    distance = _mean(a - first, axis, keepdims=keepdims)
    return first.reshape(distance.shape) + distance


def _variance(a: TracedArray, axis: int | Shape | None = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    deviations = a - _mean(a, axis, keepdims=True)
    total = _sum(deviations**2, axis, keepdims=keepdims)
    return total / (a.size // total.size - ddof)


def _norm(x: TracedArray, ord: object = None, axis: int | Shape | None = None, keepdims: bool = False) -> Any:
    of_vectors = x.ndim == 1 or isinstance(axis, int)
    if ord is None or (ord == 2 and of_vectors):
        return np.sqrt(_reduce("Sum", _as_floats(x) ** 2, axis, keepdims))
    if ord in (1, np.inf) and of_vectors:
        return _reduce("Sum" if ord == 1 else "Max", abs(_as_floats(x)), axis, keepdims)
    raise Untraceable(f"takes a norm of order {ord}, which sb2jvm cannot record")


def _matrix_product(first: object, second: object) -> Any:
    a, b = as_array(first), as_array(second)
    if not (a.ndim >= 1 and 1 <= b.ndim <= 2):
        raise Untraceable("multiplies by an array that is neither a vector nor a matrix")
    if isinstance(a, TracedArray) and a.size == len(b) and not isinstance(b, TracedArray):
        product = a.apply_steps([Dense(np.array(b, np.float64).reshape(len(b), -1))], (*a.shape[:-1], *b.shape[1:]))
        return product.relabel_dtype(np.result_type(a.dtype, b.dtype))
    if b.ndim == 1:
        return _matrix_product(b, a.T) if not isinstance(a, TracedArray) and a.ndim <= 2 else np.sum(a * b, -1)
    return np.sum(a[..., None] * b, -2)


NUMPY_FUNCTION_HANDLERS.update({function: partial(_trace_rearranging, function) for function in _REARRANGING_FUNCTIONS})
NUMPY_FUNCTION_HANDLERS.update({function: partial(_trace_joining, function) for function in JOINING_FUNCTIONS})
NUMPY_FUNCTION_HANDLERS.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.append: _append,
        np.insert: _insert,
        np.pad: _pad,
        np.full_like: _full_like,
        np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
        np.empty_like: lambda prototype, dtype=None: _full_like(prototype, 0, dtype),
        np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
        np.sum: _sum,
        np.prod: _prod,
        np.cumsum: _cumsum,
        np.cross: _cross,
        np.ptp: lambda a, axis=None: np.max(a, axis) - np.min(a, axis),
        np.sort: _sort,
        np.median: _median,
        np.diff: _diff,
        np.count_nonzero: lambda a, axis=None: _sum(a != 0, axis),
        np.argmax: _argmax,
        np.argmin: lambda a, axis=None: _argmax(-_as_floats(a), axis),
        np.max: partial(_reduce, "Max"),
        np.amax: partial(_reduce, "Max"),
        np.min: _min,
        np.amin: _min,
        np.any: lambda a, *arguments, **options: np.max(a.astype(bool), *arguments, **options),
        np.all: lambda a, *arguments, **options: np.min(a.astype(bool), *arguments, **options),
        np.mean: _mean,
        np.var: _variance,
        np.std: lambda *arguments, **options: np.sqrt(_variance(*arguments, **options)),
        np.linalg.norm: _norm,
        np.outer: lambda a, b: as_array(a).reshape(-1, 1) * as_array(b).ravel(),
        np.dot: _matrix_product,
        np.matmul: _matrix_product,
    }
)
