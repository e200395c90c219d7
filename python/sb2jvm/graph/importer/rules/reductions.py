"""Converts the ONNX operators that work along axes, such as sums, Softmax, ArgMax and TopK."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.reference import softmax_axes
from sb2jvm.graph.importer.rules.elementwise import replace_nan
from sb2jvm.graph.importer.translator import RuleResult, Translator, non_singleton_axes, rule_for, shape_of_axes
from sb2jvm.policy.arrays import Array

_TOP_K_SCORE_FLOOR = float(np.nextafter(np.finfo(np.float32).min, np.float32(0)))
"""TopK raises scores to at least this, as -infinity marks picked entries. TensorFlow overlooks any lower float."""


def reduce_along(translator: Translator, op: str, x: Operand, axes: Sequence[int]) -> Operand:
    """Applies a reduction along the axes, and keeps each of those axes with the length 1."""
    if not axes:
        return x
    return translator.apply_operator(op, x, axes) if op == "ReduceSum" else translator.apply_operator(op, x, axes=axes)


def _reduction_axes(call: NodeCall) -> list[int]:
    if call.op.startswith("Global"):
        return list(range(2, call.input_rank))
    if call.attribute("noop_with_empty_axes") and not call.attribute_or_input("axes", 1):
        return []
    axes = call.attribute_or_input("axes", 1) or range(call.input_rank)
    return [axis % call.input_rank for axis in axes]


@rule_for("ReduceSum", "ReduceMean", "ReduceMax", "GlobalAveragePool", "GlobalMaxPool")
def _import_reduction(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}.get(call.op, call.op)
    kept, builder = non_singleton_axes(call.first_operand.shape), translator.builder
    axes = sorted({kept.index(axis) + 1 for axis in _reduction_axes(call) if axis in kept})
    if not axes:
        return call.first_operand
    x = translator.as_batched_tensor(call.first_operand, shape_of_axes(call.first_operand.shape, kept))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape, 1))
    if op == "ReduceSum":
        return builder.node(op, x, builder.add_int_constant(axes), shape=shape, keepdims=1)
    result = builder.node(op, x, shape=shape, axes=axes, keepdims=1)
    if op == "ReduceMax" and isinstance(call.first_operand, DynamicTensor) and call.first_operand.may_be_nan:
        # ONNX Runtime's ReduceMax ignores NaN, unlike torch. `total - total` is NaN if any input is, and else 0.
        total = builder.node(
            "ReduceSum", builder.node("Tanh", x), builder.add_int_constant(axes), shape=shape, keepdims=1
        )
        return builder.node("Add", result, builder.node("Sub", total, total))
    return result


@rule_for("ReduceMin")
def _import_reduce_min(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    negated = translator.apply_operator(
        "Neg", translator.apply_operator("Cast", call.first_operand, to=TensorProto.FLOAT)
    )
    return translator.apply_operator("Neg", reduce_along(translator, "ReduceMax", negated, _reduction_axes(call)))


@rule_for("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def _import_norm_or_log_sum(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    terms = call.first_operand
    if call.op == "ReduceL1":
        terms = translator.apply_operator("Abs", terms)
    elif call.op != "ReduceLogSum":
        terms = translator.apply_operator("Mul", terms, terms)
    total = reduce_along(translator, "ReduceSum", terms, _reduction_axes(call))
    return translator.apply_operator({"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}.get(call.op, "Identity"), total)


@rule_for("ReduceProd")
def _import_reduce_prod(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    x = call.first_operand
    for axis in _reduction_axes(call):
        factors = [
            translator.apply_operator("Slice", x, [index], [index + 1], [axis]) for index in range(x.shape[axis])
        ]
        x = reduce(lambda a, b: translator.apply_operator("Mul", a, b), factors)
    return x


@rule_for("ReduceLogSumExp", "LogSoftmax")
def _import_log_sum_exp_or_log_softmax(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    axes = softmax_axes(call) if call.op == "LogSoftmax" else _reduction_axes(call)
    largest = reduce_along(translator, "ReduceMax", call.first_operand, axes)
    shifted = translator.apply_operator("Sub", call.first_operand, largest)
    total = translator.apply_operator(
        "Log", reduce_along(translator, "ReduceSum", translator.apply_operator("Exp", shifted), axes)
    )
    return (
        translator.apply_operator("Sub", shifted, total)
        if call.op == "LogSoftmax"
        else translator.apply_operator("Add", largest, total)
    )


@rule_for("Softmax")
def _import_softmax(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    along = softmax_axes(call)
    first, last = along[0], along[-1] + 1
    shape = (
        *call.first_operand.shape[:first],
        math.prod(call.first_operand.shape[first:last]),
        *call.first_operand.shape[last:],
    )
    axes = non_singleton_axes(shape, [first])
    return translator.builder.node(
        "Softmax",
        translator.as_batched_tensor(call.first_operand, shape_of_axes(shape, axes)),
        axis=axes.index(first) + 1,
    )


@rule_for("ArgMax", "ArgMin")
def _import_arg_max_or_min(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    if call.attribute("select_last_index"):
        raise call.unsupported_error("select_last_index")
    axis, builder = call.axis_attribute(0), translator.builder
    axes = non_singleton_axes(call.first_operand.shape, [axis])
    # torch's argmax and argmin both pick a NaN before any number.
    scores = replace_nan(translator, call.first_operand, np.inf if call.op == "ArgMax" else -np.inf)
    x = translator.as_batched_tensor(scores, shape_of_axes(call.first_operand.shape, axes))
    x = builder.node("Neg", x) if call.op == "ArgMin" else x
    shape = tuple(1 if each == axis else call.first_operand.shape[each] for each in axes)
    return builder.to_float(builder.node("ArgMax", x, shape=shape, axis=axes.index(axis) + 1, keepdims=1))


@rule_for("CumSum")
def _import_cumulative_sum(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    """Converts CumSum to log n rounds of additions, each of which adds the partial sums from twice as far back."""
    op, axis = translator.apply_operator, int(call.constant_input(1).item()) % call.input_rank
    length = call.first_operand.shape[axis]

    def slice_axis(of: Operand, start: int, end: int) -> Operand:
        return op("Slice", of, [start], [end], [axis])

    def reverse_if_requested(of: Operand) -> Operand:
        return op("Gather", of, np.arange(length)[::-1], axis=axis) if call.attribute("reverse") else of

    sums = reverse_if_requested(call.first_operand)
    if call.attribute("exclusive"):
        zeros = np.zeros(slice_axis(sums, 0, 1).shape, call.input_dtype)
        sums = op("Concat", zeros, slice_axis(sums, 0, length - 1), axis=axis)
    distance = 1
    while distance < length:
        later = op("Add", slice_axis(sums, distance, length), slice_axis(sums, 0, length - distance))
        sums = op("Concat", slice_axis(sums, 0, distance), later, axis=axis)
        distance *= 2
    return reverse_if_requested(sums)


@rule_for("TopK")
def _import_top_k(translator: Translator, call: NodeCall, results: list[Array]) -> list[RuleResult]:
    """Converts TopK to k rounds of ArgMax, each of which masks out its winner. Of equal numbers, the first wins."""
    op, axis = translator.apply_operator, call.axis_attribute(-1)
    call.require_constant(1)
    # torch sorts NaN as the largest value.
    scores = replace_nan(translator, op("Cast", call.first_operand, to=TensorProto.FLOAT), np.inf)
    if not call.attribute("largest", 1):
        scores = op("Neg", scores)
    scores = op("Max", scores, _TOP_K_SCORE_FLOOR)
    places = np.arange(call.first_operand.shape[axis], dtype=np.int64).reshape(-1, *[1] * (call.input_rank - axis - 1))
    last = call.first_operand.shape[axis] - 1
    if translator.last_of_ties_first:
        scores = op("Gather", scores, np.arange(last, -1, -1), axis=axis)
    best = []
    for _ in range(results[0].shape[axis]):
        best.append(op("ArgMax", scores, axis=axis))
        scores = op("Where", op("Equal", best[-1], places), -np.inf, scores)
    indices = op("Concat", *best, axis=axis)
    if translator.last_of_ties_first:
        indices = op("Sub", last, indices)
    return [op("GatherElements", call.first_operand, indices, axis=axis), indices]
