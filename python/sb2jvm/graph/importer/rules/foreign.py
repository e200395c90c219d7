"""Keeps an operator that has no form in the operator set. The export then runs on ONNX Runtime only."""

import numpy as np
from onnx import helper

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import Call, Operand, Value, sample_of
from sb2jvm.graph.importer.translator import FOREIGN, Outcome, Translator, rule
from sb2jvm.graph.model import Node
from sb2jvm.policy.arrays import Array

_SHAPE_DEPENDS_ON_DATA = {"NonZero", "Compress", "Unique", "Range", "ConstantOfShape", "NonMaxSuppression"}
_REDUCTIONS_IN_OUR_OPSET = ("none", "add", "mul")


@rule(FOREIGN)
def keep(translator: Translator, call: Call, results: list[Array]) -> list[Outcome]:
    """Copies the node, with the rows stacked along its first dimension. The importer's check shows if that works."""
    if call.op in _SHAPE_DEPENDS_ON_DATA:
        raise call.unsupported("a result whose shape depends on the observation")
    reduction = call.attribute("reduction", "none")
    if call.op.startswith("Scatter") and reduction not in _REDUCTIONS_IN_OUR_OPSET:
        raise call.unsupported(f"the reduction {reduction!r} in this form")
    builder = translator.builder
    inputs = ["" if operand is None else _typed(translator, call, operand) for operand in call.inputs]
    outputs = [f"t{len(builder.graph.nodes)}_{index}" for index in range(len(results))]
    builder.graph.nodes.append(Node(call.op, inputs, outputs, {each.name: each for each in call.node.attribute}))
    outcomes: list[Outcome] = []
    for name, result in zip(outputs, results, strict=True):
        stack = Tensor(name, result.shape[1:])
        if result.dtype.kind != "f":
            stack = builder.to_float(stack)
        outcomes.append(builder.reshape(stack, (result.size,)))
    return outcomes


def _typed(translator: Translator, call: Call, operand: Operand) -> str:
    """The name of the operand in its own type. Any float becomes float32, for which ONNX Runtime has every operator."""
    dtype = sample_of(operand).dtype
    is_float = dtype.kind == "f"
    if not is_float and dtype.name not in ("int32", "int64", "bool"):
        raise call.unsupported(f"an input of the type {dtype}")
    if not isinstance(operand, Value):
        return translator.builder.constant(operand.astype(np.float32) if is_float else operand)
    stack = translator.stacked(operand, operand.shape[1:])
    if is_float:
        return stack.name
    return translator.builder.node("Cast", stack, to=helper.np_dtype_to_tensor_dtype(dtype)).name
