"""Records NumPy's functions that move, join or reduce an array's entries."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from sb2jvm.numpy_tracer.terms import Unrecordable
from sb2jvm.numpy_tracer.traced_array import HANDLERS, TracedArray, as_array, joined
from sb2jvm.policy.layers import Dense, Reduce

_MOVING = (
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.broadcast_to, np.copy),
    *(np.transpose, np.swapaxes, np.moveaxis, np.flip, np.fliplr, np.flipud, np.rot90, np.roll),
    *(np.take, np.delete, np.repeat, np.tile, np.split, np.array_split),
)
_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)


def _move(function: Any, a: Any, *arguments: Any, **options: Any) -> Any:
    """The function runs on the entries' positions."""
    if not isinstance(a, TracedArray):
        raise Unrecordable("uses a value as an index")
    return a.moved(lambda positions: function(positions, *arguments, **options))


def _join(function: Any, arrays: Any, *arguments: Any, dtype: Any = None, **options: Any) -> TracedArray:
    result = joined(lambda entries: function(entries, *arguments, **options), list(arrays))
    return result if dtype is None else result.astype(dtype)


def _append(arr: Any, values: Any, axis: int | None = None) -> TracedArray:
    return joined(lambda entries: np.append(entries[0], entries[1], axis), [arr, values])


def _filled(value: float, a: TracedArray, dtype: Any = None) -> TracedArray:
    """A recorded array, so that recorded values can be assigned to its entries."""
    filled = a.typed(dtype or a.dtype)
    filled[...] = value
    return filled


def _reduce(operator: Literal["Sum", "Max"], a: TracedArray, axis: Any = None, keepdims: bool = False) -> TracedArray:
    axes = [int(each) % a.ndim for each in np.ravel(range(a.ndim) if axis is None else axis)]
    if a.traits.batched and 0 in axes and a.shape[0] == 1:
        raise Unrecordable("mixes the values of several environments")
    kept = [each for each in range(a.ndim) if each not in axes]
    shape = tuple(1 if each in axes else size for each, size in enumerate(a.shape) if keepdims or each in kept)
    result: TracedArray = a.transpose([*kept, *axes]).through([Reduce(operator, a.size // math.prod(shape))], shape)
    return result.typed(np.ones(1, a.dtype).sum().dtype) if operator == "Sum" else result


def _as_floats(a: TracedArray) -> TracedArray:
    return a if a.dtype.kind == "f" else a.astype(np.float64)


def _min(a: TracedArray, axis: Any = None, keepdims: bool = False) -> Any:
    return np.negative(_reduce("Max", -_as_floats(a), axis, keepdims)).typed(a.dtype)  # type: ignore[attr-defined]


def _mean(a: TracedArray, axis: Any = None, keepdims: bool = False) -> Any:
    total = _reduce("Sum", _as_floats(a), axis, keepdims)
    return total / (a.size // total.size)


def _variance(a: TracedArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _mean(np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims)


def _norm(x: TracedArray, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = x.ndim == 1 or isinstance(axis, int)
    if ord is None or (ord == 2 and of_vectors):
        return np.sqrt(_reduce("Sum", _as_floats(x) ** 2, axis, keepdims))
    if ord in (1, np.inf) and of_vectors:
        return _reduce("Sum" if ord == 1 else "Max", abs(_as_floats(x)), axis, keepdims)
    raise Unrecordable(f"takes a norm of order {ord}, which sb2jvm cannot record")


def _product(first: Any, second: Any) -> Any:
    a, b = as_array(first), as_array(second)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2):
        raise Unrecordable("multiplies arrays that are neither vectors nor matrices")
    if isinstance(a, TracedArray) and a.size == len(b) and not isinstance(b, TracedArray):
        product = a.through([Dense(np.array(b, np.float64).reshape(len(b), -1))], (*a.shape[:-1], *b.shape[1:]))
        return product.typed(np.result_type(a.dtype, b.dtype))
    if b.ndim == 1:
        return _product(b, a.T) if not isinstance(a, TracedArray) else np.sum(a * b, -1)
    return np.sum(a[..., None] * b, -2)


HANDLERS.update({function: partial(_move, function) for function in _MOVING})
HANDLERS.update({function: partial(_join, function) for function in _JOINING})
HANDLERS.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.append: _append,
        np.zeros_like: partial(_filled, 0),
        np.empty_like: partial(_filled, 0),
        np.ones_like: partial(_filled, 1),
        np.sum: partial(_reduce, "Sum"),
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
        np.dot: _product,
        np.matmul: _product,
    }
)
