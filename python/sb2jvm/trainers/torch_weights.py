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

_MAX_INDEXED_PREFIX_LENGTH = 300
"""Longer module names are not indexed: no built-in one is so long, and indexing time is quadratic in the length."""


class TorchWeights:
    """Views the tensors under one torch module. `submodule("pi", 0).dense()` reads `pi.0.weight` and its bias.

    A view is true if it has any tensor. All views of one state dict share the record of which tensors were used.
    """

    def __init__(self, tensors: Mapping[str, Tensor | Array]) -> None:
        self._tensors = tensors
        self._used: set[str] = set()
        self.prefix = ""
        # This index lists the tensor names under each module prefix, such as "actor.", so that no view scans them all.
        self._names_by_prefix: dict[str, list[str]] = {}
        for name in tensors:
            self._names_by_prefix.setdefault("", []).append(name)
            for dot in re.finditer(r"\.", name[:_MAX_INDEXED_PREFIX_LENGTH]):
                self._names_by_prefix.setdefault(name[: dot.end()], []).append(name)

    def submodule(self, *path: str | int) -> TorchWeights:
        """Returns a view of the tensors under a submodule."""
        view = copy.copy(self)
        view.prefix += "".join(f"{part}." for part in path)
        return view

    @property
    def tensor_names(self) -> list[str]:
        """Returns the names of the tensors under this module, without the module's prefix."""
        return [name.removeprefix(self.prefix) for name in self._names_by_prefix.get(self.prefix, [])]

    def __bool__(self) -> bool:
        return self.prefix in self._names_by_prefix

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self._tensors

    def submodule_indices(self) -> list[int]:
        """Returns the positions in a Sequential or ModuleList that have tensors, in numeric order."""
        matches = (re.match(r"([0-9]+)\.", name) for name in self.tensor_names)
        return sorted({int(match[1]) for match in matches if match})

    def numbered_submodules(self) -> list[TorchWeights]:
        """Returns a view of each submodule of a Sequential or ModuleList that has tensors, in numeric order."""
        return [self.submodule(index) for index in self.submodule_indices()]

    def take_array(self, name: str, dimensions: int | None = None) -> Array:
        """Returns the named tensor as an array, and marks it as used."""
        name = self.prefix + name
        tensor = self._tensors.get(name)
        if not isinstance(tensor, Tensor | np.ndarray):
            raise Refusal(f"The checkpoint has no tensor {name}, which the trainer's stock network has.")
        if dimensions not in (None, len(tensor.shape)):
            raise Refusal(f"The tensor {name} is shaped {tensor.shape}, but should have {dimensions} dimensions.")
        self._used.add(name)
        return tensor.array() if isinstance(tensor, Tensor) else tensor

    def unused_tensor_names(self, ignoring: str = "(?!)") -> list[str]:
        """Returns the full names of this module's unused tensors, except those that match the pattern `ignoring`."""
        names = (self.prefix + name for name in self.tensor_names if not re.match(ignoring, name))
        return [name for name in names if name not in self._used]

    def dense(self) -> Dense:
        return Dense(self.take_array("weight", 2).T, self.take_array("bias", 1) if "bias" in self else None)

    def conv(self, stride: int | tuple[int, int] = 1, pad: int = 0) -> Conv:
        kernel = self.take_array("weight", 4)
        strides = (stride, stride) if isinstance(stride, int) else stride
        return Conv(kernel, self._bias_or_zeros("bias", len(kernel)), strides, (pad, pad, pad, pad))

    def layer_norm(self, epsilon: float = 1e-5) -> LayerNorm:
        return LayerNorm(self.take_array("weight", 1), self.take_array("bias", 1), epsilon)

    def lstms(self) -> list[Lstm]:
        """Returns the layers of an `nn.LSTM`, in order."""
        return [Lstm(ih, hh, ih_bias + hh_bias) for ih, hh, ih_bias, hh_bias in self._recurrent_layer_weights()]

    def grus(self) -> list[Gru]:
        """Returns the layers of an `nn.GRU`, in order."""
        return [Gru(*layer) for layer in self._recurrent_layer_weights()]

    def gru_cell(self) -> Gru:
        """Returns the layer for an `nn.GRUCell`."""
        from_input, from_hidden = self.take_array("weight_ih", 2).T, self.take_array("weight_hh", 2).T
        return Gru(from_input, from_hidden, self.take_array("bias_ih", 1), self.take_array("bias_hh", 1))

    def _recurrent_layer_weights(self) -> list[tuple[Array, Array, Array, Array]]:
        layers: list[tuple[Array, Array, Array, Array]] = []
        while not layers or f"weight_ih_l{len(layers)}" in self:
            suffix = f"l{len(layers)}"
            from_input, from_hidden = (
                self.take_array(f"weight_ih_{suffix}", 2),
                self.take_array(f"weight_hh_{suffix}", 2),
            )
            input_bias = self._bias_or_zeros(f"bias_ih_{suffix}", len(from_input))
            hidden_bias = self._bias_or_zeros(f"bias_hh_{suffix}", len(from_input))
            layers.append((from_input.T, from_hidden.T, input_bias, hidden_bias))
        return layers

    def _bias_or_zeros(self, name: str, size: int) -> Array:
        return self.take_array(name, 1) if name in self else np.zeros(size, np.float32)
