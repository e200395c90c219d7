"""Converts ONNX's gathers and scatters. Indices that depend on the observation are compared with every position."""

import math

import numpy as np
from onnx import TensorProto

from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.rules.fallback import copy_unsupported_node
from sb2jvm.graph.importer.rules.layout import import_as_gather
from sb2jvm.graph.importer.rules.reductions import reduce_along
from sb2jvm.graph.importer.translator import RuleResult, Translator, non_singleton_axes, rule_for, shape_of_axes
from sb2jvm.policy.arrays import Array, Shape

_MAX_COMPARISONS_BEFORE_MATMUL = 1 << 16
"""Past this many index comparisons, a one-hot matrix product is much faster, but it turns infinities into NaN."""
_MAX_COMPARISONS_BEFORE_FALLBACK = 1 << 22
"""Past this many index comparisons, a gather or scatter that cannot be a matrix product is left to ONNX Runtime."""
_OPS_BY_SCATTER_REDUCTION = {
    "add": ("ReduceSum", "Add", 0),
    "max": ("ReduceMax", "Max", -np.inf),
    "min": ("ReduceMin", "Min", np.inf),
}
"""This maps a scatter's reduction to its operator along an axis, its binary operator and its identity element."""


@rule_for("Gather")
def _import_gather(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    (x, indices), axis = call.operands, call.axis_attribute(0)
    if isinstance(indices, DynamicTensor):
        return _gather_rows(
            translator,
            _reshape_to_3d_around_axis(translator, x, axis),
            translator.apply_operator("Reshape", indices, [1, -1, 1]),
        )
    axes, picked = non_singleton_axes(x.shape, [axis]), indices.ravel() % x.shape[axis]
    rows = translator.as_batched_tensor(x, shape_of_axes(x.shape, axes))
    if (np.diff(picked) == 1).all():
        return translator.builder.slice(rows, int(picked[0]), len(picked), axes.index(axis))
    shape = shape_of_axes((*x.shape[:axis], len(picked), *x.shape[axis + 1 :]), axes)
    positions = translator.builder.add_int_constant(picked)
    return translator.builder.node("Gather", rows, positions, shape=shape, axis=axes.index(axis) + 1)


@rule_for("GatherElements")
def _import_gather_elements(
    translator: Translator, call: NodeCall, results: list[Array]
) -> RuleResult | list[RuleResult]:
    (x, indices), axis = call.operands, call.axis_attribute(0)
    if not isinstance(indices, DynamicTensor):
        return import_as_gather(translator, call, results)
    reached = [*indices.shape[:axis], x.shape[axis], *indices.shape[axis + 1 :]]
    table = _reshape_to_3d_around_axis(
        translator, translator.apply_operator("Slice", x, [0] * call.input_rank, reached), axis
    )
    indices = _reshape_indices_to_3d_around_axis(translator, indices, axis)
    if indices.shape[2] == 1:
        return _gather_rows(translator, table, indices)
    if results[0].size * x.shape[axis] > _MAX_COMPARISONS_BEFORE_FALLBACK:
        return copy_unsupported_node(translator, call, results)
    return _gather_with_one_hot_mask(translator, table, indices)


@rule_for("GatherND")
def _import_gather_nd(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    x, indices = call.operands
    if not isinstance(indices, DynamicTensor):
        return import_as_gather(translator, call, results)
    first = call.attribute("batch_dims", 0)
    lengths, batch = x.shape[first : first + indices.shape[-1]], math.prod(x.shape[:first])
    table = translator.apply_operator("Reshape", x, [batch, math.prod(lengths), -1])
    flat_indices = translator.apply_operator("Reshape", _flat_indices(translator, indices, lengths), [batch, -1, 1])
    return _gather_rows(translator, table, flat_indices)


@rule_for("ScatterElements", "ScatterND")
def _import_scatter(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult | list[RuleResult]:
    op, reduction = translator.apply_operator, call.attribute("reduction", "none")
    data, indices, updates = call.operands
    if reduction != "none" and reduction not in _OPS_BY_SCATTER_REDUCTION:
        return copy_unsupported_node(translator, call, results)
    if not math.prod(indices.shape):
        return data
    if not isinstance(indices, DynamicTensor):
        return (
            import_as_gather(translator, call, results)
            if reduction == "none"
            else _reducing_scatter_at_constant_indices(translator, call)
        )
    if call.op == "ScatterND":
        lengths = data.shape[: indices.shape[-1]]
        data = op("Reshape", data, [1, math.prod(lengths), -1])
        indices = op("Reshape", _flat_indices(translator, indices, lengths), [1, -1, 1])
        updates = op("Reshape", updates, [1, indices.shape[1], -1])
    else:
        data, updates = (
            _reshape_to_3d_around_axis(translator, operand, call.axis_attribute(0)) for operand in (data, updates)
        )
        indices = _reshape_indices_to_3d_around_axis(translator, indices, call.axis_attribute(0))
    # ONNX Runtime must run a scatter whose updates cover only part of the data along an axis that is not indexed.
    if data.shape[::2] != updates.shape[::2]:
        return copy_unsupported_node(translator, call, results)
    data = _to_float(translator, data)
    comparisons = results[0].size * indices.shape[1]
    if reduction == "add" and indices.shape[2] == 1 and comparisons > _MAX_COMPARISONS_BEFORE_MATMUL:
        receivers = op("Transpose", _float_one_hot(translator, indices, data.shape[1]), perm=[0, 2, 1])
        return op("Add", data, op("MatMul", receivers, _to_float(translator, updates)))
    if comparisons > _MAX_COMPARISONS_BEFORE_FALLBACK:
        return copy_unsupported_node(translator, call, results)
    return _scatter_with_one_hot_mask(translator, reduction, data, indices, updates)


def _reshape_to_3d_around_axis(translator: Translator, operand: Operand, axis: int) -> Operand:
    """Reshapes the operand to three dimensions: everything before the axis, the axis, and everything after it."""
    return translator.apply_operator("Reshape", operand, [math.prod(operand.shape[:axis]), operand.shape[axis], -1])


def _reshape_indices_to_3d_around_axis(translator: Translator, indices: DynamicTensor, axis: int) -> Operand:
    """Reshapes indices to (before, axis, after). An index that torch repeated for every feature is kept only once."""
    arranged = _reshape_to_3d_around_axis(translator, indices, axis)
    if indices.repeated_axes.issuperset(range(axis + 1, len(indices.shape))):
        return translator.apply_operator("Slice", arranged, [0], [1], [2])
    return arranged


def _to_float(translator: Translator, operand: Operand) -> Operand:
    return translator.apply_operator("Cast", operand, to=TensorProto.FLOAT)


def _resolve_negative_indices(translator: Translator, indices: Operand, lengths: Array) -> Operand:
    """Returns the indices with each negative one, which counts from the end, replaced by its positive equivalent."""
    op, indices = translator.apply_operator, translator.apply_operator("Cast", indices, to=TensorProto.INT64)
    return op("Where", op("Less", indices, 0), op("Add", indices, lengths), indices)


def _flat_indices(translator: Translator, indices: Operand, lengths: Shape) -> Operand:
    """Converts each list of coordinates to one index into the flattened, row-major tensor."""
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))], np.int64)
    terms = translator.apply_operator(
        "Mul", _resolve_negative_indices(translator, indices, np.array(lengths, np.int64)), strides
    )
    return translator.apply_operator("ReduceSum", terms, [-1])


def _boolean_one_hot(translator: Translator, indices: Operand, length: int) -> Operand:
    """Returns a boolean one-hot encoding, along a new last axis, of indices shaped (before, count, after)."""
    indices = _resolve_negative_indices(translator, indices, np.asarray(length, np.int64))
    return translator.apply_operator(
        "Equal", translator.apply_operator("Unsqueeze", indices, [3]), np.arange(length, dtype=np.int64)
    )


def _float_one_hot(translator: Translator, indices: Operand, length: int) -> Operand:
    """One-hot encodes indices shaped (before, count, 1) as floats shaped (before, count, length)."""
    return _to_float(
        translator, translator.apply_operator("Squeeze", _boolean_one_hot(translator, indices, length), [2])
    )


def _gather_with_one_hot_mask(translator: Translator, table: Operand, indices: Operand) -> Operand:
    """Gathers along the middle of three axes by comparing indices. Unlike a one-hot product, it allows infinities."""
    op = translator.apply_operator
    candidates = op("Unsqueeze", op("Transpose", _to_float(translator, table), perm=[0, 2, 1]), [1])
    return op(
        "ReduceSum", op("Where", _boolean_one_hot(translator, indices, table.shape[1]), candidates, 0), [3], keepdims=0
    )


def _gather_rows(translator: Translator, table: Operand, indices: Operand) -> Operand:
    """Gathers whole rows of a table. An embedding or a large table becomes a matrix product with one-hot rows."""
    is_embedding = isinstance(table, np.ndarray) and np.isfinite(table).all()
    if not is_embedding and math.prod(table.shape) * indices.shape[1] <= _MAX_COMPARISONS_BEFORE_MATMUL:
        return _gather_with_one_hot_mask(translator, table, indices)
    return translator.apply_operator(
        "MatMul", _float_one_hot(translator, indices, table.shape[1]), _to_float(translator, table)
    )


def _scatter_with_one_hot_mask(
    translator: Translator, reduction: str, data: Operand, indices: Operand, updates: Operand
) -> Operand:
    """Scatters updates along the middle of three axes, by comparing each index with every position."""
    op, matches = translator.apply_operator, _boolean_one_hot(translator, indices, data.shape[1])

    def reduce_per_position(along: str, offered: Operand, otherwise: float) -> Operand:
        merged = reduce_along(translator, along, op("Where", matches, offered, otherwise), [1])
        return op("Transpose", op("Squeeze", merged, [1]), perm=[0, 2, 1])

    if reduction == "none":  # If several updates have the same index, the last one wins.
        last = reduce_per_position("ReduceMax", np.arange(indices.shape[1], dtype=np.float32).reshape(-1, 1, 1), -1)
        return op("Where", op("Less", last, 0), data, _gather_with_one_hot_mask(translator, updates, last))
    along, combine, neutral = _OPS_BY_SCATTER_REDUCTION[reduction]
    return op(combine, data, reduce_per_position(along, op("Unsqueeze", _to_float(translator, updates), [3]), neutral))


def _reducing_scatter_at_constant_indices(translator: Translator, call: NodeCall) -> Operand:
    """Converts a reducing scatter with constant indices: each position gathers its own updates and reduces them."""
    op, (data, indices, updates) = translator.apply_operator, call.operands
    size = math.prod(data.shape)
    axis = {"axis": call.axis_attribute(0)} if call.op == "ScatterElements" else {}
    indices = np.asarray(indices, np.int64)
    places = op(call.op.replace("Scatter", "Gather"), np.arange(size).reshape(data.shape), indices, **axis)
    targets = np.ravel(np.asarray(places))
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    along, combine, _ = _OPS_BY_SCATTER_REDUCTION[call.attribute("reduction")]

    # Every position must gather equally many updates. The padding is zero for a sum, and else the position's value.
    flat = op("Reshape", data, [-1])
    fillers = np.zeros(1, call.input_dtype) if combine == "Add" else flat
    translator.count_against_limits(size * int(ranks.max() + 1))
    sources = np.tile(len(order) + np.arange(size)[:, None] % fillers.shape[0], ranks.max() + 1)
    sources[targets[order], ranks] = order
    offered = op("Gather", op("Concat", op("Reshape", updates, [-1]), fillers, axis=0), sources)
    return op(combine, flat, op("Reshape", reduce_along(translator, along, offered, [1]), [-1]))
