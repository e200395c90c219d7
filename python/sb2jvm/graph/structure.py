"""Lowers the layers that route and rearrange values, and those that ignore their input, such as constants."""

import math
from collections.abc import Sequence

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, misfit
from sb2jvm.graph.chain import lower_chain, lower_layer, lower_titled
from sb2jvm.graph.combining import combined, wide_combined
from sb2jvm.graph.diagram import field_title
from sb2jvm.policy import layers


@lower_layer.register
def _select(layer: layers.Select, builder: Builder, x: Tensor) -> Tensor:
    indices = np.asarray(layer.indices)
    if not len(indices):
        return builder.slice(x, 0, 0)
    if (np.diff(indices) == 1).all():
        return builder.slice(x, int(indices[0]), len(indices))
    if indices.max() >= x.size:
        raise misfit(f"A step reads {indices.max() + 1} numbers", x)
    return builder.node("Gather", x, builder.ints(indices), shape=(len(indices),), axis=1)


@lower_layer.register
def _branches(layer: layers.Branches, builder: Builder, x: Tensor) -> Tensor:
    results = []
    for index, chain in enumerate(layer.chains):
        name = layer.names[index] if layer.names else ""
        result = lower_titled(field_title(name) if name else f"branch {index}", chain, builder, x)
        results.append(builder.reshape(result, (result.size,)))
    return builder.concat(results)


@lower_layer.register
def _combine(layer: layers.Combine, builder: Builder, x: Tensor) -> Tensor:
    left, right = _operands([layer.left, layer.right], builder, x)
    if layer.wide:
        return wide_combined(builder, layer.operator, left, right)
    return combined(builder, layer.operator, left, right)


@lower_layer.register
def _where(layer: layers.Where, builder: Builder, x: Tensor) -> Tensor:
    condition, then, otherwise = _operands([layer.condition, layer.then, layer.otherwise], builder, x)
    return builder.node("Where", builder.arithmetic("Greater", condition, 0), then, otherwise)


def _operands(chains: Sequence[layers.Chain], builder: Builder, x: Tensor) -> list[Tensor]:
    operands = [lower_titled(f"operand {index}", chain, builder, x) for index, chain in enumerate(chains)]
    for operand in operands:
        if operand.shape != operands[0].shape:
            raise misfit(f"A step takes the shape {operands[0].shape}", operand)
    return operands


@lower_layer.register
def _residual(layer: layers.Residual, builder: Builder, x: Tensor) -> Tensor:
    result = lower_chain(layer.chain, builder, x)
    if result.shape != x.shape:
        raise misfit(f"A residual block gives {result.shape}", x)
    return builder.node("Add", x, result)


@lower_layer.register
def _reshape(layer: layers.Reshape, builder: Builder, x: Tensor) -> Tensor:
    if not x.size:
        return x
    known = abs(math.prod(layer.shape))
    shape = tuple(x.size // known if size == -1 else int(size) for size in layer.shape)
    if math.prod(shape) != x.size:
        raise misfit(f"A step takes the shape {layer.shape}", x)
    return builder.reshape(x, shape)


@lower_layer.register
def _transpose(layer: layers.Transpose, builder: Builder, x: Tensor) -> Tensor:
    shape = tuple(x.shape[axis] for axis in layer.order)
    return builder.node("Transpose", x, shape=shape, perm=[0, *(axis + 1 for axis in layer.order)])


@lower_layer.register
def _constant(layer: layers.Constant, builder: Builder, x: Tensor) -> Tensor:
    # A column of zeros gives the constant the batch's length.
    zeros = builder.arithmetic("Mul", builder.part("obs", 0, 1), 0)
    return builder.node("Add", zeros, builder.floats(layer.values.ravel()), shape=(layer.values.size,))


@lower_layer.register
def _previous_action(layer: layers.PreviousAction, builder: Builder, x: Tensor) -> Tensor:
    builder.previous_actions.append(builder.recall(layer.size))
    return builder.previous_actions[-1]


@lower_layer.register
def _previous_reward(layer: layers.PreviousReward, builder: Builder, x: Tensor) -> Tensor:
    return builder.input("prev_reward", 1)


@lower_layer.register
def _step_count(layer: layers.StepCount, builder: Builder, x: Tensor) -> Tensor:
    count = builder.recall(1)
    builder.remember(count, builder.arithmetic("Add", count, 1))
    return count


@lower_layer.register
def _mask_values(layer: layers.MaskValues, builder: Builder, x: Tensor) -> Tensor:
    return builder.part("mask", 0, layer.size)
