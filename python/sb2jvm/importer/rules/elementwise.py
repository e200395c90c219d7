"""Operators that work number by number. Booleans and integers are held as floats."""

from functools import reduce

import numpy as np

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.importer.calls import Call, Operand, Value, sample_of
from sb2jvm.importer.machine import Machine, Outcome, rule, sizes, squeezed
from sb2jvm.importer.rules.foreign import keep
from sb2jvm.importer.rules.products import with_bias
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Shape

_AS_ARITHMETIC = {"Sum": "Add", "And": "Mul", "Or": "Max"}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _tensor(machine: Machine, operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Value) else machine.rows(operand, (operand.size,))


def _aligned(machine: Machine, call: Call, result: Array) -> tuple[list[Tensor], Shape]:
    """The operands at one rank, and the shape that they broadcast to."""
    axes = squeezed(result.shape)
    padded = [(1,) * (result.ndim - len(operand.shape)) + operand.shape for operand in call.operands]
    tensors = [machine.broadcast(each, sizes(shape, axes)) for each, shape in zip(call.operands, padded, strict=True)]
    return tensors, sizes(result.shape, axes)


@rule("Neg", "Abs", "Sign", "Floor", "Exp", "Log", "Sqrt", "Erf", "Sin", "Cos")
@rule("Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
def _function(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    attributes = {each.name: each.f for each in call.node.attribute}
    return machine.builder.node(call.op, _tensor(machine, call.x), shape=None, **attributes)


@rule("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", *_AS_ARITHMETIC)
def _arithmetic(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    if call.op == "Add" and (dense := with_bias(machine, call, results[0])):
        return dense
    if call.op == "Pow" and isinstance(exponent := call.inputs[1], np.ndarray) and exponent.ravel().tolist() == [2]:
        return machine.op("Mul", call.x, call.x)
    tensors, shape = _aligned(machine, call, results[0])
    op = _AS_ARITHMETIC.get(call.op, call.op)
    result = reduce(lambda a, b: machine.builder.node(op, a, b, shape=shape), tensors)
    divides_integers = op == "Div" and results[0].dtype.kind != "f"
    return lower_layer(layers.Truncate(), machine.builder, result) if divides_integers else result


@rule("Greater", "Less", "Equal")
def _comparison(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    (a, b), shape = _aligned(machine, call, results[0])
    op, a, b = ("Greater", b, a) if call.op == "Less" else (call.op, a, b)
    return machine.builder.to_float(machine.builder.node(op, a, b, shape=shape))


@rule("GreaterOrEqual", "LessOrEqual", "Xor")
def _negated_comparison(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    opposite = {"GreaterOrEqual": "Less", "LessOrEqual": "Greater", "Xor": "Equal"}[call.op]
    return machine.op("Not", machine.op(opposite, *call.operands))


@rule("Not")
def _not(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return lower_layer(layers.Affine(-1, 1), machine.builder, _tensor(machine, call.x))


@rule("Where")
def _where(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    (condition, chosen, other), shape = _aligned(machine, call, results[0])
    builder = machine.builder
    return builder.node("Where", builder.node("Greater", condition, builder.floats(0)), chosen, other, shape=shape)


@rule("Cast", "CastLike")
def _cast(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    source, target = sample_of(call.x).dtype, results[0].dtype
    if target.kind == "b" and source.kind != "b":
        return machine.op("Not", machine.op("Equal", call.x, 0))
    if target == np.uint8 and not np.can_cast(source, target):
        return lower_layer(layers.Truncate(256), machine.builder, _tensor(machine, call.x))
    if target.kind in "iu" and source.kind == "f":
        return lower_layer(layers.Truncate(), machine.builder, _tensor(machine, call.x))
    return call.x


@rule("Clip")
def _clip(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    low, high = call.parameter("min", 1, -_LARGEST_FLOAT), call.parameter("max", 2, _LARGEST_FLOAT)
    return lower_layer(layers.Clip(low, high), machine.builder, _tensor(machine, call.x))


@rule("HardSwish", "Mish", "Gelu")
def _activation(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    gelu = "gelu_tanh" if call.attribute("approximate") == "tanh" else "gelu"
    name = {"HardSwish": "hard_swish", "Mish": "mish", "Gelu": gelu}[call.op]
    return lower_layer(layers.Activation(name), machine.builder, _tensor(machine, call.x))


@rule("HardSigmoid")
def _hard_sigmoid(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    scaled = machine.op("Mul", call.x, call.attribute("alpha", 0.2))
    return machine.op("Clip", machine.op("Add", scaled, call.attribute("beta", 0.5)), 0, 1)


@rule("PRelu")
def _parametric_relu(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    negative = machine.op("Mul", machine.op("Min", call.x, 0), call.operands[1])
    return machine.op("Add", machine.op("Relu", call.x), negative)


@rule("Celu")
def _celu(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    alpha = call.attribute("alpha", 1.0)
    return machine.op("Mul", machine.op("Elu", machine.op("Div", call.x, alpha)), alpha)


@rule("Reciprocal")
def _reciprocal(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return machine.op("Div", 1, call.x)


@rule("Ceil")
def _ceil(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return machine.op("Neg", machine.op("Floor", machine.op("Neg", call.x)))


@rule("IsInf")
def _is_infinite(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    above = machine.op("Greater", call.x, _LARGEST_FLOAT) if call.attribute("detect_positive", 1) else np.asarray(False)
    below = machine.op("Less", call.x, -_LARGEST_FLOAT) if call.attribute("detect_negative", 1) else np.asarray(False)
    return machine.op("Or", above, below)


@rule("IsNaN")
def _is_nan(machine: Machine, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    """The Java engine's comparisons pass a NaN on, so this is lowered only for the input, where Java allows none."""
    name = _tensor(machine, call.x).name
    for node in reversed(machine.builder.graph.nodes):
        if name in node.outputs and node.op in ("Reshape", "Slice", "Transpose"):
            name = node.inputs[0]
    return machine.op("Not", machine.op("Equal", call.x, call.x)) if name == "obs" else keep(machine, call, results)


@rule("Round")
def _round(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    """A half goes to the even neighbour."""
    below = machine.op("Floor", call.x)
    fraction = machine.op("Sub", call.x, below)
    to_even = machine.op("Where", machine.op("Equal", fraction, 0.5), machine.op("Mod", below, 2, fmod=1), 0)
    upwards = machine.op("Where", machine.op("Greater", fraction, 0.5), 1, machine.op("Abs", to_even))
    return machine.op("Add", below, upwards)


@rule("Mod")
def _remainder(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    (x, divisor), shape = _aligned(machine, call, results[0])
    builder = machine.builder
    ratio = builder.node("Div", x, divisor, shape=shape)
    turns = lower_layer(layers.Truncate(), builder, ratio) if call.attribute("fmod") else builder.node("Floor", ratio)
    return builder.node("Sub", x, builder.node("Mul", turns, divisor), shape=shape)


@rule("Mean")
def _mean(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return machine.op("Div", machine.op("Sum", *call.operands), len(call.operands))
