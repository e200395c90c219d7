"""Builds the trigonometric and hyperbolic functions that the engines lack, to float32's precision."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sb2jvm.graph.importer.calls import NodeCall
from sb2jvm.graph.importer.translator import RuleResult, Translator, rule_for
from sb2jvm.policy.arrays import Array

# These coefficients give atan(z) / z as a polynomial in z squared, highest power first, within 2e-8 for |z| <= 1.
_ATAN_SERIES = (
    Chebyshev.interpolate(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 8, [0, 1])
    .convert(kind=Polynomial)
    .coef[::-1]
    .round(9)  # The coefficients are rounded so that every machine exports the same bytes.
    .tolist()
)


@rule_for("Atan")
def _import_atan(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    """Converts Atan to a polynomial. Where |x| > 1, it uses atan(x) = sign(x) * pi / 2 - atan(1 / x)."""
    op, x = translator.apply_operator, call.first_operand
    is_steep = op("Greater", op("Abs", x), 1)
    z = op("Where", is_steep, op("Div", 1, x), x)
    square = op("Mul", z, z)
    series = op("Add", op("Mul", square, _ATAN_SERIES[0]), _ATAN_SERIES[1])
    for coefficient in _ATAN_SERIES[2:]:
        series = op("Add", op("Mul", series, square), coefficient)
    angle = op("Mul", series, z)
    return op("Where", is_steep, op("Sub", op("Mul", op("Sign", x), np.pi / 2), angle), angle)


@rule_for("Asin")
def _import_asin(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op, x = translator.apply_operator, call.first_operand
    cosine = op("Sqrt", op("Mul", op("Sub", 1, x), op("Add", 1, x)))
    return op("Atan", op("Div", x, cosine))


@rule_for("Acos")
def _import_acos(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op, x = translator.apply_operator, call.first_operand
    half_tangent = op("Sqrt", op("Div", op("Sub", 1, x), op("Add", 1, x)))
    return op("Mul", op("Atan", half_tangent), 2)


@rule_for("Tan")
def _import_tan(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    return translator.apply_operator(
        "Div",
        translator.apply_operator("Sin", call.first_operand),
        translator.apply_operator("Cos", call.first_operand),
    )


@rule_for("Cosh")
def _import_cosh(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op = translator.apply_operator
    return op("Mul", op("Add", op("Exp", call.first_operand), op("Exp", op("Neg", call.first_operand))), 0.5)


@rule_for("Sinh")
def _import_sinh(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    """Converts Sinh to tanh times cosh, since a difference of exponentials would lose the digits of a small x."""
    return translator.apply_operator(
        "Mul",
        translator.apply_operator("Tanh", call.first_operand),
        translator.apply_operator("Cosh", call.first_operand),
    )


@rule_for("Atanh")
def _import_atanh(translator: Translator, call: NodeCall, results: list[Array]) -> RuleResult:
    op, x = translator.apply_operator, call.first_operand
    return op("Mul", op("Log", op("Div", op("Add", 1, x), op("Sub", 1, x))), 0.5)
