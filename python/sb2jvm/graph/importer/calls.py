"""A node of the foreign graph, together with its operands."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.builder import Tensor
from sb2jvm.policy.arrays import Array, Shape

MOVING = frozenset(
    {"Identity", "Dropout", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
    | {"Concat", "Split", "Slice", "Gather", "Expand", "Tile"}
)
"""The operators that pass numbers on, in another arrangement or type."""


@dataclass(eq=False)
class Value:
    """A foreign tensor that depends on the row.

    `sample` is what it holds for one row, and gives its shape and type. `tensor` holds the same numbers for each row
    of a batch: in the same order, as float32, and in whatever shape was last needed.
    """

    tensor: Tensor
    sample: Array
    may_be_nan: bool = False
    """Whether the network itself may hold NaN here, as after 0 / 0. A NaN is then a value, and no sign of a fault."""
    rounded: bool = False
    """Whether the tensor has a type with more digits than float32, and `tensor` may lack some of them."""
    repeated_axes: frozenset[int] = frozenset()
    """The axes along which an Expand has repeated one number."""

    @property
    def shape(self) -> Shape:
        return tuple(self.sample.shape)


Operand: TypeAlias = Value | Array
"""An input of a node: a `Value`, or an array for a constant."""


def is_wide(dtype: np.dtype[Any]) -> bool:
    """Whether the type has numbers that float32 lacks."""
    return not np.can_cast(dtype, np.float32)


def sample_of(operand: Operand) -> Array:
    return operand.sample if isinstance(operand, Value) else operand


@dataclass
class Call:
    """A node that is about to run. `inputs` has None for an optional input that is left out."""

    node: NodeProto
    opset: int
    inputs: list[Operand | None]

    @property
    def op(self) -> str:
        return str(self.node.op_type)

    @property
    def operands(self) -> list[Operand]:
        return [operand for operand in self.inputs if operand is not None]

    @property
    def x(self) -> Operand:
        """The first operand. `rank` and `dtype` are also its."""
        return self.operands[0]

    @property
    def rank(self) -> int:
        return len(self.x.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(sample_of(self.x).dtype)

    @property
    def varies(self) -> bool:
        """Whether any operand depends on the row."""
        return any(isinstance(operand, Value) for operand in self.inputs)

    def optional(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def axis(self, default: int) -> int:
        return int(self.attribute("axis", default)) % self.rank

    def require_constant(self, index: int) -> None:
        if isinstance(self.optional(index), Value):
            raise self.unsupported(f"an input {index} that depends on the observation")

    def constant(self, index: int, default: Any = None) -> Any:
        """The array at this input, which must not depend on the row."""
        self.require_constant(index)
        operand = self.optional(index)
        return default if operand is None else operand

    def parameter(self, name: str, index: int, default: Any = None) -> Any:
        """What old opsets give as the attribute `name`, and later ones as the input `index`."""
        array = self.constant(index)
        return self.attribute(name, default) if array is None else array.tolist()

    def unsupported(self, detail: str) -> Refusal:
        return Refusal(f"The network uses {self.op} with {detail}, which sb2jvm cannot export.")
