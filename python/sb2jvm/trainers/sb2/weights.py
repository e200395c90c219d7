"""Builds layers from a checkpoint's list of variables, in the order in which TensorFlow created them."""

import re

from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Conv, Dense, LayerNorm, Lstm
from sb2jvm.trainers.sb2.checkpoint import Checkpoint


class VariableMismatch(Exception):
    """Signals that the next saved variable is not the one that the expected network layout creates."""


class VariableReader:
    """Reads saved variables one after another, and checks their shapes and, if the file has names, their names."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.position = 0

    def read_variable(self, name: str, *shape: int | None) -> Array:
        """Returns the next variable, whose name must end in the pattern `name`. None in `shape` allows any size."""
        weights, names = self._checkpoint.weights, self._checkpoint.names
        if self.position == len(weights):
            raise VariableMismatch(f"the variables end before {name}")
        array = weights[self.position]
        found = names[self.position] if names else f"variable {self.position}"
        sizes_fit = all(size in (None, actual) for size, actual in zip(shape, array.shape, strict=False))
        name_fits = not names or re.search(rf"(^|/){name}(:0)?$", found)
        if array.ndim != len(shape) or not sizes_fit or not name_fits:
            raise VariableMismatch(f"{found}, shaped {array.shape}, stands where {name} belongs")
        self.position += 1
        return array

    def read_dense(self, scope: str, inputs: int | None, outputs: int | None = None) -> Dense:
        weight = self.read_variable(f"{scope}/(w|weights|kernel)", inputs, outputs)
        return Dense(weight, self.read_variable(f"{scope}/(b|biases|bias)", weight.shape[1]))

    def read_layer_norm(self, size: int) -> LayerNorm:
        bias = self.read_variable(r"LayerNorm(_\d+)?/beta", size)
        return LayerNorm(self.read_variable(r"LayerNorm(_\d+)?/gamma", size), bias, epsilon=1e-12)

    def read_conv(self, scope: str, window: int, stride: int, same: bool) -> Conv:
        kernel = self.read_variable(f"{scope}/w", window, window, None, None)
        flat_bias = self._checkpoint.weights[self.position].ndim == 1
        bias_shape = [None] if flat_bias else [1, None, 1, 1]
        bias = self.read_variable(f"{scope}/b", *bias_shape)
        return Conv(kernel.transpose(3, 2, 0, 1), bias, (stride, stride), "same" if same else (0, 0, 0, 0))

    def read_lstm(self, inputs: int, layer_norm: bool) -> Lstm:
        input_weight = self.read_variable("lstm1/wx", inputs, None)
        width = input_weight.shape[1]
        hidden_weight = self.read_variable("lstm1/wh", width // 4, width)
        layer = Lstm(input_weight, hidden_weight, self.read_variable("lstm1/b", width), gates="ifog")

        def read_lstm_norm(suffix: str, size: int) -> LayerNorm:
            gain = self.read_variable(f"lstm1/g{suffix}", size)
            return LayerNorm(gain, self.read_variable(f"lstm1/b{suffix}", size), epsilon=1e-5)

        if layer_norm:
            layer.norms = read_lstm_norm("x", width), read_lstm_norm("h", width), read_lstm_norm("c", width // 4)
        return layer
