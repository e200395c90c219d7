"""This module limits the memory and time that an input file may make sb2jvm use. See docs/reliability.md."""

from sb2jvm.errors import Refusal

MAX_ARRAY_OR_FILE_BYTES = 1 << 31
"""This limits the size of one array, or of one file or archive member read whole. An ONNX file can hold no more."""
MAX_PICKLED_STRING_BYTES = 1 << 36
"""This limits the size of one string in a pickle. RLlib keeps all of a worker's policies in one such string."""
MAX_YAML_BYTES = 1 << 22
MAX_PARSED_VALUES = 2_000_000
"""This limits the instructions of an archived pickle, and the values that shared references add to a pickle or YAML."""
MAX_PICKLE_FILE_INSTRUCTIONS = 100_000_000
"""This limits the instructions of a standalone pickle file, which is not compressed and may hold a user's tables."""
MAX_NESTING_DEPTH = 100
MAX_SPACE_SIZE = 1 << 24
"""This limits the count of numbers in one observation or action, after one-hot encoding."""
MAX_TENSOR_SIZE = 1 << 26
"""This limits the count of numbers in one tensor that an ONNX network computes for one observation."""
MAX_NETWORK_SIZE = 1 << 28
"""This limits the total count of numbers in all tensors that an ONNX network computes for one observation."""
MAX_NETWORK_STEPS = 50_000
"""This limits the count of operators that an ONNX network runs for one observation, with its loops unrolled."""
MAX_IMPORT_SECONDS = 120
"""This limits the time spent importing an ONNX network and checking the result."""
MAX_EPISODE_STEPS = 100_000
"""By default, `evaluate` treats an episode with more steps than this as one that never ends."""

_SCALAR_TYPES = frozenset({int, float, bool, type(None)})
_MIN_CACHED_CONTAINER_LENGTH = 64


def check_size(what: object, size: int, limit: int = MAX_ARRAY_OR_FILE_BYTES, unit: str = "bytes") -> None:
    if size > limit:
        raise Refusal(f"{what} has {size:,} {unit}, and the limit is {limit:,}, so it cannot be exported.")


class NestingChecker:
    """This checker refuses containers that are nested too deeply, or that expand too far through shared references."""

    def __init__(self, name: object, limit: int = MAX_PARSED_VALUES) -> None:
        self._name, self._limit = name, limit
        self._seen: dict[int, tuple[object, int, int]] = {}

    def check(self, value: object) -> None:
        self._count_and_depth(value, 0)

    def _count_and_depth(self, value: object, level: int) -> tuple[int, int]:
        """Returns how many values a container holds once shared references are expanded, and its nesting depth."""
        if isinstance(value, str | bytes):
            return 1 + len(value) // (16 if isinstance(value, str) else 1024), 0
        if not isinstance(value, list | tuple | set | frozenset | dict):
            return 1, 0
        check_size(self._name, level, MAX_NESTING_DEPTH, "levels of nesting")
        parts = value.values() if isinstance(value, dict) else value
        if len(parts) < _MIN_CACHED_CONTAINER_LENGTH and _SCALAR_TYPES.issuperset(map(type, parts)):
            # A table may have millions of short rows of numbers, which are cheaper to count again than to cache.
            return 1 + len(parts), 1
        if id(value) not in self._seen:
            self._seen[id(value)] = value, 1, 0  # A container that holds itself counts once.
            count, depth = 0, 0
            for part in parts:
                part_count, part_depth = self._count_and_depth(part, level + 1)
                count, depth = count + part_count, max(depth, part_depth)
            self._seen[id(value)] = value, count + 1, depth + 1
        _, count, depth = self._seen[id(value)]
        check_size(self._name, depth, MAX_NESTING_DEPTH, "levels of nesting")
        check_size(self._name, count, self._limit, "nested values")
        return count, depth
