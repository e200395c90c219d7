"""Rebuilds NumPy arrays from pickled parts and from `.npy` data.

A pickle is never given a real dtype or array constructor, with which it could make NumPy read bytes as object pointers.
"""

import io
import math
import re
from typing import Any

import numpy as np

from sb2jvm.limits import check_size
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy.arrays import Array


def rebuild_dtype(pickled: PickledObject) -> np.dtype[Any]:
    """Returns the real dtype for a pickled `numpy.dtype`. Structured types become opaque bytes."""
    code = pickled.args[0]
    order = pickled.state[1] if pickled.state else "="
    if pickled.path != "numpy.dtype" or not re.fullmatch(r"[<>|=][biufcSUVOMm]\d{1,6}", order + code):
        raise ValueError(f"{pickled} is no array type")
    return np.dtype(object if code[0] == "O" else order + code)


def placeholder_array(*_: object) -> Array:
    """Returns the empty array that unpickling an array starts with. `fill_array` adds the saved data later."""
    return np.empty(0)


def fill_array(array: Array, state: tuple[Any, ...]) -> None:
    shape, saved_type, fortran, data = state[-4:]
    kind = rebuild_dtype(saved_type)
    if kind.hasobject:
        data_fits = type(data) is list and len(data) == math.prod(shape)
    else:
        data_fits = type(data) is bytes and len(data) == math.prod(shape) * kind.itemsize
    if array.size or array.base is not None or not data_fits:
        raise ValueError("an array's data does not fit its shape")
    array.__setstate__((1, shape, kind, bool(fortran), data))  # type: ignore[arg-type]


def array_from_buffer(
    data: bytes | bytearray, saved_type: PickledObject, shape: tuple[int, ...], order: Any, *axes: tuple[int, ...]
) -> Array:
    if not isinstance(data, bytes | bytearray):
        raise ValueError("an array's data is no buffer")
    flat = np.frombuffer(data, rebuild_dtype(saved_type))
    if order == "K" and axes:
        return flat.reshape(shape).transpose(axes[0])
    return flat.reshape(shape, order=order)


def rebuild_scalar(saved_type: PickledObject, data: bytes) -> object:
    """Returns the Python number that has the value of a pickled NumPy scalar."""
    if rebuild_dtype(saved_type).hasobject:
        return data
    return array_from_buffer(data, saved_type, (), "C").item()


def load_npy(data: bytes) -> Array:
    """Reads an `.npy` file. Refuses object arrays, and a header that claims more data than the file holds."""
    stream = io.BytesIO(data)
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, fortran, kind = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, fortran, kind = np.lib.format.read_array_header_2_0(stream)
    check_size("An array", math.prod(shape) * kind.itemsize)
    return np.frombuffer(data, kind, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
