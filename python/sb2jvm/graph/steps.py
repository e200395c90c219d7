"""Builds the ONNX nodes for the steps before and after a network, such as encoding, clipping and frame stacking."""

import math

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, shape_error
from sb2jvm.graph.heads import nan_where_scores_have_nan
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.remainders import round_to_significant_bits, whole_number_remainder, wrap_on_overflow
from sb2jvm.policy import layers


@lower_layer.register
def _lower_one_hot(layer: layers.OneHot, builder: Builder, x: Tensor) -> Tensor:
    if x.shape != (len(layer.sizes),):
        raise shape_error(f"A one-hot encoding takes {len(layer.sizes)} numbers", x)
    entries = np.repeat(np.arange(x.size), layer.sizes)
    spread = builder.node("Gather", x, builder.add_int_constant(entries), shape=(len(entries),), axis=1)
    values = np.concatenate([np.arange(size) for size in layer.sizes])
    return builder.to_float(builder.node("Equal", spread, builder.add_float_constant(values)))


@lower_layer.register
def _lower_affine(layer: layers.Affine, builder: Builder, x: Tensor) -> Tensor:
    return builder.apply_with_constant("Add", builder.apply_with_constant("Mul", x, layer.scale), layer.shift)


@lower_layer.register
def _lower_clip(layer: layers.Clip, builder: Builder, x: Tensor) -> Tensor:
    low, high = np.min(layer.low), np.max(layer.high)
    if np.all(layer.low == low) and np.all(layer.high == high) and np.isfinite([low, high]).all():
        return builder.node(
            "Clip", x, builder.add_float_constant(low, infinite=True), builder.add_float_constant(high, infinite=True)
        )
    x = builder.apply_with_constant("Max", x, layer.low, infinite=True)
    return builder.apply_with_constant("Min", x, layer.high, infinite=True)


@lower_layer.register
def _lower_truncate(layer: layers.Truncate, builder: Builder, x: Tensor) -> Tensor:
    x = builder.node("Mul", builder.node("Sign", x), builder.node("Floor", builder.node("Abs", x)))
    if layer.modulus is None:
        return x
    return whole_number_remainder(builder, x, layer.modulus)


@lower_layer.register
def _lower_integer_overflow(layer: layers.Overflow, builder: Builder, x: Tensor) -> Tensor:
    return wrap_on_overflow(builder, x, layer.dtype)


@lower_layer.register
def _lower_round_to_float16(layer: layers.RoundToHalf, builder: Builder, x: Tensor) -> Tensor:
    return round_to_significant_bits(builder, x, 11)


@lower_layer.register
def _lower_reduce(layer: layers.Reduce, builder: Builder, x: Tensor) -> Tensor:
    count = x.size // layer.length
    runs = builder.reshape(x, (count, layer.length))
    if layer.operator == "Sum":
        return builder.node("ReduceSum", runs, builder.add_int_constant([2]), shape=(count,), keepdims=0)
    if layer.operator == "ArgMax":
        indices = builder.to_float(builder.node("ArgMax", runs, shape=(count,), axis=2, keepdims=0))
        return nan_where_scores_have_nan(builder, indices, x)
    return builder.node("ReduceMax", runs, shape=(count,), axes=[2], keepdims=0)


@lower_layer.register
def _lower_frame_stack(layer: layers.FrameStack, builder: Builder, x: Tensor) -> Tensor:
    if x.size != math.prod(layer.shape):
        raise shape_error(f"A frame is shaped {layer.shape}", x)
    if layer.count == 1 or not x.size:
        return builder.reshape(x, (x.size,))
    # Each frame is viewed as a matrix: `outer` covers the axes before the stacking axis, and `inner` the others.
    inner = math.prod(layer.shape[layer.axis :])
    outer = () if inner == x.size else (x.size // inner,)
    kept, axis = inner * (layer.count - 1), len(outer)
    memory = builder.reserve_state(x.size * (layer.count - 1))
    older = builder.reshape(memory, (*outer, kept))
    newest = builder.reshape(x, (*outer, inner))
    stack = builder.concat([_older_frames_or_padding(layer, builder, older, newest), newest], axis)
    builder.set_next_state(memory, builder.reshape(builder.slice(stack, inner, kept, axis), memory.shape))
    return builder.reshape(stack, (stack.size,))


def _older_frames_or_padding(layer: layers.FrameStack, builder: Builder, older: Tensor, newest: Tensor) -> Tensor:
    """Returns a frame stack's older frames. At an episode's start it returns the layer's padding in their place."""
    padding: Tensor | str
    if isinstance(layer.padding, str):
        padding = builder.concat([newest] * (layer.count - 1), len(newest.shape) - 1)
    elif np.any(layer.padding):
        frame = np.broadcast_to(layer.padding, newest.size).reshape(newest.shape)
        padding = builder.add_float_constant(np.tile(frame, layer.count - 1))
    else:
        return older
    steps = builder.reshape(lower_layer(layers.StepCount(), builder, newest), (1,) * len(older.shape))
    return builder.node("Where", builder.apply_with_constant("Greater", steps, 0), older, padding, shape=older.shape)
