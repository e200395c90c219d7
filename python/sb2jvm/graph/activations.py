"""Builds the ONNX nodes for activations and other elementwise functions."""

import math
from collections.abc import Callable
from typing import TypeAlias

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy.layers import Activation, Affine, Clip, Function, Softmax

_Lowering: TypeAlias = Callable[[Builder, Tensor, float], Tensor]


def _lower_as_operator(op: str) -> _Lowering:
    return lambda builder, x, alpha: builder.node(op, x)


def _lower_log(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    """Takes the logarithm, and corrects it for the float32 rounding error of `x`, which matters when `x` is near 1."""
    result = builder.node("Log", x)
    if x.name not in builder.rounding_errors:
        return result
    low = Tensor(builder.rounding_errors[x.name], x.shape)
    return builder.node("Add", result, builder.node("Div", low, builder.arithmetic("Max", x, 1e-30)))


def _lower_softplus(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.arithmetic("Div", builder.node("Softplus", builder.arithmetic("Mul", x, beta)), beta)


def _lower_hard_sigmoid(builder: Builder, x: Tensor, slope: float) -> Tensor:
    return lower_layer(Clip(0, 1), builder, lower_layer(Affine(slope, 0.5), builder, x))


def _lower_swish(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.node("Mul", x, builder.node("Sigmoid", builder.arithmetic("Mul", x, beta)))


def _lower_gelu(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    erf = builder.node("Erf", builder.arithmetic("Mul", x, math.sqrt(0.5)))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, erf))


def _lower_gelu_tanh(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    scale = math.sqrt(2 / math.pi)
    factor = lower_layer(Affine(0.044715 * scale, scale), builder, builder.node("Mul", x, x))
    tanh = builder.node("Tanh", builder.node("Mul", x, factor))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, tanh))


_LOWERINGS: dict[Function, _Lowering] = {
    Function.LINEAR: lambda builder, x, alpha: x,
    Function.TANH: _lower_as_operator("Tanh"),
    Function.SIGMOID: _lower_as_operator("Sigmoid"),
    Function.RELU: _lower_as_operator("Relu"),
    Function.SELU: _lower_as_operator("Selu"),
    Function.SOFTSIGN: _lower_as_operator("Softsign"),
    Function.SIGN: _lower_as_operator("Sign"),
    Function.ABS: _lower_as_operator("Abs"),
    Function.FLOOR: _lower_as_operator("Floor"),
    Function.SIN: _lower_as_operator("Sin"),
    Function.COS: _lower_as_operator("Cos"),
    Function.LOG: _lower_log,
    Function.EXP: _lower_as_operator("Exp"),
    Function.SQRT: _lower_as_operator("Sqrt"),
    Function.SQUARE: lambda builder, x, alpha: builder.node("Mul", x, x),
    Function.RELU6: lambda builder, x, alpha: lower_layer(Clip(0, 6), builder, x),
    Function.LEAKY_RELU: lambda builder, x, alpha: builder.node("LeakyRelu", x, alpha=alpha),
    Function.ELU: lambda builder, x, alpha: builder.node("Elu", x, alpha=alpha),
    Function.SOFTPLUS: _lower_softplus,
    Function.HARD_SIGMOID: _lower_hard_sigmoid,
    Function.HARD_SWISH: lambda builder, x, alpha: builder.node("Mul", x, _lower_hard_sigmoid(builder, x, 1 / 6)),
    Function.SWISH: _lower_swish,
    Function.MISH: lambda builder, x, alpha: builder.node("Mul", x, builder.node("Tanh", builder.node("Softplus", x))),
    Function.GELU: _lower_gelu,
    Function.GELU_TANH: _lower_gelu_tanh,
}


@lower_layer.register
def _lower_activation(layer: Activation, builder: Builder, x: Tensor) -> Tensor:
    return _LOWERINGS[layer.function](builder, x, float(layer.alpha))


@lower_layer.register
def _lower_softmax(layer: Softmax, builder: Builder, x: Tensor) -> Tensor:
    return builder.node("Softmax", x, axis=len(x.shape))
