"""A model's attributes, from the `data` member of its zip."""

import base64
import json
from collections.abc import Iterator, Mapping
from typing import Any

from sb2jvm.loading.archives import Archive
from sb2jvm.loading.pickles import unpickle


class Attributes(Mapping[str, Any]):
    """Values that JSON could not hold are pickles, and only those that a reader asks for are opened."""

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
