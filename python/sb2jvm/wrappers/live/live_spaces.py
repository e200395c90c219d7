"""Recognises the classes and spaces of Gymnasium and similar libraries by name, so that none must be imported."""

import copy
from typing import Any, Protocol

import numpy as np

from sb2jvm.loading.gym_spaces import SPACE_CLASS_NAMES, gym_space_class_name
from sb2jvm.policy.arrays import Array, Shape

__all__ = [
    "GymEnv",
    "GymSpace",
    "descends_from",
    "gym_space_class_name",
    "is_library_code",
    "without_non_numeric_fields",
]

_LIBRARY_MODULE_PREFIXES = (
    "gym.",
    "gymnasium.",
    "stable_baselines3.",
    "sb3_contrib.",
    "supersuit.",
    "pettingzoo.utils.",
    "sb2jvm.",
)


class GymSpace(Protocol):
    """Types a space of Gym or Gymnasium. Only a Box has bounds, and only a Dict or a Tuple has `spaces`."""

    shape: Shape
    dtype: np.dtype[np.generic]
    low: Array
    high: Array
    spaces: Any


class GymEnv(Protocol):
    """Types an environment or a wrapper of any supported library. Only a vector environment has `num_envs`."""

    observation_space: GymSpace
    action_space: GymSpace
    unwrapped: "GymEnv"
    num_envs: int


def is_library_code(definition: object) -> bool:
    """Returns whether a class or a function comes from Gymnasium or a similar library, and not from the user."""
    return str(definition.__module__).startswith(_LIBRARY_MODULE_PREFIXES)


def descends_from(value: object, *names: str) -> bool:
    """Works like `isinstance`, for library classes that are given by name."""
    return any(base.__name__ in names and is_library_code(base) for base in type(value).__mro__)


def without_non_numeric_fields(space: Any) -> Any:
    """Returns an observation space without the Dict fields that Java cannot pass, such as MiniGrid's mission text."""
    if gym_space_class_name(space) != "Dict":
        return space
    kept = {
        key: without_non_numeric_fields(part)
        for key, part in space.spaces.items()
        if gym_space_class_name(part) in SPACE_CLASS_NAMES
    }
    if not kept:
        return space
    smaller = copy.copy(space)
    smaller.spaces = kept
    return smaller
