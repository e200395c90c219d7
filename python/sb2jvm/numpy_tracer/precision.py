"""Traces the operations whose results depend on digits that float32 lacks, or refuses them."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from sb2jvm.numpy_tracer.paths import PLAY, Unrecordable, needs_proof
from sb2jvm.numpy_tracer.ranges import is_whole
from sb2jvm.numpy_tracer.traced_array import TracedArray, combined
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Activation, Combine, Constant, Function, WithinPeriod

LARGEST = float(np.finfo(np.float32).max)
_LARGEST_WHOLE = 2**24
"""float32 holds every whole number up to this one exactly."""
_FEW_PERIODS = 8
_LARGE_THRESHOLD = 1e4


def paired(operator: Any, a: Any, b: Any) -> TracedArray:
    """Applies a binary operator to two arrays of one shape. Operands that float32 would round keep all their digits."""
    wide = operator in Combine.WIDE and any(map(_may_be_wide, (a, b)))
    return combined(lambda chains: Combine(operator, chains[0], chains[1], wide), a, b)


def _may_be_wide(x: Any) -> bool:
    if not isinstance(x, TracedArray) or x.dtype != np.float64 or x.traits.from_float32:
        return False
    return not x.traits.from_integers or bool((x.history.largest() > _LARGEST_WHOLE).any())


def summed(operator: Literal["Add", "Sub"], a: TracedArray, b: TracedArray) -> Any:
    """Adds or subtracts. Two float64 inputs with the same scale are subtracted before scaling, to keep their digits."""
    first, second = a.history, b.history
    left, right = first.line(), second.line()
    sign = 1 if operator == "Add" else -1
    if _may_be_wide(a) and (first.steps or second.steps) and left and right and (left[0] == -sign * right[0]).all():
        return (paired("Sub", _source(a), _source(b)) * left[0] + (left[1] + sign * right[1])).reshape(a.shape)
    if operator == "Sub" and (numerator := _under_log(a)) is not None and (denominator := _under_log(b)) is not None:
        return np.log(numerator / denominator).reshape(a.shape)
    return paired(operator, a, b)


def _under_log(x: TracedArray) -> Any:
    """Returns the float64 observation entries of which `x` is the logarithm, or None if `x` is something else."""
    history = x.history
    match history.term.chain:
        case [Activation(Function.LOG)] if history.term.parent and not history.steps:
            operand = TracedArray.of(history.term.parent, history.entries, x.dtype, x.traits)
            return operand if is_wide_input(operand) else None
    return None


def is_wide_input(x: TracedArray) -> bool:
    return _may_be_wide(x) and x.history.is_of_observation and bool((x.origins() >= 0).all())


def _source(x: TracedArray) -> TracedArray:
    """Returns, as a flat array, the values from which elementwise steps computed `x`."""
    history = x.history
    return TracedArray.of(history.term, history.entries, x.dtype, x.traits)


def _within_periods(x: TracedArray, period: Any) -> Any:
    """Removes whole periods from `x`, so that a large value such as a timestamp becomes small enough for float32."""
    history, period = x.history, np.abs(np.ravel(period))
    line = history.line()
    if x.dtype != np.float64 or line is None or (history.largest() <= _FEW_PERIODS * period).all():
        return x
    scale, shift = line
    source, source_period = _source(x), period / np.abs(scale)
    whole_period = source_period.round()
    if np.allclose(source_period, whole_period, rtol=1e-15, atol=0) and (whole_period < _LARGEST_WHOLE).all():
        # Values within one period stay as they are, since a tiny negative number's remainder would round to the period.
        reduced: Any = np.where(abs(source) < whole_period, source, paired("Mod", source, whole_period))
    else:
        reduced = source.through([WithinPeriod(source_period)])
    return (reduced * scale + np.fmod(shift, period)).reshape(x.shape)


def periodic(function: Function, x: TracedArray) -> Any:
    return _within_periods(x, 2 * math.pi).through([Activation(function)])


def remainder(a: Any, b: Any) -> Any:
    if isinstance(a, TracedArray) and not isinstance(b, TracedArray) and (digit := _digit(a, b.ravel())) is not None:
        return digit.reshape(a.shape)
    if _divides_small_whole_numbers(a, b):
        return a - floor_quotient(a, b) * b
    if isinstance(a, TracedArray) and not isinstance(b, TracedArray):
        is_angle = is_whole((b / math.pi * 4).round(12))
        if not is_angle:
            _check_divisor(a, b)
        if a.history.steps or is_angle:
            a = _within_periods(a, b)
    return paired("Mod", a, b)


def _digit(quotient: TracedArray, base: Array) -> Any:
    """Traces `x // unit % base` for a float64 `x`, or returns None for any other pattern.

    The remainder is taken first, since the quotient may be too large for float32.
    """
    history = quotient.history
    match history.term.chain:
        case [Combine("FloorDiv", _, [Constant(units)], True)] if not history.steps:
            unit = units[history.entries]
            if is_whole(base) and (unit > 0).all() and (base > 0).all() and (abs(unit * base) < _LARGEST_WHOLE).all():
                x = TracedArray.of(history.term.operands[0], history.entries, quotient.dtype, quotient.traits)
                return np.minimum(paired("FloorDiv", paired("Mod", x, unit * base), unit), base - 1)
    return None


def floor_quotient(a: Any, b: Any) -> Any:
    if _divides_small_whole_numbers(a, b):
        return (a / b).through([Activation(Function.FLOOR)])
    if isinstance(a, TracedArray):
        _check_divisor(a, b)
        if not a.traits.from_integers:
            a.check_rounding()
        if needs_proof() and not isinstance(b, TracedArray) and _is_stated_large(a.history.largest() / abs(b.ravel())):
            raise Unrecordable("computes whole numbers past 2^24, which float32 does not hold", PLAY)
        line = a.history.line()
        if (
            _may_be_wide(a)
            and a.history.steps
            and line
            and (line[0] == 1).all()
            and (abs(line[1]) < _LARGEST_WHOLE).all()
        ):
            # Adding the shift as a float64 operand keeps the digits of a timestamp.
            a = paired("Add", _source(a), line[1]).reshape(a.shape)
    return paired("FloorDiv", a, b)


def _is_stated_large(largest: Array) -> bool:
    """Returns whether a bound lies past 2^24 and looks deliberate.

    Spaces often state infinity or their dtype's limit.
    """
    return bool(((largest > _LARGEST_WHOLE) & (largest < 2**40)).any())


def _divides_small_whole_numbers(a: Any, b: Any) -> bool:
    if not (isinstance(a, TracedArray) and a.traits.from_integers and not isinstance(b, TracedArray) and is_whole(b)):
        return False
    return not (_may_be_wide(a) and a.history.is_of_observation and a.history.starts_at_input)


def _check_divisor(a: TracedArray, b: Any) -> None:
    is_exact = isinstance(b, TracedArray) or np.array_equal(b, b.astype(np.float32))
    if needs_proof() and not is_exact and a.history.is_of_observation:
        raise Unrecordable("divides in float64 with // or %, by a number that float32 does not hold", PLAY)


def compared(operator: Literal["Greater", "Equal"], a: Any, b: Any, or_equal: bool = False) -> TracedArray:
    """Traces `a > b`, `a >= b` or `a == b`, for arrays of one shape and one float type."""
    if isinstance(a, TracedArray) and isinstance(b, TracedArray):
        result = paired(operator, a, b)
        return np.maximum(result, paired("Equal", a, b)) if or_equal else result  # type: ignore[return-value]
    x, constant = (a, b) if isinstance(a, TracedArray) else (b, a)
    if _may_be_wide(x) and (np.abs(constant[np.abs(constant) < LARGEST]) > _LARGE_THRESHOLD).any():
        shift = np.where(np.abs(constant) < LARGEST, constant, 0)
        x, constant = x - shift, constant - shift
    is_above = isinstance(a, TracedArray)
    threshold = _threshold(constant, x, is_above, or_equal) if operator == "Greater" else _as_float32(constant)
    return combined(
        lambda chains: Combine(operator, chains[0], chains[1]), *((x, threshold) if is_above else (threshold, x))
    )


def _as_float32(constant: Array) -> Array:
    return np.asarray(np.clip(constant, -LARGEST, LARGEST), np.float32)


def _threshold(constant: Array, x: TracedArray, is_above: bool, or_equal: bool) -> Array:
    """Returns the float32 threshold for which a strict comparison with `x` agrees with the one against `constant`."""
    nearest = _as_float32(constant)
    # If an input rounds to the constant's float32, the real float64 was most likely the short decimal, such as 0.3.
    tied = _round_decimals(constant) if _may_be_wide(x) else nearest
    passes: Callable[[Array, Array], Array] = np.greater if is_above else np.less
    tie_passes = passes(tied, constant) | (or_equal & (tied == constant))
    with np.errstate(over="ignore"):
        moved = np.nextafter(nearest, np.float32(-np.inf if is_above else np.inf))
    # Some engines treat numbers below 1e-38 as zero, so the smallest normal float32 is used next to zero.
    moved = np.where(nearest == 0, np.sign(moved) * np.finfo(np.float32).tiny, moved)
    return np.where(tie_passes & np.isfinite(moved), moved, nearest)


def _round_decimals(numbers: Array) -> Array:
    """Replaces each number that misses a short decimal by a rounding error, such as 0.1 + 0.2, with that decimal."""
    distinct, positions = np.unique(numbers, return_inverse=True)
    short = np.array([float(f"{each:.6g}") for each in distinct])
    return np.where(np.isclose(short, distinct, rtol=1e-14, atol=0), short, distinct)[positions].reshape(numbers.shape)
