"""Defines a node of the imported ONNX graph together with its operands, as the conversion rules receive it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.builder import Tensor
from sb2jvm.policy.arrays import Array, Shape

VALUE_PRESERVING_OPS = frozenset(
    {"Identity", "Dropout", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
    | {"Concat", "Split", "Slice", "Gather", "Expand", "Tile"}
)
"""These operators only copy their input's numbers, into another arrangement or type."""


@dataclass(eq=False)
class DynamicTensor:
    """Is a tensor of the imported network that depends on the network's input, and so is no constant.

    `sample` is its value for one example input, and gives its shape and type. `tensor` is the new graph's tensor with
    the same numbers for each row of a batch: in the same order, as float32, and in whatever shape was last needed.
    """

    tensor: Tensor
    sample: Array
    may_be_nan: bool = False
    """This is true if the original network may itself compute NaN in this tensor, as in 0 / 0, so NaN is no fault."""
    rounded: bool = False
    """This is true if the original's type is more precise than float32, and the export may have lost digits."""
    repeated_axes: frozenset[int] = frozenset()
    """Along these axes the tensor is constant, because an Expand operator has repeated one number."""

    @property
    def shape(self) -> Shape:
        return tuple(self.sample.shape)


Operand: TypeAlias = DynamicTensor | Array
"""A node's input is either a tensor that depends on the network's input, or a NumPy array for a constant."""


def is_wider_than_float32(dtype: np.dtype[np.generic]) -> bool:
    """Returns whether the type has values that float32 cannot represent, as float64 and int32 do."""
    return not np.can_cast(dtype, np.float32)


def example_value(operand: Operand) -> Array:
    return operand.sample if isinstance(operand, DynamicTensor) else operand


@dataclass
class NodeCall:
    """Holds an ONNX node with its input values. `inputs` has None for an optional input that is left out."""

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
    def first_operand(self) -> Operand:
        """Returns the node's first operand, which the properties `input_rank` and `input_dtype` also describe."""
        return self.operands[0]

    @property
    def input_rank(self) -> int:
        return len(self.first_operand.shape)

    @property
    def input_dtype(self) -> np.dtype[np.generic]:
        return np.dtype(example_value(self.first_operand).dtype)

    @property
    def has_dynamic_input(self) -> bool:
        """Returns whether any operand depends on the network's input, so that the node is no constant."""
        return any(isinstance(operand, DynamicTensor) for operand in self.inputs)

    def optional_input(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def attribute(self, name: str, default: object = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def axis_attribute(self, default: int) -> int:
        return int(self.attribute("axis", default)) % self.input_rank

    def require_constant(self, index: int) -> None:
        if isinstance(self.optional_input(index), DynamicTensor):
            raise self.unsupported_error(f"an input {index} that depends on the observation")

    def constant_input(self, index: int, default: object = None) -> Any:
        """Returns the array at this input of the node, and refuses an input that depends on the observation."""
        self.require_constant(index)
        operand = self.optional_input(index)
        return default if operand is None else operand

    def attribute_or_input(self, name: str, index: int, default: object = None) -> Any:
        """Returns a setting that old opsets give as the attribute `name`, and later opsets as the input `index`."""
        array = self.constant_input(index)
        return self.attribute(name, default) if array is None else array.tolist()

    def unsupported_error(self, detail: str) -> Refusal:
        return Refusal(f"The network uses {self.op} with {detail}, which sb2jvm cannot export.")
