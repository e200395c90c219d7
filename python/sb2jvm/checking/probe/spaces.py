"""Builds Gym spaces from sb2jvm's descriptions, and converts between their nested values and flat rows."""

from collections import OrderedDict
from typing import Any, Dict, Iterator, List, Sequence

import numpy as np


def space_from_json(gym: Any, description: Dict[str, Any]) -> Any:
    kind, spaces = description["kind"], gym.spaces
    if kind == "Box":
        dtype, shape = np.dtype(description["dtype"]), description["shape"]
        low, high = (np.resize(description[bound], shape).astype(dtype) for bound in ("low", "high"))
        return spaces.Box(low, high, dtype=dtype.type)
    if kind == "Tuple":
        return spaces.Tuple(tuple(space_from_json(gym, part) for part in description["parts"]))
    if kind == "Dict":
        return spaces.Dict(OrderedDict((key, space_from_json(gym, part)) for key, part in description["parts"]))
    return getattr(spaces, kind)(description["size"])


def leaf_values(space: object, value: Any) -> List[Any]:
    """Returns the parts of a value of a Dict or Tuple space as a flat list, in the order of the space."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return [value]
    keys = parts if isinstance(parts, dict) else range(len(parts))
    return [leaf for key in keys for leaf in leaf_values(parts[key], value[key])]


def nest_like_space(space: object, values: Iterator[object]) -> Any:
    """Assembles a value of a Dict or Tuple space from its parts, which come in the order of the space."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return next(values)
    if isinstance(parts, dict):
        return OrderedDict((key, nest_like_space(part, values)) for key, part in parts.items())
    return tuple(nest_like_space(part, values) for part in parts)


def observation_tensors(space: object, value: object) -> List[Any]:
    """Returns the tensors of a batch of observations, which is either nested like the space or already one tensor."""
    return leaf_values(space, value) if isinstance(value, (dict, tuple, list)) else [value]


def nest_tensors_like(space: object, value: object, parts: Sequence[object]) -> Any:
    """Arranges the tensors in `parts` in the same structure as `value`: nested like the space, or as one tensor."""
    return nest_like_space(space, iter(parts)) if isinstance(value, (dict, tuple, list)) else parts[0]


def concatenate_flat(parts: List[Any]) -> Any:
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.float32)


def value_from_flat_row(space: object, row: Any) -> Any:
    """Converts a flat row of numbers to a value of the space, with the types and nesting that an environment emits."""
    values = []
    for leaf in leaf_values(space, space):
        numbers, row = np.split(row, [int(np.prod(leaf.shape))])
        discrete = type(leaf).__name__ == "Discrete"
        values.append(int(numbers[0]) if discrete else numbers.reshape(leaf.shape).astype(leaf.dtype))
    return nest_like_space(space, iter(values))
