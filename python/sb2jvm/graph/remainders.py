"""Lowers remainders, floor division and the wrapping of short integers, with the results of NumPy and torch.

The plain `x - floor(x / y) * y` rounds twice. It gives 0 for `1 % 0.2`, which is almost 0.2, and noise for a timestamp.
"""

import numpy as np
from numpy.typing import DTypeLike

from sb2jvm.graph.builder import Builder, Tensor

_DIGITS_A_ROUND = 11
_ROUNDS = 5
"""Each round takes 11 binary digits off the quotient, so remainders are exact for quotients up to 2^44 and more."""


def fmod(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """C's remainder, which has the sign of `x`. The operands have one rank, and broadcast."""
    shape = np.broadcast_shapes(x.shape, y.shape)

    def node(op: str, *operands: Tensor) -> Tensor:
        return builder.node(op, *operands, shape=shape)

    rest, divisor = builder.node("Abs", x), builder.node("Abs", y)
    divisor_high = leading_digits(builder, divisor, 12)
    divisor_low = builder.node("Sub", divisor, divisor_high)
    for _ in range(_ROUNDS):
        nearest = builder.node("Floor", builder.arithmetic("Add", node("Div", rest, divisor), 0.5))
        turns = leading_digits(builder, nearest, _DIGITS_A_ROUND)
        # Both products and both differences are exact, since each factor has at most half of a float's digits.
        rest = node("Sub", node("Sub", rest, node("Mul", turns, divisor_high)), node("Mul", turns, divisor_low))
    is_negative = builder.node("Relu", builder.node("Sign", builder.node("Neg", rest)))
    return node("Mul", node("Add", rest, node("Mul", is_negative, divisor)), builder.node("Sign", x))


def remainder(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Python's `x % y`, which has the sign of `y`."""
    rest = fmod(builder, x, y)
    return builder.node("Add", rest, builder.node("Mul", _signs_differ(builder, rest, y), y))


def floor_quotient(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Python's `x // y`, computed from the remainder as NumPy's `npy_divmod` and torch's `div_floor_floating` do."""
    rest = fmod(builder, x, y)
    quotient = builder.node("Div", builder.node("Sub", x, rest, shape=rest.shape), y)
    quotient = builder.node("Sub", quotient, _signs_differ(builder, rest, y))
    below = builder.node("Floor", quotient)
    is_nearer_above = builder.arithmetic("Greater", builder.node("Sub", quotient, below), 0.5)
    return builder.node("Add", below, builder.to_float(is_nearer_above))


def wrapped(builder: Builder, x: Tensor, dtype: DTypeLike) -> Tensor:
    """Wrap whole numbers around, as an integer type of 8 or 16 bits does. Scaling by powers of two keeps this exact."""
    kind = np.dtype(dtype)
    modulus = 256**kind.itemsize
    turns = builder.node("Floor", builder.arithmetic("Div", x, modulus))
    unsigned = builder.node("Sub", x, builder.arithmetic("Mul", turns, modulus))
    if kind.kind == "u":
        return unsigned
    sign_bit = builder.node("Floor", builder.arithmetic("Div", unsigned, modulus // 2))
    return builder.node("Sub", unsigned, builder.arithmetic("Mul", sign_bit, modulus))


def leading_digits(builder: Builder, x: Tensor, count: int) -> Tensor:
    """Rounds to this many binary digits, by Veltkamp's splitting."""
    shifted = builder.node("Add", builder.arithmetic("Mul", x, 2 ** (24 - count)), x)
    return builder.node("Sub", shifted, builder.node("Sub", shifted, x))


def _signs_differ(builder: Builder, rest: Tensor, y: Tensor) -> Tensor:
    """A tensor that is 1 where the remainder and the divisor have opposite signs, and 0 elsewhere."""
    product = builder.node("Mul", builder.node("Sign", rest), builder.node("Sign", y))
    return builder.node("Relu", builder.node("Neg", product))
