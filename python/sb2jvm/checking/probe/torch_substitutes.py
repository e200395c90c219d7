"""Plain forms of the torch functions that an exporter lacks or gets wrong. They stand in while a network is traced."""

import math
from typing import Any, Callable

import numpy as np
import torch


def _broadcast(*tensors: Any) -> Any:
    """torch's own ties each result to every operand, and so a distribution's logits to an unused sample."""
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


SUBSTITUTES = [
    (torch, "broadcast_tensors", _broadcast),
    (torch, "rms_norm", _rms_norm),
    *((torch.nn.functional, f"adaptive_avg_pool{n}d", _adaptive_pool(n, _mean)) for n in (1, 2, 3)),
    *((torch.nn.functional, f"adaptive_max_pool{n}d", _adaptive_pool(n, _maximum)) for n in (1, 2, 3)),
    *((owner, name, _atan2) for owner in (torch, torch.Tensor) for name in ("atan2", "arctan2")),
    (torch.Tensor, "index_add_", _index_add_),
    (torch.Tensor, "index_add", _index_add),
    (torch, "index_add", _index_add),
]
