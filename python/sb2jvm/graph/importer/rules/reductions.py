"""Operators that work along axes."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.reference import softmax_axes
from sb2jvm.graph.importer.rules.elementwise import without_nan
from sb2jvm.graph.importer.translator import Outcome, Translator, rule, sizes, squeezed
from sb2jvm.policy.arrays import Array

_LOWEST_SCORE = float(np.nextafter(np.finfo(np.float32).min, np.float32(0)))
"""TopK raises scores to this, since -infinity marks those that it has taken. TensorFlow overlooks any lower float."""


def reduced(translator: Translator, op: str, x: Operand, axes: Sequence[int]) -> Operand:
    """Applies a reduction along the axes, which keep the length 1."""
    if not axes:
        return x
    return translator.op(op, x, axes) if op == "ReduceSum" else translator.op(op, x, axes=axes)


def _axes(call: Call) -> list[int]:
    if call.op.startswith("Global"):
        return list(range(2, call.rank))
    if call.attribute("noop_with_empty_axes") and not call.parameter("axes", 1):
        return []
    return [axis % call.rank for axis in call.parameter("axes", 1) or range(call.rank)]


@rule("ReduceSum", "ReduceMean", "ReduceMax", "GlobalAveragePool", "GlobalMaxPool")
def _reduce(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}.get(call.op, call.op)
    kept, builder = squeezed(call.x.shape), translator.builder
    axes = sorted({kept.index(axis) + 1 for axis in _axes(call) if axis in kept})
    if not axes:
        return call.x
    x = translator.rows(call.x, sizes(call.x.shape, kept))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape, 1))
    if op == "ReduceSum":
        return builder.node(op, x, builder.ints(axes), shape=shape, keepdims=1)
    result = builder.node(op, x, shape=shape, axes=axes, keepdims=1)
    if op == "ReduceMax" and isinstance(call.x, Value) and call.x.may_be_nan:
        # ONNX Runtime's maximum passes over a NaN, and torch's does not. This adds it back, or else adds 0.
        total = builder.node("ReduceSum", builder.node("Tanh", x), builder.ints(axes), shape=shape, keepdims=1)
        return builder.node("Add", result, builder.node("Sub", total, total))
    return result


@rule("ReduceMin")
def _reduce_min(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    negated = translator.op("Neg", translator.op("Cast", call.x, to=TensorProto.FLOAT))
    return translator.op("Neg", reduced(translator, "ReduceMax", negated, _axes(call)))


@rule("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def _norm(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    terms = call.x
    if call.op != "ReduceLogSum":
        terms = translator.op("Abs", terms) if call.op == "ReduceL1" else translator.op("Mul", terms, terms)
    total = reduced(translator, "ReduceSum", terms, _axes(call))
    return translator.op({"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}.get(call.op, "Identity"), total)


@rule("ReduceProd")
def _product(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    x = call.x
    for axis in _axes(call):
        factors = [translator.op("Slice", x, [index], [index + 1], [axis]) for index in range(x.shape[axis])]
        x = reduce(lambda a, b: translator.op("Mul", a, b), factors)
    return x


@rule("ReduceLogSumExp", "LogSoftmax")
def _log_sum_exp(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    axes = softmax_axes(call) if call.op == "LogSoftmax" else _axes(call)
    largest = reduced(translator, "ReduceMax", call.x, axes)
    shifted = translator.op("Sub", call.x, largest)
    total = translator.op("Log", reduced(translator, "ReduceSum", translator.op("Exp", shifted), axes))
    return translator.op("Sub", shifted, total) if call.op == "LogSoftmax" else translator.op("Add", largest, total)


@rule("Softmax")
def _softmax(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    along = softmax_axes(call)
    first, last = along[0], along[-1] + 1
    shape = (*call.x.shape[:first], math.prod(call.x.shape[first:last]), *call.x.shape[last:])
    axes = squeezed(shape, [first])
    return translator.builder.node("Softmax", translator.rows(call.x, sizes(shape, axes)), axis=axes.index(first) + 1)


@rule("ArgMax", "ArgMin")
def _arg_max(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    if call.attribute("select_last_index"):
        raise call.unsupported("select_last_index")
    axis, builder = call.axis(0), translator.builder
    axes = squeezed(call.x.shape, [axis])
    scores = without_nan(translator, call.x, np.inf if call.op == "ArgMax" else -np.inf)  # In torch, a NaN wins.
    x = translator.rows(scores, sizes(call.x.shape, axes))
    x = builder.node("Neg", x) if call.op == "ArgMin" else x
    shape = tuple(1 if each == axis else call.x.shape[each] for each in axes)
    return builder.to_float(builder.node("ArgMax", x, shape=shape, axis=axes.index(axis) + 1, keepdims=1))


@rule("CumSum")
def _cumulative_sum(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    """Each round adds the sums from twice as far back, so n numbers take log n rounds."""
    op, axis = translator.op, int(call.constant(1).item()) % call.rank
    length = call.x.shape[axis]

    def stretch(of: Operand, start: int, end: int) -> Operand:
        return op("Slice", of, [start], [end], [axis])

    def in_order(of: Operand) -> Operand:
        return op("Gather", of, np.arange(length)[::-1], axis=axis) if call.attribute("reverse") else of

    sums = in_order(call.x)
    if call.attribute("exclusive"):
        zeros = np.zeros(stretch(sums, 0, 1).shape, call.dtype)
        sums = op("Concat", zeros, stretch(sums, 0, length - 1), axis=axis)
    distance = 1
    while distance < length:
        later = op("Add", stretch(sums, distance, length), stretch(sums, 0, length - distance))
        sums = op("Concat", stretch(sums, 0, distance), later, axis=axis)
        distance *= 2
    return in_order(sums)


@rule("TopK")
def _top_k(translator: Translator, call: Call, results: list[Array]) -> list[Outcome]:
    """Takes the best number and strikes it out, k times. The first of equal numbers comes first."""
    op, axis = translator.op, call.axis(-1)
    call.require_constant(1)
    scores = without_nan(translator, op("Cast", call.x, to=TensorProto.FLOAT), np.inf)  # torch sorts a NaN last.
    if not call.attribute("largest", 1):
        scores = op("Neg", scores)
    scores = op("Max", scores, _LOWEST_SCORE)
    places = np.arange(call.x.shape[axis], dtype=np.int64).reshape(-1, *[1] * (call.rank - axis - 1))
    last = call.x.shape[axis] - 1
    if translator.last_of_ties_first:
        scores = op("Gather", scores, np.arange(last, -1, -1), axis=axis)
    best = []
    for _ in range(results[0].shape[axis]):
        best.append(op("ArgMax", scores, axis=axis))
        scores = op("Where", op("Equal", best[-1], places), -np.inf, scores)
    indices = op("Concat", *best, axis=axis)
    if translator.last_of_ties_first:
        indices = op("Sub", last, indices)
    return [op("GatherElements", call.x, indices, axis=axis), indices]
