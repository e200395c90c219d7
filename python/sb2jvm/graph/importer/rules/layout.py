"""Operators that move numbers about."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.evaluation import evaluate
from sb2jvm.graph.importer.translator import Outcome, Translator, rule, sizes, squeezed
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array


@rule("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _same_numbers(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    call.require_constant(1)
    return call.x


@rule("Transpose")
def _transpose(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    axes = squeezed(call.x.shape)
    order = tuple(axes.index(axis) for axis in call.attribute("perm", range(call.rank)[::-1]) if axis in axes)
    if list(order) == sorted(order):
        return call.x
    return lower_layer(layers.Transpose(order), translator.builder, translator.rows(call.x, sizes(call.x.shape, axes)))


@rule("Concat")
def _concat(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    axis = call.axis(0)
    axes = squeezed(results[0].shape, [axis])
    parts = [translator.rows(part, sizes(part.shape, axes)) for part in call.operands if math.prod(part.shape)]
    return translator.builder.concat(parts, axes.index(axis))


@rule("Slice")
def _slice(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    starts = call.parameter("starts", 1)
    call.require_constant(2)
    if set(call.parameter("steps", 4, [1])) != {1}:
        return rearrange(translator, call, results)
    axes = squeezed(call.x.shape)
    x = translator.rows(call.x, sizes(call.x.shape, axes))
    for start, axis in zip(starts, np.mod(call.parameter("axes", 3, range(len(starts))), call.rank), strict=True):
        if axis in axes:
            first = slice(start, None).indices(call.x.shape[axis])[0]
            x = translator.builder.slice(x, first, results[0].shape[axis], axes.index(axis))
    return x


@rule("Split")
def _split(translator: Translator, call: Call, results: list[Array]) -> list[Outcome]:
    call.require_constant(1)
    axis = call.axis(0)
    ends = np.cumsum([result.shape[axis] for result in results]).tolist()
    return [
        translator.op("Slice", call.x, [start], [end], [axis]) for start, end in zip([0, *ends], ends, strict=False)
    ]


@rule("OneHot")
def _one_hot(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    off, on = np.split(call.constant(2), 2)
    axis, depth = call.attribute("axis", -1) % results[0].ndim, int(call.constant(1).item())
    indices = translator.op("Unsqueeze", translator.op("Cast", call.x, to=TensorProto.INT64), [axis])
    indices = translator.op("Where", translator.op("Less", indices, 0), translator.op("Add", indices, depth), indices)
    values = np.arange(depth, dtype=np.int64).reshape(-1, *[1] * (results[0].ndim - axis - 1))
    return translator.op("Where", translator.op("Equal", indices, values), on, off)


@rule("Expand")
def _expand(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    source_shape = (1,) * (results[0].ndim - call.rank) + call.x.shape
    repeated_axes = frozenset(axis for axis, size in enumerate(source_shape) if size == 1)
    return Value(rearrange(translator, call, results), results[0], repeated_axes=repeated_axes)


@rule("Tile", "Pad", "Trilu", "DepthToSpace", "SpaceToDepth")
def rearrange(translator: Translator, call: Call, results: list[Array]) -> Tensor:
    """Runs the operator on the positions of its numbers, which shows what one Gather must pick."""
    moved = (0, 2) if call.op.startswith("Scatter") else (0,)
    if any(isinstance(each, Value) for index, each in enumerate(call.inputs) if index not in moved):
        raise call.unsupported("sizes that depend on the observation")

    # Position 0 stands for the number that Pad and Trilu fill in.
    sources: list[Operand] = [np.asarray(call.parameter("value", 2, 0) if call.op == "Pad" else 0).reshape(1)]
    inputs, start = list(call.inputs), 1
    for index in moved:
        source = call.operands[index]
        end = start + math.prod(source.shape)
        sources.append(source)
        inputs[index], start = np.arange(start, end, dtype=float).reshape(source.shape), end
    node = NodeProto(op_type=call.op, output=["positions"])
    node.attribute.extend(each for each in call.node.attribute if each.name != "value")
    if call.op == "Pad":
        inputs[2:3] = [None] if len(inputs) > 2 else []
    positions = evaluate(replace(call, node=node, inputs=inputs))[0].astype(np.int64).ravel()
    if positions.all():
        sources, positions = sources[1:], positions - 1
    joined = translator.builder.concat(
        [translator.rows(each, (size,)) for each in sources if (size := math.prod(each.shape))]
    )
    return lower_layer(layers.Select(positions.tolist()), translator.builder, joined)
