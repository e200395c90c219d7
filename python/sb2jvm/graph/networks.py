"""Builds the ONNX nodes for dense, convolutional, pooling, normalisation and recurrent layers."""

import math

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, shape_error
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Shape


@lower_layer.register
def _lower_dense(layer: layers.Dense, builder: Builder, x: Tensor) -> Tensor:
    inputs, outputs = layer.weight.shape
    if x.shape != (inputs,):
        raise shape_error(f"A dense layer takes {inputs} numbers", x)
    bias = np.zeros(outputs) if layer.bias is None else layer.bias.reshape(outputs)
    return builder.node(
        "Gemm", x, builder.add_float_constant(layer.weight), builder.add_float_constant(bias), shape=(outputs,)
    )


@lower_layer.register
def _lower_layer_norm(layer: layers.LayerNorm, builder: Builder, x: Tensor) -> Tensor:
    def feature_mean(of: Tensor) -> Tensor:
        return builder.node("ReduceMean", of, shape=(1,), axes=[1], keepdims=1)

    centred = builder.node("Sub", x, feature_mean(x))
    variance = builder.apply_with_constant("Add", feature_mean(builder.node("Mul", centred, centred)), layer.epsilon)
    scaled = builder.node("Div", centred, builder.node("Sqrt", variance))
    return lower_layer(layers.Affine(layer.gain, layer.bias), builder, scaled)


@lower_layer.register
def _lower_conv(layer: layers.Conv, builder: Builder, x: Tensor) -> Tensor:
    outputs, inputs, *window = layer.kernel.shape
    if len(x.shape) != 3 or x.shape[0] != inputs:
        raise shape_error(f"A convolution takes {inputs} channels", x)
    pads = _tensorflow_same_padding(x, tuple(window), layer.strides) if layer.pads == "same" else layer.pads
    weights = builder.add_float_constant(layer.kernel), builder.add_float_constant(layer.bias.reshape(outputs))
    return _add_conv_or_pool_node("Conv", builder, x, weights, outputs, tuple(window), layer.strides, pads)


@lower_layer.register
def _lower_max_pool(layer: layers.MaxPool, builder: Builder, x: Tensor) -> Tensor:
    return _add_conv_or_pool_node("MaxPool", builder, x, (), x.shape[0], layer.window, layer.strides, layer.pads)


@lower_layer.register
def _lower_channel_means(layer: layers.ChannelMeans, builder: Builder, x: Tensor) -> Tensor:
    return builder.node("ReduceMean", x, shape=x.shape[:1], axes=[2, 3], keepdims=0)


def _tensorflow_same_padding(x: Tensor, window: Shape, strides: Shape) -> Shape:
    """Returns the pads of TensorFlow's "same" padding, which puts an odd pixel at the bottom and on the right."""
    before, after = [], []
    for size, extent, stride in zip(x.shape[1:], window, strides, strict=True):
        positions = math.ceil(size / stride)
        total = max((positions - 1) * stride + extent - size, 0)
        before.append(total // 2)
        after.append(total - total // 2)
    return (*before, *after)


def _add_conv_or_pool_node(
    op: str,
    builder: Builder,
    x: Tensor,
    weights: tuple[str, ...],
    depth: int,
    window: Shape,
    strides: Shape,
    pads: Shape,
) -> Tensor:
    sizes = [(x.shape[1 + i] + pads[i] + pads[2 + i] - window[i]) // strides[i] + 1 for i in range(2)]
    if min(sizes) < 1:
        raise shape_error(f"A window covers {window[0]}x{window[1]} pixels", x)
    attributes = {"kernel_shape": list(window), "strides": list(strides), "pads": list(pads)}
    return builder.node(op, x, *weights, shape=(depth, *sizes), **attributes)


@lower_layer.register
def _lower_lstm(layer: layers.Lstm, builder: Builder, x: Tensor) -> Tensor:
    units = len(layer.hidden_weight)
    if x.shape != layer.input_weight.shape[:1]:
        raise shape_error(f"An LSTM takes {len(layer.input_weight)} numbers", x)
    cell, hidden = builder.reserve_state(units), builder.reserve_state(units)
    if layer.norms is None:
        both = layers.Dense(np.vstack([layer.input_weight, layer.hidden_weight]), layer.bias)
        total = _lower_dense(both, builder, builder.concat([x, hidden]))
    else:
        from_input = _lower_layer_norm(
            layer.norms[0], builder, _lower_dense(layers.Dense(layer.input_weight), builder, x)
        )
        from_hidden = _lower_layer_norm(
            layer.norms[1], builder, _lower_dense(layers.Dense(layer.hidden_weight), builder, hidden)
        )
        total = builder.apply_with_constant("Add", builder.node("Add", from_input, from_hidden), layer.bias)
    blocks = dict(zip(layer.gates, builder.split(total, [units] * 4), strict=True))

    def apply_gate(gate: str, value: Tensor) -> Tensor:
        activation = layer.gate_activation or layers.Activation(layers.ElementwiseFunction.SIGMOID)
        return builder.node("Mul", lower_layer(activation, builder, blocks[gate]), value)

    new_cell = builder.node("Add", apply_gate("f", cell), apply_gate("i", builder.node("Tanh", blocks["g"])))
    shown = new_cell if layer.norms is None else _lower_layer_norm(layer.norms[2], builder, new_cell)
    new_hidden = apply_gate("o", builder.node("Tanh", shown))
    builder.set_next_state(cell, new_cell)
    builder.set_next_state(hidden, new_hidden)
    return new_hidden


@lower_layer.register
def _lower_gru(layer: layers.Gru, builder: Builder, x: Tensor) -> Tensor:
    units = len(layer.hidden_weight)
    hidden = builder.reserve_state(units)
    from_input = _lower_dense(layers.Dense(layer.input_weight, layer.input_bias), builder, x)
    from_hidden = _lower_dense(layers.Dense(layer.hidden_weight, layer.hidden_bias), builder, hidden)
    input_gates, input_candidate = builder.split(from_input, [2 * units, units])
    hidden_gates, hidden_candidate = builder.split(from_hidden, [2 * units, units])
    reset, update = builder.split(builder.node("Sigmoid", builder.node("Add", input_gates, hidden_gates)), [units] * 2)
    candidate = builder.node("Tanh", builder.node("Add", input_candidate, builder.node("Mul", reset, hidden_candidate)))
    new_hidden = builder.node("Add", candidate, builder.node("Mul", update, builder.node("Sub", hidden, candidate)))
    builder.set_next_state(hidden, new_hidden)
    return new_hidden
