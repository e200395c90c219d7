"""Gym's spaces from sb2jvm's descriptions of them, and their values as flat rows."""

from collections import OrderedDict
from typing import Any, Dict, Iterator, List, Sequence

import numpy as np


def build(gym: Any, description: Dict[str, Any]) -> Any:
    kind, spaces = description["kind"], gym.spaces
    if kind == "Box":
        dtype, shape = np.dtype(description["dtype"]), description["shape"]
        low, high = (np.resize(description[bound], shape).astype(dtype) for bound in ("low", "high"))
        return spaces.Box(low, high, dtype=dtype.type)
    if kind == "Tuple":
        return spaces.Tuple(tuple(build(gym, part) for part in description["parts"]))
    if kind == "Dict":
        return spaces.Dict(OrderedDict((key, build(gym, part)) for key, part in description["parts"]))
    return getattr(spaces, kind)(description["size"])


def leaves(space: Any, value: Any) -> List[Any]:
    """The parts of a value, in the order of its space."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return [value]
    keys = parts if isinstance(parts, dict) else range(len(parts))
    return [leaf for key in keys for leaf in leaves(parts[key], value[key])]


def nested(space: Any, values: Iterator[Any]) -> Any:
    """The reverse of `leaves`."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return next(values)
    if isinstance(parts, dict):
        return OrderedDict((key, nested(part, values)) for key, part in parts.items())
    return tuple(nested(part, values) for part in parts)


def tensors(space: Any, value: Any) -> List[Any]:
    """Like `leaves`, for a batch that may have been flattened."""
    return leaves(space, value) if isinstance(value, (dict, tuple, list)) else [value]


def like(space: Any, value: Any, parts: Sequence[Any]) -> Any:
    """The reverse of `tensors`."""
    return nested(space, iter(parts)) if isinstance(value, (dict, tuple, list)) else parts[0]


def flat(parts: List[Any]) -> Any:
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.float32)


def from_row(space: Any, row: Any) -> Any:
    """A value as an environment emits it."""
    values = []
    for leaf in leaves(space, space):
        numbers, row = np.split(row, [int(np.prod(leaf.shape))])
        discrete = type(leaf).__name__ == "Discrete"
        values.append(int(numbers[0]) if discrete else numbers.reshape(leaf.shape).astype(leaf.dtype))
    return nested(space, iter(values))
