"""A stand-in for the name `np`, since NumPy's constructors do not ask their arguments how to be recorded."""

import threading
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer import array_functions, elementwise  # noqa: F401  (they fill the table)
from sb2jvm.numpy_tracer.terms import Term
from sb2jvm.numpy_tracer.traced_array import TracedArray, Traits, as_array, holds_recorded

_TYPES = ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8")


class RecordingNumpy:
    """NumPy, with constructors that take recorded arrays. Other threads get NumPy as it is.

    With `records_blanks`, the arrays of `np.zeros` and its like are recorded ones, so that code can assign into them.
    """

    def __init__(self, records_blanks: bool = False) -> None:
        self._records_blanks = records_blanks
        self._thread = threading.current_thread()

    def __getattr__(self, name: str) -> Any:
        real = getattr(np, name)
        if threading.current_thread() is not self._thread:
            return real
        if name in ("array", "asarray", "asanyarray", "ascontiguousarray"):
            return partial(_construct, real)
        if name in ("zeros", "empty", "ones", "full") and self._records_blanks:
            return partial(_blank, np.zeros if name == "empty" else real)
        if name == "ndarray":  # For `isinstance`.
            return np.ndarray | TracedArray
        return _ScalarType(real) if name in _TYPES else real


def _construct(real: Any, value: Any, dtype: Any = None, **options: Any) -> Any:
    if not holds_recorded(value):
        return real(value, dtype, **options)
    array = as_array(value)
    array = array.astype(array.dtype if dtype is None else dtype, copy=bool(options.get("copy", real is np.array)))
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _blank(real: Any, *arguments: Any, **options: Any) -> TracedArray:
    values = real(*arguments, **options)
    entries = np.arange(values.size).reshape(values.shape)
    return TracedArray.of(Term.constant(values.astype(np.float64).ravel()), entries, values.dtype, Traits())


class _ScalarType:
    """A type such as `np.float32`. NumPy takes any object with a `dtype` for that type."""

    def __init__(self, real: Any) -> None:
        self.dtype = np.dtype(real)

    def __call__(self, value: Any = 0) -> Any:
        return as_array(value).astype(self.dtype) if holds_recorded(value) else self.dtype.type(value)

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.dtype.type)
