"""Recognises the classes and spaces of Gymnasium and similar libraries by name, so that none must be imported."""

import copy
from typing import Any

from sb2jvm.loading.gym_spaces import KINDS, kind_of
from sb2jvm.loading.gym_spaces import read_space as described

__all__ = ["descends_from", "described", "is_library_code", "kind_of", "numeric"]

_LIBRARIES = ("gym.", "gymnasium.", "stable_baselines3.", "sb3_contrib.", "supersuit.", "pettingzoo.utils.", "sb2jvm.")


def is_library_code(definition: Any) -> bool:
    """Returns whether a class or a function comes from Gymnasium or a similar library, and not from the user."""
    return str(definition.__module__).startswith(_LIBRARIES)


def descends_from(value: Any, *names: str) -> bool:
    """Works like `isinstance`, for library classes that are given by name."""
    return any(base.__name__ in names and is_library_code(base) for base in type(value).__mro__)


def numeric(space: Any) -> Any:
    """Returns an observation space without the Dict fields that Java cannot pass, such as MiniGrid's mission text."""
    if kind_of(space) != "Dict":
        return space
    kept = {key: numeric(part) for key, part in space.spaces.items() if kind_of(part) in KINDS}
    if not kept:
        return space
    smaller = copy.copy(space)
    smaller.spaces = kept
    return smaller
