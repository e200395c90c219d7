"""Converts batch, instance and layer normalisation, as they work at inference time."""

from collections.abc import Sequence

from sb2jvm.graph.importer.calls import NodeCall, Operand
from sb2jvm.graph.importer.rules.reductions import reduce_along
from sb2jvm.graph.importer.translator import RuleResult, Translator, rule_for
from sb2jvm.policy.arrays import Array


def _per_channel_parameters(translator: Translator, call: NodeCall) -> list[Operand]:
    return [
        translator.apply_operator("Reshape", operand, [-1, *[1] * (call.input_rank - 2)])
        for operand in call.operands[1:]
    ]


def _std_from_variance(translator: Translator, call: NodeCall, variance: Operand) -> Operand:
    return translator.apply_operator(
        "Sqrt", translator.apply_operator("Add", variance, call.attribute("epsilon", 1e-5))
    )


def _normalize_along_axes(
    translator: Translator, call: NodeCall, axes: Sequence[int], gain: Operand, bias: Operand | None
) -> Operand:
    centred = translator.apply_operator(
        "Sub", call.first_operand, reduce_along(translator, "ReduceMean", call.first_operand, axes)
    )
    variance = reduce_along(translator, "ReduceMean", translator.apply_operator("Mul", centred, centred), axes)
    scaled = translator.apply_operator(
        "Mul", translator.apply_operator("Div", centred, _std_from_variance(translator, call, variance)), gain
    )
    return scaled if bias is None else translator.apply_operator("Add", scaled, bias)


@rule_for("BatchNormalization")
def _import_batch_normalization(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    gain, bias, mean, variance = _per_channel_parameters(translator, call)
    scale = translator.apply_operator("Div", gain, _std_from_variance(translator, call, variance))
    return translator.apply_operator(
        "Add", translator.apply_operator("Mul", translator.apply_operator("Sub", call.first_operand, mean), scale), bias
    )


@rule_for("InstanceNormalization")
def _import_instance_normalization(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    gain, bias = _per_channel_parameters(translator, call)
    return _normalize_along_axes(translator, call, list(range(2, call.input_rank)), gain, bias)


@rule_for("LayerNormalization")
def _import_layer_normalization(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return _normalize_along_axes(
        translator,
        call,
        list(range(call.axis_attribute(-1), call.input_rank)),
        call.operands[1],
        call.optional_input(2),
    )
