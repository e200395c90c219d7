"""Reads the spaces that RLlib saved, and orders their fields as RLlib does."""

import base64
import zlib
from typing import Any

import numpy as np

from sb2jvm.limits import MAX_ARRAY_OR_FILE_BYTES
from sb2jvm.loading.arrays import load_npy
from sb2jvm.loading.gym_spaces import read_space, space_from_gym_attributes
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.spaces import Dict, Field, Space, Tuple, bounds, fields, one_hot_encoded_size
from sb2jvm.trainers.rllib.saved_policy import unsupported_feature_error

_SPACE_CLASS_BY_SERIALISED_NAME = {
    "box": "Box",
    "discrete": "Discrete",
    "multi-discrete": "MultiDiscrete",
    "multi-binary": "MultiBinary",
    "tuple": "Tuple",
    "dict": "Dict",
}


def read_saved_space(value: object) -> Space | None:
    """Returns the environment's space before preprocessing, or None for params.json's text, which lacks the bounds."""
    if isinstance(value, PickledObject):
        return read_space(value.fields.get("original_space", value))
    if isinstance(value, dict):
        return _space_from_dict(value)
    return None


def _space_from_dict(value: dict[str, Any]) -> Space:
    """Returns the space that RLlib's serialization.space_to_dict turned into this dict."""
    if "original_space" in value or isinstance(value["space"], dict):
        return _space_from_dict(value.get("original_space") or value["space"])
    if value["space"] not in _SPACE_CLASS_BY_SERIALISED_NAME:
        raise unsupported_feature_error(f"The space {value['space']!r}")
    arrays: dict[str, Array] = {key: decode_array(value[key]) for key in ("low", "high", "nvec") if key in value}
    return space_from_gym_attributes(
        _SPACE_CLASS_BY_SERIALISED_NAME[value["space"]], {**value, **arrays}, _space_from_dict
    )


def decode_array(text: str) -> Array:
    """Returns the array that RLlib's serialization._serialize_ndarray turned into this text."""
    return load_npy(zlib.decompressobj().decompress(base64.b64decode(text), MAX_ARRAY_OR_FILE_BYTES))


def sorted_fields(space: Space) -> list[Field]:
    """Returns a space's fields in the order of the dm-tree library, which sorts every Dict by its keys."""
    by_path = {field.path: field for field in fields(space)}
    return [by_path[field.path] for field in fields(_with_sorted_keys(space))]


def _with_sorted_keys(space: Space) -> Space:
    if isinstance(space, Dict):
        return Dict({key: _with_sorted_keys(space.spaces[key]) for key in sorted(space.spaces)})
    return Tuple(tuple(map(_with_sorted_keys, space.spaces))) if isinstance(space, Tuple) else space


def has_sorted_keys(space: Space) -> bool:
    return [field.path for field in sorted_fields(space)] == [field.path for field in fields(space)]


def same_space(one: Space, other: Space, with_bounds: bool = True) -> bool:
    """Returns whether two spaces have fields of the same names, kinds and sizes, in any order of keys."""

    def names_kinds_and_sizes(space: Space) -> list[object]:
        return [
            (leaf.path, type(leaf.space), leaf.space.shape, one_hot_encoded_size(leaf.space))
            for leaf in sorted_fields(space)
        ]

    def flat_bounds(space: Space) -> Array:
        return np.hstack([bounds(leaf.space) for leaf in sorted_fields(space)])

    if names_kinds_and_sizes(one) != names_kinds_and_sizes(other):
        return False
    return not with_bounds or np.allclose(flat_bounds(one), flat_bounds(other))
