"""Gathers and scatters.

The operator set gathers only by constant indices. Where the indices depend on the observation, each is compared with
every place that it could name.
"""

import math

import numpy as np
from onnx import TensorProto

from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.rules.foreign import keep
from sb2jvm.graph.importer.rules.layout import rearrange
from sb2jvm.graph.importer.rules.reductions import reduced
from sb2jvm.graph.importer.translator import Outcome, Translator, rule, sizes, squeezed
from sb2jvm.policy.arrays import Array, Shape

_FEW_COMPARISONS = 1 << 16
"""Past this many comparisons for one row, a product with one-hot rows is much faster, but makes infinities NaN."""
_MOST_COMPARISONS = 1 << 22
"""Past this many comparisons, a gather or scatter that cannot be a product is left to ONNX Runtime."""
_REDUCTIONS = {
    "add": ("ReduceSum", "Add", 0),
    "max": ("ReduceMax", "Max", -np.inf),
    "min": ("ReduceMin", "Min", np.inf),
}
"""A scatter's reduction: the operator along an axis, the one for two operands, and the number that changes nothing."""


@rule("Gather")
def _gather(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    (x, indices), axis = call.operands, call.axis(0)
    if isinstance(indices, Value):
        return _look_up(translator, _in_three_axes(translator, x, axis), translator.op("Reshape", indices, [1, -1, 1]))
    axes, picked = squeezed(x.shape, [axis]), indices.ravel() % x.shape[axis]
    rows = translator.rows(x, sizes(x.shape, axes))
    if (np.diff(picked) == 1).all():
        return translator.builder.slice(rows, int(picked[0]), len(picked), axes.index(axis))
    shape = sizes((*x.shape[:axis], len(picked), *x.shape[axis + 1 :]), axes)
    return translator.builder.node(
        "Gather", rows, translator.builder.ints(picked), shape=shape, axis=axes.index(axis) + 1
    )


@rule("GatherElements")
def _gather_elements(translator: Translator, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    (x, indices), axis = call.operands, call.axis(0)
    if not isinstance(indices, Value):
        return rearrange(translator, call, results)
    reached = [*indices.shape[:axis], x.shape[axis], *indices.shape[axis + 1 :]]
    table = _in_three_axes(translator, translator.op("Slice", x, [0] * call.rank, reached), axis)
    indices = _indices_in_three_axes(translator, indices, axis)
    if indices.shape[2] == 1:
        return _look_up(translator, table, indices)
    if results[0].size * x.shape[axis] > _MOST_COMPARISONS:
        return keep(translator, call, results)
    return _pick(translator, table, indices)


@rule("GatherND")
def _gather_nd(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    x, indices = call.operands
    if not isinstance(indices, Value):
        return rearrange(translator, call, results)
    first = call.attribute("batch_dims", 0)
    lengths, batch = x.shape[first : first + indices.shape[-1]], math.prod(x.shape[:first])
    table = translator.op("Reshape", x, [batch, math.prod(lengths), -1])
    return _look_up(
        translator, table, translator.op("Reshape", _flat_indices(translator, indices, lengths), [batch, -1, 1])
    )


@rule("ScatterElements", "ScatterND")
def _scatter(translator: Translator, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    op, reduction = translator.op, call.attribute("reduction", "none")
    data, indices, updates = call.operands
    if reduction != "none" and reduction not in _REDUCTIONS:
        return keep(translator, call, results)
    if not math.prod(indices.shape):
        return data
    if not isinstance(indices, Value):
        return rearrange(translator, call, results) if reduction == "none" else _reduce_at_places(translator, call)
    if call.op == "ScatterND":
        lengths = data.shape[: indices.shape[-1]]
        data = op("Reshape", data, [1, math.prod(lengths), -1])
        indices = op("Reshape", _flat_indices(translator, indices, lengths), [1, -1, 1])
        updates = op("Reshape", updates, [1, indices.shape[1], -1])
    else:
        data, updates = (_in_three_axes(translator, operand, call.axis(0)) for operand in (data, updates))
        indices = _indices_in_three_axes(translator, indices, call.axis(0))
    if data.shape[::2] != updates.shape[::2]:  # The updates reach only a part of the other axes.
        return keep(translator, call, results)
    data = _floats(translator, data)
    comparisons = results[0].size * indices.shape[1]
    if reduction == "add" and indices.shape[2] == 1 and comparisons > _FEW_COMPARISONS:
        receivers = op("Transpose", _one_hot(translator, indices, data.shape[1]), perm=[0, 2, 1])
        return op("Add", data, op("MatMul", receivers, _floats(translator, updates)))
    if comparisons > _MOST_COMPARISONS:
        return keep(translator, call, results)
    return _scatter_by_comparing(translator, reduction, data, indices, updates)


def _in_three_axes(translator: Translator, operand: Operand, axis: int) -> Operand:
    """The operand in three dimensions: all before the axis, the axis, and all after it."""
    return translator.op("Reshape", operand, [math.prod(operand.shape[:axis]), operand.shape[axis], -1])


def _indices_in_three_axes(translator: Translator, indices: Value, axis: int) -> Operand:
    """The indices in three dimensions. Where torch repeated each for a whole vector of features, one copy remains."""
    arranged = _in_three_axes(translator, indices, axis)
    if indices.repeated_axes.issuperset(range(axis + 1, len(indices.shape))):
        return translator.op("Slice", arranged, [0], [1], [2])
    return arranged


def _floats(translator: Translator, operand: Operand) -> Operand:
    return translator.op("Cast", operand, to=TensorProto.FLOAT)


def _from_start(translator: Translator, indices: Operand, lengths: Array) -> Operand:
    """The indices counted from the start, since a negative one counts from the end."""
    op, indices = translator.op, translator.op("Cast", indices, to=TensorProto.INT64)
    return op("Where", op("Less", indices, 0), op("Add", indices, lengths), indices)


def _flat_indices(translator: Translator, indices: Operand, lengths: Shape) -> Operand:
    """One row-major index for each list of coordinates."""
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))], np.int64)
    terms = translator.op("Mul", _from_start(translator, indices, np.array(lengths, np.int64)), strides)
    return translator.op("ReduceSum", terms, [-1])


def _matches(translator: Translator, indices: Operand, length: int) -> Operand:
    """Whether each index names each place, along a new last axis. The indices are shaped (before, count, after)."""
    indices = _from_start(translator, indices, np.asarray(length, np.int64))
    return translator.op("Equal", translator.op("Unsqueeze", indices, [3]), np.arange(length, dtype=np.int64))


def _one_hot(translator: Translator, indices: Operand, length: int) -> Operand:
    """Encodes indices shaped (before, count, 1) as floats shaped (before, count, length)."""
    return _floats(translator, translator.op("Squeeze", _matches(translator, indices, length), [2]))


def _pick(translator: Translator, table: Operand, indices: Operand) -> Operand:
    """Gathers along the middle of three axes. Unlike a product, this is exact beside an infinite entry."""
    op = translator.op
    candidates = op("Unsqueeze", op("Transpose", _floats(translator, table), perm=[0, 2, 1]), [1])
    return op("ReduceSum", op("Where", _matches(translator, indices, table.shape[1]), candidates, 0), [3], keepdims=0)


def _look_up(translator: Translator, table: Operand, indices: Operand) -> Operand:
    """Gathers whole rows of the table. An embedding or a large table becomes a product with one-hot rows."""
    is_embedding = isinstance(table, np.ndarray) and np.isfinite(table).all()
    if not is_embedding and math.prod(table.shape) * indices.shape[1] <= _FEW_COMPARISONS:
        return _pick(translator, table, indices)
    return translator.op("MatMul", _one_hot(translator, indices, table.shape[1]), _floats(translator, table))


def _scatter_by_comparing(
    translator: Translator, reduction: str, data: Operand, indices: Operand, updates: Operand
) -> Operand:
    """Scatters along the middle of three axes."""
    op, matches = translator.op, _matches(translator, indices, data.shape[1])

    def at_each_place(along: str, offered: Operand, otherwise: float) -> Operand:
        merged = reduced(translator, along, op("Where", matches, offered, otherwise), [1])
        return op("Transpose", op("Squeeze", merged, [1]), perm=[0, 2, 1])

    if reduction == "none":  # Of several updates for one place, the last wins.
        last = at_each_place("ReduceMax", np.arange(indices.shape[1], dtype=np.float32).reshape(-1, 1, 1), -1)
        return op("Where", op("Less", last, 0), data, _pick(translator, updates, last))
    along, combine, neutral = _REDUCTIONS[reduction]
    return op(combine, data, at_each_place(along, op("Unsqueeze", _floats(translator, updates), [3]), neutral))


def _reduce_at_places(translator: Translator, call: Call) -> Operand:
    """Lowers a reducing scatter with constant indices: each place gathers its own updates, and reduces them."""
    op, (data, indices, updates) = translator.op, call.operands
    size = math.prod(data.shape)
    axis = {"axis": call.axis(0)} if call.op == "ScatterElements" else {}
    indices = np.asarray(indices, np.int64)
    places = op(call.op.replace("Scatter", "Gather"), np.arange(size).reshape(data.shape), indices, **axis)
    targets = np.ravel(np.asarray(places))
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    along, combine, _ = _REDUCTIONS[call.attribute("reduction")]

    # Places with fewer updates than the busiest fill up with a zero in a sum, and else with their own value.
    flat = op("Reshape", data, [-1])
    fillers = np.zeros(1, call.dtype) if combine == "Add" else flat
    translator.count(size * int(ranks.max() + 1))
    sources = np.tile(len(order) + np.arange(size)[:, None] % fillers.shape[0], ranks.max() + 1)
    sources[targets[order], ranks] = order
    offered = op("Gather", op("Concat", op("Reshape", updates, [-1]), fillers, axis=0), sources)
    return op(combine, flat, op("Reshape", reduced(translator, along, offered, [1]), [-1]))
