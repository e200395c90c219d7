"""Trigonometric and hyperbolic functions that the operator set lacks, to float32's precision."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sb2jvm.graph.importer.calls import Call
from sb2jvm.graph.importer.translator import Outcome, Translator, rule
from sb2jvm.policy.arrays import Array

# atan(z) / z as a polynomial in z squared, highest power first. For z from -1 to 1 it is within 2e-8.
_ATAN_SERIES = (
    Chebyshev.interpolate(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 8, [0, 1])
    .convert(kind=Polynomial)
    .coef[::-1]
    .round(9)  # Rounding makes every machine write the same bytes.
    .tolist()
)


@rule("Atan")
def _atan(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    """Beyond 1, atan(x) is a right angle less atan(1 / x)."""
    op, x = translator.op, call.x
    is_steep = op("Greater", op("Abs", x), 1)
    z = op("Where", is_steep, op("Div", 1, x), x)
    square = op("Mul", z, z)
    series = op("Add", op("Mul", square, _ATAN_SERIES[0]), _ATAN_SERIES[1])
    for coefficient in _ATAN_SERIES[2:]:
        series = op("Add", op("Mul", series, square), coefficient)
    angle = op("Mul", series, z)
    return op("Where", is_steep, op("Sub", op("Mul", op("Sign", x), np.pi / 2), angle), angle)


@rule("Asin")
def _asin(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op, x = translator.op, call.x
    cosine = op("Sqrt", op("Mul", op("Sub", 1, x), op("Add", 1, x)))
    return op("Atan", op("Div", x, cosine))


@rule("Acos")
def _acos(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op, x = translator.op, call.x
    half_tangent = op("Sqrt", op("Div", op("Sub", 1, x), op("Add", 1, x)))
    return op("Mul", op("Atan", half_tangent), 2)


@rule("Tan")
def _tan(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    return translator.op("Div", translator.op("Sin", call.x), translator.op("Cos", call.x))


@rule("Cosh")
def _cosh(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op = translator.op
    return op("Mul", op("Add", op("Exp", call.x), op("Exp", op("Neg", call.x))), 0.5)


@rule("Sinh")
def _sinh(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    """Multiplies tanh by cosh, since a difference of exponentials would lose the digits of a small x."""
    return translator.op("Mul", translator.op("Tanh", call.x), translator.op("Cosh", call.x))


@rule("Atanh")
def _atanh(translator: Translator, call: Call, results: list[Array]) -> Outcome:
    op, x = translator.op, call.x
    return op("Mul", op("Log", op("Div", op("Add", 1, x), op("Sub", 1, x))), 0.5)
