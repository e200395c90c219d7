"""The limits on what a file may make sb2jvm do. docs/reliability.md states them."""

from typing import Any

from sb2jvm.errors import Refusal

MAX_BYTES = 1 << 30
"""Of one array or pickled string, and of one archive member once unpacked."""
MAX_TEXT_BYTES = 1 << 22
"""Of a YAML or JSON side file."""
MAX_VALUES = 2_000_000
"""Instructions in a pickle, and values in a container: shared ones count each time, and long strings as several."""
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


def check_size(what: object, size: int, limit: int = MAX_BYTES, unit: str = "bytes") -> None:
    if size > limit:
        raise Refusal(f"{what} has {size:,} {unit}, and the limit is {limit:,}. No policy needs that much.")


class Nesting:
    """Refuses containers that are too deep, or that expand too far through shared references."""

    def __init__(self, name: object) -> None:
        self._name = name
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
        if id(value) not in self._seen:
            self._seen[id(value)] = value, 1, 0  # A container that holds itself counts once.
            parts = [self._measure(part, level + 1) for part in (value.values() if isinstance(value, dict) else value)]
            self._seen[id(value)] = value, 1 + sum(part[0] for part in parts), 1 + max((p[1] for p in parts), default=0)
        _, count, depth = self._seen[id(value)]
        check_size(self._name, depth, MAX_DEPTH, "levels of nesting")
        check_size(self._name, count, MAX_VALUES, "nested values")
        return count, depth
