"""Builds an ONNX graph node by node, and keeps track of the tensors' shapes and of the recurrent state vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.diagram import DiagramLine
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.shapes import with_axis_replaced
from sb2jvm.policy.arrays import Array, ArrayOrFloat, Shape

_ONNX_FLOAT_TYPE = 1  # This is the value of ONNX's TensorProto.FLOAT.
_IDENTITY_ELEMENTS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Max": -np.inf, "Min": np.inf}
"""This maps each operator to its identity element: the constant operand that leaves the other operand unchanged."""


class Tensor(NamedTuple):
    """Names a tensor of the ONNX graph. `shape` leaves out the first dimension, which is the batch."""

    name: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Builder:
    def __init__(self) -> None:
        self.graph = Graph()
        self.diagram: list[DiagramLine] = []
        self.depth = 0
        self.wide_entries: Array = np.zeros(0, bool)
        """This mask marks the observation's entries whose type, such as float64, is more precise than float32."""
        self.rounding_errors: dict[str, str] = {}
        """This maps the name of a sum or a ratio to the name of the tensor with its float32 rounding error."""
        self.previous_actions: list[Tensor] = []
        self._next_state: dict[Tensor, Tensor | None] = {}

    def declare_input(self, name: str, width: int) -> Tensor:
        """Declares an input of the graph, or widens a declared input to at least `width` numbers."""
        self.graph.inputs[name] = max(width, self.graph.inputs.get(name, 0))
        return Tensor(name, (width,))

    def declare_output(self, name: str, value: Tensor) -> None:
        self.graph.nodes.append(Node("Identity", [value.name], [name]))
        self.graph.outputs[name] = value.size

    def add_constant(self, value: Array) -> str:
        name = f"c{len(self.graph.constants)}"
        self.graph.constants[name] = value
        return name

    def add_float_constant(self, value: ArrayOrFloat, infinite: bool = False) -> str:
        """Adds a float32 constant and returns its name. Refuses NaN, and infinity unless `infinite` is true."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float32)
        if np.isnan(array).any() or not (infinite or np.isfinite(array).all()):
            raise Refusal(
                "The weights or statistics hold NaN or infinity, as they do after training has diverged. "
                "Export an earlier checkpoint."
            )
        return self.add_constant(array)

    def add_int_constant(self, values: Sequence[int] | Array) -> str:
        return self.add_constant(np.asarray(values, np.int64))

    def node(
        self, op: str, x: Tensor, *others: Tensor | str, shape: Shape | None = None, **attributes: object
    ) -> Tensor:
        """Adds a node to the graph and returns its result, which has the shape of `x` unless `shape` is given."""
        name = f"t{len(self.graph.nodes)}"
        inputs = [x.name]
        for other in others:
            inputs.append(other if isinstance(other, str) else other.name)
        self.graph.nodes.append(Node(op, inputs, [name], attributes))
        return Tensor(name, x.shape if shape is None else shape)

    def apply_with_constant(self, op: str, x: Tensor, value: ArrayOrFloat, infinite: bool = False) -> Tensor:
        """Applies a binary operator to `x` and a constant. Adds no node if the constant would change nothing."""
        array = np.asarray(value)
        if not _can_broadcast(array.shape, x.shape):
            raise shape_error(f"A step has numbers shaped {array.shape}", x)
        if not x.size:
            return x
        if (array == array.flat[0]).all():
            array = np.asarray(array.flat[0])
            if array == _IDENTITY_ELEMENTS.get(op):
                return x
        return self.node(op, x, self.add_float_constant(array, infinite))

    def to_float(self, x: Tensor) -> Tensor:
        return self.node("Cast", x, to=_ONNX_FLOAT_TYPE)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if shape == x.shape:
            return x
        return self.node("Reshape", x, self.add_int_constant([-1, *shape]), shape=shape)

    def slice(self, x: Tensor, start: int, size: int, axis: int = 0) -> Tensor:
        if start + size > x.shape[axis]:
            raise shape_error(f"A step reads {start + size} numbers", x)
        return x if size == x.shape[axis] else self._add_slice_node(x, start, size, axis)

    def slice_graph_input(self, name: str, start: int, size: int) -> Tensor:
        """Returns a slice of a graph input, and widens the input if the slice reaches past its end."""
        return self._add_slice_node(self.declare_input(name, start + size), start, size, 0)

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        starts = np.cumsum([0, *sizes]).tolist()
        return [self.slice(x, start, size) for start, size in zip(starts, sizes, strict=False)]

    def concat(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        filled = [part for part in parts if part.size]
        if len(filled) <= 1:
            return filled[0] if filled else parts[0]
        shape = with_axis_replaced(filled[0].shape, axis, sum(part.shape[axis] for part in filled))
        return self.node("Concat", *filled, shape=shape, axis=axis + 1)

    def reserve_state(self, size: int) -> Tensor:
        """Reserves and returns a slice of the recurrent state. `set_next_state` must later set its next value."""
        slot = self.slice_graph_input("state", self.graph.inputs.get("state", 0), size)
        self._next_state[slot] = None
        return slot

    def set_next_state(self, slot: Tensor, value: Tensor) -> None:
        if value.shape != slot.shape:
            raise shape_error(f"The memory holds {slot.size} numbers", value)
        self._next_state[slot] = value

    def state_updates(self) -> list[tuple[Tensor, Tensor]]:
        """Returns each slice of the recurrent state whose next value has been set, paired with that value."""
        return [(slot, value) for slot, value in self._next_state.items() if value is not None]

    def concat_next_state(self) -> Tensor | None:
        values = [value for _, value in self.state_updates()]
        assert len(values) == len(self._next_state), "a slot of the state was never given its next value"
        return self.concat(values) if values else None

    def _add_slice_node(self, x: Tensor, start: int, size: int, axis: int) -> Tensor:
        limits = (
            self.add_int_constant([start]),
            self.add_int_constant([start + size]),
            self.add_int_constant([axis + 1]),
        )
        return self.node("Slice", x, *limits, shape=with_axis_replaced(x.shape, axis, size))


def shape_error(expectation: str, x: Tensor) -> Refusal:
    """Returns the error for a layer whose input `x` has another shape than the layer expects."""
    return Refusal(
        f"The weights do not fit the spaces. {expectation}, but gets {'x'.join(map(str, x.shape))}. "
        "Check the options that you stated, and that the side files belong to this checkpoint."
    )


def _can_broadcast(shape: Shape, target: Shape) -> bool:
    if len(shape) > len(target):
        return False
    return all(size in (1, wanted) for size, wanted in zip(reversed(shape), reversed(target), strict=False))
