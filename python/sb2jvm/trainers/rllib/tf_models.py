"""Builds the layers of RLlib's built-in TensorFlow models from the names of their variables."""

import itertools
import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.common_layers import flatten_chw_in_hwc_order
from sb2jvm.policy.layers import Activation, Conv, Dense, ElementwiseFunction, Layer, LayerList, Lstm
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.models import LastLayerKind, activation_layers, setting_or_default
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported_feature_error

# The reader strips this prefix from variable names: the policy's id, and scopes that only some Ray releases add.
_VARIABLE_SCOPE_PATTERN = re.compile(
    r"^[^/]*/(default_model/|q_func/action_value/|q_func/(?=state_value)|sequential(_\d+)?/(?=action_))?"
)
# These layer names may stay unused, since critics and target networks reuse them after the actor is built.
_STOCK_LAYER_PATTERN = r"fc_(\d|out)|conv(\d|_out)|post_fcnet|logits|dense|hidden_\d|actor_(hidden|out)"
_DUPLICATE_LAYER_PATTERN = r"(fc_\d+|fc_out|conv\d+|conv_out|post_fcnet_\d+|logits|lstm|log_std)_\d+(/|$)"
# Early TensorFlow policies save their optimizer's variables among the weights.
_OPTIMIZER_SLOT_PATTERN = re.compile(r"/(Adam|RMSProp)(_\d+)?$")


class TfLayerReader:
    """Builds layers from TensorFlow variables. Models reuse layer names, so a name means the first unused layer."""

    def __init__(self, weights: Mapping[str, object], release: releases.RayReleaseRange, has_q_networks: bool) -> None:
        self._release = release
        self._has_q_networks = has_q_networks
        self._unused: dict[str, Array] = {}
        for name, value in weights.items():
            if isinstance(value, np.ndarray) and value.ndim and not _OPTIMIZER_SLOT_PATTERN.search(name):
                self._unused.setdefault(_VARIABLE_SCOPE_PATTERN.sub("", name), value)
        self._q_depth = self._count_unused_layers_matching(r"hidden_\d+")

    def submodel(self, name: str) -> "TfLayerReader":
        return self

    def mlp_layers(self, model: Config, last_layer: LastLayerKind) -> LayerList:
        widths, function = models.mlp_widths_and_activation(model)
        stem = "fc" if "fc1/kernel" in self._unused else "fc_"  # RLlib's old ModelV1 names its layers fc1, not fc_1.
        if widths is None:
            before_output = itertools.takewhile(lambda name: name != "fc_out/kernel", self._unused)
            depth = sum(bool(re.fullmatch(rf"{stem}\d+/kernel", name)) for name in before_output)
        else:
            depth = len(widths[:-1] if last_layer == "activated" else widths)
        chain = self._take_dense_layers([f"{stem}{index + 1}" for index in range(depth)], function)
        if last_layer != "features":
            chain += self._take_dense_layers(["fc_out"], function if last_layer == "activated" else None)
        elif stem == "fc":
            self._take_dense("fc_out")  # ModelV1 builds fc_out, but its LSTM reads the layer before that.
        return models.check_hidden_layer_widths(chain, widths, last_layer)

    def cnn_layers(self, model: Config, shape: Shape, last_layer: LastLayerKind) -> LayerList:
        plan = models.vision_network_conv_specs(model, shape)
        function = activation_layers(setting_or_default(model, "conv_activation"))
        names = [f"conv{index + 1}" for index in range(len(plan))]
        if last_layer == "activated":
            names[-1] = "conv_out"
        elif "fc1/kernel" in self._unused:  # ModelV1's LSTM reads the convolution fc1, and leaves fc2 unused.
            names[-1] = "fc1"
            self._take_dense("fc2")
        layers = [(self._take_conv(name), function) for name in names]
        chain = [*models.conv_layers(shape, layers, plan, crops=False), *flatten_chw_in_hwc_order()]
        depth = len(setting_or_default(model, "post_fcnet_hiddens"))
        post = setting_or_default(model, "post_fcnet_activation")
        dense = [f"post_fcnet_{index}" for index in range(depth + 1)]
        if last_layer != "linear":
            return [*chain, *self._take_dense_layers(dense[:-1], post)]
        chain.append(models.dense_from_1x1_conv(self._take_conv("conv_out")))
        if depth:
            chain += [*activation_layers(post), *self._take_mlp(dense[1:-1], post, dense[-1])]
        return chain

    def complex_input_logits_layer(self) -> Dense:
        return self._take_dense("logits")

    def lstm_and_logits_layers(self) -> tuple[Lstm, Dense] | None:
        if "rnn/lstm_cell/kernel" in self._unused:
            return self._take_tf1_lstm(), Dense(self._take_variable("action/w"), self._take_variable("action/b"))
        scope = next((name for name in ("lstm/lstm_cell", "lstm") if f"{name}/kernel" in self._unused), None)
        if scope is None:
            return None
        kernel, recurrent = self._take_variable(f"{scope}/kernel"), self._take_variable(f"{scope}/recurrent_kernel")
        cell = Lstm(kernel, recurrent, self._take_variable(f"{scope}/bias"))
        if self._release[releases.LSTM_HAS_HARD_SIGMOID_GATES]:
            cell.gate_activation = Activation(ElementwiseFunction.HARD_SIGMOID, 0.2)
        elif scope == "lstm":
            raise CustomNetwork(
                "This LSTM is from TensorFlow 2.1 or older, whose gates may be TensorFlow 1's hard sigmoid or "
                "TensorFlow 2's true one"
            )
        return cell, self._take_dense("logits")

    def _take_tf1_lstm(self) -> Lstm:
        """Returns the layer for tf.nn.rnn_cell.LSTMCell, which has one kernel for input and state and a forget bias."""
        kernel, bias = self._take_variable("rnn/lstm_cell/kernel"), self._take_variable("rnn/lstm_cell/bias")
        units = len(bias) // 4
        return Lstm(kernel[:-units], kernel[-units:], bias + np.repeat([0, 0, 1, 0], units), gates="igfo")

    def dueling_branch(self, branch: Literal["advantage", "value"]) -> LayerList:
        """Returns one branch of the dueling head. Read the advantage branch first, since both use the same names."""
        if "q_out/kernel" in self._unused:  # The layer q_out marks SimpleQModel, which has no value branch.
            hidden, output = (
                [f"q_hidden_{index}" for index in range(self._count_unused_layers_matching(r"q_hidden_\d+"))],
                "q_out",
            )
        elif branch == "advantage":
            hidden, output = [f"hidden_{index}" for index in range(self._q_depth)], "dense"
        else:
            output = "state_value/dense" if self._find_unused_layer("state_value/dense") else "dense"
            hidden = [output] * self._q_depth
        return self._take_mlp(hidden, "relu", output) if hidden else []

    def dense_actor_layers(self, function: object) -> LayerList:
        if depth := self._count_unused_layers_matching(r"policy/dense(_\d+)?"):
            return self._take_mlp(["policy/dense"] * (depth - 1), function, "policy/dense")
        if "actor_out/kernel" in self._unused:
            hidden = [
                f"actor_hidden_{index}" for index in range(self._count_unused_layers_matching(r"actor_hidden_\d+"))
            ]
            # DDPGTFModel uses relu if tf.nn has no activation of the configured name.
            return self._take_mlp(hidden, function if activation_layers(function) else "relu", "actor_out")
        if "action_hidden_0/kernel" in self._unused:
            raise unsupported_feature_error("SAC from before Ray 0.8.3")
        if "action_out/kernel" in self._unused:
            hidden = [f"action_{index + 1}" for index in range(self._count_unused_layers_matching(r"action_\d+"))]
            return self._take_mlp(hidden, function, "action_out")
        return []

    def free_log_std(self) -> Array | None:
        return self._unused.pop("log_std", None)

    def unused_weight_names(self) -> list[str]:
        stock = _STOCK_LAYER_PATTERN if self._has_q_networks else _DUPLICATE_LAYER_PATTERN
        return [name for name in self._unused if not re.match(f"{models.TRAINING_ONLY_WEIGHTS_PATTERN}|{stock}", name)]

    def _count_unused_layers_matching(self, layer: str) -> int:
        return sum(bool(re.fullmatch(f"{layer}/kernel", name)) for name in self._unused)

    def _find_unused_layer(self, layer: str) -> str | None:
        """Returns the full name of the first unused layer of this name. TensorFlow numbers the later ones."""
        pattern = re.compile(rf"({layer}(?:_(\d+))?)/kernel")
        found = list(filter(None, map(pattern.fullmatch, self._unused)))
        return min(found, key=lambda match: int(match[2] or 0))[1] if found else None

    def _take_variable(self, name: str) -> Array:
        if name not in self._unused:
            raise CustomNetwork(f"The stock network's variable {name} is missing")
        return self._unused.pop(name)

    def _take_dense(self, layer: str) -> Dense:
        name = self._find_unused_layer(layer) or layer
        return Dense(self._take_variable(f"{name}/kernel"), self._take_variable(f"{name}/bias"))

    def _take_conv(self, layer: str) -> Conv:
        dense = self._take_dense(layer)
        assert dense.bias is not None
        return Conv(dense.weight.transpose(3, 2, 0, 1), dense.bias)

    def _take_mlp(self, hidden: list[str], function: object, output: str) -> LayerList:
        return [*self._take_dense_layers(hidden, function), self._take_dense(output)]

    def _take_dense_layers(self, names: list[str], function: object) -> list[Layer]:
        return [layer for name in names for layer in (self._take_dense(name), *activation_layers(function))]
