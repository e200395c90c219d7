"""Builds the ONNX nodes for remainders, floor division and integer overflow, with the results of NumPy and torch.

The plain `x - floor(x / y) * y` rounds twice. It gives 0 for `1 % 0.2`, which is almost 0.2, and noise for a timestamp.
"""

import numpy as np
from numpy.typing import DTypeLike

from sb2jvm.graph.builder import Builder, Tensor

_QUOTIENT_BITS_PER_DIVISION_ROUND = 11
_LONG_DIVISION_ROUNDS = 5
"""Each round of the long division takes 11 bits off the quotient, so remainders are exact for quotients past 2^44."""


def fmod(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Returns C's remainder of `x / y`, which has the sign of `x`. The operands need equal ranks, and broadcast."""
    shape = np.broadcast_shapes(x.shape, y.shape)

    def add_broadcast_node(op: str, *operands: Tensor) -> Tensor:
        return builder.node(op, *operands, shape=shape)

    rest, divisor = builder.node("Abs", x), builder.node("Abs", y)
    divisor_high = round_to_significant_bits(builder, divisor, 12)
    divisor_low = builder.node("Sub", divisor, divisor_high)
    for _ in range(_LONG_DIVISION_ROUNDS):
        nearest = builder.node(
            "Floor", builder.apply_with_constant("Add", add_broadcast_node("Div", rest, divisor), 0.5)
        )
        turns = round_to_significant_bits(builder, nearest, _QUOTIENT_BITS_PER_DIVISION_ROUND)
        # The next line rounds nothing, since each factor of its products has at most
        # half of float32's significant bits.
        rest = add_broadcast_node(
            "Sub",
            add_broadcast_node("Sub", rest, add_broadcast_node("Mul", turns, divisor_high)),
            add_broadcast_node("Mul", turns, divisor_low),
        )
    is_negative = builder.node("Relu", builder.node("Sign", builder.node("Neg", rest)))
    return add_broadcast_node(
        "Mul", add_broadcast_node("Add", rest, add_broadcast_node("Mul", is_negative, divisor)), builder.node("Sign", x)
    )


def remainder(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Returns Python's `x % y`, which has the sign of `y`."""
    rest = fmod(builder, x, y)
    return builder.node("Add", rest, builder.node("Mul", _signs_differ(builder, rest, y), y))


def floor_divide(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Returns Python's `x // y`, from the remainder, like NumPy's `npy_divmod` and torch's `div_floor_floating`."""
    rest = fmod(builder, x, y)
    quotient = builder.node("Div", builder.node("Sub", x, rest, shape=rest.shape), y)
    quotient = builder.node("Sub", quotient, _signs_differ(builder, rest, y))
    below = builder.node("Floor", quotient)
    is_nearer_above = builder.apply_with_constant("Greater", builder.node("Sub", quotient, below), 0.5)
    return builder.node("Add", below, builder.to_float(is_nearer_above))


def whole_number_remainder(builder: Builder, x: Tensor, modulus: int) -> Tensor:
    turns = builder.node("Floor", builder.apply_with_constant("Div", x, modulus))
    return builder.node("Sub", x, builder.apply_with_constant("Mul", turns, modulus))


def wrap_on_overflow(builder: Builder, x: Tensor, dtype: DTypeLike) -> Tensor:
    """Wraps integers around as an 8-bit or 16-bit type does on overflow. Scaling by powers of two keeps this exact."""
    kind = np.dtype(dtype)
    modulus = 256**kind.itemsize
    unsigned = whole_number_remainder(builder, x, modulus)
    if kind.kind == "u":
        return unsigned
    sign_bit = builder.node("Floor", builder.apply_with_constant("Div", unsigned, modulus // 2))
    return builder.node("Sub", unsigned, builder.apply_with_constant("Mul", sign_bit, modulus))


def round_to_significant_bits(builder: Builder, x: Tensor, count: int) -> Tensor:
    """Rounds `x` to `count` significant bits, by Veltkamp's splitting."""
    shifted = builder.node("Add", builder.apply_with_constant("Mul", x, 2 ** (24 - count)), x)
    return builder.node("Sub", shifted, builder.node("Sub", shifted, x))


def _signs_differ(builder: Builder, rest: Tensor, y: Tensor) -> Tensor:
    """Returns a tensor that is 1 where the remainder and the divisor have opposite signs, and 0 elsewhere."""
    product = builder.node("Mul", builder.node("Sign", rest), builder.node("Sign", y))
    return builder.node("Relu", builder.node("Neg", product))
