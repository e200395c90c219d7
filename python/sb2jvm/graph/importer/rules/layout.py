"""Converts the ONNX operators that rearrange a tensor's numbers, such as Reshape, Transpose, Slice and Pad."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from onnx import NodeProto, TensorProto

from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.evaluation import run_node_on_examples
from sb2jvm.graph.importer.translator import RuleResult, Translator, non_singleton_axes, rule_for, shape_of_axes
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array


@rule_for("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _import_as_identity(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    call.require_constant(1)
    return call.first_operand


@rule_for("Transpose")
def _import_transpose(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    axes = non_singleton_axes(call.first_operand.shape)
    order = tuple(axes.index(axis) for axis in call.attribute("perm", range(call.input_rank)[::-1]) if axis in axes)
    if list(order) == sorted(order):
        return call.first_operand
    return lower_layer(
        layers.Transpose(order),
        translator.builder,
        translator.as_batched_tensor(call.first_operand, shape_of_axes(call.first_operand.shape, axes)),
    )


@rule_for("Concat")
def _import_concat(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    axis = call.axis_attribute(0)
    axes = non_singleton_axes(results[0].shape, [axis])
    parts = [
        translator.as_batched_tensor(part, shape_of_axes(part.shape, axes))
        for part in call.operands
        if math.prod(part.shape)
    ]
    return translator.builder.concat(parts, axes.index(axis))


@rule_for("Slice")
def _import_slice(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    starts = call.attribute_or_input("starts", 1)
    call.require_constant(2)
    if set(call.attribute_or_input("steps", 4, [1])) != {1}:
        return import_as_gather(translator, call, results)
    axes = non_singleton_axes(call.first_operand.shape)
    x = translator.as_batched_tensor(call.first_operand, shape_of_axes(call.first_operand.shape, axes))
    for start, axis in zip(
        starts, np.mod(call.attribute_or_input("axes", 3, range(len(starts))), call.input_rank), strict=True
    ):
        if axis in axes:
            first = slice(start, None).indices(call.first_operand.shape[axis])[0]
            x = translator.builder.slice(x, first, results[0].shape[axis], axes.index(axis))
    return x


@rule_for("Split")
def _import_split(translator: Translator, call: NodeCall, results: list[Array]) -> list[RuleResult]:
    call.require_constant(1)
    axis = call.axis_attribute(0)
    ends = np.cumsum([result.shape[axis] for result in results]).tolist()
    return [
        translator.apply_operator("Slice", call.first_operand, [start], [end], [axis])
        for start, end in pairwise([0, *ends])
    ]


@rule_for("OneHot")
def _import_one_hot(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    off, on = np.split(call.constant_input(2), 2)
    axis, depth = call.attribute("axis", -1) % results[0].ndim, int(call.constant_input(1).item())
    indices = translator.apply_operator(
        "Unsqueeze", translator.apply_operator("Cast", call.first_operand, to=TensorProto.INT64), [axis]
    )
    indices = translator.apply_operator(
        "Where",
        translator.apply_operator("Less", indices, 0),
        translator.apply_operator("Add", indices, depth),
        indices,
    )
    values = np.arange(depth, dtype=np.int64).reshape(-1, *[1] * (results[0].ndim - axis - 1))
    return translator.apply_operator("Where", translator.apply_operator("Equal", indices, values), on, off)


@rule_for("Expand")
def _import_expand(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    source_shape = (1,) * (results[0].ndim - call.input_rank) + call.first_operand.shape
    repeated_axes = frozenset(axis for axis, size in enumerate(source_shape) if size == 1)
    return DynamicTensor(import_as_gather(translator, call, results), results[0], repeated_axes=repeated_axes)


@rule_for("Tile", "Pad", "Trilu", "DepthToSpace", "SpaceToDepth")
def import_as_gather(translator: Translator, call: NodeCall, results: list[Array]) -> Tensor:
    """Converts a rearranging operator to one Gather, whose indices come from running it on a tensor of positions."""
    moved = (0, 2) if call.op.startswith("Scatter") else (0,)
    if any(isinstance(each, DynamicTensor) for index, each in enumerate(call.inputs) if index not in moved):
        raise call.unsupported_error("sizes that depend on the observation")

    # Position 0 stands for the fill value of the Pad and Trilu operators.
    sources: list[Operand] = [np.asarray(call.attribute_or_input("value", 2, 0) if call.op == "Pad" else 0).reshape(1)]
    inputs, start = list(call.inputs), 1
    for index in moved:
        source = call.operands[index]
        end = start + math.prod(source.shape)
        sources.append(source)
        inputs[index], start = np.arange(start, end, dtype=float).reshape(source.shape), end
    node = NodeProto(op_type=call.op, output=["positions"])
    node.attribute.extend(each for each in call.node.attribute if each.name != "value")
    if call.op == "Pad" and len(inputs) > 2:
        inputs[2] = None
    positions = run_node_on_examples(replace(call, node=node, inputs=inputs))[0].astype(np.int64).ravel()
    if positions.all():
        sources, positions = sources[1:], positions - 1
    filled = [source for source in sources if math.prod(source.shape)]
    joined = translator.builder.concat(
        [translator.as_batched_tensor(source, (math.prod(source.shape),)) for source in filled]
    )
    return lower_layer(layers.Select(positions.tolist()), translator.builder, joined)
