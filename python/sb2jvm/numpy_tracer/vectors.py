"""Represents flat vectors by the steps that compute them, and not by their numbers."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.branches import Untraceable as Untraceable
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Constant, Layer, LayerList, Select

_MAX_TRACED_STEPS = 3000


@dataclass(eq=False)
class TracedVector:
    """Stands for the flat vector that `steps` computes from `parent`.

    A vector with no parent is an input if it has no steps, and otherwise a constant.
    """

    parent: TracedVector | None
    steps: LayerList
    size: int
    input_indices: Array | None = None
    """This gives each entry's index in the input if the entry is an unchanged input entry, and -1 otherwise."""
    cost: int = 0
    """This counts the steps that compute this vector from the input."""
    operands: Sequence[TracedVector] = ()
    """If this vector's step combines several vectors, as a sum does, these are those vectors."""
    bounds: tuple[Array, Array] | None = None
    """These are the least and the greatest value of each entry, if they are known."""
    _children: dict[bytes, TracedVector] = field(default_factory=dict)

    @classmethod
    def input(cls, size: int, bounds: tuple[Array, Array] | None = None) -> TracedVector:
        return cls(None, [], size, np.arange(size), bounds=bounds)

    @classmethod
    def constant(cls, values: Array) -> TracedVector:
        if not np.isfinite(values).all():
            raise Untraceable("gives NaN or infinity")
        return cls(None, [Constant(values)], values.size)

    @property
    def is_constant(self) -> bool:
        return bool(self.ancestry()[0].steps)

    def followed_by(
        self, steps: LayerList, size: int, origins: Array | None = None, operands: Sequence[TracedVector] = ()
    ) -> TracedVector:
        """Returns the vector that further steps compute from this one.

        Equal steps give the same object, to share work.
        """
        cost = self.cost + len(steps) + sum(operand.cost - self.cost for operand in operands)
        if cost > _MAX_TRACED_STEPS:
            remedy = "Work on whole arrays in place of single entries."
            raise Untraceable(f"takes more than {_MAX_TRACED_STEPS} steps", remedy)
        key = io.BytesIO()
        pickler = pickle.Pickler(key)
        # Fast mode writes no back-references, so equal values give equal bytes whichever objects they share.
        pickler.fast = True
        pickler.dump((steps, size, origins))
        return self._children.setdefault(key.getvalue(), TracedVector(self, steps, size, origins, cost, operands))

    def selected(self, entries: Array) -> TracedVector:
        if np.array_equal(entries, np.arange(self.size)):
            return self
        return self.followed_by([Select(entries.tolist())], len(entries), self.input_indices_of(entries))

    def input_indices_of(self, entries: Array) -> Array:
        return np.full(len(entries), -1) if self.input_indices is None else self.input_indices[entries]

    def ancestry(self) -> list[TracedVector]:
        """Returns the vectors that lead from the input to this vector, in that order."""
        vectors = [self]
        while (parent := vectors[-1].parent) is not None:
            vectors.append(parent)
        return vectors[::-1]

    def steps_from(self, ancestor: TracedVector | None) -> LayerList:
        """Returns the steps that compute this vector from `ancestor`. A constant's steps ignore their input."""
        lineage = self.ancestry()
        if ancestor is not None and not self.is_constant:
            lineage = lineage[lineage.index(ancestor) + 1 :]
        return [layer for vector in lineage for layer in vector.steps]


def combine_vectors_with_layer(
    parts: Sequence[TracedVector | Array],
    make: Callable[[list[LayerList]], Layer],
    size: int,
    origins: Array | None = None,
) -> TracedVector:
    """Returns the vector that one step makes from several parts, such as a sum or a concatenation.

    The step holds the steps of each part, starting from the latest vector that all parts come from.
    """
    vectors = [part if isinstance(part, TracedVector) else TracedVector.constant(part) for part in parts]
    varying = [vector for vector in vectors if not vector.is_constant]
    if not varying:
        return TracedVector(None, [make([vector.steps_from(None) for vector in vectors])], size)
    generations = zip(*(vector.ancestry() for vector in varying), strict=False)
    shared = [generation[0] for generation in generations if len(set(generation)) == 1]
    if not shared:  # Mixing different inputs gives a new unrelated input, which is refused only if it reaches a result.
        return TracedVector(None, [], size)
    fork: TracedVector = shared[-1]
    return fork.followed_by([make([vector.steps_from(fork) for vector in vectors])], size, origins, varying)


def same_steps(first: Any, second: Any, ignored: Callable[[Any], bool] = lambda layer: False) -> bool:
    """Returns whether two lists of steps are equal. Steps for which `ignored` is true need only have the same class."""
    if type(first) is not type(second):
        return False
    if is_dataclass(first):
        pairs = ((getattr(first, each.name), getattr(second, each.name)) for each in fields(first))
        return ignored(first) or all(same_steps(a, b, ignored) for a, b in pairs)
    if isinstance(first, list) and first and not isinstance(first[0], int):
        return len(first) == len(second) and all(same_steps(a, b, ignored) for a, b in zip(first, second, strict=True))
    return bool(np.array_equal(first, second))
