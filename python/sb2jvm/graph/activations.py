"""Lowers elementwise functions."""

import math
from collections.abc import Callable
from typing import TypeAlias

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.policy.layers import Activation, Affine, Clip, Function, Softmax

_Lowering: TypeAlias = Callable[[Builder, Tensor, float], Tensor]


def _operator(op: str) -> _Lowering:
    return lambda builder, x, alpha: builder.node(op, x)


def _log(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    """Take the logarithm, and correct it by the low part of `x`, which matters much for a ratio near 1."""
    result = builder.node("Log", x)
    if x.name not in builder.low_parts:
        return result
    low = Tensor(builder.low_parts[x.name], x.shape)
    return builder.node("Add", result, builder.node("Div", low, builder.arithmetic("Max", x, 1e-30)))


def _softplus(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.arithmetic("Div", builder.node("Softplus", builder.arithmetic("Mul", x, beta)), beta)


def _hard_sigmoid(builder: Builder, x: Tensor, slope: float) -> Tensor:
    return lower_layer(Clip(0, 1), builder, lower_layer(Affine(slope, 0.5), builder, x))


def _swish(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.node("Mul", x, builder.node("Sigmoid", builder.arithmetic("Mul", x, beta)))


def _gelu(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    erf = builder.node("Erf", builder.arithmetic("Mul", x, math.sqrt(0.5)))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, erf))


def _gelu_tanh(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    scale = math.sqrt(2 / math.pi)
    factor = lower_layer(Affine(0.044715 * scale, scale), builder, builder.node("Mul", x, x))
    tanh = builder.node("Tanh", builder.node("Mul", x, factor))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, tanh))


_LOWERINGS: dict[Function, _Lowering] = {
    Function.LINEAR: lambda builder, x, alpha: x,
    Function.TANH: _operator("Tanh"),
    Function.SIGMOID: _operator("Sigmoid"),
    Function.RELU: _operator("Relu"),
    Function.SELU: _operator("Selu"),
    Function.SOFTSIGN: _operator("Softsign"),
    Function.SIGN: _operator("Sign"),
    Function.ABS: _operator("Abs"),
    Function.FLOOR: _operator("Floor"),
    Function.SIN: _operator("Sin"),
    Function.COS: _operator("Cos"),
    Function.LOG: _log,
    Function.EXP: _operator("Exp"),
    Function.SQRT: _operator("Sqrt"),
    Function.SQUARE: lambda builder, x, alpha: builder.node("Mul", x, x),
    Function.RELU6: lambda builder, x, alpha: lower_layer(Clip(0, 6), builder, x),
    Function.LEAKY_RELU: lambda builder, x, alpha: builder.node("LeakyRelu", x, alpha=alpha),
    Function.ELU: lambda builder, x, alpha: builder.node("Elu", x, alpha=alpha),
    Function.SOFTPLUS: _softplus,
    Function.HARD_SIGMOID: _hard_sigmoid,
    Function.HARD_SWISH: lambda builder, x, alpha: builder.node("Mul", x, _hard_sigmoid(builder, x, 1 / 6)),
    Function.SWISH: _swish,
    Function.MISH: lambda builder, x, alpha: builder.node("Mul", x, builder.node("Tanh", builder.node("Softplus", x))),
    Function.GELU: _gelu,
    Function.GELU_TANH: _gelu_tanh,
}


@lower_layer.register
def _activation(layer: Activation, builder: Builder, x: Tensor) -> Tensor:
    return _LOWERINGS[layer.function](builder, x, float(layer.alpha))


@lower_layer.register
def _softmax(layer: Softmax, builder: Builder, x: Tensor) -> Tensor:
    return builder.node("Softmax", x, axis=len(x.shape))
