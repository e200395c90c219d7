"""Normalising layers, as they work outside training."""

from collections.abc import Sequence

from sb2jvm.graph.importer.calls import Call, Operand
from sb2jvm.graph.importer.rules.reductions import reduced
from sb2jvm.graph.importer.translator import Outcome, Translator, rule
from sb2jvm.policy.arrays import Array


def _by_channel(translator: Translator, call: Call) -> list[Operand]:
    return [translator.op("Reshape", operand, [-1, *[1] * (call.rank - 2)]) for operand in call.operands[1:]]


def _deviation(translator: Translator, call: Call, variance: Operand) -> Operand:
    return translator.op("Sqrt", translator.op("Add", variance, call.attribute("epsilon", 1e-5)))


def _standardized(
    translator: Translator, call: Call, axes: Sequence[int], gain: Operand, bias: Operand | None
) -> Operand:
    centred = translator.op("Sub", call.x, reduced(translator, "ReduceMean", call.x, axes))
    variance = reduced(translator, "ReduceMean", translator.op("Mul", centred, centred), axes)
    scaled = translator.op("Mul", translator.op("Div", centred, _deviation(translator, call, variance)), gain)
    return scaled if bias is None else translator.op("Add", scaled, bias)


@rule("BatchNormalization")
def _batch(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    gain, bias, mean, variance = _by_channel(translator, call)
    scale = translator.op("Div", gain, _deviation(translator, call, variance))
    return translator.op("Add", translator.op("Mul", translator.op("Sub", call.x, mean), scale), bias)


@rule("InstanceNormalization")
def _instance(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    gain, bias = _by_channel(translator, call)
    return _standardized(translator, call, list(range(2, call.rank)), gain, bias)


@rule("LayerNormalization")
def _layer(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return _standardized(translator, call, list(range(call.axis(-1), call.rank)), call.operands[1], call.optional(2))
