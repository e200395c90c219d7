"""Operators that work number by number. Booleans and integers are held as floats."""

from functools import reduce

import numpy as np
from onnx import TensorProto

from sb2jvm.graph import remainders
from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.importer.calls import Call, Operand, Value, is_wide, sample_of
from sb2jvm.graph.importer.rules.products import with_bias
from sb2jvm.graph.importer.translator import Outcome, Translator, rule, sizes, squeezed
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Shape

_AS_ARITHMETIC = {"Sum": "Add", "And": "Mul", "Or": "Max"}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _tensor(translator: Translator, operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Value) else translator.rows(operand, (operand.size,))


def _is_constant(operand: Operand, number: float) -> bool:
    return isinstance(operand, np.ndarray) and operand.ravel().tolist() == [number]


def _aligned(translator: Translator, call: Call, result: Array) -> tuple[list[Tensor], Shape]:
    """The operands at one rank, and the shape that they broadcast to."""
    axes = squeezed(result.shape)
    padded = [(1,) * (result.ndim - len(operand.shape)) + operand.shape for operand in call.operands]
    tensors = [
        translator.broadcast(each, sizes(shape, axes)) for each, shape in zip(call.operands, padded, strict=True)
    ]
    return tensors, sizes(result.shape, axes)


@rule("Neg", "Abs", "Floor", "Exp", "Log", "Erf", "Sin", "Cos")
@rule("Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
def _function(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    attributes = {each.name: each.f for each in call.node.attribute}
    return translator.builder.node(call.op, _tensor(translator, call.x), shape=None, **attributes)


@rule("Sign")
def _sign(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.builder.node("Sign", _tensor(translator, without_nan(translator, call.x, 0)))


@rule("Sqrt")
def _square_root(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    """Uses Pow, since ONNX Runtime 1.20's Sqrt misses the root of a square by a bit, which can turn a comparison."""
    return translator.builder.arithmetic("Pow", _tensor(translator, call.x), 0.5)


@rule("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", *_AS_ARITHMETIC)
def _arithmetic(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.op == "Add" and (dense := with_bias(translator, call, results[0])):
        return dense
    if call.op == "Pow" and _is_constant(call.operands[1], 2):
        return translator.op("Mul", call.x, call.x)
    if call.op == "Div" and _is_constant(call.x, 1) and call.dtype.kind == "f":
        # ONNX Runtime would turn (1 / a) * b into b / a, which rounds differently.
        return translator.op("Neg", translator.op("Div", np.asarray(-call.constant(0)), call.operands[1]))
    tensors, shape = _aligned(translator, call, results[0])
    op = _AS_ARITHMETIC.get(call.op, call.op)
    result = reduce(lambda a, b: translator.builder.node(op, a, b, shape=shape), tensors)
    divides_integers = op == "Div" and results[0].dtype.kind != "f"
    return lower_layer(layers.Truncate(), translator.builder, result) if divides_integers else result


@rule("Greater", "Less", "Equal")
def _comparison(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.op == "Equal" and call.operands[0] is call.operands[1]:
        return _is_number(translator, call.x)
    (a, b), shape = _aligned(translator, call, results[0])
    op, a, b = ("Greater", b, a) if call.op == "Less" else (call.op, a, b)
    result = translator.builder.to_float(translator.builder.node(op, a, b, shape=shape))
    return _false_for_nan(translator, call, Value(result, results[0]))


@rule("GreaterOrEqual", "LessOrEqual", "Xor")
def _negated_comparison(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    opposite = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater", "Xor": "Equal"}[call.op]
    return _false_for_nan(translator, call, translator.op("Not", translator.op(opposite, *call.operands)))


def _is_number(translator: Translator, x: Operand) -> Value:
    """1 where `x` is no NaN. The Java engine's other comparisons pass a NaN on, so that an overflow shows."""
    builder, tensor = translator.builder, _tensor(translator, x)
    return Value(builder.to_float(builder.node("Equal", tensor, tensor)), np.asarray(~np.isnan(sample_of(x))))


def without_nan(translator: Translator, x: Operand, replacement: float) -> Operand:
    """`x`, with the replacement wherever the network itself may have put a NaN."""
    if isinstance(x, Value) and x.may_be_nan:
        return translator.op("Where", _is_number(translator, x), x, replacement)
    return x


def _false_for_nan(translator: Translator, call: Call, comparison: Operand) -> Operand:
    for operand in call.operands:
        if isinstance(operand, Value) and operand.may_be_nan:
            comparison = translator.op("Where", _is_number(translator, operand), comparison, False)
    return comparison


@rule("Not")
def _not(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return lower_layer(layers.Affine(-1, 1), translator.builder, _tensor(translator, call.x))


@rule("Where")
def _where(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    (condition, chosen, other), shape = _aligned(translator, call, results[0])
    builder = translator.builder
    return builder.node("Where", builder.node("Greater", condition, builder.floats(0)), chosen, other, shape=shape)


@rule("Cast", "CastLike")
def _cast(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    source, target = sample_of(call.x).dtype, results[0].dtype
    if target.kind == "b" and source.kind != "b":
        return translator.op("Not", translator.op("Equal", call.x, 0))
    if np.can_cast(source, target):
        return call.x
    builder, x = translator.builder, _tensor(translator, call.x)
    if target.kind == "f":
        return lower_layer(layers.RoundToHalf(), builder, x) if target == np.float16 else call.x
    if source.kind == "f":
        x = lower_layer(layers.Truncate(), builder, x)
    return x if is_wide(target) else remainders.wrapped(builder, x, target)


@rule("Clip")
def _clip(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if any(isinstance(bound, Value) for bound in call.inputs[1:]):
        raised = call.x if (least := call.optional(1)) is None else translator.op("Max", call.x, least)
        return raised if (most := call.optional(2)) is None else translator.op("Min", raised, most)
    low, high = call.parameter("min", 1, -_LARGEST_FLOAT), call.parameter("max", 2, _LARGEST_FLOAT)
    return lower_layer(layers.Clip(min(low, high), high), translator.builder, _tensor(translator, call.x))


@rule("HardSwish", "Mish", "Gelu")
def _activation(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    gelu = layers.Function.GELU_TANH if call.attribute("approximate") == "tanh" else layers.Function.GELU
    function = {"HardSwish": layers.Function.HARD_SWISH, "Mish": layers.Function.MISH, "Gelu": gelu}[call.op]
    return lower_layer(layers.Activation(function), translator.builder, _tensor(translator, call.x))


@rule("HardSigmoid")
def _hard_sigmoid(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    scaled = translator.op("Mul", call.x, call.attribute("alpha", 0.2))
    return translator.op("Clip", translator.op("Add", scaled, call.attribute("beta", 0.5)), 0, 1)


@rule("PRelu")
def _parametric_relu(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    negative = translator.op("Mul", translator.op("Min", call.x, 0), call.operands[1])
    return translator.op("Add", translator.op("Relu", call.x), negative)


@rule("Celu")
def _celu(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    alpha = call.attribute("alpha", 1.0)
    return translator.op("Mul", translator.op("Elu", translator.op("Div", call.x, alpha)), alpha)


@rule("Reciprocal")
def _reciprocal(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.op("Div", 1, call.x)


@rule("Ceil")
def _ceil(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.op("Neg", translator.op("Floor", translator.op("Neg", call.x)))


@rule("IsInf")
def _is_infinite(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op = translator.op
    x = op("Where", _is_number(translator, call.x), op("Cast", call.x, to=TensorProto.FLOAT), 0)
    above = op("Greater", x, _LARGEST_FLOAT if call.attribute("detect_positive", 1) else np.inf)
    below = op("Less", x, -_LARGEST_FLOAT if call.attribute("detect_negative", 1) else -np.inf)
    return op("Or", above, below)


@rule("IsNaN")
def _is_nan(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.op("Not", _is_number(translator, call.x))


@rule("Round")
def _round(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    """Rounds a half to the even neighbour, as ONNX and torch do."""
    op, size = translator.op, translator.op("Abs", call.x)
    below = op("Floor", size)
    fraction = op("Sub", size, below)
    is_odd = op("Sub", below, op("Mul", op("Floor", op("Mul", below, 0.5)), 2))
    to_even = op("Where", op("Equal", fraction, 0.5), is_odd, 0)
    upwards = op("Where", op("Greater", fraction, 0.5), 1, to_even)
    return op("Mul", op("Add", below, upwards), op("Sign", call.x))  # The sign of a zero matters to atan2.


@rule("Mod")
def _remainder(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    (x, divisor), _ = _aligned(translator, call, results[0])
    lowering = remainders.fmod if call.attribute("fmod") else remainders.remainder
    return lowering(translator.builder, x, divisor)


@rule("Mean")
def _mean(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.op("Div", translator.op("Sum", *call.operands), len(call.operands))
