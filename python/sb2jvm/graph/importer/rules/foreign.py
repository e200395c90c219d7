"""Keeps an operator that is beyond the set. The file then runs on ONNX Runtime only."""

import numpy as np
from onnx import helper

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.translator import FOREIGN, Outcome, Translator, rule
from sb2jvm.graph.model import Node
from sb2jvm.policy.arrays import Array

_SHAPE_DEPENDS_ON_DATA = {"NonZero", "Compress", "Unique", "Range", "ConstantOfShape", "NonMaxSuppression"}


@rule(FOREIGN)
def keep(translator: Translator, call: Call, results: list[Array]) -> list[Outcome]:
    """The rows are stacked along the first dimension. The importer's check shows whether the operator allows that."""
    if call.op in _SHAPE_DEPENDS_ON_DATA:
        raise call.unsupported("a result whose shape depends on the observation")
    builder = translator.builder
    inputs = ["" if operand is None else _typed(translator, operand) for operand in call.inputs]
    outputs = [f"t{len(builder.graph.nodes)}_{index}" for index in range(len(results))]
    builder.graph.nodes.append(Node(call.op, inputs, outputs, {each.name: each for each in call.node.attribute}))
    stacks = [Tensor(name, result.shape[1:]) for name, result in zip(outputs, results, strict=True)]
    return [
        builder.reshape(stack if result.dtype == np.float32 else builder.to_float(stack), (result.size,))
        for stack, result in zip(stacks, results, strict=True)
    ]


def _typed(translator: Translator, operand: Operand) -> str:
    if not isinstance(operand, Value):
        return translator.builder.constant(operand)
    stack, dtype = translator.stacked(operand, operand.shape[1:]), operand.sample.dtype
    if dtype == np.float32:
        return stack.name
    return translator.builder.node("Cast", stack, to=helper.np_dtype_to_tensor_dtype(dtype)).name
