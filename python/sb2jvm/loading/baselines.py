"""Recognises the files of Stable-Baselines 2 and 3, and reads the model's attributes from a zip's `data` member."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.pickles import unpickle

# Stable-Baselines 2 pickles a pair: the model's attributes, then its weights.
_PICKLE_STARTS_WITH_DICT_PATTERN = re.compile(rb"\x80.(\x95.{8})?}", re.DOTALL)
_PICKLE_ENDS_WITH_PAIR_PATTERN = re.compile(rb"\x86(\x94|q.|r.{4})\.\Z", re.DOTALL)
# SB3's `policy.save` pickles {"state_dict": ..., "data": {"observation_space": ...}}, with pickle protocol 2.
_SB3_POLICY_START_PATTERN = re.compile(rb"\x80\x02}q\0\(X\n\0\0\0state_dict")
_SB3_POLICY_DATA_KEY_PATTERN = re.compile(rb"X\x04\0\0\0data.{3,12}X\x11\0\0\0observation_space", re.DOTALL)


def is_sb3_model(source: InputPath) -> bool:
    return source.has_archive_members("data", "policy.pth")


def is_sb3_policy_only_file(source: InputPath) -> bool:
    """Returns whether Stable-Baselines3's `policy.save` wrote this file."""
    if source.kind != "zip" or not source.has_archive_members("data.pkl"):
        return False
    pickled = source.archive.read("data.pkl")
    return bool(_SB3_POLICY_START_PATTERN.match(pickled) and _SB3_POLICY_DATA_KEY_PATTERN.search(pickled))


def is_sb2_model(source: InputPath) -> bool:
    if source.has_archive_members("data", "parameters"):
        return True
    return bool(
        _PICKLE_STARTS_WITH_DICT_PATTERN.match(source.first_bytes)
        and _PICKLE_ENDS_WITH_PAIR_PATTERN.search(source.last_bytes)
    )


def is_sb2_or_sb3_model(source: InputPath) -> bool:
    """Returns whether Stable-Baselines 2 or 3 saved this model. The test is cheap enough for every file in a folder."""
    return is_sb3_model(source) or is_sb2_model(source)


def read_policy_kwargs(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the model's `policy_kwargs` as a dict."""
    saved = data.get("policy_kwargs") or {}
    if isinstance(saved, PickledObject):  # An empty instance of a dict subclass is unpickled as a `PickledObject`.
        if saved.state or saved.args:
            raise CustomNetwork(f"The policy's arguments are kept in {saved!r}, which is no dict")
        return {}
    return dict(saved)


class ModelAttributes(Mapping[str, Any]):
    """Maps a saved model's attribute names to values. A value that JSON could not hold is unpickled on first use."""

    def __init__(self, archive: Archive) -> None:
        self._name = archive.name
        self._values: dict[str, Any] = json.loads(archive.read("data"))

    def __getitem__(self, key: str) -> Any:
        value = self._values[key]
        if isinstance(value, dict) and ":serialized:" in value:
            value = self._values[key] = unpickle(base64.b64decode(value[":serialized:"]), f"{key} in {self._name}")
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
