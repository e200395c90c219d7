"""An agent's spaces, and the binary forms in which its observations and actions travel."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb2jvm.policy.arrays import Array


class Agent:
    """One agent of a simulator. `record` is the layout that Java's `ServedEnvironment` writes for it."""

    def __init__(self, name: str, observation_space: list[Any], action_space: list[Any]) -> None:
        self.name = name
        self.observation_space = _space(observation_space)
        self.action_space = _space(action_space)
        self.action_size = 0
        mask_size = 0
        for leaf in _leaves(self.action_space):
            self.action_size += math.prod(leaf.shape)
            mask_size += _choices(leaf)
        self.record = np.dtype(
            [
                ("reward", "<f8"),
                ("terminated", "?"),
                ("truncated", "?"),
                ("in_play", "?"),
                ("has_mask", "?"),
                ("mask", "?", (mask_size,)),
                ("observation", _layout(self.observation_space)),
            ]
        )

    def blank_records(self, count: int) -> Array:
        """The records before the first reset, whose masks allow every choice."""
        records = np.zeros(count, self.record)
        records["mask"] = True
        return records

    def observation(self, records: Array) -> Any:
        """A copy of the observation in one record, or of those in an array of records."""
        return _unpacked(self.observation_space, records["observation"])

    def action_bytes(self, action: Any, count: int = 1) -> bytes:
        """`count` actions as rows of float32. Each array in `action` holds its part for all of them."""
        try:
            flat = _flattened(self.action_space, action, count)
        except (ValueError, TypeError, LookupError) as error:
            expected = "an action" if count == 1 else f"{count} actions"
            raise ValueError(f"Expected {expected} of {self.action_space}, found {action!r:.200}.") from error
        return flat.tobytes()


def info(record: Array) -> dict[str, Any]:
    """Gymnasium and PettingZoo look for a mask in the info, as int8."""
    return {"action_mask": record["mask"].astype(np.int8)} if record["has_mask"] else {}


def _space(described: list[Any]) -> spaces.Space[Any]:
    """The space that Java's `Json` describes."""
    match described:
        case ["DICT", parts]:
            return spaces.Dict([(key, _space(part)) for key, part in parts])
        case ["TUPLE", parts]:
            return spaces.Tuple(_space(part) for _, part in parts)
        case ["DISCRETE", _, _, [low], [high]]:
            return spaces.Discrete(int(high - low) + 1, start=int(low))
        case ["MULTI_DISCRETE", _, _, _, high]:
            return spaces.MultiDiscrete(np.array(high, np.int64) + 1)
        case ["MULTI_BINARY", _, [size], _, _]:
            return spaces.MultiBinary(size)
    _, dtype, shape, low, high = described
    return spaces.Box(np.array(low, dtype).reshape(shape), np.array(high, dtype).reshape(shape), dtype=dtype)


def _parts(space: spaces.Space[Any]) -> Mapping[Any, spaces.Space[Any]]:
    """The parts of a Dict by key, or of a Tuple by position. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return space.spaces
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return {}


def _leaves(space: spaces.Space[Any]) -> Iterator[Any]:
    if not _parts(space):
        yield space
    for part in _parts(space).values():
        yield from _leaves(part)


def _choices(leaf: spaces.Space[Any]) -> int:
    if isinstance(leaf, spaces.Discrete):
        return int(leaf.n)
    if isinstance(leaf, spaces.MultiDiscrete):
        return int(leaf.nvec.sum())
    if isinstance(leaf, spaces.MultiBinary):
        return 2 * leaf.shape[0]
    return 0


def _layout(space: spaces.Space[Any]) -> np.dtype[Any]:
    """The parts of a Dict or a Tuple are named by position, since NumPy does not take every key."""
    if parts := _parts(space):
        return np.dtype([(str(index), _layout(part)) for index, part in enumerate(parts.values())])
    return np.dtype((space.dtype, space.shape))


def _unpacked(space: spaces.Space[Any], packed: Array) -> Any:
    if packed.dtype.names is None:
        return packed.copy()
    values = {key: _unpacked(part, packed[str(index)]) for index, (key, part) in enumerate(_parts(space).items())}
    return values if isinstance(space, spaces.Dict) else tuple(values.values())


def _flattened(space: Any, action: Any, count: int) -> Array:
    if space.shape is None:
        return np.hstack([_flattened(part, action[key], count) for key, part in _parts(space).items()])
    return np.asarray(action, "<f4").reshape(count, math.prod(space.shape))
