"""Plain forms of the torch functions that an exporter lacks or gets wrong. They stand in while a network is traced."""

import math
from typing import Any, Callable, List, NamedTuple, Tuple

import numpy as np
import torch
from torch.nn import functional

_RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])
_DIVIDE, _FLOOR_DIVIDE, _SORT = torch.div, getattr(torch, "floor_divide", torch.div), torch.sort


class _Sorted(NamedTuple):
    values: Any
    indices: Any


def _broadcast(*tensors: Any) -> Any:
    """torch's own makes each result depend on every operand, and so a distribution's logits on an unused sample."""
    shape = np.broadcast(0, *(np.empty([int(size) for size in tensor.shape]) for tensor in tensors)).shape
    return [tensor.expand(shape) for tensor in tensors]


def _rms_norm(x: Any, shape: Any, weight: Any = None, eps: Any = None) -> Any:
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    scaled = x / (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).sqrt()
    return scaled if weight is None else scaled * weight


def _adaptive_pool(dimensions: int, reduce: Callable[[Any, int], Any]) -> Callable[..., Any]:
    """The exporters take only sizes that divide the input. A mean or a maximum over a box is one along each axis."""

    def pool(input: Any, output_size: Any, return_indices: bool = False) -> Any:
        sizes = output_size if isinstance(output_size, (list, tuple)) else [output_size] * dimensions
        for axis, size in enumerate(sizes, input.dim() - dimensions):
            length = int(input.shape[axis])
            size = int(size or length)
            if size != length:
                spans = [(place * length // size, math.ceil((place + 1) * length / size)) for place in range(size)]
                input = torch.stack(
                    [reduce(input.narrow(axis, start, end - start), axis) for start, end in spans], axis
                )
        return input

    return pool


def _mean(x: Any, axis: int) -> Any:
    return x.mean(axis)


def _maximum(x: Any, axis: int) -> Any:
    return x.max(axis)[0]


def _atan2(y: Any, x: Any) -> Any:
    """The exporters give -pi on the negative x axis, where torch gives pi, and one gives NaN at the origin."""

    def is_negative(value: Any) -> Any:
        return (value < 0) | (1 / value < 0)  # Negative zero counts.

    angle = torch.atan(y.abs() / torch.where((x == 0) & (y == 0), torch.ones_like(x), x.abs()))
    angle = torch.where(is_negative(x), math.pi - angle, angle)
    return torch.where(is_negative(y), -angle, angle)


def _index_add_(self: Any, dim: int, index: Any, source: Any, alpha: float = 1) -> Any:
    """The TorchScript exporter refuses a repeated index, or writes another result."""
    shape = [1] * source.dim()
    shape[dim] = -1
    return self.scatter_add_(
        dim, index.long().reshape(shape).expand_as(source), source if alpha == 1 else source * alpha
    )


def _index_add(input: Any, dim: int, index: Any, source: Any, alpha: float = 1) -> Any:
    return _index_add_(input.clone(), dim, index, source, alpha)


def _log_add_exp(input: Any, other: Any) -> Any:
    """The exporters' exponentials overflow above 88. Two equal infinities have no difference."""
    distance = torch.where(input == other, torch.zeros_like(input - other), (input - other).abs())
    return torch.max(input, other) + functional.softplus(-distance)


def _softplus(original: Callable[..., Any]) -> Callable[..., Any]:
    """The exporters drop the threshold, which changes the result unless it is as high as the default."""

    def softplus(input: Any, beta: float = 1, threshold: float = 20) -> Any:
        smooth = original(input, beta)
        return smooth if threshold >= 20 else torch.where(input * beta > threshold, input, smooth)

    return softplus


def _cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    """One exporter multiplies the two squared norms, which overflows long before torch does."""
    x1, x2 = _broadcast(x1, x2)
    return (functional.normalize(x1, dim=dim, eps=eps) * functional.normalize(x2, dim=dim, eps=eps)).sum(dim)


def _as_tensors(x: Any, y: Any) -> Any:
    """Both operands as tensors of their result's type."""
    like = x * y
    return [each.to(like.dtype) if torch.is_tensor(each) else like.new_tensor(each) for each in (x, y)]


def _remainder(input: Any, other: Any) -> Any:
    """The exporters write `x - floor(x / y) * y`, which gives 0 for `1 % 0.2`. torch starts from the exact `fmod`."""
    x, y = _as_tensors(input, other)
    rest = torch.fmod(x, y)
    return torch.where(rest.sign() * y.sign() < 0, rest + y, rest)


def _floor_divide(input: Any, other: Any) -> Any:
    """torch's `div_floor_floating`. The exporters give 5 for `1 // 0.2`, and one of them rounds towards zero."""
    x, y = _as_tensors(input, other)
    if not x.is_floating_point():
        # Each exporter has one spelling of this that is right and stays in integers.
        return _DIVIDE(x, y, rounding_mode="floor") if torch.jit.is_tracing() else _FLOOR_DIVIDE(x, y)
    rest = torch.fmod(x, y)
    quotient = (x - rest) / y - (rest.sign() * y.sign() < 0).to(x.dtype)
    below = quotient.floor()
    return below + (quotient - below > 0.5).to(x.dtype)


def _divide(input: Any, other: Any, **options: Any) -> Any:
    if options == {"rounding_mode": "floor"}:
        return _floor_divide(input, other)
    return _DIVIDE(input, other, **options)


def _swapped(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: function(other, self)


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.copy_(function(self, other))


def _stable_order(x: Any, dim: int, descending: bool) -> Any:
    """The indices of a stable sort, which the exporters lack. An entry's rank is the count of those before it."""
    keys = x.transpose(dim, -1)
    if keys.is_floating_point():
        keys = torch.where(keys != keys, torch.full_like(keys, math.inf), keys)  # torch sorts a NaN last.
    own, others = keys.unsqueeze(-1), keys.unsqueeze(-2)
    places = torch.arange(int(keys.shape[-1]), device=x.device)
    precedes = others > own if descending else others < own
    ranks = (precedes | ((others == own) & (places < places.unsqueeze(-1)))).float().sum(-1)
    return (ranks.unsqueeze(-2) == places.float().unsqueeze(-1)).float().argmax(-1).transpose(dim, -1)


def _sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False, axis: Any = None) -> Any:
    dim = dim if axis is None else axis
    if not stable:
        return _SORT(input, dim, descending)
    order = _stable_order(input, dim, descending)
    return _Sorted(input.gather(dim, order), order)


def _argsort(*arguments: Any, **options: Any) -> Any:
    return _sort(*arguments, **options)[1]


def _for_both(name: str, substitute: Callable[..., Any]) -> List[Tuple[Any, str, Any]]:
    """The substitute for torch's function of this name, and for the tensor's method."""
    return [(torch, name, substitute), (torch.Tensor, name, substitute)]


SUBSTITUTES: List[Tuple[Any, str, Any]] = [
    (torch, "broadcast_tensors", _broadcast),
    (torch, "rms_norm", _rms_norm),
    *((functional, f"adaptive_avg_pool{n}d", _adaptive_pool(n, _mean)) for n in (1, 2, 3)),
    *((functional, f"adaptive_max_pool{n}d", _adaptive_pool(n, _maximum)) for n in (1, 2, 3)),
    (functional, "softplus", _softplus(functional.softplus)),
    (torch.Tensor, "index_add_", _index_add_),
    *_for_both("index_add", _index_add),
    *_for_both("atan2", _atan2),
    *_for_both("arctan2", _atan2),
    *_for_both("logaddexp", _log_add_exp),
]
"""Each entry has an owner, the name of its attribute, and the attribute's value while a network is traced."""

# Earlier releases compute these otherwise. Their `//` even rounds towards zero.
if _RELEASE >= (1, 13):
    SUBSTITUTES += [
        (functional, "cosine_similarity", _cosine_similarity),
        *_for_both("sort", _sort),
        *_for_both("argsort", _argsort),
        *_for_both("div", _divide),
        *_for_both("divide", _divide),
    ]
    for name, operator, function in [("remainder", "mod", _remainder), ("floor_divide", "floordiv", _floor_divide)]:
        SUBSTITUTES += [
            *_for_both(name, function),
            (torch.Tensor, f"{name}_", _in_place(function)),
            (torch.Tensor, f"__{operator}__", function),
            (torch.Tensor, f"__r{operator}__", _swapped(function)),
            (torch.Tensor, f"__i{operator}__", _in_place(function)),
        ]
