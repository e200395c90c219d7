"""Makes layers from a torch state dict, and remembers which tensors were used."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.torch import Tensor
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Conv, Dense, Gru, LayerNorm, Lstm

_LONGEST_PREFIX = 300
"""No stock module has so long a name, and indexing a name takes the square of its length."""


class TorchWeights:
    """A view on the tensors under one module. `weights.at("actor", 0).dense()` reads `actor.0.weight` and its bias.

    A view is true if there is any tensor under it. All views of one state dict share the record of what was used.
    """

    def __init__(self, tensors: Mapping[str, Tensor | Array]) -> None:
        self._tensors = tensors
        self._used: set[str] = set()
        self.prefix = ""
        # The full names of the tensors under each module, such as "" and "actor.", so that no view scans them all.
        self._under: dict[str, list[str]] = {}
        for name in tensors:
            for end in [0, *(dot.end() for dot in re.finditer(r"\.", name[:_LONGEST_PREFIX]))]:
                self._under.setdefault(name[:end], []).append(name)

    def at(self, *path: str | int) -> TorchWeights:
        """The view on a submodule."""
        view = copy.copy(self)
        view.prefix += "".join(f"{part}." for part in path)
        return view

    @property
    def names(self) -> list[str]:
        """The tensors under this module, without its prefix."""
        return [name.removeprefix(self.prefix) for name in self._under.get(self.prefix, [])]

    def __bool__(self) -> bool:
        return self.prefix in self._under

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self._tensors

    def indices(self) -> list[int]:
        """The positions in a Sequential or ModuleList that have tensors, in numeric order."""
        return sorted({int(match[1]) for name in self.names if (match := re.match(r"([0-9]+)\.", name))})

    def numbered(self) -> list[TorchWeights]:
        """The views on those positions."""
        return [self.at(index) for index in self.indices()]

    def take(self, name: str, dimensions: int | None = None) -> Array:
        """A tensor's numbers, which then count as used."""
        name = self.prefix + name
        tensor = self._tensors.get(name)
        if not isinstance(tensor, Tensor | np.ndarray):
            raise Refusal(f"The checkpoint has no tensor {name}, which the trainer's stock network has.")
        if dimensions not in (None, len(tensor.shape)):
            raise Refusal(f"The tensor {name} is shaped {tensor.shape}, but should have {dimensions} dimensions.")
        self._used.add(name)
        return tensor.array() if isinstance(tensor, Tensor) else tensor

    def unused(self, ignoring: str = "(?!)") -> list[str]:
        """The full names of the tensors under this module that nothing took, but for those that start as `ignoring`."""
        names = (self.prefix + name for name in self.names if not re.match(ignoring, name))
        return [name for name in names if name not in self._used]

    def dense(self) -> Dense:
        return Dense(self.take("weight", 2).T, self.take("bias", 1) if "bias" in self else None)

    def conv(self, stride: int | tuple[int, int] = 1, pad: int = 0) -> Conv:
        kernel = self.take("weight", 4)
        strides = (stride, stride) if isinstance(stride, int) else stride
        return Conv(kernel, self._bias("bias", len(kernel)), strides, (pad, pad, pad, pad))

    def layer_norm(self, epsilon: float = 1e-5) -> LayerNorm:
        return LayerNorm(self.take("weight", 1), self.take("bias", 1), epsilon)

    def lstms(self) -> list[Lstm]:
        """The layers of an `nn.LSTM`, in order."""
        return [Lstm(ih, hh, ih_bias + hh_bias) for ih, hh, ih_bias, hh_bias in self._recurrent_layers()]

    def grus(self) -> list[Gru]:
        """The layers of an `nn.GRU`, in order."""
        return [Gru(*layer) for layer in self._recurrent_layers()]

    def gru_cell(self) -> Gru:
        """An `nn.GRUCell`."""
        from_input, from_hidden = (self.take(f"weight_{of}", 2).T for of in ("ih", "hh"))
        return Gru(from_input, from_hidden, self.take("bias_ih", 1), self.take("bias_hh", 1))

    def _recurrent_layers(self) -> list[tuple[Array, Array, Array, Array]]:
        layers: list[tuple[Array, Array, Array, Array]] = []
        while not layers or f"weight_ih_l{len(layers)}" in self:
            from_input, from_hidden = (self.take(f"weight_{of}_l{len(layers)}", 2) for of in ("ih", "hh"))
            input_bias, hidden_bias = (self._bias(f"bias_{of}_l{len(layers)}", len(from_input)) for of in ("ih", "hh"))
            layers.append((from_input.T, from_hidden.T, input_bias, hidden_bias))
        return layers

    def _bias(self, name: str, size: int) -> Array:
        return self.take(name, 1) if name in self else np.zeros(size, np.float32)
