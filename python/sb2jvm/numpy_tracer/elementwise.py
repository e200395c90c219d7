"""Traces NumPy's functions that work entry by entry."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from sb2jvm.numpy_tracer import precision
from sb2jvm.numpy_tracer.branches import Untraceable
from sb2jvm.numpy_tracer.precision import LARGEST_FLOAT32, apply_binary
from sb2jvm.numpy_tracer.traced_array import (
    NUMPY_FUNCTION_HANDLERS,
    Operand,
    TracedArray,
    as_array,
    combine_arrays_with_layer,
    is_python_number,
)
from sb2jvm.numpy_tracer.vectors import TracedVector
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Activation, Affine, Clip, ElementwiseFunction, Layer, Normalize, Where

# In `x * a + b`, a `b` above this size can cancel digits that float32 needs, so the sum is rewritten.
_MAX_SHIFT_WITHOUT_REWRITE = 100
# Below this size, `1 + x` loses digits of `x` in float32, so log1p and expm1 use their power series.
_TAYLOR_SERIES_LIMIT = 0.02


def _broadcast(array: Operand, shape: tuple[int, ...]) -> Any:
    if isinstance(array, TracedArray):
        return array.rearranged(lambda positions: np.broadcast_to(positions, shape))
    return np.broadcast_to(array, shape)


def _mergeable_last_step(x: TracedArray, kind: type[Layer]) -> tuple[TracedVector, Any] | None:
    """Returns the input and the step that made `x`, if one step of this `kind` did. A next step can merge with it."""
    vector = x.vector
    if vector.parent and len(vector.steps) == 1 and isinstance(vector.steps[0], kind) and x.flat_vector() is vector:
        return vector.parent, vector.steps[0]
    return None


def _add_constant(x: TracedArray, constant: Array) -> TracedArray:
    """Adds a constant to `x`. The `Normalize` step is used because it keeps digits that a float32 sum would lose."""
    shift = constant.ravel()
    if not shift.any():
        return x
    precision.refuse_adding_huge_constant(x, shift)
    if before := _mergeable_last_step(x, Affine):
        parent, product = before
        if x.dtype == np.float64 and np.abs(shift).max() > _MAX_SHIFT_WITHOUT_REWRITE and np.all(product.scale):
            step = Normalize(-(shift + product.shift) / product.scale, 1 / product.scale, measured=False)
            return x.new_array_from_vector(parent.followed_by([step], x.size), x.shape)
        return x.apply_steps([Affine(1, shift)])
    return x.apply_steps([Normalize(-shift, 1, measured=False)])


def _add(a: Any, b: Any) -> TracedArray:
    if not isinstance(a, TracedArray):
        return _add_constant(b, a)
    return precision.add_or_subtract("Add", a, b) if isinstance(b, TracedArray) else _add_constant(a, b)


def _subtract(a: Any, b: Any) -> TracedArray:
    if not isinstance(a, TracedArray):
        return _add_constant(-b, a)
    return precision.add_or_subtract("Sub", a, b) if isinstance(b, TracedArray) else _add_constant(a, -b)


def _multiply(a: Any, b: Any) -> TracedArray:
    x, factor = (a, b) if isinstance(a, TracedArray) else (b, a)
    return apply_binary("Mul", a, b) if isinstance(factor, TracedArray) else x.apply_steps([Affine(factor.ravel())])


def _divide(a: Any, b: Operand) -> TracedArray:
    if isinstance(b, TracedArray):
        return apply_binary("Div", a, b)
    x: TracedArray = a
    if not b.all():
        return apply_binary("Div", a, b)
    if before := _mergeable_last_step(x, Normalize):
        parent, difference = before
        if np.all(difference.std == 1) and not difference.measured:
            return x.new_array_from_vector(
                parent.followed_by([Normalize(difference.mean, b.ravel(), measured=False)], x.size), x.shape
            )
    return x.apply_steps([Normalize(0, b.ravel(), measured=False)])


def _minimum_or_maximum(operator: Literal["Min", "Max"], a: Any, b: Any) -> TracedArray:
    x, bound = (a, b) if isinstance(a, TracedArray) else (b, a)
    if isinstance(bound, TracedArray):
        return apply_binary(operator, a, b)
    return x.apply_steps([Clip(-np.inf, bound.ravel()) if operator == "Min" else Clip(bound.ravel(), np.inf)])


def _power(a: Any, b: Operand) -> TracedArray:
    for exponent, function in ((2, ElementwiseFunction.SQUARE), (0.5, ElementwiseFunction.SQRT)):
        if not isinstance(b, TracedArray) and (b == exponent).all():
            return _apply_activation(function, a)
    return apply_binary("Pow", a, b)


def _apply_activation(function: ElementwiseFunction, x: TracedArray) -> TracedArray:
    return x.apply_steps([Activation(function)])


def _round_or_refuse(rounding: Callable[[TracedArray], Any], x: TracedArray) -> Any:
    x.refuse_unsafe_rounding()
    return rounding(x)


def _floor(x: TracedArray) -> TracedArray:
    return _apply_activation(ElementwiseFunction.FLOOR, x)


def _rint(x: TracedArray) -> Any:
    """Rounds to the nearest whole number. A half goes to the even neighbour, as in NumPy."""
    below = _floor(x)
    is_odd = below - 2 * _floor(below / 2)
    return below + np.where(x - below == 0.5, is_odd, x - below > 0.5)


def _arctan2(y: Operand, x: Operand) -> Any:
    """Computes arctan2, which the export has no operator for, from a rough guess and one step of Newton's method."""
    longer = np.maximum(abs(x), abs(y))
    ratio = np.minimum(abs(x), abs(y)) / np.maximum(longer, np.finfo(np.float32).tiny)
    guess = ratio * (math.pi / 4 + 0.273 - 0.273 * ratio)
    tangent = np.tan(guess)
    angle = guess + (ratio - tangent) / (1 + ratio * tangent)
    angle = abs(angle - (abs(y) > abs(x)).astype(angle.dtype) * (math.pi / 2))
    # Taking the reciprocal shows the sign of a zero too, which decides between pi and -pi.
    with np.errstate(divide="ignore"):
        angle = abs(angle - (1 / x < 0).astype(angle.dtype) * math.pi)
        return angle * np.sign(1 / y)


_TRACERS_BY_UFUNC: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.minimum: partial(_minimum_or_maximum, "Min"),
    np.maximum: partial(_minimum_or_maximum, "Max"),
    np.power: _power,
    np.floor_divide: precision.floor_quotient,
    np.remainder: precision.remainder,
    np.fmod: lambda a, b: np.sign(a) * (abs(a) % abs(b)),
    np.reciprocal: lambda x: 1 / x,
    np.copysign: lambda a, b: abs(a) * np.sign(1 / b),
    np.arctan2: _arctan2,
    np.arctan: lambda x: np.arctan2(x, 1),
    np.arcsin: lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    np.arccos: lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.hypot(x, 1)),
    np.arctanh: lambda x: np.log((1 + x) / (1 - x)) / 2,
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    np.cbrt: lambda x: np.sign(x) * abs(x) ** (1 / 3),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.positive: lambda x: x,
    np.negative: lambda x: x.apply_steps([Affine(-1.0)]),
    np.absolute: partial(_apply_activation, ElementwiseFunction.ABS),
    np.fabs: partial(_apply_activation, ElementwiseFunction.ABS),
    np.sign: partial(_apply_activation, ElementwiseFunction.SIGN),
    np.square: partial(_apply_activation, ElementwiseFunction.SQUARE),
    np.sqrt: partial(_apply_activation, ElementwiseFunction.SQRT),
    np.exp: partial(_apply_activation, ElementwiseFunction.EXP),
    np.log: partial(_apply_activation, ElementwiseFunction.LOG),
    np.sin: partial(precision.sine_or_cosine, ElementwiseFunction.SIN),
    np.cos: partial(precision.sine_or_cosine, ElementwiseFunction.COS),
    np.tanh: partial(_apply_activation, ElementwiseFunction.TANH),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.expm1: lambda x: np.where(abs(x) < _TAYLOR_SERIES_LIMIT, x * (1 + x * (1 / 2 + x / 6)), np.exp(x) - 1),
    np.log1p: lambda x: np.where(abs(x) < _TAYLOR_SERIES_LIMIT, x * (1 - x * (1 / 2 - x / 3)), np.log(x + 1)),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.floor: partial(_round_or_refuse, _floor),
    np.ceil: partial(_round_or_refuse, lambda x: -_floor(-x)),
    np.trunc: partial(_round_or_refuse, lambda x: np.sign(x) * _floor(abs(x))),
    np.rint: partial(_round_or_refuse, _rint),
}


def _result_type(function: Callable[..., Any], *operands: Any) -> Any:
    """Returns the dtype that NumPy gives for these operands, by running the function on small arrays of ones."""
    examples = []
    for operand in operands:
        if isinstance(operand, TracedArray) and operand.traits.is_python:
            operand = operand.example_with_same_dtype_and_shape()
        elif isinstance(operand, TracedArray | list | tuple) or np.ndim(operand):
            operand = np.ones((1,) * min(as_array(operand).ndim, 1), as_array(operand).dtype)
        examples.append(operand)
    with np.errstate(all="ignore"):
        return np.asarray(function(*examples)).dtype


def _broadcast_as_floats(operands: Any, dtype: DTypeLike) -> list[Any]:
    """Broadcasts the operands to one shape, and casts them to a float type that can hold `dtype`."""
    working = np.result_type(dtype, np.float32)
    arrays = [as_array(operand) for operand in operands]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return [_broadcast(array.astype(working), shape) for array in arrays]


def _cast_result(x: TracedArray, dtype: Any) -> TracedArray:
    return x.cast_with_integer_overflow(dtype) if dtype.kind in "iu" else x.astype(dtype)


def _trace_arithmetic(ufunc: Any, *operands: Any) -> TracedArray:
    dtype = _result_type(ufunc, *operands)
    if dtype.kind == "b" and all(map(is_python_number, operands)):
        dtype = np.dtype(int)  # Python adds booleans as integers, where NumPy would keep them boolean.
    arrays = _broadcast_as_floats(operands, dtype)
    if ufunc not in (np.minimum, np.maximum):
        arrays = list(map(_infinities_as_divisions, arrays))
    return _cast_result(_TRACERS_BY_UFUNC[ufunc](*arrays), dtype)


def _infinities_as_divisions(x: Operand) -> Any:
    """Rewrites infinite entries of a constant as 1 / 0, since the export's constants must be finite."""
    if isinstance(x, TracedArray) or (is_finite := np.isfinite(x)).all():
        return x
    numerators = np.where(is_finite, x, np.sign(np.nan_to_num(x)))
    return apply_binary("Div", TracedArray.constant(numerators), is_finite.astype(x.dtype))


def _clip(a: Operand, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if low is None or high is None:
        return np.minimum(a, high) if low is None else np.maximum(a, low)
    dtype = _result_type(np.clip, a, low, high)
    x, low, high = _broadcast_as_floats([a, low, high], dtype)
    if isinstance(low, TracedArray) or isinstance(high, TracedArray):
        return np.minimum(np.maximum(x, low), high).relabel_dtype(dtype)
    return x.apply_steps([Clip(low.ravel(), high.ravel())]).relabel_dtype(dtype)


def _trace_comparison(operator: Literal["Greater", "Equal"], a: Operand, b: Operand, or_equal: bool = False) -> Any:
    if operator == "Equal" and any(isinstance(each, str | None) for each in (a, b)):
        return np.zeros(np.broadcast_shapes(np.shape(a), np.shape(b)), bool)[()]
    left, right = _broadcast_as_floats([a, b], _result_type(np.maximum, a, b))
    return precision.compare(operator, left, right, or_equal).relabel_dtype(bool)


def _as_booleans(value: object) -> Any:
    return as_array(value).astype(bool)


def _logical_not(value: object) -> Any:
    truth = _as_booleans(value)
    return truth.apply_steps([Affine(-1.0, 1.0)]) if isinstance(truth, TracedArray) else ~truth


def _logical_and_or(combine: Any, a: Operand, b: Operand) -> Any:
    return combine(_as_booleans(a), _as_booleans(b).astype(np.float32)).relabel_dtype(bool)


def _bitwise_on_booleans(logical: Any, *operands: Any) -> Any:
    if any(as_array(operand).dtype != bool for operand in operands):
        raise Untraceable("works on the bits of whole numbers")
    return logical(*operands)


def _where(condition: object, a: Operand, b: Operand) -> TracedArray:
    dtype = _result_type(np.maximum, a, b)
    return combine_arrays_with_layer(
        lambda operand_steps: Where(*operand_steps), *_broadcast_as_floats([_as_booleans(condition), a, b], dtype)
    ).relabel_dtype(dtype)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _nan_to_num(
    x: TracedArray, *, nan: float = 0.0, posinf: float = LARGEST_FLOAT32, neginf: float = -LARGEST_FLOAT32
) -> Any:
    numbers = np.where(x == x, x, nan)
    return np.where(numbers >= LARGEST_FLOAT32, posinf, np.where(numbers <= -LARGEST_FLOAT32, neginf, numbers))


def _round(a: TracedArray, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if a.dtype.kind == "f" or decimals < 0 else a.copy()


def _interp(x: TracedArray, xp: object, fp: object) -> Any:
    """Traces `np.interp` as a sum: each segment adds its rise, times the share of the segment that lies below `x`."""
    xp, fp = np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    if not (np.diff(xp) > 0).all():
        raise Untraceable("calls np.interp with points that do not increase")
    shares = np.clip((as_array(x).astype(np.float64)[..., None] - xp[:-1]) / np.diff(xp), 0, 1)
    return np.sum(shares * np.diff(fp), axis=-1) + fp[0]


def _digitize(x: TracedArray, bins: object, right: bool = False) -> Any:
    edges = np.asarray(bins, np.float64)
    column = as_array(x)[..., None]
    if edges[0] <= edges[-1]:
        passed = column > edges if right else column >= edges
    else:
        passed = column <= edges if right else column < edges
    return np.sum(passed, axis=-1).with_bounds(0, len(edges))


def _isclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return abs(np.subtract(a, b)) <= atol + rtol * abs(as_array(b))


def _array_equal(a1: Any, a2: Any) -> Any:
    return as_array(a1).shape == as_array(a2).shape and np.all(np.equal(a1, a2))


NUMPY_FUNCTION_HANDLERS.update({ufunc: partial(_trace_arithmetic, ufunc) for ufunc in _TRACERS_BY_UFUNC})
NUMPY_FUNCTION_HANDLERS.update(
    {
        np.greater: partial(_trace_comparison, "Greater"),
        np.less: lambda a, b: _trace_comparison("Greater", b, a),
        np.greater_equal: lambda a, b: _trace_comparison("Greater", a, b, or_equal=True),
        np.less_equal: lambda a, b: _trace_comparison("Greater", b, a, or_equal=True),
        np.equal: partial(_trace_comparison, "Equal"),
        np.not_equal: lambda a, b: _logical_not(_trace_comparison("Equal", a, b)),
        np.isnan: lambda x: x != x,
        np.isinf: lambda x: abs(x) > LARGEST_FLOAT32,
        np.isfinite: lambda x: abs(x) * 0 == 0,
        np.isclose: _isclose,
        np.allclose: lambda *arguments, **options: np.all(_isclose(*arguments, **options)),
        np.array_equal: _array_equal,
        np.interp: _interp,
        np.digitize: _digitize,
        np.searchsorted: lambda a, v, side="left": _digitize(v, a, right=side == "left"),
        np.logical_not: _logical_not,
        np.logical_and: partial(_logical_and_or, np.minimum),
        np.logical_or: partial(_logical_and_or, np.maximum),
        np.invert: partial(_bitwise_on_booleans, np.logical_not),
        np.bitwise_and: partial(_bitwise_on_booleans, np.logical_and),
        np.bitwise_or: partial(_bitwise_on_booleans, np.logical_or),
        np.clip: _clip,
        np.where: _where,
        np.select: _select,
        np.nan_to_num: _nan_to_num,
        np.round: _round,
        np.around: _round,
    }
)
