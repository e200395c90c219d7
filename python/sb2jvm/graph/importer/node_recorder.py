"""Runs the original ONNX network in NumPy, with its own operators and types, to check the import against it."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.evaluation import NodeFunction, make_node_function
from sb2jvm.graph.importer.translator import RuleResult, Translator
from sb2jvm.policy.arrays import Array


class RecordedNode(NamedTuple):
    """Holds a node that depends on the network's input, with the NumPy function that runs it."""

    call: NodeCall
    operator: NodeFunction
    result_names: list[str]


class NodeRecorder(Translator):
    """Records the nodes that depend on the network's input, to replay them in NumPy. Constants are folded only once."""

    def __init__(self, abandoned: threading.Event) -> None:
        super().__init__(abandoned)
        self.steps: list[RecordedNode] = []

    def convert_dynamic_node(self, call: NodeCall, samples: list[Array]) -> list[RuleResult]:
        names = [f"{len(self.steps)}/{index}" for index in range(len(samples))]
        self.steps.append(RecordedNode(call, make_node_function(call), names))
        return [Tensor(name, ()) for name in names]

    def replay(self, inputs: Mapping[str, Array], wanted: Sequence[Operand]) -> list[Array]:
        """Runs the recorded nodes on inputs given by tensor name, and returns the values of the `wanted` operands."""
        arrays = dict(inputs)

        def value_of_operand(operand: Operand) -> Array:
            return arrays[operand.tensor.name] if isinstance(operand, DynamicTensor) else operand

        for step in self.steps:
            results = step.operator(
                [None if operand is None else value_of_operand(operand) for operand in step.call.inputs]
            )
            arrays.update(zip(step.result_names, results, strict=False))
        return [value_of_operand(operand) for operand in wanted]
