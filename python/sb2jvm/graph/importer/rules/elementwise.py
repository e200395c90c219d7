"""Converts ONNX's elementwise operators. The export represents booleans and integers as floats."""

from functools import reduce

import numpy as np
from onnx import TensorProto

from sb2jvm.graph import remainders
from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand, example_value, is_wider_than_float32
from sb2jvm.graph.importer.rules.products import fuse_bias_into_gemm
from sb2jvm.graph.importer.translator import RuleResult, Translator, non_singleton_axes, rule_for, shape_of_axes
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Shape

_ARITHMETIC_SUBSTITUTE_BY_OP = {"Sum": "Add", "And": "Mul", "Or": "Max"}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _as_graph_tensor(translator: Translator, operand: Operand) -> Tensor:
    return (
        operand.tensor if isinstance(operand, DynamicTensor) else translator.as_batched_tensor(operand, (operand.size,))
    )


def _equals_constant(operand: Operand, number: float) -> bool:
    return isinstance(operand, np.ndarray) and operand.ravel().tolist() == [number]


def _align_operand_ranks(translator: Translator, call: NodeCall, result: Array) -> tuple[list[Tensor], Shape]:
    """Returns the node's operands reshaped to equal ranks, and the shape that they broadcast to."""
    axes = non_singleton_axes(result.shape)
    tensors = []
    for operand in call.operands:
        padded_shape = (1,) * (result.ndim - len(operand.shape)) + operand.shape
        tensors.append(translator.as_broadcast_operand(operand, shape_of_axes(padded_shape, axes)))
    return tensors, shape_of_axes(result.shape, axes)


@rule_for("Neg", "Abs", "Floor", "Exp", "Log", "Erf", "Sin", "Cos")
@rule_for("Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
def _import_unary_function(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    attributes = {each.name: each.f for each in call.node.attribute}
    return translator.builder.node(call.op, _as_graph_tensor(translator, call.first_operand), shape=None, **attributes)


@rule_for("Sign")
def _import_sign(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.builder.node("Sign", _as_graph_tensor(translator, replace_nan(translator, call.first_operand, 0)))


@rule_for("Sqrt")
def _import_sqrt(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    """Converts Sqrt to Pow. ONNX Runtime 1.20's Sqrt misses a square's root by a bit, which can flip a comparison."""
    return translator.builder.apply_with_constant("Pow", _as_graph_tensor(translator, call.first_operand), 0.5)


@rule_for("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", *_ARITHMETIC_SUBSTITUTE_BY_OP)
def _import_arithmetic(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if call.op == "Add" and (dense := fuse_bias_into_gemm(translator, call, results[0])):
        return dense
    if call.op == "Pow" and _equals_constant(call.operands[1], 2):
        return translator.apply_operator("Mul", call.first_operand, call.first_operand)
    if call.op == "Div" and _equals_constant(call.first_operand, 1) and call.input_dtype.kind == "f":
        # ONNX Runtime would turn (1 / a) * b into b / a, which rounds differently.
        return translator.apply_operator(
            "Neg", translator.apply_operator("Div", np.asarray(-call.constant_input(0)), call.operands[1])
        )
    tensors, shape = _align_operand_ranks(translator, call, results[0])
    op = _ARITHMETIC_SUBSTITUTE_BY_OP.get(call.op, call.op)
    result = reduce(lambda a, b: translator.builder.node(op, a, b, shape=shape), tensors)
    divides_integers = op == "Div" and results[0].dtype.kind != "f"
    return lower_layer(layers.Truncate(), translator.builder, result) if divides_integers else result


@rule_for("Greater", "Less", "Equal")
def _import_comparison(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if call.op == "Equal" and call.operands[0] is call.operands[1]:
        return _is_not_nan(translator, call.first_operand)
    (a, b), shape = _align_operand_ranks(translator, call, results[0])
    op = call.op
    if op == "Less":
        op, a, b = "Greater", b, a
    result = translator.builder.to_float(translator.builder.node(op, a, b, shape=shape))
    return _false_where_operand_is_nan(translator, call, DynamicTensor(result, results[0]))


@rule_for("GreaterOrEqual", "LessOrEqual", "Xor")
def _import_by_negating_opposite(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    opposite = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater", "Xor": "Equal"}[call.op]
    return _false_where_operand_is_nan(
        translator, call, translator.apply_operator("Not", translator.apply_operator(opposite, *call.operands))
    )


def _is_not_nan(translator: Translator, x: Operand) -> DynamicTensor:
    """Returns 1 where `x` is not NaN, by `x == x`. In the Java engine, any other comparison with NaN gives NaN."""
    builder, tensor = translator.builder, _as_graph_tensor(translator, x)
    return DynamicTensor(
        builder.to_float(builder.node("Equal", tensor, tensor)), np.asarray(~np.isnan(example_value(x)))
    )


def replace_nan(translator: Translator, x: Operand, replacement: float) -> Operand:
    """Returns `x`, with the replacement in place of any NaN that the original network may itself have computed."""
    if isinstance(x, DynamicTensor) and x.may_be_nan:
        return translator.apply_operator("Where", _is_not_nan(translator, x), x, replacement)
    return x


def _false_where_operand_is_nan(translator: Translator, call: NodeCall, comparison: Operand) -> Operand:
    for operand in call.operands:
        if isinstance(operand, DynamicTensor) and operand.may_be_nan:
            comparison = translator.apply_operator("Where", _is_not_nan(translator, operand), comparison, False)
    return comparison


@rule_for("Not")
def _import_not(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return lower_layer(layers.Affine(-1, 1), translator.builder, _as_graph_tensor(translator, call.first_operand))


@rule_for("Where")
def _import_where(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    (condition, chosen, other), shape = _align_operand_ranks(translator, call, results[0])
    builder = translator.builder
    return builder.node(
        "Where", builder.node("Greater", condition, builder.add_float_constant(0)), chosen, other, shape=shape
    )


@rule_for("Cast", "CastLike")
def _import_cast(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    source, target = example_value(call.first_operand).dtype, results[0].dtype
    if target.kind == "b" and source.kind != "b":
        return translator.apply_operator("Not", translator.apply_operator("Equal", call.first_operand, 0))
    if np.can_cast(source, target):
        return call.first_operand
    builder, x = translator.builder, _as_graph_tensor(translator, call.first_operand)
    if target.kind == "f":
        return lower_layer(layers.RoundToHalf(), builder, x) if target == np.float16 else call.first_operand
    if source.kind == "f":
        x = lower_layer(layers.Truncate(), builder, x)
    return x if is_wider_than_float32(target) else remainders.wrap_on_overflow(builder, x, target)


@rule_for("Clip")
def _import_clip(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if any(isinstance(bound, DynamicTensor) for bound in call.inputs[1:]):
        least, most = call.optional_input(1), call.optional_input(2)
        raised = call.first_operand if least is None else translator.apply_operator("Max", call.first_operand, least)
        return raised if most is None else translator.apply_operator("Min", raised, most)
    low, high = call.attribute_or_input("min", 1, -_LARGEST_FLOAT), call.attribute_or_input("max", 2, _LARGEST_FLOAT)
    return lower_layer(
        layers.Clip(min(low, high), high), translator.builder, _as_graph_tensor(translator, call.first_operand)
    )


@rule_for("HardSwish", "Mish", "Gelu")
def _import_hard_swish_mish_or_gelu(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    gelu = (
        layers.ElementwiseFunction.GELU_TANH
        if call.attribute("approximate") == "tanh"
        else layers.ElementwiseFunction.GELU
    )
    function = {
        "HardSwish": layers.ElementwiseFunction.HARD_SWISH,
        "Mish": layers.ElementwiseFunction.MISH,
        "Gelu": gelu,
    }[call.op]
    return lower_layer(
        layers.Activation(function), translator.builder, _as_graph_tensor(translator, call.first_operand)
    )


@rule_for("HardSigmoid")
def _import_hard_sigmoid(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    scaled = translator.apply_operator("Mul", call.first_operand, call.attribute("alpha", 0.2))
    return translator.apply_operator(
        "Clip", translator.apply_operator("Add", scaled, call.attribute("beta", 0.5)), 0, 1
    )


@rule_for("PRelu")
def _import_prelu(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    negative = translator.apply_operator(
        "Mul", translator.apply_operator("Min", call.first_operand, 0), call.operands[1]
    )
    return translator.apply_operator("Add", translator.apply_operator("Relu", call.first_operand), negative)


@rule_for("Celu")
def _import_celu(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    alpha = call.attribute("alpha", 1.0)
    return translator.apply_operator(
        "Mul", translator.apply_operator("Elu", translator.apply_operator("Div", call.first_operand, alpha)), alpha
    )


@rule_for("Reciprocal")
def _import_reciprocal(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.apply_operator("Div", 1, call.first_operand)


@rule_for("Ceil")
def _import_ceil(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.apply_operator(
        "Neg", translator.apply_operator("Floor", translator.apply_operator("Neg", call.first_operand))
    )


@rule_for("IsInf")
def _import_is_inf(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op = translator.apply_operator
    x = op(
        "Where", _is_not_nan(translator, call.first_operand), op("Cast", call.first_operand, to=TensorProto.FLOAT), 0
    )
    above = op("Greater", x, _LARGEST_FLOAT if call.attribute("detect_positive", 1) else np.inf)
    below = op("Less", x, -_LARGEST_FLOAT if call.attribute("detect_negative", 1) else -np.inf)
    return op("Or", above, below)


@rule_for("IsNaN")
def _import_is_nan(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.apply_operator("Not", _is_not_nan(translator, call.first_operand))


@rule_for("Round")
def _import_round(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    """Converts Round, which rounds a half to the even neighbour in both ONNX and torch."""
    op, size = translator.apply_operator, translator.apply_operator("Abs", call.first_operand)
    below = op("Floor", size)
    fraction = op("Sub", size, below)
    is_odd = op("Sub", below, op("Mul", op("Floor", op("Mul", below, 0.5)), 2))
    to_even = op("Where", op("Equal", fraction, 0.5), is_odd, 0)
    upwards = op("Where", op("Greater", fraction, 0.5), 1, to_even)
    # Multiplying by the sign keeps a negative zero, which matters to atan2.
    return op("Mul", op("Add", below, upwards), op("Sign", call.first_operand))


@rule_for("Mod")
def _import_mod(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    (x, divisor), _ = _align_operand_ranks(translator, call, results[0])
    lowering = remainders.fmod if call.attribute("fmod") else remainders.remainder
    return lowering(translator.builder, x, divisor)


@rule_for("Mean")
def _import_elementwise_mean(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.apply_operator("Div", translator.apply_operator("Sum", *call.operands), len(call.operands))
