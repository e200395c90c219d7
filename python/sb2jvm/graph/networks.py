"""Lowers the layers that have weights, and pooling."""

import math

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor, misfit
from sb2jvm.graph.chain import lower_layer
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Shape


@lower_layer.register
def _dense(layer: layers.Dense, builder: Builder, x: Tensor) -> Tensor:
    inputs, outputs = layer.weight.shape
    if x.shape != (inputs,):
        raise misfit(f"A dense layer takes {inputs} numbers", x)
    bias = np.zeros(outputs) if layer.bias is None else layer.bias.reshape(outputs)
    return builder.node("Gemm", x, builder.floats(layer.weight), builder.floats(bias), shape=(outputs,))


@lower_layer.register
def _layer_norm(layer: layers.LayerNorm, builder: Builder, x: Tensor) -> Tensor:
    def mean(of: Tensor) -> Tensor:
        return builder.node("ReduceMean", of, shape=(1,), axes=[1], keepdims=1)

    centred = builder.node("Sub", x, mean(x))
    variance = builder.arithmetic("Add", mean(builder.node("Mul", centred, centred)), layer.epsilon)
    scaled = builder.node("Div", centred, builder.node("Sqrt", variance))
    return lower_layer(layers.Affine(layer.gain, layer.bias), builder, scaled)


@lower_layer.register
def _conv(layer: layers.Conv, builder: Builder, x: Tensor) -> Tensor:
    outputs, inputs, *window = layer.kernel.shape
    if len(x.shape) != 3 or x.shape[0] != inputs:
        raise misfit(f"A convolution takes {inputs} channels", x)
    pads = _same_pads(x, tuple(window), layer.strides) if layer.pads == "same" else layer.pads
    weights = builder.floats(layer.kernel), builder.floats(layer.bias.reshape(outputs))
    return _windowed("Conv", builder, x, weights, outputs, tuple(window), layer.strides, pads)


@lower_layer.register
def _max_pool(layer: layers.MaxPool, builder: Builder, x: Tensor) -> Tensor:
    return _windowed("MaxPool", builder, x, (), x.shape[0], layer.window, layer.strides, layer.pads)


@lower_layer.register
def _channel_means(layer: layers.ChannelMeans, builder: Builder, x: Tensor) -> Tensor:
    return builder.node("ReduceMean", x, shape=x.shape[:1], axes=[2, 3], keepdims=0)


def _same_pads(x: Tensor, window: Shape, strides: Shape) -> Shape:
    """The pads of TensorFlow's "same" padding, which puts an odd pixel at the bottom and on the right."""
    before, after = [], []
    for size, extent, stride in zip(x.shape[1:], window, strides, strict=True):
        positions = math.ceil(size / stride)
        total = max((positions - 1) * stride + extent - size, 0)
        before.append(total // 2)
        after.append(total - total // 2)
    return (*before, *after)


def _windowed(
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
        raise misfit(f"A window covers {window[0]}x{window[1]} pixels", x)
    attributes = {"kernel_shape": list(window), "strides": list(strides), "pads": list(pads)}
    return builder.node(op, x, *weights, shape=(depth, *sizes), **attributes)


@lower_layer.register
def _lstm(layer: layers.Lstm, builder: Builder, x: Tensor) -> Tensor:
    units = len(layer.hidden_weight)
    if x.shape != layer.input_weight.shape[:1]:
        raise misfit(f"An LSTM takes {len(layer.input_weight)} numbers", x)
    cell, hidden = builder.recall(units), builder.recall(units)
    if layer.norms is None:
        both = layers.Dense(np.vstack([layer.input_weight, layer.hidden_weight]), layer.bias)
        total = _dense(both, builder, builder.concat([x, hidden]))
    else:
        from_input = _layer_norm(layer.norms[0], builder, _dense(layers.Dense(layer.input_weight), builder, x))
        from_hidden = _layer_norm(layer.norms[1], builder, _dense(layers.Dense(layer.hidden_weight), builder, hidden))
        total = builder.arithmetic("Add", builder.node("Add", from_input, from_hidden), layer.bias)
    blocks = dict(zip(layer.gates, builder.split(total, [units] * 4), strict=True))

    def gated(gate: str, value: Tensor) -> Tensor:
        activation = layer.gate_activation or layers.Activation(layers.Function.SIGMOID)
        return builder.node("Mul", lower_layer(activation, builder, blocks[gate]), value)

    new_cell = builder.node("Add", gated("f", cell), gated("i", builder.node("Tanh", blocks["g"])))
    shown = new_cell if layer.norms is None else _layer_norm(layer.norms[2], builder, new_cell)
    new_hidden = gated("o", builder.node("Tanh", shown))
    builder.remember(cell, new_cell)
    builder.remember(hidden, new_hidden)
    return new_hidden


@lower_layer.register
def _gru(layer: layers.Gru, builder: Builder, x: Tensor) -> Tensor:
    units = len(layer.hidden_weight)
    hidden = builder.recall(units)
    from_input = _dense(layers.Dense(layer.input_weight, layer.input_bias), builder, x)
    from_hidden = _dense(layers.Dense(layer.hidden_weight, layer.hidden_bias), builder, hidden)
    input_gates, input_candidate = builder.split(from_input, [2 * units, units])
    hidden_gates, hidden_candidate = builder.split(from_hidden, [2 * units, units])
    reset, update = builder.split(builder.node("Sigmoid", builder.node("Add", input_gates, hidden_gates)), [units] * 2)
    candidate = builder.node("Tanh", builder.node("Add", input_candidate, builder.node("Mul", reset, hidden_candidate)))
    new_hidden = builder.node("Add", candidate, builder.node("Mul", update, builder.node("Sub", hidden, candidate)))
    builder.remember(hidden, new_hidden)
    return new_hidden
