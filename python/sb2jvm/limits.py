"""The limits on what a file may make sb2jvm do. docs/reliability.md states them."""

from typing import Any

from sb2jvm.errors import Refusal

MAX_BYTES = 1 << 31
"""Of one array, and of one file or archive member that is read whole. An ONNX file can hold no more."""
MAX_PICKLED_BYTES = 1 << 36
"""Of one string in a pickle. RLlib keeps all of a worker's policies in one."""
MAX_YAML_BYTES = 1 << 22
MAX_VALUES = 2_000_000
"""Instructions in a pickle inside an archive, and values that shared references add to a pickle or a YAML file."""
MAX_FILE_VALUES = 100_000_000
"""Instructions in a pickle that is a file of its own. Such a file is not compressed, and may hold a user's tables."""
MAX_DEPTH = 100
MAX_SPACE_SIZE = 1 << 24
"""Numbers in one observation or action, one-hot blocks included."""
MAX_TENSOR_SIZE = 1 << 26
"""Numbers in one tensor that an ONNX network computes for one row."""
MAX_NETWORK_SIZE = 1 << 28
"""Numbers in all of those tensors together."""
MAX_NETWORK_STEPS = 50_000
"""Operators that an ONNX network runs for one row, with its loops unrolled."""
MAX_IMPORT_SECONDS = 120
"""For importing an ONNX network and checking the result."""
MAX_EPISODE_STEPS = 100_000
"""By default, `evaluate` takes a longer episode for one that never ends."""

_NUMBERS = frozenset({int, float, bool, type(None)})
_SHORT_ROW = 64


def check_size(what: object, size: int, limit: int = MAX_BYTES, unit: str = "bytes") -> None:
    if size > limit:
        raise Refusal(f"{what} has {size:,} {unit}, and the limit is {limit:,}, so it cannot be exported.")


class Nesting:
    """Refuses containers that are too deep, or that expand too far through shared references."""

    def __init__(self, name: object, limit: int = MAX_VALUES) -> None:
        self._name, self._limit = name, limit
        self._seen: dict[int, tuple[object, int, int]] = {}

    def check(self, value: object) -> None:
        self._measure(value, 0)

    def _measure(self, value: Any, level: int) -> tuple[int, int]:
        """The count of values and the depth."""
        if isinstance(value, str | bytes):
            return 1 + len(value) // (16 if isinstance(value, str) else 1024), 0
        if not isinstance(value, list | tuple | set | frozenset | dict):
            return 1, 0
        check_size(self._name, level, MAX_DEPTH, "levels of nesting")
        parts = value.values() if isinstance(value, dict) else value
        if len(parts) < _SHORT_ROW and _NUMBERS.issuperset(map(type, parts)):
            return 1 + len(parts), 1  # A table has millions of such rows, which are cheaper to count than to remember.
        if id(value) not in self._seen:
            self._seen[id(value)] = value, 1, 0  # A container that holds itself counts once.
            count, depth = 0, 0
            for part in parts:
                part_count, part_depth = self._measure(part, level + 1)
                count, depth = count + part_count, max(depth, part_depth)
            self._seen[id(value)] = value, count + 1, depth + 1
        _, count, depth = self._seen[id(value)]
        check_size(self._name, depth, MAX_DEPTH, "levels of nesting")
        check_size(self._name, count, self._limit, "nested values")
        return count, depth
