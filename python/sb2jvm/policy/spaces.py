"""Observation and action spaces, and their flat layout."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sb2jvm.policy.arrays import Array, Numbers, Shape


@dataclass(eq=False)
class Box:
    """An array of real numbers. Both bounds have the space's shape."""

    low: Array
    high: Array
    dtype: str = "float32"

    @classmethod
    def of(cls, shape: Shape, low: Numbers = -np.inf, high: Numbers = np.inf, dtype: str = "float32") -> Box:
        return cls(np.broadcast_to(low, shape), np.broadcast_to(high, shape), dtype)

    @property
    def shape(self) -> Shape:
        return tuple(self.low.shape)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def __str__(self) -> str:
        dtype = "" if self.dtype == "float32" else f", {self.dtype}"
        return f"Box({_in_words(self.low)}, {_in_words(self.high)}, {self.shape}{dtype})"


@dataclass
class Discrete:
    """One of `n` whole numbers, from `start`."""

    n: int
    start: int = 0

    @property
    def shape(self) -> Shape:
        return ()

    def __str__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


@dataclass
class MultiDiscrete:
    """Entry `i` is one of `nvec[i]` whole numbers, from `start[i]`; an empty `start` means zeros."""

    nvec: tuple[int, ...]
    start: tuple[int, ...] = ()

    @property
    def shape(self) -> Shape:
        return (len(self.nvec),)

    def __str__(self) -> str:
        start = f", start={list(self.start)}" if any(self.start) else ""
        return f"MultiDiscrete({list(self.nvec)}{start})"


@dataclass
class MultiBinary:
    """An array of zeros and ones."""

    shape: Shape

    def __str__(self) -> str:
        return f"MultiBinary({self.shape[0] if len(self.shape) == 1 else list(self.shape)})"


@dataclass
class Tuple:
    """Several spaces, whose numbers lie one after another in the flat vector."""

    spaces: tuple[Space, ...]

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.spaces))})"


@dataclass
class Dict:
    """Named spaces, whose numbers lie in the flat vector in the order of the keys."""

    spaces: Mapping[str, Space]

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{key}={space}' for key, space in self.spaces.items())})"


Leaf: TypeAlias = Box | Discrete | MultiDiscrete | MultiBinary
Space: TypeAlias = Leaf | Tuple | Dict


@dataclass
class Field:
    """A leaf of a space, and where it lies in the flat vector."""

    path: tuple[str, ...]
    space: Leaf
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    @property
    def indices(self) -> range:
        return range(self.offset, self.offset + self.size)


def fields(space: Space, path: tuple[str, ...] = (), offset: int = 0) -> list[Field]:
    """The leaves of a space, in flat order."""
    if not isinstance(space, Tuple | Dict):
        return [Field(path, space, offset)]
    found: list[Field] = []
    for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
        found += fields(part, (*path, str(key)), found[-1].indices.stop if found else offset)
    return found


def with_leaves(space: Space, leaves: Mapping[tuple[str, ...], Leaf], path: tuple[str, ...] = ()) -> Space:
    """The same structure with other leaves, given by their paths."""
    if isinstance(space, Dict):
        return Dict({key: with_leaves(part, leaves, (*path, key)) for key, part in space.spaces.items()})
    if isinstance(space, Tuple):
        return Tuple(tuple(with_leaves(part, leaves, (*path, str(key))) for key, part in enumerate(space.spaces)))
    return leaves[path]


def flat_size(space: Space) -> int:
    return sum(field.size for field in fields(space))


def wide_entries(space: Space) -> Array:
    """True for each entry of a Box whose type has more digits than float32."""
    leaves = fields(space)
    wide = [isinstance(leaf.space, Box) and not np.can_cast(leaf.space.dtype, np.float32) for leaf in leaves]
    return np.repeat(wide, [leaf.size for leaf in leaves])


def choices(space: Discrete | MultiDiscrete) -> tuple[int, ...]:
    """How many values each entry can take."""
    return (space.n,) if isinstance(space, Discrete) else space.nvec


def encoded_shape(space: Leaf) -> Shape:
    """The shape of a value after each discrete entry has become a one-hot block."""
    return (sum(choices(space)),) if isinstance(space, Discrete | MultiDiscrete) else space.shape


def encoded_size(space: Space) -> int:
    return sum(math.prod(encoded_shape(field.space)) for field in fields(space))


def bounds(space: Leaf) -> tuple[Array, Array]:
    """Each entry's least and greatest value, flat."""
    if isinstance(space, Box):
        return space.low.ravel(), space.high.ravel()
    if isinstance(space, MultiBinary):
        return bounds(Box.of(space.shape, 0, 1))
    counts = np.array(choices(space))
    low = np.zeros_like(counts) + (space.start or 0)
    return low, low + counts - 1


def _in_words(bound: Array) -> str:
    if bound.size and (bound == bound.flat[0]).all():
        return f"{bound.flat[0]:g}"
    shown = [f"{value:g}" for value in bound.flat[:8]]
    return f"[{', '.join(shown)}{', ...' if bound.size > len(shown) else ''}]"
