"""Normalising layers, as they work outside training."""

from collections.abc import Sequence

from sb2jvm.importer.calls import Call, Operand
from sb2jvm.importer.machine import Machine, Outcome, rule
from sb2jvm.importer.rules.reductions import reduced
from sb2jvm.policy.arrays import Array


def _by_channel(machine: Machine, call: Call) -> list[Operand]:
    return [machine.op("Reshape", operand, [-1, *[1] * (call.rank - 2)]) for operand in call.operands[1:]]


def _deviation(machine: Machine, call: Call, variance: Operand) -> Operand:
    return machine.op("Sqrt", machine.op("Add", variance, call.attribute("epsilon", 1e-5)))


def _standardized(machine: Machine, call: Call, axes: Sequence[int], gain: Operand, bias: Operand | None) -> Operand:
    centred = machine.op("Sub", call.x, reduced(machine, "ReduceMean", call.x, axes))
    variance = reduced(machine, "ReduceMean", machine.op("Mul", centred, centred), axes)
    scaled = machine.op("Mul", machine.op("Div", centred, _deviation(machine, call, variance)), gain)
    return scaled if bias is None else machine.op("Add", scaled, bias)


@rule("BatchNormalization")
def _batch(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    gain, bias, mean, variance = _by_channel(machine, call)
    scale = machine.op("Div", gain, _deviation(machine, call, variance))
    return machine.op("Add", machine.op("Mul", machine.op("Sub", call.x, mean), scale), bias)


@rule("InstanceNormalization")
def _instance(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    gain, bias = _by_channel(machine, call)
    return _standardized(machine, call, list(range(2, call.rank)), gain, bias)


@rule("LayerNormalization")
def _layer(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return _standardized(machine, call, list(range(call.axis(-1), call.rank)), call.operands[1], call.optional(2))
