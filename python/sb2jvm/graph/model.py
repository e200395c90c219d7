"""Represents an ONNX graph as plain data, free of protobuf."""

from dataclasses import dataclass, field
from typing import Any

from sb2jvm.policy.arrays import Array

OPSET = 16
IR_VERSION = 8

# The Java engine, ONNX Runtime and TensorFlow all run these operators. docs/format.md gives each one's limits.
SUPPORTED_OPERATORS = frozenset(
    {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow"}
    | {"Neg", "Abs", "Sign", "Floor", "Exp", "Log", "Sqrt", "Erf", "Sin", "Cos", "Clip", "Identity"}
    | {"Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign", "Softmax"}
    | {"Greater", "Equal", "Where", "ArgMax", "Cast"}
    | {"Gemm", "MatMul", "Conv", "MaxPool", "AveragePool"}
    | {"ReduceSum", "ReduceMean", "ReduceMax"}
    | {"Reshape", "Transpose", "Concat", "Slice", "Gather"}
)


@dataclass
class Node:
    """Is a node of an ONNX graph. Its attributes are ints, floats, strings, lists of numbers, or `AttributeProto`s."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Graph:
    """Is an ONNX graph, with its nodes in order of execution.

    `inputs` and `outputs` map each name to a width. Every input and output is float32, and shaped `[batch, width]`.
    """

    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)

    def onnx_runtime_only_operators(self) -> str:
        """Returns the graph's operators that only ONNX Runtime runs, joined by commas, or "" if there are none."""
        return ", ".join(sorted({node.op for node in self.nodes} - SUPPORTED_OPERATORS))

    def without_unused_nodes(self) -> "Graph":
        """Returns the graph without the nodes and constants that no output needs."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        constants = {name: value for name, value in self.constants.items() if name in needed}
        return Graph(self.inputs, self.outputs, kept[::-1], constants)
