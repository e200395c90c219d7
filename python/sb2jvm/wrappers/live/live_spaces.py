"""The classes and spaces of a running Gymnasium, Gym or Stable-Baselines3, known by name so that none is imported."""

from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces

_LIBRARIES = ("gym.", "gymnasium.", "stable_baselines3.", "sb3_contrib.", "sb2jvm.")


def is_library_code(definition: Any) -> bool:
    """Whether a class or a function comes with the libraries, and is not the user's."""
    return str(definition.__module__).startswith(_LIBRARIES)


def descends_from(value: Any, *names: str) -> bool:
    """`isinstance`, for the libraries' classes of these names."""
    return any(base.__name__ in names and is_library_code(base) for base in type(value).__mro__)


def kind_of(space: Any) -> str | None:
    """The name of Gymnasium's class, also for a subclass."""
    for base in type(space).__mro__:
        if base.__module__.startswith(("gym.spaces.", "gymnasium.spaces.")):
            return base.__name__
    return None


def described(space: Any) -> spaces.Space:
    """Convert a live space, or refuse it by name."""
    if isinstance(space, spaces.Space):
        return space
    match kind_of(space):
        case "Box":
            return spaces.Box.of(space.shape, np.array(space.low), np.array(space.high), np.dtype(space.dtype).name)
        case "Discrete":
            return spaces.Discrete(int(space.n), int(getattr(space, "start", 0)))
        case "MultiDiscrete":
            start = np.ravel(getattr(space, "start", 0))
            counts = tuple(np.ravel(space.nvec).tolist())
            return spaces.MultiDiscrete(counts, tuple(start.tolist()) if start.any() else ())
        case "MultiBinary":
            return spaces.MultiBinary(tuple(space.shape))
        case "Tuple":
            return spaces.Tuple(tuple(map(described, space.spaces)))
        case "Dict":
            return spaces.Dict({str(key): described(part) for key, part in space.spaces.items()})
    raise Refusal(
        f"The space {space!r:.200} is not supported. sb2jvm reads Box, Discrete, MultiDiscrete, MultiBinary, "
        "Tuple and Dict."
    )
