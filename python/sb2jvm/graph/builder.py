"""Builds a graph node by node, and keeps track of row shapes and of the state vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.diagram import Line
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Array, Numbers, Shape

_FLOAT = 1  # TensorProto.FLOAT
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Max": -np.inf, "Min": np.inf}
"""For each operator, the constant with which it changes nothing."""


class Tensor(NamedTuple):
    """A value in the graph. Its shape leaves out the batch, which is the first dimension."""

    name: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Builder:
    def __init__(self) -> None:
        self.graph = Graph()
        self.diagram: list[Line] = []
        self.depth = 0
        self.wide_entries: Array = np.zeros(0, bool)
        """True for each entry of the observation whose type has more digits than float32."""
        self.low_parts: dict[str, str] = {}
        """For each sum or ratio of wide values, the name of the tensor with the digits that float32 lost of it."""
        self.previous_actions: list[Tensor] = []
        self._next_state: dict[Tensor, Tensor | None] = {}

    def input(self, name: str, width: int) -> Tensor:
        """Declare an input, or widen it to at least `width`."""
        self.graph.inputs[name] = max(width, self.graph.inputs.get(name, 0))
        return Tensor(name, (width,))

    def output(self, name: str, value: Tensor) -> None:
        self.graph.nodes.append(Node("Identity", [value.name], [name]))
        self.graph.outputs[name] = value.size

    def constant(self, value: Array) -> str:
        name = f"c{len(self.graph.constants)}"
        self.graph.constants[name] = value
        return name

    def floats(self, value: Numbers, infinite: bool = False) -> str:
        """Add a float32 constant. NaN is refused, and so is infinity unless `infinite` allows it, as for a bound."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float32)
        if np.isnan(array).any() or not (infinite or np.isfinite(array).all()):
            raise Refusal(
                "The weights or statistics hold NaN or infinity, as they do after training has diverged. "
                "Export an earlier checkpoint."
            )
        return self.constant(array)

    def ints(self, values: Sequence[int] | Array) -> str:
        return self.constant(np.asarray(values, np.int64))

    def node(self, op: str, x: Tensor, *others: Tensor | str, shape: Shape | None = None, **attributes: Any) -> Tensor:
        """Add a node. Its result has the shape of `x`, unless told otherwise."""
        name = f"t{len(self.graph.nodes)}"
        inputs = [x.name]
        for other in others:
            inputs.append(other if isinstance(other, str) else other.name)
        self.graph.nodes.append(Node(op, inputs, [name], attributes))
        return Tensor(name, x.shape if shape is None else shape)

    def arithmetic(self, op: str, x: Tensor, value: Numbers, infinite: bool = False) -> Tensor:
        """Combine `x` with a constant that broadcasts to its shape."""
        array = np.asarray(value)
        if not _broadcasts(array.shape, x.shape):
            raise misfit(f"A step has numbers shaped {array.shape}", x)
        if not x.size:
            return x
        if (array == array.flat[0]).all():
            array = np.asarray(array.flat[0])
            if array == _NEUTRAL.get(op):
                return x
        return self.node(op, x, self.floats(array, infinite))

    def to_float(self, x: Tensor) -> Tensor:
        return self.node("Cast", x, to=_FLOAT)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if shape == x.shape:
            return x
        return self.node("Reshape", x, self.ints([-1, *shape]), shape=shape)

    def slice(self, x: Tensor, start: int, size: int, axis: int = 0) -> Tensor:
        if start + size > x.shape[axis]:
            raise misfit(f"A step reads {start + size} numbers", x)
        return x if size == x.shape[axis] else self._slice(x, start, size, axis)

    def part(self, name: str, start: int, size: int) -> Tensor:
        """Read a slice of an input whose whole width is not known yet, and widen the input to hold it."""
        return self._slice(self.input(name, start + size), start, size, 0)

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        starts = np.cumsum([0, *sizes]).tolist()
        return [self.slice(x, start, size) for start, size in zip(starts, sizes, strict=False)]

    def concat(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        parts = [part for part in parts if part.size] or parts[:1]  # An empty field has no place in the graph.
        if len(parts) == 1:
            return parts[0]
        shape = _with(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.node("Concat", *parts, shape=shape, axis=axis + 1)

    def recall(self, size: int) -> Tensor:
        """Reserve a slot in the state vector and read it. `remember` must later give the slot's next value."""
        slot = self.part("state", self.graph.inputs.get("state", 0), size)
        self._next_state[slot] = None
        return slot

    def remember(self, slot: Tensor, value: Tensor) -> None:
        if value.shape != slot.shape:
            raise misfit(f"The memory holds {slot.size} numbers", value)
        self._next_state[slot] = value

    def memories(self) -> list[tuple[Tensor, Tensor]]:
        """Each slot of the state whose next value is known so far, with that value."""
        return [(slot, value) for slot, value in self._next_state.items() if value is not None]

    def next_state(self) -> Tensor | None:
        values = [value for _, value in self.memories()]
        assert len(values) == len(self._next_state), "a slot of the state was never given its next value"
        return self.concat(values) if values else None

    def _slice(self, x: Tensor, start: int, size: int, axis: int) -> Tensor:
        limits = self.ints([start]), self.ints([start + size]), self.ints([axis + 1])
        return self.node("Slice", x, *limits, shape=_with(x.shape, axis, size))


def misfit(expectation: str, x: Tensor) -> Refusal:
    """The refusal for a layer whose input `x` has another shape than the layer expects."""
    return Refusal(
        f"The weights do not fit the spaces. {expectation}, but gets {'x'.join(map(str, x.shape))}. "
        "Check the options that you stated, and that the side files belong to this checkpoint."
    )


def _broadcasts(shape: Shape, target: Shape) -> bool:
    if len(shape) > len(target):
        return False
    return all(size in (1, wanted) for size, wanted in zip(reversed(shape), reversed(target), strict=False))


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
