"""Lowers operators on two values, also with the digits that float32 loses of a wide observation."""

import itertools

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.low_parts import low_part
from sb2jvm.graph.remainders import floor_quotient, fmod, leading_digits, remainder
from sb2jvm.policy import layers

_HALF_THE_DIGITS = 12
"""The product of two numbers with so many binary digits is exact in float32."""
_FREQUENCY_PIECES = 5
_PERIODS_KEPT = 4


def combined(builder: Builder, operator: str, left: Tensor, right: Tensor) -> Tensor:
    if operator in ("Mod", "FloorDiv"):
        return (remainder if operator == "Mod" else floor_quotient)(builder, left, right)
    result = builder.node(operator, left, right)
    return builder.to_float(result) if operator in ("Greater", "Equal") else result


def wide_combined(builder: Builder, operator: str, left: Tensor, right: Tensor) -> Tensor:
    """Apply an operator to two values and their low parts.

    Where two float32 values nearly cancel, their difference is exact, so the low parts can be added afterwards.
    """
    left_low, right_low = low_part(builder, left), low_part(builder, right)
    if operator in ("Mod", "FloorDiv") and left_low:
        rest = fmod(builder, left, right)
        result = combined(builder, operator, builder.node("Add", rest, left_low), right)
        if operator == "Mod":
            return result
        turns = builder.node("Div", builder.node("Sub", left, rest), right)
        return builder.node("Add", builder.node("Floor", builder.arithmetic("Add", turns, 0.5)), result)
    if operator in ("Mod", "FloorDiv") or not (left_low or right_low):
        return combined(builder, operator, left, right)
    if operator == "Div":
        return _wide_quotient(builder, left, right, left_low, right_low)
    if operator != "Add":
        right, right_low = builder.node("Neg", right), right_low and builder.node("Neg", right_low)
    first_low, *other_lows = filter(None, (left_low, right_low))
    lows = builder.node("Add", first_low, *other_lows) if other_lows else first_low
    highs = builder.node("Add", left, right)
    result = builder.node("Add", highs, lows)
    if operator in ("Greater", "Equal"):
        return builder.to_float(builder.arithmetic(operator, result, 0))
    lost = builder.node(
        "Add", _rounding_error(builder, left, right, highs), _rounding_error(builder, highs, lows, result)
    )
    builder.low_parts[result.name] = lost.name
    return result


def _wide_quotient(builder: Builder, a: Tensor, b: Tensor, a_low: Tensor | None, b_low: Tensor | None) -> Tensor:
    """Divide, and keep the ratio's low part, `(a - ratio * b) / b`. It matters near 1, as in a ratio of prices."""
    ratio, rest = builder.node("Div", a, b), a
    for ratio_piece, b_piece in itertools.product(_halves(builder, ratio), _halves(builder, b)):
        rest = builder.node("Sub", rest, builder.node("Mul", ratio_piece, b_piece))
    rest = builder.node("Add", rest, a_low) if a_low else rest
    rest = builder.node("Sub", rest, builder.node("Mul", ratio, b_low)) if b_low else rest
    low = builder.node("Div", rest, b)
    # An infinite ratio has no low part.
    builder.low_parts[ratio.name] = builder.node("Where", builder.node("Equal", low, low), low, builder.floats(0)).name
    return ratio


def _halves(builder: Builder, x: Tensor) -> list[Tensor]:
    leading = leading_digits(builder, x, _HALF_THE_DIGITS)
    return [leading, builder.node("Sub", x, leading)]


def _rounding_error(builder: Builder, a: Tensor, b: Tensor, total: Tensor) -> Tensor:
    """The exact `a + b` minus its float32 `total`, by Knuth's two-sum."""
    share_of_b = builder.node("Sub", total, a)
    share_of_a = builder.node("Sub", total, share_of_b)
    return builder.node("Add", builder.node("Sub", a, share_of_a), builder.node("Sub", b, share_of_b))


@lower_layer.register
def _within_period(layer: layers.WithinPeriod, builder: Builder, x: Tensor) -> Tensor:
    """Splits the value and the frequency into pieces whose products are exact, and drops each one's whole turns."""
    pieces = [piece for part in (x, low_part(builder, x)) if part for piece in _halves(builder, part)]
    factors, rest = [], 1 / layer.period
    for _ in range(_FREQUENCY_PIECES):
        fraction, exponent = np.frexp(rest)
        factors.append(np.ldexp(np.round(fraction * 2**_HALF_THE_DIGITS), exponent - _HALF_THE_DIGITS))
        rest = rest - factors[-1]
    repeated = builder.concat([piece for piece in pieces for _ in factors])
    turns = builder.arithmetic("Mul", repeated, np.concatenate(factors * len(pieces)))
    fractions = builder.node("Sub", turns, builder.node("Floor", builder.arithmetic("Add", turns, 0.5)))
    table = builder.reshape(fractions, (len(pieces) * len(factors), x.size))
    phase = builder.node("ReduceSum", table, builder.ints([1]), shape=x.shape, keepdims=0)
    is_large = builder.arithmetic("Greater", builder.node("Abs", x), _PERIODS_KEPT * layer.period)
    return builder.node("Where", is_large, builder.arithmetic("Mul", phase, layer.period), x)
