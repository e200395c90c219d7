"""Operators that work along axes."""

import math
from collections.abc import Sequence
from functools import reduce

from sb2jvm.importer.calls import Call, Operand
from sb2jvm.importer.machine import Machine, Outcome, rule, sizes, squeezed
from sb2jvm.importer.reference import softmax_axes
from sb2jvm.policy.arrays import Array


def reduced(machine: Machine, op: str, x: Operand, axes: Sequence[int]) -> Operand:
    """The axes stay, with length 1."""
    return machine.op(op, x, axes) if op == "ReduceSum" else machine.op(op, x, axes=axes)


def _axes(call: Call) -> list[int]:
    if call.op.startswith("Global"):
        return list(range(2, call.rank))
    if call.attribute("noop_with_empty_axes") and not call.parameter("axes", 1):
        raise call.unsupported("no axes")
    return [axis % call.rank for axis in call.parameter("axes", 1) or range(call.rank)]


@rule("ReduceSum", "ReduceMean", "ReduceMax", "GlobalAveragePool", "GlobalMaxPool")
def _reduce(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    op = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}.get(call.op, call.op)
    kept, builder = squeezed(call.x.shape), machine.builder
    axes = sorted({kept.index(axis) + 1 for axis in _axes(call) if axis in kept})
    if not axes:
        return call.x
    x = machine.rows(call.x, sizes(call.x.shape, kept))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape, 1))
    if op == "ReduceSum":
        return builder.node(op, x, builder.ints(axes), shape=shape, keepdims=1)
    return builder.node(op, x, shape=shape, axes=axes, keepdims=1)


@rule("ReduceMin")
def _reduce_min(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    return machine.op("Neg", reduced(machine, "ReduceMax", machine.op("Neg", call.x), _axes(call)))


@rule("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def _norm(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    terms = call.x
    if call.op != "ReduceLogSum":
        terms = machine.op("Abs", terms) if call.op == "ReduceL1" else machine.op("Mul", terms, terms)
    total = reduced(machine, "ReduceSum", terms, _axes(call))
    return machine.op({"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}.get(call.op, "Identity"), total)


@rule("ReduceProd")
def _product(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    x = call.x
    for axis in _axes(call):
        factors = [machine.op("Slice", x, [index], [index + 1], [axis]) for index in range(x.shape[axis])]
        x = reduce(lambda a, b: machine.op("Mul", a, b), factors)
    return x


@rule("ReduceLogSumExp", "LogSoftmax")
def _log_sum_exp(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    axes = softmax_axes(call) if call.op == "LogSoftmax" else _axes(call)
    largest = reduced(machine, "ReduceMax", call.x, axes)
    shifted = machine.op("Sub", call.x, largest)
    total = machine.op("Log", reduced(machine, "ReduceSum", machine.op("Exp", shifted), axes))
    return machine.op("Sub", shifted, total) if call.op == "LogSoftmax" else machine.op("Add", largest, total)


@rule("Softmax")
def _softmax(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    along = softmax_axes(call)
    first, last = along[0], along[-1] + 1
    shape = (*call.x.shape[:first], math.prod(call.x.shape[first:last]), *call.x.shape[last:])
    axes = squeezed(shape, [first])
    return machine.builder.node("Softmax", machine.rows(call.x, sizes(shape, axes)), axis=axes.index(first) + 1)


@rule("ArgMax", "ArgMin")
def _arg_max(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    if call.attribute("select_last_index"):
        raise call.unsupported("select_last_index")
    axis, builder = call.axis(0), machine.builder
    axes = squeezed(call.x.shape, [axis])
    x = machine.rows(call.x, sizes(call.x.shape, axes))
    x = builder.node("Neg", x) if call.op == "ArgMin" else x
    shape = tuple(1 if each == axis else call.x.shape[each] for each in axes)
    return builder.to_float(builder.node("ArgMax", x, shape=shape, axis=axes.index(axis) + 1, keepdims=1))
