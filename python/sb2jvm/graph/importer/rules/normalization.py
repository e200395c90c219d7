"""Converts batch, instance and layer normalisation, as they work at inference time."""

from collections.abc import Sequence

from sb2jvm.graph.importer.calls import Call, Operand
from sb2jvm.graph.importer.rules.reductions import reduce_along
from sb2jvm.graph.importer.translator import RuleResult, Translator, rule_for
from sb2jvm.policy.arrays import Array


def _per_channel_parameters(translator: Translator, call: Call) -> list[Operand]:
    return [translator.op("Reshape", operand, [-1, *[1] * (call.rank - 2)]) for operand in call.operands[1:]]


def _std_from_variance(translator: Translator, call: Call, variance: Operand) -> Operand:
    return translator.op("Sqrt", translator.op("Add", variance, call.attribute("epsilon", 1e-5)))


def _normalize_along_axes(
    translator: Translator, call: Call, axes: Sequence[int], gain: Operand, bias: Operand | None
) -> Operand:
    centred = translator.op("Sub", call.x, reduce_along(translator, "ReduceMean", call.x, axes))
    variance = reduce_along(translator, "ReduceMean", translator.op("Mul", centred, centred), axes)
    scaled = translator.op("Mul", translator.op("Div", centred, _std_from_variance(translator, call, variance)), gain)
    return scaled if bias is None else translator.op("Add", scaled, bias)


@rule_for("BatchNormalization")
def _import_batch_normalization(translator: Translator, call: Call, results: list[Array]) -> RuleResult:
    gain, bias, mean, variance = _per_channel_parameters(translator, call)
    scale = translator.op("Div", gain, _std_from_variance(translator, call, variance))
    return translator.op("Add", translator.op("Mul", translator.op("Sub", call.x, mean), scale), bias)


@rule_for("InstanceNormalization")
def _import_instance_normalization(translator: Translator, call: Call, results: list[Array]) -> RuleResult:
    gain, bias = _per_channel_parameters(translator, call)
    return _normalize_along_axes(translator, call, list(range(2, call.rank)), gain, bias)


@rule_for("LayerNormalization")
def _import_layer_normalization(translator: Translator, call: Call, results: list[Array]) -> RuleResult:
    return _normalize_along_axes(
        translator, call, list(range(call.axis_attribute(-1), call.rank)), call.operands[1], call.optional_input(2)
    )
