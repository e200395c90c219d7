"""Reads the spaces of Gym and Gymnasium: live ones, pickled ones, and those that a trainer wrote out as fields."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sb2jvm.errors import Refusal
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy import spaces

SPACE_CLASS_NAMES = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")
_GYM_MODULES = ("gym.spaces.", "gymnasium.spaces.")


def read_space(space: object) -> spaces.Space:
    """Converts a live or pickled Gym space to sb2jvm's space type, and refuses an unsupported one by name."""
    if isinstance(space, spaces.Space):
        return space
    kind = gym_space_class_name(space)
    if kind not in SPACE_CLASS_NAMES:
        raise Refusal(
            f"The space {space!r:.200} is not supported. sb2jvm reads {', '.join(SPACE_CLASS_NAMES[:-1])} and Dict."
        )
    if isinstance(space, PickledObject):
        return space_from_gym_attributes(kind, space.fields)
    names = ("low", "high", "dtype", "n", "nvec", "start", "spaces")
    return space_from_gym_attributes(kind, {name: getattr(space, name) for name in names if hasattr(space, name)})


def space_from_gym_attributes(
    kind: str, fields: Mapping[str, Any], read_part: Callable[[Any], spaces.Space] = read_space
) -> spaces.Space:
    """Builds a space from the name of a Gym space class, such as "Box", and the attributes of that class."""
    match kind:
        case "Box":
            return _read_box(fields)
        case "Discrete":
            return spaces.Discrete(_checked_choice_counts(fields["n"])[0], int(fields.get("start", 0)))
        case "MultiDiscrete":
            start = np.ravel(fields.get("start", 0))
            offsets = tuple(map(int, start)) if start.any() else ()
            return spaces.MultiDiscrete(_checked_choice_counts(fields["nvec"]), offsets)
        case "MultiBinary":
            return spaces.MultiBinary(_checked_shape(np.ravel(fields["n"])))
        case "Tuple":
            return spaces.Tuple(tuple(map(read_part, fields["spaces"])))
    return spaces.Dict({str(key): read_part(part) for key, part in fields["spaces"].items()})


def gym_space_class_name(space: object) -> str | None:
    """Returns the name of the Gym space class that a space is or derives from, or None for any other object."""
    if isinstance(space, PickledObject):
        return _pickled_space_class_name(space)
    for base in type(space).__mro__:
        if base.__module__.startswith(_GYM_MODULES):
            return base.__name__
    return None


def _pickled_space_class_name(pickled: PickledObject) -> str | None:
    """Returns the Gym class name of a pickled space. A subclass counts as its base, which only its attributes show."""
    if pickled.path.startswith(_GYM_MODULES):
        return pickled.name
    fields = pickled.fields
    if {"low", "high"} <= fields.keys():
        return "Box"
    if "n" in fields and fields.get("_shape", fields.get("shape")) == ():
        return "Discrete"
    return "MultiDiscrete" if "nvec" in fields else None


def _read_box(fields: Mapping[str, Any]) -> spaces.Box:
    low, high = np.array(fields["low"]), np.array(fields["high"])
    saved_type = fields.get("dtype")
    dtype = np.dtype(saved_type.args[0] if isinstance(saved_type, PickledObject) else low.dtype).name
    if np.isnan(low).any() or np.isnan(high).any():
        raise ValueError("a Box has NaN bounds")
    check_size("A space", low.size, MAX_SPACE_SIZE, "numbers")
    return spaces.Box.from_shape(low.shape, low, high, dtype)


def _checked_shape(sizes: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(int(size) for size in sizes)
    if min(shape, default=0) < 0:
        raise ValueError("a space has a negative size")
    check_size("A space", math.prod(shape), MAX_SPACE_SIZE, "numbers")
    return shape


def _checked_choice_counts(values: ArrayLike) -> tuple[int, ...]:
    counts = tuple(int(value) for value in np.ravel(values))
    if min(counts, default=1) < 1:
        raise Refusal("A space has an entry with no value to choose from, so no policy can use it.")
    check_size("A space", sum(counts), MAX_SPACE_SIZE, "choices")
    return counts
