"""Records NumPy's functions that work entry by entry."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from sb2jvm.numpy_tracer.terms import Term, Unrecordable, merged
from sb2jvm.numpy_tracer.traced_array import HANDLERS, TracedArray, as_array, shared_traits
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Activation, Affine, Chain, Clip, Combine, Function, Layer, Normalize, Where

_LARGEST = float(np.finfo(np.float32).max)
# Adding more than this to a product cancels digits that float32 needs.
_LARGE_SHIFT = 100


def _spread(array: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(array, TracedArray):
        return array.moved(lambda positions: np.broadcast_to(positions, shape))
    return np.broadcast_to(array, shape)


def _combined(make: Callable[[list[Chain]], Layer], *operands: Any) -> TracedArray:
    """The operands have one shape, and the last one has the result's type."""
    parts = [each.flat_term() if isinstance(each, TracedArray) else each.ravel() for each in operands]
    last = operands[-1]
    entries = np.arange(last.size).reshape(last.shape)
    return TracedArray.of(merged(parts, make, last.size), entries, last.dtype, shared_traits(operands))


def _pair(operator: Any, a: Any, b: Any) -> TracedArray:
    return _combined(lambda chains: Combine(operator, *chains), a, b)


def _extending(x: TracedArray, kind: type[Layer]) -> tuple[Term, Any] | None:
    """The term before `x` and the one layer since, if that is of this kind. A next step may then join the layer."""
    term = x.term
    if term.parent and len(term.chain) == 1 and isinstance(term.chain[0], kind) and x.flat_term() is term:
        return term.parent, term.chain[0]
    return None


def _shifted(x: TracedArray, constant: Array) -> TracedArray:
    """`Normalize` subtracts with the precision of its mean, which a sum in float32 would lose."""
    shift = constant.ravel()
    if not shift.any():
        return x
    if before := _extending(x, Affine):
        parent, product = before
        if x.dtype == np.float64 and np.abs(shift).max() > _LARGE_SHIFT and np.all(product.scale):
            step = Normalize(-(shift + product.shift) / product.scale, 1 / product.scale, measured=False)
            return x.holding(parent.then([step], x.size), x.shape)
        return x.through([Affine(1, shift)])
    return x.through([Normalize(-shift, 1, measured=False)])


def _add(a: Any, b: Any) -> TracedArray:
    if not isinstance(a, TracedArray):
        return _shifted(b, a)
    return _pair("Add", a, b) if isinstance(b, TracedArray) else _shifted(a, b)


def _subtract(a: Any, b: Any) -> TracedArray:
    if not isinstance(a, TracedArray):
        return _shifted(-b, a)
    return _pair("Sub", a, b) if isinstance(b, TracedArray) else _shifted(a, -b)


def _multiply(a: Any, b: Any) -> TracedArray:
    x, factor = (a, b) if isinstance(a, TracedArray) else (b, a)
    return _pair("Mul", a, b) if isinstance(factor, TracedArray) else x.through([Affine(factor.ravel())])


def _divide(a: Any, b: Any) -> TracedArray:
    if isinstance(b, TracedArray):
        return _pair("Div", a, b)
    x: TracedArray = a
    if not (b.all() and np.isfinite(b).all()):
        raise Unrecordable("divides by zero or by infinity")
    if before := _extending(x, Normalize):
        parent, difference = before
        if np.all(difference.std == 1) and not difference.measured:
            return x.holding(parent.then([Normalize(difference.mean, b.ravel(), measured=False)], x.size), x.shape)
    return x.through([Normalize(0, b.ravel(), measured=False)])


def _bounded(operator: Literal["Min", "Max"], a: Any, b: Any) -> TracedArray:
    x, bound = (a, b) if isinstance(a, TracedArray) else (b, a)
    if isinstance(bound, TracedArray):
        return _pair(operator, a, b)
    return x.through([Clip(-np.inf, bound.ravel()) if operator == "Min" else Clip(bound.ravel(), np.inf)])


def _power(a: Any, b: Any) -> TracedArray:
    for exponent, function in ((2, Function.SQUARE), (0.5, Function.SQRT)):
        if not isinstance(b, TracedArray) and (b == exponent).all():
            return _apply(function, a)
    return _pair("Pow", a, b)


def _apply(function: Function, x: TracedArray) -> TracedArray:
    return x.through([Activation(function)])


def _floor_divide(a: Any, b: Any) -> TracedArray:
    return _apply(Function.FLOOR, _divide(a, b))


def _rint(x: TracedArray) -> Any:
    """A half goes to the even neighbour."""
    up = (x + 0.5).floored()
    return np.where((up - x == 0.5) & (up % 2 == 1), up - 1, up)


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.minimum: partial(_bounded, "Min"),
    np.maximum: partial(_bounded, "Max"),
    np.power: _power,
    np.floor_divide: _floor_divide,
    np.remainder: lambda a, b: a - _floor_divide(a, b) * b,
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.positive: lambda x: x,
    np.negative: lambda x: x.through([Affine(-1.0)]),
    np.absolute: partial(_apply, Function.ABS),
    np.fabs: partial(_apply, Function.ABS),
    np.sign: partial(_apply, Function.SIGN),
    np.square: partial(_apply, Function.SQUARE),
    np.sqrt: partial(_apply, Function.SQRT),
    np.exp: partial(_apply, Function.EXP),
    np.log: partial(_apply, Function.LOG),
    np.sin: partial(_apply, Function.SIN),
    np.cos: partial(_apply, Function.COS),
    np.tanh: partial(_apply, Function.TANH),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.expm1: lambda x: np.exp(x) - 1,
    np.log1p: lambda x: np.log(x + 1),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.floor: TracedArray.floored,
    np.ceil: lambda x: -(-x).floored(),
    np.trunc: lambda x: np.sign(x) * abs(x).floored(),
    np.rint: _rint,
}


def _result_type(function: Callable[..., Any], *operands: Any) -> Any:
    """NumPy's own answer, for ones in the place of each array."""
    examples = []
    for operand in operands:
        if isinstance(operand, TracedArray) or np.ndim(operand):
            operand = np.ones((1,) * min(as_array(operand).ndim, 1), as_array(operand).dtype)
        examples.append(operand)
    with np.errstate(all="ignore"):
        return np.asarray(function(*examples)).dtype


def _aligned(operands: Any, dtype: Any) -> list[Any]:
    """The operands in one shape, and in the float type whose precision matches `dtype`."""
    working = np.result_type(dtype, np.float32)
    arrays = [as_array(operand) for operand in operands]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return [_spread(array.astype(working), shape) for array in arrays]


def _stored_as(x: TracedArray, dtype: Any) -> TracedArray:
    return x.wrapped_into(dtype) if dtype.kind in "iu" else x.astype(dtype)


def _arithmetic(ufunc: Any, *operands: Any) -> TracedArray:
    dtype = _result_type(ufunc, *operands)
    return _stored_as(_ARITHMETIC[ufunc](*_aligned(operands, dtype)), dtype)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is None or high is None:
        return np.minimum(a, high) if low is None else np.maximum(a, low)
    dtype = _result_type(np.clip, a, low, high)
    x, low, high = _aligned([a, low, high], dtype)
    if isinstance(low, TracedArray) or isinstance(high, TracedArray):
        return np.minimum(np.maximum(x, low), high).typed(dtype)
    return x.through([Clip(low.ravel(), high.ravel())]).typed(dtype)


def _compared(operator: Literal["Greater", "Equal"], a: Any, b: Any) -> TracedArray:
    left, right = _aligned([a, b], _result_type(np.maximum, a, b))
    if not isinstance(right, TracedArray):
        right = _threshold(right, as_array(a), -np.inf)
    if not isinstance(left, TracedArray):
        left = _threshold(left, as_array(b), np.inf)
    return _pair(operator, left, right).typed(bool)


def _threshold(constant: Array, x: TracedArray, towards: float) -> Array:
    """The float32 that a float32 `x` passes exactly when it passes the constant, which may have more digits."""
    constant = np.clip(constant, -_LARGEST, _LARGEST)
    nearest = constant.astype(np.float32)
    if x.dtype == np.float64:
        return nearest
    overshoots = nearest < constant if towards > 0 else nearest > constant
    with np.errstate(over="ignore"):
        return np.where(overshoots, np.nextafter(nearest, np.float32(towards)), nearest)


def _truth(value: Any) -> Any:
    return as_array(value).astype(bool)


def _not(value: Any) -> Any:
    return _truth(value).through([Affine(-1.0, 1.0)])


def _logical(combine: Any, a: Any, b: Any) -> Any:
    return combine(_truth(a), _truth(b).astype(np.float32)).typed(bool)


def _on_truths(logical: Any, *operands: Any) -> Any:
    if any(as_array(operand).dtype != bool for operand in operands):
        raise Unrecordable("works on the bits of whole numbers")
    return logical(*operands)


def _where(condition: Any, a: Any, b: Any) -> TracedArray:
    dtype = _result_type(np.maximum, a, b)
    return _combined(lambda chains: Where(*chains), *_aligned([_truth(condition), a, b], dtype)).typed(dtype)


def _nan_to_num(x: TracedArray, nan: float = 0.0, posinf: float = _LARGEST, neginf: float = -_LARGEST) -> Any:
    numbers = np.where(x == x, x, nan)
    return np.where(numbers >= _LARGEST, posinf, np.where(numbers <= -_LARGEST, neginf, numbers))


def _round(a: TracedArray, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if a.dtype.kind == "f" or decimals < 0 else a.copy()


HANDLERS.update({ufunc: partial(_arithmetic, ufunc) for ufunc in _ARITHMETIC})
HANDLERS.update(
    {
        np.greater: partial(_compared, "Greater"),
        np.less: lambda a, b: _compared("Greater", b, a),
        np.greater_equal: lambda a, b: _not(_compared("Greater", b, a)),
        np.less_equal: lambda a, b: _not(_compared("Greater", a, b)),
        np.equal: partial(_compared, "Equal"),
        np.not_equal: lambda a, b: _not(_compared("Equal", a, b)),
        np.isnan: lambda x: x != x,
        np.logical_not: _not,
        np.logical_and: partial(_logical, np.minimum),
        np.logical_or: partial(_logical, np.maximum),
        np.invert: partial(_on_truths, np.logical_not),
        np.bitwise_and: partial(_on_truths, np.logical_and),
        np.bitwise_or: partial(_on_truths, np.logical_or),
        np.clip: _clip,
        np.where: _where,
        np.nan_to_num: _nan_to_num,
        np.round: _round,
        np.around: _round,
    }
)
