"""Copies an operator that cannot be rewritten with supported operators. The export then runs on ONNX Runtime only."""

import numpy as np
from onnx import helper

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand, example_value
from sb2jvm.graph.importer.translator import FALLBACK_RULE_KEY, RuleResult, Translator, rule_for
from sb2jvm.graph.model import Node
from sb2jvm.policy.arrays import Array

_OPS_WITH_DATA_DEPENDENT_SHAPE = {"NonZero", "Compress", "Unique", "Range", "ConstantOfShape", "NonMaxSuppression"}
_SCATTER_REDUCTIONS_IN_OUR_OPSET = ("none", "add", "mul")


@rule_for(FALLBACK_RULE_KEY)
def copy_unsupported_node(translator: Translator, call: NodeCall, results: list[Array]) -> list[RuleResult]:
    """Copies the node, with the batch merged into its first dimension. The importer later checks that this works."""
    if call.op in _OPS_WITH_DATA_DEPENDENT_SHAPE:
        raise call.unsupported_error("a result whose shape depends on the observation")
    reduction = call.attribute("reduction", "none")
    if call.op.startswith("Scatter") and reduction not in _SCATTER_REDUCTIONS_IN_OUR_OPSET:
        raise call.unsupported_error(f"the reduction {reduction!r} in this form")
    builder = translator.builder
    inputs = ["" if operand is None else _cast_to_original_type(translator, call, operand) for operand in call.inputs]
    outputs = [f"t{len(builder.graph.nodes)}_{index}" for index in range(len(results))]
    builder.graph.nodes.append(Node(call.op, inputs, outputs, {each.name: each for each in call.node.attribute}))
    outcomes: list[RuleResult] = []
    for name, result in zip(outputs, results, strict=True):
        stack = Tensor(name, result.shape[1:])
        if result.dtype.kind != "f":
            stack = builder.to_float(stack)
        outcomes.append(builder.reshape(stack, (result.size,)))
    return outcomes


def _cast_to_original_type(translator: Translator, call: NodeCall, operand: Operand) -> str:
    """Casts the operand to its original type and returns its name. Any float type becomes float32."""
    dtype = example_value(operand).dtype
    is_float = dtype.kind == "f"
    if not is_float and dtype.name not in ("int32", "int64", "bool"):
        raise call.unsupported_error(f"an input of the type {dtype}")
    if not isinstance(operand, DynamicTensor):
        return translator.builder.add_constant(operand.astype(np.float32) if is_float else operand)
    stack = translator.merge_into_batch(operand, operand.shape[1:])
    if is_float:
        return stack.name
    return translator.builder.node("Cast", stack, to=helper.np_dtype_to_tensor_dtype(dtype)).name
