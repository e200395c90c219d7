"""Runs a foreign network on many rows, in its own operators and types."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.evaluation import Operator, operator_for
from sb2jvm.graph.importer.translator import Outcome, Translator
from sb2jvm.policy.arrays import Array


class Step(NamedTuple):
    """A node that depends on the row, ready to run."""

    call: Call
    operator: Operator
    result_names: list[str]


class Program(Translator):
    """Records the nodes that depend on the row in place of lowering them. Constants are folded only once."""

    def __init__(self, abandoned: threading.Event) -> None:
        super().__init__(abandoned)
        self.steps: list[Step] = []

    def lower(self, call: Call, samples: list[Array]) -> list[Outcome]:
        names = [f"{len(self.steps)}/{index}" for index in range(len(samples))]
        self.steps.append(Step(call, operator_for(call), names))
        return [Tensor(name, ()) for name in names]

    def run(self, inputs: Mapping[str, Array], wanted: Sequence[Operand]) -> list[Array]:
        """What the wanted operands hold after the steps. `inputs` go by the names of their tensors."""
        arrays = dict(inputs)

        def array_of(operand: Operand) -> Array:
            return arrays[operand.tensor.name] if isinstance(operand, Value) else operand

        for step in self.steps:
            results = step.operator([None if operand is None else array_of(operand) for operand in step.call.inputs])
            arrays.update(zip(step.result_names, results, strict=False))
        return [array_of(operand) for operand in wanted]
