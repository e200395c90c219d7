"""Spaces as Gym and Gymnasium pickle them."""

import math
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy import spaces


def read_space(record: Any) -> spaces.Space:
    """Convert a pickled space, or refuse it by name."""
    fields = record.fields if isinstance(record, PickledObject) else {}
    match _kind(record):
        case "Box":
            return _box(fields)
        case "Discrete":
            return spaces.Discrete(_counts(fields["n"])[0], int(fields.get("start", 0)))
        case "MultiDiscrete":
            start = np.ravel(fields.get("start", 0))
            return spaces.MultiDiscrete(_counts(fields["nvec"]), tuple(map(int, start)) if start.any() else ())
        case "MultiBinary":
            return spaces.MultiBinary(_shape(np.ravel(fields["n"])))
        case "Tuple":
            return spaces.Tuple(tuple(map(read_space, fields["spaces"])))
        case "Dict":
            return spaces.Dict({str(key): read_space(part) for key, part in fields["spaces"].items()})
    raise Refusal(
        f"The space {record!r:.200} is not supported. sb2jvm reads Box, Discrete, MultiDiscrete, MultiBinary, "
        "Tuple and Dict."
    )


def _kind(record: Any) -> str | None:
    """The name of Gym's class. Trainers treat a subclass as its base, which only its attributes show."""
    if not isinstance(record, PickledObject):
        return None
    if record.path.startswith(("gym.spaces.", "gymnasium.spaces.")):
        return record.name
    fields = record.fields
    if {"low", "high"} <= fields.keys():
        return "Box"
    if "n" in fields and fields.get("_shape", fields.get("shape")) == ():
        return "Discrete"
    return "MultiDiscrete" if "nvec" in fields else None


def _box(fields: dict[str, Any]) -> spaces.Box:
    low, high = np.asarray(fields["low"]), np.asarray(fields["high"])
    saved_type = fields.get("dtype")
    dtype = np.dtype(saved_type.args[0] if isinstance(saved_type, PickledObject) else low.dtype).name
    if np.isnan(low).any() or np.isnan(high).any():
        raise ValueError("a Box has NaN bounds")
    check_size("A space", low.size, MAX_SPACE_SIZE, "numbers")
    return spaces.Box.of(low.shape, low, high, dtype)


def _shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(int(size) for size in sizes)
    if min(shape, default=0) < 0:
        raise ValueError("a space has a negative size")
    check_size("A space", math.prod(shape), MAX_SPACE_SIZE, "numbers")
    return shape


def _counts(values: Any) -> tuple[int, ...]:
    counts = tuple(int(value) for value in np.ravel(values))
    if min(counts, default=1) < 1:
        raise Refusal("A space has an entry with no value to choose from, so no policy can use it.")
    check_size("A space", sum(counts), MAX_SPACE_SIZE, "choices")
    return counts
