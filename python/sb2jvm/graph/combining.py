"""Builds the ONNX nodes for binary operators. A value's "low part" is the error left by rounding it to float32."""

import itertools

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.remainders import floor_divide, fmod, remainder, round_to_significant_bits
from sb2jvm.graph.rounding_errors import float32_rounding_error
from sb2jvm.policy import layers

_SPLIT_MANTISSA_BITS = 12
"""The product of two numbers that each have this many significant bits is exact in float32."""
_FREQUENCY_SPLIT_PART_COUNT = 5
_MAX_UNWRAPPED_ANGLE_IN_PERIODS = 4


def lower_binary(builder: Builder, operator: str, left: Tensor, right: Tensor) -> Tensor:
    if operator == "Mod":
        return remainder(builder, left, right)
    if operator == "FloorDiv":
        return floor_divide(builder, left, right)
    result = builder.node(operator, left, right)
    return builder.to_float(result) if operator in ("Greater", "Equal") else result


def lower_precise_binary(builder: Builder, operator: str, left: Tensor, right: Tensor) -> Tensor:
    """Applies a binary operator to two values, and corrects the result for their float32 rounding errors.

    Where two float32 values nearly cancel, their difference is exact, so their rounding errors can be added afterwards.
    """
    left_low, right_low = float32_rounding_error(builder, left), float32_rounding_error(builder, right)
    if operator in ("Mod", "FloorDiv") and left_low:
        rest = fmod(builder, left, right)
        result = lower_binary(builder, operator, builder.node("Add", rest, left_low), right)
        if operator == "Mod":
            return result
        turns = builder.node("Div", builder.node("Sub", left, rest), right)
        return builder.node("Add", builder.node("Floor", builder.apply_with_constant("Add", turns, 0.5)), result)
    if operator in ("Mod", "FloorDiv") or not (left_low or right_low):
        return lower_binary(builder, operator, left, right)
    if operator == "Div":
        return _divide_precisely(builder, left, right, left_low, right_low)
    if operator != "Add":
        right = builder.node("Neg", right)
        if right_low:
            right_low = builder.node("Neg", right_low)
    first_low, *other_lows = filter(None, (left_low, right_low))
    lows = builder.node("Add", first_low, *other_lows) if other_lows else first_low
    highs = builder.node("Add", left, right)
    result = builder.node("Add", highs, lows)
    if operator in ("Greater", "Equal"):
        return builder.to_float(builder.apply_with_constant(operator, result, 0))
    lost = builder.node(
        "Add", _rounding_error_of_sum(builder, left, right, highs), _rounding_error_of_sum(builder, highs, lows, result)
    )
    builder.rounding_errors[result.name] = lost.name
    return result


def _divide_precisely(builder: Builder, a: Tensor, b: Tensor, a_low: Tensor | None, b_low: Tensor | None) -> Tensor:
    """Divides, and records the ratio's rounding error, which matters near 1, as in a ratio of two prices."""
    ratio, rest = builder.node("Div", a, b), a
    for ratio_piece, b_piece in itertools.product(_split_mantissa(builder, ratio), _split_mantissa(builder, b)):
        rest = builder.node("Sub", rest, builder.node("Mul", ratio_piece, b_piece))
    if a_low:
        rest = builder.node("Add", rest, a_low)
    if b_low:
        rest = builder.node("Sub", rest, builder.node("Mul", ratio, b_low))
    low = builder.node("Div", rest, b)
    # The rounding error of an infinite ratio comes out as NaN, and is replaced by 0.
    builder.rounding_errors[ratio.name] = builder.node(
        "Where", builder.node("Equal", low, low), low, builder.add_float_constant(0)
    ).name
    return ratio


def _split_mantissa(builder: Builder, x: Tensor) -> list[Tensor]:
    leading = round_to_significant_bits(builder, x, _SPLIT_MANTISSA_BITS)
    return [leading, builder.node("Sub", x, leading)]


def _rounding_error_of_sum(builder: Builder, a: Tensor, b: Tensor, total: Tensor) -> Tensor:
    """Returns the exact `a + b` minus its float32 sum `total`, by Knuth's two-sum algorithm."""
    share_of_b = builder.node("Sub", total, a)
    share_of_a = builder.node("Sub", total, share_of_b)
    return builder.node("Add", builder.node("Sub", a, share_of_a), builder.node("Sub", b, share_of_b))


@lower_layer.register
def _lower_within_period(layer: layers.WithinPeriod, builder: Builder, x: Tensor) -> Tensor:
    """Reduces large angles modulo their period, by splitting angle and frequency into pieces with exact products."""
    low = float32_rounding_error(builder, x)
    pieces = _split_mantissa(builder, x)
    if low:
        pieces += _split_mantissa(builder, low)
    factors, rest = [], 1 / layer.period
    for _ in range(_FREQUENCY_SPLIT_PART_COUNT):
        fraction, exponent = np.frexp(rest)
        factors.append(np.ldexp(np.round(fraction * 2**_SPLIT_MANTISSA_BITS), exponent - _SPLIT_MANTISSA_BITS))
        rest = rest - factors[-1]
    repeated = builder.concat([piece for piece in pieces for _ in factors])
    turns = builder.apply_with_constant("Mul", repeated, np.concatenate(factors * len(pieces)))
    fractions = builder.node("Sub", turns, builder.node("Floor", builder.apply_with_constant("Add", turns, 0.5)))
    table = builder.reshape(fractions, (len(pieces) * len(factors), x.size))
    phase = builder.node("ReduceSum", table, builder.add_int_constant([1]), shape=x.shape, keepdims=0)
    is_large = builder.apply_with_constant(
        "Greater", builder.node("Abs", x), _MAX_UNWRAPPED_ANGLE_IN_PERIODS * layer.period
    )
    return builder.node("Where", is_large, builder.apply_with_constant("Mul", phase, layer.period), x)
