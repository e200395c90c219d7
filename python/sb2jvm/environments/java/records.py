"""This module converts an agent's spaces, observations and actions between Python's and Java's forms."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb2jvm.policy.arrays import Array


class AgentCodec:
    """This holds one agent's spaces and converts its data. `step_record_dtype` is the layout of a step from Java."""

    def __init__(self, name: str, observation_space: list[object], action_space: list[object]) -> None:
        self.name = name
        self.observation_space = _space_from_json(observation_space)
        self.action_space = _space_from_json(action_space)
        self.action_size = 0
        mask_size = 0
        for leaf in _leaf_spaces(self.action_space):
            self.action_size += math.prod(leaf.shape)
            mask_size += _mask_size_of(leaf)
        self.step_record_dtype = np.dtype(
            [
                ("reward", "<f8"),
                ("terminated", "?"),
                ("truncated", "?"),
                ("in_play", "?"),
                ("has_mask", "?"),
                ("mask", "?", (mask_size,)),
                ("observation", _observation_dtype(self.observation_space)),
            ]
        )

    def blank_step_records(self, count: int) -> Array:
        """Returns placeholder step records for the time before the first reset. Their masks allow every choice."""
        records = np.zeros(count, self.step_record_dtype)
        records["mask"] = True
        return records

    def decode_observation(self, records: Array) -> Any:
        """Returns a copy of the observation in one step record, or of the observations in an array of records."""
        return _unpack_observation(self.observation_space, records["observation"])

    def encode_actions(self, action: object, count: int = 1) -> bytes:
        """Encodes `count` actions as rows of float32. Each array in `action` holds one part of all the actions."""
        try:
            flat = _flatten_actions(self.action_space, action, count)
        except (ValueError, TypeError, LookupError) as error:
            expected = "an action" if count == 1 else f"{count} actions"
            raise ValueError(f"Expected {expected} of {self.action_space}, found {action!r:.200}.") from error
        return flat.tobytes()


def info_with_mask(record: Array) -> dict[str, Array]:
    """Returns a step's info dict, with any action mask as int8, which is where Gymnasium and PettingZoo look for it."""
    return {"action_mask": record["mask"].astype(np.int8)} if record["has_mask"] else {}


def _space_from_json(described: list[Any]) -> spaces.Space[Any]:
    """Builds a Gymnasium space from the description that Java's `JsonWriter` class writes."""
    match described:
        case ["DICT", parts]:
            return spaces.Dict([(key, _space_from_json(part)) for key, part in parts])
        case ["TUPLE", parts]:
            return spaces.Tuple(_space_from_json(part) for _, part in parts)
        case ["DISCRETE", _, _, [low], [high]]:
            return spaces.Discrete(int(high - low) + 1, start=int(low))
        case ["MULTI_DISCRETE", _, _, _, high]:
            return spaces.MultiDiscrete(np.array(high, np.int64) + 1)
        case ["MULTI_BINARY", _, [size], _, _]:
            return spaces.MultiBinary(size)
    _, dtype, shape, low, high = described
    return spaces.Box(np.array(low, dtype).reshape(shape), np.array(high, dtype).reshape(shape), dtype=dtype)


def _subspaces(space: spaces.Space[Any]) -> Mapping[str | int, spaces.Space[Any]]:
    """Returns the subspaces of a Dict by key, or of a Tuple by position. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces.items())
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return {}


def _leaf_spaces(space: spaces.Space[Any]) -> Iterator[Any]:
    if not _subspaces(space):
        yield space
    for part in _subspaces(space).values():
        yield from _leaf_spaces(part)


def _mask_size_of(leaf: spaces.Space[Any]) -> int:
    if isinstance(leaf, spaces.Discrete):
        return int(leaf.n)
    if isinstance(leaf, spaces.MultiDiscrete):
        return int(leaf.nvec.sum())
    if isinstance(leaf, spaces.MultiBinary):
        return 2 * leaf.shape[0]
    return 0


def _observation_dtype(space: spaces.Space[Any]) -> np.dtype[np.generic]:
    """Returns the NumPy dtype of an observation. Its fields are named by position, since NumPy rejects some keys."""
    parts = _subspaces(space)
    if parts:
        return np.dtype([(str(index), _observation_dtype(part)) for index, part in enumerate(parts.values())])
    return np.dtype((space.dtype, space.shape))


def _unpack_observation(space: spaces.Space[Any], packed: Array) -> object:
    if packed.dtype.names is None:
        return packed.copy()
    values = {}
    for index, (key, part) in enumerate(_subspaces(space).items()):
        values[key] = _unpack_observation(part, packed[str(index)])
    return values if isinstance(space, spaces.Dict) else tuple(values.values())


def _flatten_actions(space: Any, action: Any, count: int) -> Array:
    if space.shape is None:
        return np.hstack([_flatten_actions(part, action[key], count) for key, part in _subspaces(space).items()])
    return np.asarray(action, "<f4").reshape(count, math.prod(space.shape))
