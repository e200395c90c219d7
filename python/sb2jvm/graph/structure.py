"""Builds the ONNX nodes for layers that route or rearrange values, and for layers that ignore their input."""

import math
from collections.abc import Sequence

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, shape_error
from sb2jvm.graph.combining import lower_binary, lower_precise_binary
from sb2jvm.graph.diagram import field_title
from sb2jvm.graph.layer_dispatch import lower_layer, lower_sequence, lower_under_diagram_title
from sb2jvm.policy import layers


@lower_layer.register
def _lower_select(layer: layers.Select, builder: Builder, x: Tensor) -> Tensor:
    indices = np.asarray(layer.indices)
    if not len(indices):
        return builder.slice(x, 0, 0)
    if (np.diff(indices) == 1).all():
        return builder.slice(x, int(indices[0]), len(indices))
    if indices.max() >= x.size:
        raise shape_error(f"A step reads {indices.max() + 1} numbers", x)
    return builder.node("Gather", x, builder.add_int_constant(indices), shape=(len(indices),), axis=1)


@lower_layer.register
def _lower_branches(layer: layers.Branches, builder: Builder, x: Tensor) -> Tensor:
    results = []
    for index, chain in enumerate(layer.chains):
        name = layer.names[index] if layer.names else ""
        result = lower_under_diagram_title(field_title(name) if name else f"branch {index}", chain, builder, x)
        results.append(builder.reshape(result, (result.size,)))
    return builder.concat(results)


@lower_layer.register
def _lower_binary_operator(layer: layers.BinaryOperation, builder: Builder, x: Tensor) -> Tensor:
    left, right = _lower_operands([layer.left, layer.right], builder, x)
    if layer.wide:
        return lower_precise_binary(builder, layer.operator, left, right)
    return lower_binary(builder, layer.operator, left, right)


@lower_layer.register
def _lower_where(layer: layers.Where, builder: Builder, x: Tensor) -> Tensor:
    condition, then, otherwise = _lower_operands([layer.condition, layer.then, layer.otherwise], builder, x)
    return builder.node("Where", builder.apply_with_constant("Greater", condition, 0), then, otherwise)


def _lower_operands(chains: Sequence[layers.LayerList], builder: Builder, x: Tensor) -> list[Tensor]:
    operands = [lower_under_diagram_title(f"operand {index}", chain, builder, x) for index, chain in enumerate(chains)]
    for operand in operands:
        if operand.shape != operands[0].shape:
            raise shape_error(f"A step takes the shape {operands[0].shape}", operand)
    return operands


@lower_layer.register
def _lower_residual(layer: layers.Residual, builder: Builder, x: Tensor) -> Tensor:
    result = lower_sequence(layer.chain, builder, x)
    if result.shape != x.shape:
        raise shape_error(f"A residual block gives {result.shape}", x)
    return builder.node("Add", x, result)


@lower_layer.register
def _lower_reshape(layer: layers.Reshape, builder: Builder, x: Tensor) -> Tensor:
    if not x.size:
        return x
    known = abs(math.prod(layer.shape))
    shape = tuple(x.size // known if size == -1 else int(size) for size in layer.shape)
    if math.prod(shape) != x.size:
        raise shape_error(f"A step takes the shape {layer.shape}", x)
    return builder.reshape(x, shape)


@lower_layer.register
def _lower_transpose(layer: layers.Transpose, builder: Builder, x: Tensor) -> Tensor:
    shape = tuple(x.shape[axis] for axis in layer.order)
    return builder.node("Transpose", x, shape=shape, perm=[0, *(axis + 1 for axis in layer.order)])


@lower_layer.register
def _lower_constant(layer: layers.Constant, builder: Builder, x: Tensor) -> Tensor:
    # The constant is added to a column of zeros, which repeats the constant for every row of the batch.
    zeros = builder.apply_with_constant("Mul", builder.slice_graph_input("obs", 0, 1), 0)
    return builder.node("Add", zeros, builder.add_float_constant(layer.values.ravel()), shape=(layer.values.size,))


@lower_layer.register
def _lower_previous_action(layer: layers.PreviousAction, builder: Builder, x: Tensor) -> Tensor:
    builder.previous_actions.append(builder.reserve_state(layer.size))
    return builder.previous_actions[-1]


@lower_layer.register
def _lower_previous_reward(layer: layers.PreviousReward, builder: Builder, x: Tensor) -> Tensor:
    return builder.declare_input("prev_reward", 1)


@lower_layer.register
def _lower_step_count(layer: layers.StepCount, builder: Builder, x: Tensor) -> Tensor:
    count = builder.reserve_state(1)
    builder.set_next_state(count, builder.apply_with_constant("Add", count, 1))
    return count


@lower_layer.register
def _lower_action_mask_input(layer: layers.MaskValues, builder: Builder, x: Tensor) -> Tensor:
    return builder.slice_graph_input("mask", 0, layer.size)
