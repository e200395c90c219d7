"""Defines observation and action spaces, and how their values are laid out in one flat vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sb2jvm.policy.arrays import Array, ArrayOrFloat, Shape


@dataclass(eq=False)
class Box:
    """This space holds arrays of real numbers. Both bounds have the space's shape."""

    low: Array
    high: Array
    dtype: str = "float32"

    @classmethod
    def from_shape(
        cls, shape: Shape, low: ArrayOrFloat = -np.inf, high: ArrayOrFloat = np.inf, dtype: str = "float32"
    ) -> Box:
        return cls(np.broadcast_to(low, shape), np.broadcast_to(high, shape), dtype)

    @property
    def shape(self) -> Shape:
        return tuple(self.low.shape)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def __str__(self) -> str:
        dtype = "" if self.dtype == "float32" else f", {self.dtype}"
        return f"Box({_format_bound(self.low)}, {_format_bound(self.high)}, {self.shape}{dtype})"


@dataclass
class Discrete:
    """This space holds `n` consecutive integers, of which the first is `start`."""

    n: int
    start: int = 0

    @property
    def shape(self) -> Shape:
        return ()

    def __str__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


@dataclass
class MultiDiscrete:
    """This space holds vectors whose entry `i` is one of `nvec[i]` integers, counted from `start[i]` or from 0."""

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
    """This space holds arrays of zeros and ones."""

    shape: Shape

    def __str__(self) -> str:
        return f"MultiBinary({self.shape[0] if len(self.shape) == 1 else list(self.shape)})"


@dataclass
class Tuple:
    """This space combines several spaces, whose values lie one after another in the flat vector."""

    spaces: tuple[Space, ...]

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.spaces))})"


@dataclass
class Dict:
    """This space combines named spaces, whose values lie in the flat vector in the order of the keys."""

    spaces: Mapping[str, Space]

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{key}={space}' for key, space in self.spaces.items())})"


LeafSpace: TypeAlias = Box | Discrete | MultiDiscrete | MultiBinary
Space: TypeAlias = LeafSpace | Tuple | Dict


@dataclass
class Field:
    """Locates one innermost part of a nested space, such as a Box inside a Dict, in the flat vector."""

    path: tuple[str, ...]
    space: LeafSpace
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    @property
    def indices(self) -> range:
        return range(self.offset, self.offset + self.size)


def fields(space: Space, path: tuple[str, ...] = (), offset: int = 0) -> list[Field]:
    """Returns the innermost spaces of a nested Dict or Tuple space, with their positions in the flat vector."""
    if not isinstance(space, Tuple | Dict):
        return [Field(path, space, offset)]
    found: list[Field] = []
    parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    for key, part in parts:
        start = found[-1].indices.stop if found else offset
        found += fields(part, (*path, str(key)), start)
    return found


def replace_leaf_spaces(space: Space, leaves: Mapping[tuple[str, ...], LeafSpace], path: tuple[str, ...] = ()) -> Space:
    """Returns a space with the same Dict and Tuple nesting, whose innermost spaces are looked up by their paths."""
    if isinstance(space, Dict):
        return Dict({key: replace_leaf_spaces(part, leaves, (*path, key)) for key, part in space.spaces.items()})
    if isinstance(space, Tuple):
        return Tuple(
            tuple(replace_leaf_spaces(part, leaves, (*path, str(key))) for key, part in enumerate(space.spaces))
        )
    return leaves[path]


def flat_size(space: Space) -> int:
    return sum(field.size for field in fields(space))


def entries_wider_than_float32(space: Space) -> Array:
    """Returns a mask of the flat vector's entries whose type, such as float64, is more precise than float32."""
    leaves = fields(space)
    wide = [isinstance(leaf.space, Box) and not np.can_cast(leaf.space.dtype, np.float32) for leaf in leaves]
    return np.repeat(wide, [leaf.size for leaf in leaves])


def choice_counts(space: Discrete | MultiDiscrete) -> tuple[int, ...]:
    """Returns the number of values that each entry of a discrete space can take."""
    return (space.n,) if isinstance(space, Discrete) else space.nvec


def one_hot_encoded_shape(space: LeafSpace) -> Shape:
    """Returns the shape of a value after each discrete entry has been one-hot encoded."""
    return (sum(choice_counts(space)),) if isinstance(space, Discrete | MultiDiscrete) else space.shape


def one_hot_encoded_size(space: Space) -> int:
    return sum(math.prod(one_hot_encoded_shape(field.space)) for field in fields(space))


def bounds(space: LeafSpace) -> tuple[Array, Array]:
    """Returns the least and the greatest value of each entry of the space, as two flat arrays."""
    if isinstance(space, Box):
        return space.low.ravel(), space.high.ravel()
    if isinstance(space, MultiBinary):
        return bounds(Box.from_shape(space.shape, 0, 1))
    counts = np.array(choice_counts(space))
    low = np.zeros_like(counts) + (space.start or 0)
    return low, low + counts - 1


def _format_bound(bound: Array) -> str:
    if bound.size and (bound == bound.flat[0]).all():
        return f"{bound.flat[0]:g}"
    shown = [f"{value:g}" for value in bound.flat[:8]]
    return f"[{', '.join(shown)}{', ...' if bound.size > len(shown) else ''}]"
