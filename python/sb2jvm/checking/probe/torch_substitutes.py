"""Reimplements the torch functions that an ONNX exporter lacks or gets wrong. They replace torch's during a trace."""

import inspect
import math
from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Tuple, Union

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_TORCH_VERSION = tuple(int(number) for number in torch.__version__.split(".")[:2])
_DIVIDE, _FLOOR_DIVIDE, _SORT = torch.div, getattr(torch, "floor_divide", torch.div), torch.sort
_INDEX_PUT, _SET_ITEM, _DIAG_EMBED = Tensor.index_put_, Tensor.__setitem__, torch.diag_embed
_ORIGINAL_DATA: Any = inspect.getattr_static(Tensor, "data")
_ORIGINAL_ATTENTION: Any = getattr(functional, "scaled_dot_product_attention", None)
_ORIGINAL_ENCODER_FORWARD = getattr(
    torch.nn, "TransformerEncoder", torch.nn.Module
).forward  # The oldest torch lacks the class.


class _SortResult(NamedTuple):
    values: Tensor
    indices: Tensor


def _broadcast_tensors(*tensors: Tensor) -> List[Tensor]:
    """Replaces `broadcast_tensors`, whose trace makes a distribution's logits depend on an unused random sample."""
    shape = np.broadcast(0, *(np.empty([int(size) for size in tensor.shape]) for tensor in tensors)).shape
    return [tensor.expand(shape) for tensor in tensors]


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Optional[Tensor] = None, eps: Optional[float] = None) -> Tensor:
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    scaled = x / (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).sqrt()
    return scaled if weight is None else scaled * weight


def _make_adaptive_pool(dimensions: int, reduce: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    """Returns an adaptive pooling that works axis by axis. The exporters need sizes that divide the input's size."""

    def pool(input: Tensor, output_size: Union[int, Sequence[int]], return_indices: bool = False) -> Tensor:
        sizes = output_size if isinstance(output_size, Sequence) else [output_size] * dimensions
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


def _mean_along_axis(x: Tensor, axis: int) -> Tensor:
    return x.mean(axis)


def _max_along_axis(x: Tensor, axis: int) -> Tensor:
    return x.max(axis)[0]


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """Replaces `atan2`, for which the exporters give -pi on the negative x axis, and one gives NaN at the origin."""

    def is_negative(value: Tensor) -> Tensor:
        return (value < 0) | (1 / value < 0)  # The reciprocal makes -0.0 count as negative.

    angle = torch.atan(y.abs() / torch.where((x == 0) & (y == 0), torch.ones_like(x), x.abs()))
    angle = torch.where(is_negative(x), math.pi - angle, angle)
    return torch.where(is_negative(y), -angle, angle)


def _index_add_(self: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    """Replaces `index_add_`, which the TorchScript exporter refuses or gets wrong when an index is repeated."""
    shape = [1] * source.dim()
    shape[dim] = -1
    return self.scatter_add_(
        dim, index.long().reshape(shape).expand_as(source), source if alpha == 1 else source * alpha
    )


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    return _index_add_(input.clone(), dim, index, source, alpha)


def _index_put_(self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Replaces `index_put_`, whose exported form adds only once at a repeated index even with `accumulate`."""
    if not accumulate or any(index.dtype == torch.bool for index in indices):
        return _INDEX_PUT(self, indices, values, accumulate)
    places = 0 * indices[0]
    for index, size in zip(indices, map(int, self.shape)):
        places = places * size + torch.where(index < 0, index + size, index)
    row_shape = [int(size) for size in self.shape[len(indices) :]]
    rows = values.expand([*places.shape, *row_shape]).reshape(-1, *row_shape)
    return self.copy_(_index_add(self.reshape(-1, *row_shape), 0, places.reshape(-1), rows).reshape(self.shape))


def _index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    return _index_put_(input.clone(), indices, values, accumulate)


def _set_item(self: Tensor, index: Any, value: Any) -> None:
    """Replaces `x[mask] = value` for a mask with fewer axes than `x`, which the TorchScript exporter misaligns."""
    missing_axes = self.dim() - index.dim() if str(getattr(index, "dtype", "")) == "torch.bool" else 0
    if missing_axes and (not torch.is_tensor(value) or value.dim() <= missing_axes):
        mask = index.reshape(*index.shape, *[1] * missing_axes)
        self.copy_(torch.where(mask, torch.as_tensor(value, dtype=self.dtype, device=self.device), self))
    else:
        _SET_ITEM(self, index, value)


def _diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Replaces `diag_embed`, which the TorchScript exporter lacks, for the main diagonal of the last two axes."""
    if (offset, dim1, dim2) != (0, -2, -1):
        return _DIAG_EMBED(input, offset, dim1, dim2)
    places = torch.arange(int(input.shape[-1]), device=input.device)
    return torch.where(places == places[:, None], input.unsqueeze(-1), input.new_zeros(()))


# The next two functions compare with 0, since any other threshold makes the check run a further episode.
def _log1p(input: Tensor) -> Tensor:
    """Replaces `log1p` by a series near zero, where the exporters' `log(1 + x)` loses the digits of x."""
    ratio = input / (2.0 + input)
    square = ratio * ratio
    return torch.where(square - 0.003 < 0, ratio * (2 + square * (2 / 3 + square * 0.4)), torch.log(1.0 + input))


def _expm1(input: Tensor) -> Tensor:
    """Replaces `expm1` by a series near zero, where the exporters' `exp(x) - 1` loses the digits of x."""
    series = input * (1 + input * (1 / 2 + input * (1 / 6 + input * (1 / 24 + input / 120))))
    return torch.where(input.abs() - 0.1 < 0, series, torch.exp(input) - 1)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Optional[Tensor] = None, *rest: object, **options: object
) -> Tensor:
    """Replaces `scaled_dot_product_attention`. With every key masked, torch gives zeros and the exporters give NaN."""
    result = _ORIGINAL_ATTENTION(query, key, value, attn_mask, *rest, **options)
    if attn_mask is None:
        return result
    is_visible = attn_mask if attn_mask.dtype == torch.bool else attn_mask > -math.inf
    return torch.where(is_visible.float().sum(-1, keepdim=True) > 0, result, result.new_zeros(()))


def encoder_forward_like_fast_path(
    self: Any, src: Tensor, mask: Any = None, src_key_padding_mask: Any = None, *rest: object, **options: object
) -> Tensor:
    """Replaces `TransformerEncoder.forward`, whose untraceable fast path zeroes the outputs of trailing padding."""
    result = _ORIGINAL_ENCODER_FORWARD(self, src, mask, src_key_padding_mask, *rest, **options)
    is_eligible = getattr(self, "use_nested_tensor", False) and not self.layers[0].training and src.dim() == 3
    if not is_eligible or mask is not None or src_key_padding_mask is None:
        return result
    padding = (src_key_padding_mask != 0).float()
    next_padding = torch.cat([padding[:, 1:], torch.ones_like(padding[:, :1])], 1)
    is_trailing = (padding > next_padding).float().sum(1, keepdim=True) == 0
    zeros = result.new_zeros(int(result.shape[-1]))
    return torch.where(((padding > 0) & is_trailing)[..., None], self.norm(zeros) if self.norm else zeros, result)


def _log_add_exp(input: Tensor, other: Tensor) -> Tensor:
    """Replaces `logaddexp`, whose exported form overflows above 88. Two equal infinities are given a distance of 0."""
    distance = torch.where(input == other, torch.zeros_like(input - other), (input - other).abs())
    return torch.max(input, other) + functional.softplus(-distance)


def _softplus_with_threshold(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Returns a softplus that honours a `threshold` below the default of 20, since the exporters drop that argument."""

    def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        smooth = original(input, beta)
        return smooth if threshold >= 20 else torch.where(input * beta > threshold, input, smooth)

    return softplus


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Replaces `cosine_similarity`, for which one exporter multiplies the squared norms and so overflows early."""
    x1, x2 = _broadcast_tensors(x1, x2)
    return (functional.normalize(x1, dim=dim, eps=eps) * functional.normalize(x2, dim=dim, eps=eps)).sum(dim)


def _promote_to_common_type(x: Tensor, y: Tensor) -> List[Tensor]:
    """Returns both operands as tensors of the type that their product would have."""
    like = x * y
    return [each.to(like.dtype) if torch.is_tensor(each) else like.new_tensor(each) for each in (x, y)]


def _remainder(input: Tensor, other: Tensor) -> Tensor:
    """Computes `%` from `fmod`, as torch does. The exporters' `x - floor(x / y) * y` gives 0 for `1 % 0.2`."""
    x, y = _promote_to_common_type(input, other)
    rest = torch.fmod(x, y)
    return torch.where(rest.sign() * y.sign() < 0, rest + y, rest)


def _floor_divide(input: Tensor, other: Tensor) -> Tensor:
    """Computes `//` as torch's `div_floor_floating` does. The exporters give 5 for `1 // 0.2`, and one truncates."""
    x, y = _promote_to_common_type(input, other)
    if not x.is_floating_point():
        # Each exporter translates only one spelling of integer floor division correctly and without floats.
        return _DIVIDE(x, y, rounding_mode="floor") if torch.jit.is_tracing() else _FLOOR_DIVIDE(x, y)
    rest = torch.fmod(x, y)
    quotient = (x - rest) / y - (rest.sign() * y.sign() < 0).to(x.dtype)
    below = quotient.floor()
    return below + (quotient - below > 0.5).to(x.dtype)


def _divide(input: Tensor, other: Tensor, **options: object) -> Tensor:
    if options == {"rounding_mode": "floor"}:
        return _floor_divide(input, other)
    return _DIVIDE(input, other, **options)


def _with_swapped_operands(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda self, other: function(other, self)


def _as_in_place_method(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda self, other: self.copy_(function(self, other))


def _stable_argsort(x: Tensor, dim: int, descending: bool) -> Tensor:
    """Returns the indices of a stable sort, which the exporters lack, by counting the entries that precede each."""
    keys = x.transpose(dim, -1)
    if keys.is_floating_point():
        keys = torch.where(keys != keys, torch.full_like(keys, math.inf), keys)  # torch sorts a NaN last.
    own, others = keys.unsqueeze(-1), keys.unsqueeze(-2)
    places = torch.arange(int(keys.shape[-1]), device=x.device)
    precedes = others > own if descending else others < own
    ranks = (precedes | ((others == own) & (places < places.unsqueeze(-1)))).float().sum(-1)
    return (ranks.unsqueeze(-2) == places.float().unsqueeze(-1)).float().argmax(-1).transpose(dim, -1)


def _sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, axis: Optional[int] = None
) -> _SortResult:
    dim = dim if axis is None else axis
    if not stable:
        return _SortResult(*_SORT(input, dim, descending))
    order = _stable_argsort(input, dim, descending)
    return _SortResult(input.gather(dim, order), order)


def _argsort(*arguments: Any, **options: Any) -> Tensor:
    return _sort(*arguments, **options)[1]


def _data(self: Tensor) -> Any:
    """Replaces the property `data`, whose value the TorchScript exporter would store as a constant."""
    return self.detach() if torch._C._get_tracing_state() else _ORIGINAL_DATA.__get__(self)


def _diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Optional[Tensor] = None, append: Optional[Tensor] = None
) -> Tensor:
    """Replaces `diff`, which the TorchScript exporter lacks."""
    x = torch.cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(n):
        length = int(x.shape[dim]) - 1
        x = x.narrow(dim, 1, length) - x.narrow(dim, 0, length)
    return x


def _median(input: Tensor, dim: Optional[int] = None, keepdim: bool = False) -> Union[Tensor, _SortResult]:
    """Replaces `median`, which the exporters lack. Of two middle values, torch gives the lower."""
    if dim is None:
        return _median(input.reshape(-1), 0)[0]
    middle = (int(input.shape[dim]) - 1) // 2
    parts = [part.narrow(dim, middle, 1) for part in _sort(input, dim, stable=True)]
    return _SortResult(*(parts if keepdim else [part.squeeze(dim) for part in parts]))


def _function_and_method_entries(name: str, substitute: object) -> List[Tuple[object, str, object]]:
    """Returns the entries that replace both `torch.<name>` and `Tensor.<name>` with the substitute."""
    return [(torch, name, substitute), (torch.Tensor, name, substitute)]


SUBSTITUTES: List[Tuple[object, str, object]] = [
    (torch, "broadcast_tensors", _broadcast_tensors),
    (torch, "rms_norm", _rms_norm),
    *((functional, f"adaptive_avg_pool{n}d", _make_adaptive_pool(n, _mean_along_axis)) for n in (1, 2, 3)),
    *((functional, f"adaptive_max_pool{n}d", _make_adaptive_pool(n, _max_along_axis)) for n in (1, 2, 3)),
    (functional, "softplus", _softplus_with_threshold(functional.softplus)),
    (torch.Tensor, "index_add_", _index_add_),
    *_function_and_method_entries("index_add", _index_add),
    (torch.Tensor, "index_put_", _index_put_),
    *_function_and_method_entries("index_put", _index_put),
    (torch.Tensor, "__setitem__", _set_item),
    (torch.Tensor, "data", property(_data, _ORIGINAL_DATA.__set__)),
    *_function_and_method_entries("diff", _diff),
    *_function_and_method_entries("median", _median),
    (functional, "scaled_dot_product_attention", _attention),
    *_function_and_method_entries("diag_embed", _diag_embed),
    *_function_and_method_entries("log1p", _log1p),
    *_function_and_method_entries("expm1", _expm1),
    *_function_and_method_entries("atan2", _atan2),
    *_function_and_method_entries("arctan2", _atan2),
    *_function_and_method_entries("logaddexp", _log_add_exp),
]
"""Each entry holds a module or class, the name of its function, and the replacement to use during a trace."""

# torch before 1.13 computes these functions differently: its `//`, for example, rounds towards zero.
if _TORCH_VERSION >= (1, 13):
    SUBSTITUTES += [
        (functional, "cosine_similarity", _cosine_similarity),
        *_function_and_method_entries("sort", _sort),
        *_function_and_method_entries("argsort", _argsort),
        *_function_and_method_entries("div", _divide),
        *_function_and_method_entries("divide", _divide),
    ]
    for name, operator, function in [("remainder", "mod", _remainder), ("floor_divide", "floordiv", _floor_divide)]:
        SUBSTITUTES += [
            *_function_and_method_entries(name, function),
            (torch.Tensor, f"{name}_", _as_in_place_method(function)),
            (torch.Tensor, f"__{operator}__", function),
            (torch.Tensor, f"__r{operator}__", _with_swapped_operands(function)),
            (torch.Tensor, f"__i{operator}__", _as_in_place_method(function)),
        ]
