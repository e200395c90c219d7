"""The spaces of a running Gymnasium or Gym, known by their classes' names so that neither is imported."""

from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces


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
