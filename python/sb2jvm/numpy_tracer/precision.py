"""Traces the operations whose results depend on digits that float32 lacks, or refuses them."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from sb2jvm.numpy_tracer.branches import PASS_PLAY_ADVICE, Untraceable, is_tracing_without_play
from sb2jvm.numpy_tracer.ranges import is_whole
from sb2jvm.numpy_tracer.traced_array import Operand, TracedArray, combine_arrays_with_layer
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Activation, BinaryOperation, Constant, ElementwiseFunction, WithinPeriod

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_LARGEST_EXACT_INTEGER = 2**24
"""float32 holds every whole number up to this one exactly."""
_MAX_PERIODS_WITHOUT_REDUCTION = 8
_MAX_CONSTANT_COMPARED_DIRECTLY = 1e4
_MAX_SAFE_ADDED_CONSTANT = 1e5


def apply_binary(operator: Any, a: Operand, b: Operand) -> TracedArray:
    """Applies a binary operator to two arrays of one shape. Operands that float32 would round keep all their digits."""
    wide = operator in BinaryOperation.WIDE and any(map(_may_need_float64, (a, b)))
    return combine_arrays_with_layer(
        lambda operand_steps: BinaryOperation(operator, operand_steps[0], operand_steps[1], wide), a, b
    )


def _may_need_float64(x: Operand) -> bool:
    if not isinstance(x, TracedArray) or x.dtype != np.float64 or x.traits.from_float32:
        return False
    return not x.traits.from_integers or bool((x.history.largest_magnitude() > _LARGEST_EXACT_INTEGER).any())


def add_or_subtract(operator: Literal["Add", "Sub"], a: TracedArray, b: TracedArray) -> Any:
    """Adds or subtracts. Two float64 inputs with the same scale are subtracted before scaling, to keep their digits."""
    first, second = a.history, b.history
    left, right = first.scale_and_shift(), second.scale_and_shift()
    sign = 1 if operator == "Add" else -1
    if (
        _may_need_float64(a)
        and (first.steps or second.steps)
        and left
        and right
        and (left[0] == -sign * right[0]).all()
    ):
        return (
            apply_binary("Sub", _values_before_elementwise_steps(a), _values_before_elementwise_steps(b)) * left[0]
            + (left[1] + sign * right[1])
        ).reshape(a.shape)
    if (
        operator == "Sub"
        and (numerator := _argument_of_log(a)) is not None
        and (denominator := _argument_of_log(b)) is not None
    ):
        return np.log(numerator / denominator).reshape(a.shape)
    return apply_binary(operator, a, b)


def _argument_of_log(x: TracedArray) -> Any:
    """Returns the float64 observation entries of which `x` is the logarithm, or None if `x` is something else."""
    history = x.history
    match history.vector.steps:
        case [Activation(ElementwiseFunction.LOG)] if history.vector.parent and not history.steps:
            operand = TracedArray.from_vector(history.vector.parent, history.entries, x.dtype, x.traits)
            return operand if is_float64_observation(operand) else None
    return None


def refuse_adding_huge_constant(x: TracedArray, constant: Array) -> None:
    """Refuses to offset a computed float64 value by a huge constant, which may cancel the digits that float32 keeps."""
    is_computed = x.dtype == np.float64 and x.history.comes_from_observation and not x.history.starts_at_input
    is_huge = (np.abs(constant) > _MAX_SAFE_ADDED_CONSTANT).any()
    if is_huge and is_computed and not x.may_exceed_float32_precision and is_tracing_without_play():
        raise Untraceable(
            "adds a huge constant to a float64 result, of which float32 keeps too few digits", PASS_PLAY_ADVICE
        )


def is_float64_observation(x: TracedArray) -> bool:
    return _may_need_float64(x) and x.history.comes_from_observation and bool((x.input_indices() >= 0).all())


def _values_before_elementwise_steps(x: TracedArray) -> TracedArray:
    """Returns, as a flat array, the values from which elementwise steps computed `x`."""
    history = x.history
    return TracedArray.from_vector(history.vector, history.entries, x.dtype, x.traits)


def _remove_whole_periods(x: TracedArray, period: Any) -> Any:
    """Removes whole periods from `x`, so that a large value such as a timestamp becomes small enough for float32."""
    history, period = x.history, np.abs(np.ravel(period))
    line = history.scale_and_shift()
    if (
        x.dtype != np.float64
        or line is None
        or (history.largest_magnitude() <= _MAX_PERIODS_WITHOUT_REDUCTION * period).all()
    ):
        return x
    scale, shift = line
    source, source_period = _values_before_elementwise_steps(x), period / np.abs(scale)
    whole_period = source_period.round()
    if np.allclose(source_period, whole_period, rtol=1e-15, atol=0) and (whole_period < _LARGEST_EXACT_INTEGER).all():
        # Values within one period stay as they are, since a tiny negative number's remainder would round to the period.
        reduced: Any = np.where(abs(source) < whole_period, source, apply_binary("Mod", source, whole_period))
    else:
        reduced = source.apply_steps([WithinPeriod(source_period)])
    return (reduced * scale + np.fmod(shift, period)).reshape(x.shape)


def sine_or_cosine(function: ElementwiseFunction, x: TracedArray) -> Any:
    return _remove_whole_periods(x, 2 * math.pi).apply_steps([Activation(function)])


def remainder(a: Operand, b: Operand) -> Any:
    if (
        isinstance(a, TracedArray)
        and not isinstance(b, TracedArray)
        and (digit := _trace_floordiv_then_mod(a, b.ravel())) is not None
    ):
        return digit.reshape(a.shape)
    if _divides_small_whole_numbers(a, b):
        return a - floor_quotient(a, b) * b
    if isinstance(a, TracedArray) and not isinstance(b, TracedArray):
        is_angle = is_whole((b / math.pi * 4).round(12))
        if not is_angle:
            _refuse_inexact_divisor(a, b)
        if a.history.steps or is_angle:
            a = _remove_whole_periods(a, b)
    return apply_binary("Mod", a, b)


def _trace_floordiv_then_mod(quotient: TracedArray, base: Array) -> Any:
    """Traces `x // unit % base` for a float64 `x`, or returns None for any other pattern.

    The remainder is taken first, since the quotient may be too large for float32.
    """
    history = quotient.history
    match history.vector.steps:
        case [BinaryOperation("FloorDiv", _, [Constant(units)], True)] if not history.steps:
            unit = units[history.entries]
            if (
                is_whole(base)
                and (unit > 0).all()
                and (base > 0).all()
                and (abs(unit * base) < _LARGEST_EXACT_INTEGER).all()
            ):
                x = TracedArray.from_vector(
                    history.vector.operands[0], history.entries, quotient.dtype, quotient.traits
                )
                return np.minimum(apply_binary("FloorDiv", apply_binary("Mod", x, unit * base), unit), base - 1)
    return None


def floor_quotient(a: Any, b: Any) -> Any:
    if _divides_small_whole_numbers(a, b):
        return (a / b).apply_steps([Activation(ElementwiseFunction.FLOOR)])
    if isinstance(a, TracedArray):
        _refuse_inexact_divisor(a, b)
        if not a.traits.from_integers:
            a.refuse_unsafe_rounding()
        if (
            is_tracing_without_play()
            and not isinstance(b, TracedArray)
            and _is_real_bound_past_exact_integers(a.history.largest_magnitude() / abs(b.ravel()))
        ):
            raise Untraceable("computes whole numbers past 2^24, which float32 does not hold", PASS_PLAY_ADVICE)
        if _may_need_float64(a) and a.history.steps:
            a, b = _division_in_source_units(a, b)
    return apply_binary("FloorDiv", a, b)


def _division_in_source_units(a: TracedArray, b: Any) -> tuple[Any, Any]:
    """Rewrites `(x * scale + shift) // b` as `(x + shift / scale) // (b / scale)`, which keeps a timestamp's digits.

    The operands are returned as they are if float32 does not hold the new constants.
    """
    line = a.history.scale_and_shift()
    if line is None or (line[0] <= 0).any():
        return a, b
    scale, shift = line[0], line[1] / line[0]
    divisor = b
    if (scale != 1).any():
        if isinstance(b, TracedArray):
            return a, b
        divisor = (b / scale.reshape(b.shape)).round().astype(np.float32).astype(np.float64)
        if not np.allclose(divisor * scale.reshape(b.shape), b, rtol=1e-15, atol=0):
            return a, b
    if (abs(shift) >= _LARGEST_EXACT_INTEGER).any():
        return a, b
    return apply_binary("Add", _values_before_elementwise_steps(a), shift).reshape(a.shape), divisor


def _is_real_bound_past_exact_integers(largest: Array) -> bool:
    """Returns whether a bound lies past 2^24 and looks deliberate.

    A far larger bound is ignored, since spaces often state infinity or their dtype's limit.
    """
    return bool(((largest > _LARGEST_EXACT_INTEGER) & (largest < 2**40)).any())


def _divides_small_whole_numbers(a: Operand, b: Operand) -> bool:
    if not (isinstance(a, TracedArray) and a.traits.from_integers and not isinstance(b, TracedArray) and is_whole(b)):
        return False
    return not (_may_need_float64(a) and a.history.comes_from_observation and a.history.starts_at_input)


def _refuse_inexact_divisor(a: TracedArray, b: Operand) -> None:
    is_exact = isinstance(b, TracedArray) or np.array_equal(b, b.astype(np.float32))
    if is_tracing_without_play() and not is_exact and a.history.comes_from_observation:
        raise Untraceable("divides in float64 with // or %, by a number that float32 does not hold", PASS_PLAY_ADVICE)


def compare(operator: Literal["Greater", "Equal"], a: Any, b: Any, or_equal: bool = False) -> TracedArray:
    """Traces `a > b`, `a >= b` or `a == b`, for arrays of one shape and one float type."""
    if isinstance(a, TracedArray) and isinstance(b, TracedArray):
        result = apply_binary(operator, a, b)
        return np.maximum(result, apply_binary("Equal", a, b)) if or_equal else result  # type: ignore[return-value]
    x, constant = (a, b) if isinstance(a, TracedArray) else (b, a)
    if (
        _may_need_float64(x)
        and (np.abs(constant[np.abs(constant) < LARGEST_FLOAT32]) > _MAX_CONSTANT_COMPARED_DIRECTLY).any()
    ):
        shift = np.where(np.abs(constant) < LARGEST_FLOAT32, constant, 0)
        x, constant = x - shift, constant - shift
    is_above = isinstance(a, TracedArray)
    threshold = _float32_threshold(constant, x, is_above, or_equal) if operator == "Greater" else _as_float32(constant)
    operands = (x, threshold) if is_above else (threshold, x)
    return combine_arrays_with_layer(
        lambda operand_steps: BinaryOperation(operator, operand_steps[0], operand_steps[1]), *operands
    )


def _as_float32(constant: Array) -> Array:
    return np.asarray(np.clip(constant, -LARGEST_FLOAT32, LARGEST_FLOAT32), np.float32)


def _float32_threshold(constant: Array, x: TracedArray, is_above: bool, or_equal: bool) -> Array:
    """Returns the float32 threshold for which a strict comparison with `x` agrees with the one against `constant`."""
    nearest = _as_float32(constant)
    # If an input rounds to the constant's float32, the real float64 was most likely the short decimal, such as 0.3.
    tied = _snap_to_short_decimals(constant) if _may_need_float64(x) else nearest
    passes: Callable[[Array, Array], Array] = np.greater if is_above else np.less
    tie_passes = passes(tied, constant) | (or_equal & (tied == constant))
    with np.errstate(over="ignore"):
        moved = np.nextafter(nearest, np.float32(-np.inf if is_above else np.inf))
    # Some engines treat numbers below 1e-38 as zero, so the smallest normal float32 is used next to zero.
    moved = np.where(nearest == 0, np.sign(moved) * np.finfo(np.float32).tiny, moved)
    return np.where(tie_passes & np.isfinite(moved), moved, nearest)


def _snap_to_short_decimals(numbers: Array) -> Array:
    """Replaces each number that misses a short decimal by a rounding error, such as 0.1 + 0.2, with that decimal."""
    distinct, positions = np.unique(numbers, return_inverse=True)
    short = np.array([float(f"{each:.6g}") for each in distinct])
    return np.where(np.isclose(short, distinct, rtol=1e-14, atol=0), short, distinct)[positions].reshape(numbers.shape)
