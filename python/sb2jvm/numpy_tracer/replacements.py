"""Replaces the functions and types of Python and NumPy that a traced array cannot intercept, such as `float`."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer import array_functions, elementwise  # noqa: F401  (both fill the table of handlers)
from sb2jvm.numpy_tracer.traced_array import NUMPY_FUNCTION_HANDLERS, TracedArray, as_array, contains_traced
from sb2jvm.numpy_tracer.unknown import TypeHidingStub, UnknownValue, find_unknown

_SCALAR_TYPES = (
    *(float, int, bool, np.bool_, np.float16, np.float32, np.float64),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16),
)
_NUMPY_NAMES_OF_MATH_FUNCTIONS = {
    "atan2": "arctan2",
    "atan": "arctan",
    "asin": "arcsin",
    "acos": "arccos",
    "pow": "power",
}
_NUMPY_NAMES_OF_MATH_FUNCTIONS |= {
    name: name for name in ("sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10", "log1p", "sqrt")
}
_NUMPY_NAMES_OF_MATH_FUNCTIONS |= {
    name: name for name in ("fabs", "fmod", "hypot", "copysign", "degrees", "radians", "isnan", "isinf")
}
_NUMPY_NAMES_OF_MATH_FUNCTIONS |= {name: name for name in ("floor", "ceil", "trunc", "isfinite")}


@cache
def traceable_replacements(traces_new_arrays: bool) -> dict[int, Any]:
    """Returns the replacement that traced code gets for each real function or type, keyed by the real one's `id`.

    With `traces_new_arrays`, `np.zeros` and its like return traced arrays, so that code can assign into them.
    """
    found: dict[Any, Any] = {function: _ListAcceptingProxy(function) for function in NUMPY_FUNCTION_HANDLERS}
    found |= {
        isinstance: _isinstance,
        type: _BuiltinTypeProxy(type),
        hasattr: partial(_answer_type_test, hasattr),
        np.isscalar: partial(_answer_type_test, np.isscalar),
        np.iterable: partial(_answer_type_test, np.iterable),
        min: partial(_builtin_min_or_max, min, np.minimum),
        max: partial(_builtin_min_or_max, max, np.maximum),
        np.r_: _RowConcatenatorProxy(),
        np.take: _take,
    }
    found.update({function: partial(_call_propagating_unknown, function) for function in (len, sum, any, all, sorted)})
    found.update({kind: _ScalarTypeProxy(kind) for kind in _SCALAR_TYPES})
    found.update({getattr(math, name): partial(_call_math_function, name) for name in _NUMPY_NAMES_OF_MATH_FUNCTIONS})
    for constructor in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray):
        found[constructor] = partial(_make_array, constructor)
    if traces_new_arrays:
        for filler in (np.zeros, np.ones, np.eye, np.identity):
            found[filler] = partial(_make_traced_constant, filler)
        found[np.empty], found[np.full] = found[np.zeros], _full
        found[np.array] = partial(_make_traced_constant, found[np.array])
    return {id(real): replacement for real, replacement in found.items()}


class _CallableProxy:
    """Behaves like a real type or function in every way, except that subclasses change what a call does."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __eq__(self, other: object) -> bool:
        return bool(_unwrap_proxies(other) == self.real)

    def __hash__(self) -> int:
        return hash(self.real)

    def __or__(self, other: object) -> tuple[Any, Any]:
        return self.real, type(None) if other is None else other

    __ror__ = __or__


class _ScalarTypeProxy(_CallableProxy):
    def __init__(self, real: Any) -> None:
        super().__init__(real)
        # NumPy accepts any object that has a `dtype` attribute as that dtype, so `astype(float)` still works.
        self.dtype = np.dtype(real)

    def __call__(self, value: Any = 0, *arguments: Any) -> Any:
        if isinstance(value, UnknownValue):
            return value.derived_unknown()
        if self.real in (float, int, bool):
            return value.as_python_number(self.real) if isinstance(value, TracedArray) else self.real(value, *arguments)
        return _make_array(np.array, value, self.dtype) if contains_traced(value) else self.real(value)


class _BuiltinTypeProxy(_CallableProxy):
    def __call__(self, value: object) -> Any:
        kind = _answer_type_test(type, value)
        return traceable_replacements(False).get(id(kind), kind)


class _ListAcceptingProxy(_CallableProxy):
    """Wraps a NumPy function so that it accepts lists of traced values, as in `np.linalg.norm([dx, dy])`."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self.real in (*array_functions.JOINING_FUNCTIONS, np.select) and arguments and contains_traced(arguments[0]):
            parts = list(map(_traced_lists_as_arrays, arguments[0]))
            return self.real(parts, *arguments[1:], **options)
        return self.real(*map(_traced_lists_as_arrays, arguments), **options)


def _traced_lists_as_arrays(value: object) -> object:
    return as_array(value) if contains_traced(value) else value


class _RowConcatenatorProxy:
    def __getitem__(self, parts: Any) -> Any:
        return np.hstack(parts) if contains_traced(parts) else np.r_[parts]


def _unwrap_proxies(kind: object) -> Any:
    if isinstance(kind, tuple):
        return tuple(map(_unwrap_proxies, kind))
    return kind.real if isinstance(kind, _CallableProxy) else kind


def _isinstance(value: object, kinds: object) -> Any:
    return _answer_type_test(isinstance, value, _unwrap_proxies(kinds))


def _answer_type_test(test: Callable[..., Any], value: Any, *arguments: Any) -> Any:
    """Answers a type test, such as `isinstance`, on a traced value as the real array would answer it."""
    if isinstance(value, UnknownValue):
        return value.derived_unknown()
    if isinstance(value, TypeHidingStub) and test is not hasattr:
        return UnknownValue(
            "tests the class of its environment", "Do that in the wrapper's `__init__`."
        ).derived_unknown()
    answer = test(value.example_with_same_dtype_and_shape() if isinstance(value, TracedArray) else value, *arguments)
    if test is hasattr and answer and isinstance(found := getattr(value, arguments[0], None), UnknownValue):
        return found
    return answer


def _call_propagating_unknown(
    function: Callable[..., Any], values: object, *arguments: object, **options: object
) -> Any:
    """Calls a function such as `len` or `sum`, whose result for an unknown container is unknown too."""
    return values.derived_unknown() if isinstance(values, UnknownValue) else function(values, *arguments, **options)


def _builtin_min_or_max(real: Any, pairwise: Any, *arguments: Any, **options: Any) -> Any:
    if len(arguments) == 1 and isinstance(arguments[0], UnknownValue):
        return arguments[0].derived_unknown()
    values = list(arguments[0] if len(arguments) == 1 else arguments)
    are_numbers = all(not isinstance(value, list | tuple) for value in values)
    if are_numbers and not options and (contains_traced(values) or find_unknown(values) is not None):
        return reduce(pairwise, values)
    return real(values, **options)


def _call_math_function(name: str, *arguments: object) -> Any:
    if (unknown := find_unknown(arguments)) is not None:
        return unknown.derived_unknown()
    if not contains_traced(arguments):
        return getattr(math, name)(*arguments)
    function = getattr(np, _NUMPY_NAMES_OF_MATH_FUNCTIONS[name])
    numbers = [as_array(each).astype(np.float64) for each in arguments]
    if len(numbers) != function.nin:
        raise TypeError(f"sb2jvm records math.{name} with {function.nin} arguments")
    result = function(*numbers)
    return result.relabel_dtype(np.int64).item() if name in ("floor", "ceil", "trunc") else result.item()


def _make_array(real: Any, object: Any, dtype: Any = None, **options: Any) -> Any:
    if (unknown := find_unknown(object)) is not None:
        return unknown.derived_unknown()
    if not contains_traced(object):
        return real(object, dtype, **options)
    array = as_array(object)
    array = array.astype(array.dtype if dtype is None else dtype, copy=bool(options.get("copy", real is np.array)))
    if array.traits.is_python:
        array = array.relabel_dtype(array.dtype)
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    if not contains_traced(indices):
        return np.take(a, indices, axis)
    if axis not in (None, 0):
        raise TypeError("sb2jvm records np.take along the first axis")
    table = as_array(a) if contains_traced(a) else TracedArray.constant(np.asarray(a))
    rows = (table.ravel() if axis is None else table)[as_array(indices).ravel()]
    return rows.reshape(as_array(indices).shape + rows.shape[1:])


def _make_traced_constant(real: Any, *arguments: Any, **options: Any) -> Any:
    values = real(*arguments, **options)
    is_plain = isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and np.isfinite(values).all()
    return TracedArray.constant(values) if is_plain else values


def _full(shape: object, fill_value: object, dtype: Any = None) -> Any:
    array = _make_traced_constant(np.zeros, shape, dtype or as_array(fill_value).dtype)
    array[...] = fill_value
    return array
