"""Takes layers from the list of variables, in the order in which TensorFlow created them."""

import re

from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Conv, Dense, LayerNorm, Lstm
from sb2jvm.trainers.sb2.checkpoint import Checkpoint


class VariableMismatch(Exception):
    """The next variable is not the one that the architecture creates."""


class VariableReader:
    """Reads the variables one after another. It checks their shapes, and their names where the file has those."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.position = 0

    def take(self, name: str, *shape: int | None) -> Array:
        """The next variable, whose name must end in the pattern `name`. None in the shape allows any size."""
        weights, names = self._checkpoint.weights, self._checkpoint.names
        if self.position == len(weights):
            raise VariableMismatch(f"the variables end before {name}")
        array = weights[self.position]
        found = names[self.position] if names else f"variable {self.position}"
        fits = array.ndim == len(shape) and all(
            size in (None, has) for size, has in zip(shape, array.shape, strict=True)
        )
        if not fits or (names and not re.search(rf"(^|/){name}(:0)?$", found)):
            raise VariableMismatch(f"{found}, shaped {array.shape}, stands where {name} belongs")
        self.position += 1
        return array

    def dense(self, scope: str, inputs: int | None, outputs: int | None = None) -> Dense:
        weight = self.take(f"{scope}/(w|weights|kernel)", inputs, outputs)
        return Dense(weight, self.take(f"{scope}/(b|biases|bias)", weight.shape[1]))

    def layer_norm(self, size: int) -> LayerNorm:
        bias = self.take(r"LayerNorm(_\d+)?/beta", size)
        return LayerNorm(self.take(r"LayerNorm(_\d+)?/gamma", size), bias, epsilon=1e-12)

    def conv(self, scope: str, window: int, stride: int, same: bool) -> Conv:
        kernel = self.take(f"{scope}/w", window, window, None, None)
        flat_bias = self._checkpoint.weights[self.position].ndim == 1
        bias = self.take(f"{scope}/b", *([None] if flat_bias else [1, None, 1, 1]))
        return Conv(kernel.transpose(3, 2, 0, 1), bias, (stride, stride), "same" if same else (0, 0, 0, 0))

    def lstm(self, inputs: int, layer_norm: bool) -> Lstm:
        input_weight = self.take("lstm1/wx", inputs, None)
        width = input_weight.shape[1]
        layer = Lstm(input_weight, self.take("lstm1/wh", width // 4, width), self.take("lstm1/b", width), gates="ifog")

        def norm(of: str, size: int) -> LayerNorm:
            return LayerNorm(self.take(f"lstm1/g{of}", size), self.take(f"lstm1/b{of}", size), epsilon=1e-5)

        if layer_norm:
            layer.norms = norm("x", width), norm("h", width), norm("c", width // 4)
        return layer
