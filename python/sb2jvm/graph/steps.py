"""Lowers the steps around a network: encoding, clipping and frame stacking."""

import math

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, misfit
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.heads import with_nan_of
from sb2jvm.graph.remainders import leading_digits, wrapped
from sb2jvm.policy import layers


@lower_layer.register
def _one_hot(layer: layers.OneHot, builder: Builder, x: Tensor) -> Tensor:
    if x.shape != (len(layer.sizes),):
        raise misfit(f"A one-hot encoding takes {len(layer.sizes)} numbers", x)
    entries = np.repeat(np.arange(x.size), layer.sizes)
    spread = builder.node("Gather", x, builder.ints(entries), shape=(len(entries),), axis=1)
    values = np.concatenate([np.arange(size) for size in layer.sizes])
    return builder.to_float(builder.node("Equal", spread, builder.floats(values)))


@lower_layer.register
def _affine(layer: layers.Affine, builder: Builder, x: Tensor) -> Tensor:
    return builder.arithmetic("Add", builder.arithmetic("Mul", x, layer.scale), layer.shift)


@lower_layer.register
def _clip(layer: layers.Clip, builder: Builder, x: Tensor) -> Tensor:
    low, high = np.min(layer.low), np.max(layer.high)
    if np.all(layer.low == low) and np.all(layer.high == high) and np.isfinite([low, high]).all():
        return builder.node("Clip", x, builder.floats(low, infinite=True), builder.floats(high, infinite=True))
    x = builder.arithmetic("Max", x, layer.low, infinite=True)
    return builder.arithmetic("Min", x, layer.high, infinite=True)


@lower_layer.register
def _truncate(layer: layers.Truncate, builder: Builder, x: Tensor) -> Tensor:
    x = builder.node("Mul", builder.node("Sign", x), builder.node("Floor", builder.node("Abs", x)))
    if layer.modulus is None:
        return x
    turns = builder.node("Floor", builder.arithmetic("Div", x, layer.modulus))
    return builder.node("Sub", x, builder.arithmetic("Mul", turns, layer.modulus))


@lower_layer.register
def _overflow(layer: layers.Overflow, builder: Builder, x: Tensor) -> Tensor:
    return wrapped(builder, x, layer.dtype)


@lower_layer.register
def _round_to_half(layer: layers.RoundToHalf, builder: Builder, x: Tensor) -> Tensor:
    return leading_digits(builder, x, 11)


@lower_layer.register
def _reduce(layer: layers.Reduce, builder: Builder, x: Tensor) -> Tensor:
    count = x.size // layer.length
    runs = builder.reshape(x, (count, layer.length))
    if layer.operator == "Sum":
        return builder.node("ReduceSum", runs, builder.ints([2]), shape=(count,), keepdims=0)
    if layer.operator == "ArgMax":
        indices = builder.to_float(builder.node("ArgMax", runs, shape=(count,), axis=2, keepdims=0))
        return with_nan_of(builder, indices, x)
    return builder.node("ReduceMax", runs, shape=(count,), axes=[2], keepdims=0)


@lower_layer.register
def _frame_stack(layer: layers.FrameStack, builder: Builder, x: Tensor) -> Tensor:
    if x.size != math.prod(layer.shape):
        raise misfit(f"A frame is shaped {layer.shape}", x)
    if layer.count == 1 or not x.size:
        return builder.reshape(x, (x.size,))
    # Frames are joined along their `inner` entries, once for each position on the axes before those.
    inner = math.prod(layer.shape[layer.axis :])
    outer = () if inner == x.size else (x.size // inner,)
    kept, axis = inner * (layer.count - 1), len(outer)
    memory = builder.recall(x.size * (layer.count - 1))
    older = builder.reshape(memory, (*outer, kept))
    newest = builder.reshape(x, (*outer, inner))
    stack = builder.concat([_padded(layer, builder, older, newest), newest], axis)
    builder.remember(memory, builder.reshape(builder.slice(stack, inner, kept, axis), memory.shape))
    return builder.reshape(stack, (stack.size,))


def _padded(layer: layers.FrameStack, builder: Builder, older: Tensor, newest: Tensor) -> Tensor:
    """The stack's older frames. At an episode's start the state holds zeros, and the layer's padding replaces them."""
    padding: Tensor | str
    if isinstance(layer.padding, str):
        padding = builder.concat([newest] * (layer.count - 1), len(newest.shape) - 1)
    elif np.any(layer.padding):
        frame = np.broadcast_to(layer.padding, newest.size).reshape(newest.shape)
        padding = builder.floats(np.tile(frame, layer.count - 1))
    else:
        return older
    steps = builder.reshape(lower_layer(layers.StepCount(), builder, newest), (1,) * len(older.shape))
    return builder.node("Where", builder.arithmetic("Greater", steps, 0), older, padding, shape=older.shape)
