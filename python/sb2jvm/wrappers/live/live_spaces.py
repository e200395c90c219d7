"""The classes and spaces of a running Gymnasium, Gym or Stable-Baselines3, known by name so that none is imported."""

from typing import Any

from sb2jvm.loading.gym_spaces import kind_of
from sb2jvm.loading.gym_spaces import read_space as described

__all__ = ["descends_from", "described", "is_library_code", "kind_of"]

_LIBRARIES = ("gym.", "gymnasium.", "stable_baselines3.", "sb3_contrib.", "sb2jvm.")


def is_library_code(definition: Any) -> bool:
    """Whether a class or a function comes with the libraries, and is not the user's."""
    return str(definition.__module__).startswith(_LIBRARIES)


def descends_from(value: Any, *names: str) -> bool:
    """`isinstance`, for the libraries' classes of these names."""
    return any(base.__name__ in names and is_library_code(base) for base in type(value).__mro__)
