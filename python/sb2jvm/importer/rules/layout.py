"""Operators that move numbers about."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto

from sb2jvm.graph.chain import lower_layer
from sb2jvm.importer.calls import Call, Operand, Value
from sb2jvm.importer.evaluation import evaluate
from sb2jvm.importer.machine import Machine, Outcome, rule, sizes, squeezed
from sb2jvm.importer.rules.foreign import keep
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array


@rule("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _same_numbers(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    call.constant(1)
    return call.x


@rule("Transpose")
def _transpose(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    axes = squeezed(call.x.shape)
    order = tuple(axes.index(axis) for axis in call.attribute("perm", range(call.rank)[::-1]) if axis in axes)
    if list(order) == sorted(order):
        return call.x
    return lower_layer(layers.Transpose(order), machine.builder, machine.rows(call.x, sizes(call.x.shape, axes)))


@rule("Concat")
def _concat(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    axis = call.axis(0)
    axes = squeezed(results[0].shape, [axis])
    parts = [machine.rows(part, sizes(part.shape, axes)) for part in call.operands if math.prod(part.shape)]
    return machine.builder.concat(parts, axes.index(axis))


@rule("Slice")
def _slice(machine: Machine, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    starts, _ = call.parameter("starts", 1), call.parameter("ends", 2)
    if set(call.parameter("steps", 4, [1])) != {1}:
        return _rearrange(machine, call, results)
    axes = squeezed(call.x.shape)
    x = machine.rows(call.x, sizes(call.x.shape, axes))
    for start, axis in zip(starts, np.mod(call.parameter("axes", 3, range(len(starts))), call.rank), strict=True):
        if axis in axes:
            first = slice(start, None).indices(call.x.shape[axis])[0]
            x = machine.builder.slice(x, first, results[0].shape[axis], axes.index(axis))
    return x


@rule("Split")
def _split(machine: Machine, call: Call, results: list[Array]) -> list[Outcome]:
    call.constant(1)
    axis = call.axis(0)
    ends = np.cumsum([result.shape[axis] for result in results]).tolist()
    return [machine.op("Slice", call.x, [start], [end], [axis]) for start, end in zip([0, *ends], ends, strict=False)]


@rule("Gather")
def _gather(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    (x, indices), axis = call.operands, call.axis(0)
    if isinstance(indices, Value):
        depth, values = np.asarray(x.shape[axis]), np.array([0, 1], np.float32)
        hot = machine.op("OneHot", machine.op("Reshape", indices, [-1]), depth, values)
        table = machine.op("Reshape", x, [math.prod(x.shape[:axis]), x.shape[axis], -1])
        return machine.op("MatMul", hot, machine.op("Cast", table, to=TensorProto.FLOAT))
    axes, picked = squeezed(x.shape, [axis]), indices.ravel() % x.shape[axis]
    rows = machine.rows(x, sizes(x.shape, axes))
    if (np.diff(picked) == 1).all():
        return machine.builder.slice(rows, int(picked[0]), len(picked), axes.index(axis))
    shape = sizes((*x.shape[:axis], len(picked), *x.shape[axis + 1 :]), axes)
    return machine.builder.node("Gather", rows, machine.builder.ints(picked), shape=shape, axis=axes.index(axis) + 1)


@rule("OneHot")
def _one_hot(machine: Machine, call: Call, results: list[Array]) -> Outcome:
    off, on = np.split(call.constant(2), 2)
    axis, depth = call.attribute("axis", -1) % results[0].ndim, int(call.constant(1).item())
    indices = machine.op("Unsqueeze", machine.op("Cast", call.x, to=TensorProto.INT64), [axis])
    indices = machine.op("Where", machine.op("Less", indices, 0), machine.op("Add", indices, depth), indices)
    values = np.arange(depth, dtype=np.int64).reshape(-1, *[1] * (results[0].ndim - axis - 1))
    return machine.op("Where", machine.op("Equal", indices, values), on, off)


@rule("Expand", "Tile", "Pad", "Trilu", "DepthToSpace", "SpaceToDepth", "Resize", "Upsample")
@rule("GatherElements", "GatherND", "ScatterElements", "ScatterND")
def _rearrange(machine: Machine, call: Call, results: list[Array]) -> Outcome | list[Outcome]:
    """Runs the operator on the positions of its numbers, which shows what one Gather must pick."""
    moved = (0, 2) if call.op.startswith("Scatter") else (0,)
    steered = any(isinstance(each, Value) for index, each in enumerate(call.inputs) if index not in moved)
    if steered and not call.op.startswith(("Gather", "Scatter")):
        raise call.unsupported("sizes that depend on the observation")
    if call.attribute("reduction") == "add" and not steered:
        return _scatter_add(machine, call)
    blends = call.op in ("Resize", "Upsample") and call.attribute("mode", "nearest") != "nearest"
    if steered or blends or call.attribute("reduction", "none") != "none":
        return keep(machine, call, results)

    # Position 0 is the filling of Pad and Trilu.
    sources: list[Operand] = [np.asarray(call.parameter("value", 2, 0) if call.op == "Pad" else 0).reshape(1)]
    inputs, start = list(call.inputs), 1
    for index in moved:
        sources.append(source := call.operands[index])
        inputs[index] = np.arange(start, start := start + math.prod(source.shape), dtype=float).reshape(source.shape)
    node = NodeProto(op_type=call.op, output=["positions"])
    node.attribute.extend(each for each in call.node.attribute if each.name != "value")
    if call.op == "Pad":
        inputs[2:3] = [None] if len(inputs) > 2 else []
    positions = evaluate(replace(call, node=node, inputs=inputs))[0].astype(np.int64).ravel()
    if positions.all():
        sources, positions = sources[1:], positions - 1
    joined = machine.builder.concat([machine.rows(source, (math.prod(source.shape),)) for source in sources])
    return lower_layer(layers.Select(positions.tolist()), machine.builder, joined)


def _scatter_add(machine: Machine, call: Call) -> Operand:
    """Each place gathers the updates that go to it, as along the edges of a graph network, and sums them."""
    data, indices, updates = call.operands
    size = math.prod(data.shape)
    axis = {"axis": call.axis(0)} if call.op == "ScatterElements" else {}
    places = machine.op(call.op.replace("Scatter", "Gather"), np.arange(size).reshape(data.shape), indices, **axis)
    targets = np.ravel(np.asarray(places))
    order = np.argsort(targets, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    sources = np.full((size, ranks.max() + 1), len(order))  # Past the updates stands a zero.
    sources[targets[order], ranks] = order
    padded = machine.op("Pad", machine.op("Reshape", updates, [-1]), [0, 1])
    sums = machine.op("ReduceSum", machine.op("Gather", padded, sources), [1])
    return machine.op("Add", data, machine.op("Reshape", sums, list(data.shape)))
