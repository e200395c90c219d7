"""Builds the ONNX nodes for activations and other elementwise functions."""

import math
from collections.abc import Callable
from typing import TypeAlias

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.policy.layers import Activation, Affine, Clip, ElementwiseFunction, Softmax

_ActivationLoweringFunction: TypeAlias = Callable[[Builder, Tensor, float], Tensor]


def _make_single_operator_lowering(op: str) -> _ActivationLoweringFunction:
    return lambda builder, x, alpha: builder.node(op, x)


def _lower_log(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    """Takes the logarithm, and corrects it for the float32 rounding error of `x`, which matters when `x` is near 1."""
    result = builder.node("Log", x)
    if x.name not in builder.rounding_errors:
        return result
    low = Tensor(builder.rounding_errors[x.name], x.shape)
    return builder.node("Add", result, builder.node("Div", low, builder.apply_with_constant("Max", x, 1e-30)))


def _lower_softplus(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.apply_with_constant(
        "Div", builder.node("Softplus", builder.apply_with_constant("Mul", x, beta)), beta
    )


def _lower_hard_sigmoid(builder: Builder, x: Tensor, slope: float) -> Tensor:
    return lower_layer(Clip(0, 1), builder, lower_layer(Affine(slope, 0.5), builder, x))


def _lower_swish(builder: Builder, x: Tensor, beta: float) -> Tensor:
    return builder.node("Mul", x, builder.node("Sigmoid", builder.apply_with_constant("Mul", x, beta)))


def _lower_gelu(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    erf = builder.node("Erf", builder.apply_with_constant("Mul", x, math.sqrt(0.5)))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, erf))


def _lower_gelu_tanh(builder: Builder, x: Tensor, alpha: float) -> Tensor:
    scale = math.sqrt(2 / math.pi)
    factor = lower_layer(Affine(0.044715 * scale, scale), builder, builder.node("Mul", x, x))
    tanh = builder.node("Tanh", builder.node("Mul", x, factor))
    return builder.node("Mul", x, lower_layer(Affine(0.5, 0.5), builder, tanh))


_LOWERINGS: dict[ElementwiseFunction, _ActivationLoweringFunction] = {
    ElementwiseFunction.LINEAR: lambda builder, x, alpha: x,
    ElementwiseFunction.TANH: _make_single_operator_lowering("Tanh"),
    ElementwiseFunction.SIGMOID: _make_single_operator_lowering("Sigmoid"),
    ElementwiseFunction.RELU: _make_single_operator_lowering("Relu"),
    ElementwiseFunction.SELU: _make_single_operator_lowering("Selu"),
    ElementwiseFunction.SOFTSIGN: _make_single_operator_lowering("Softsign"),
    ElementwiseFunction.SIGN: _make_single_operator_lowering("Sign"),
    ElementwiseFunction.ABS: _make_single_operator_lowering("Abs"),
    ElementwiseFunction.FLOOR: _make_single_operator_lowering("Floor"),
    ElementwiseFunction.SIN: _make_single_operator_lowering("Sin"),
    ElementwiseFunction.COS: _make_single_operator_lowering("Cos"),
    ElementwiseFunction.LOG: _lower_log,
    ElementwiseFunction.EXP: _make_single_operator_lowering("Exp"),
    ElementwiseFunction.SQRT: _make_single_operator_lowering("Sqrt"),
    ElementwiseFunction.SQUARE: lambda builder, x, alpha: builder.node("Mul", x, x),
    ElementwiseFunction.RELU6: lambda builder, x, alpha: lower_layer(Clip(0, 6), builder, x),
    ElementwiseFunction.LEAKY_RELU: lambda builder, x, alpha: builder.node("LeakyRelu", x, alpha=alpha),
    ElementwiseFunction.ELU: lambda builder, x, alpha: builder.node("Elu", x, alpha=alpha),
    ElementwiseFunction.SOFTPLUS: _lower_softplus,
    ElementwiseFunction.HARD_SIGMOID: _lower_hard_sigmoid,
    ElementwiseFunction.HARD_SWISH: lambda builder, x, alpha: builder.node(
        "Mul", x, _lower_hard_sigmoid(builder, x, 1 / 6)
    ),
    ElementwiseFunction.SWISH: _lower_swish,
    ElementwiseFunction.MISH: lambda builder, x, alpha: builder.node(
        "Mul", x, builder.node("Tanh", builder.node("Softplus", x))
    ),
    ElementwiseFunction.GELU: _lower_gelu,
    ElementwiseFunction.GELU_TANH: _lower_gelu_tanh,
}


@lower_layer.register
def _lower_activation(layer: Activation, builder: Builder, x: Tensor) -> Tensor:
    return _LOWERINGS[layer.function](builder, x, float(layer.alpha))


@lower_layer.register
def _lower_softmax(layer: Softmax, builder: Builder, x: Tensor) -> Tensor:
    return builder.node("Softmax", x, axis=len(x.shape))
