"""RLlib's stock TensorFlow models, by the names of their variables."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from sb2jvm.errors import CustomNetwork
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.chains import flatten_hwc
from sb2jvm.policy.layers import Activation, Chain, Conv, Dense, Function, Layer, Lstm
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.models import LastLayer, activation, setting
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported

# This prefix of a variable's name is dropped: the policy's id, and the scopes that only some releases add.
_SCOPES = re.compile(
    r"^[^/]*/(default_model/|q_func/action_value/|q_func/(?=state_value)|sequential(_\d+)?/(?=action_))?"
)
# Q networks and target networks consist of stock layers, and are created after those that act.
_STOCK_LAYER = r"fc_(\d|out)|conv(\d|_out)|post_fcnet|logits|dense|hidden_\d|actor_(hidden|out)"
_COPY = r"(fc_\d+|fc_out|conv\d+|conv_out|post_fcnet_\d+|logits|lstm|log_std)_\d+(/|$)"
_OPTIMIZER_SLOT = re.compile(r"/(Adam|RMSProp)(_\d+)?$")  # Some of the first policies save them as weights.


class TfModels:
    """Builds layers from TensorFlow variables. Models reuse layer names, so a name means the first unused layer."""

    def __init__(self, weights: Mapping[str, Any], release: releases.Release, has_q_networks: bool) -> None:
        self._release = release
        self._has_q_networks = has_q_networks
        self._left: dict[str, Array] = {}
        for name, value in weights.items():
            if isinstance(value, np.ndarray) and value.ndim and not _OPTIMIZER_SLOT.search(name):
                self._left.setdefault(_SCOPES.sub("", name), value)
        self._q_depth = self._count(r"hidden_\d+")

    def at(self, submodel: str) -> "TfModels":
        return self

    def mlp(self, model: Config, last_layer: LastLayer) -> Chain:
        widths, function = models.mlp_plan(model)
        stem = "fc" if "fc1/kernel" in self._left else "fc_"  # ModelV1 names its layers without the underscore.
        if widths is None:
            before_output = itertools.takewhile(lambda name: name != "fc_out/kernel", self._left)
            depth = sum(bool(re.fullmatch(rf"{stem}\d+/kernel", name)) for name in before_output)
        else:
            depth = len(widths[:-1] if last_layer == "activated" else widths)
        chain = self._stack([f"{stem}{index + 1}" for index in range(depth)], function)
        if last_layer != "features":
            chain += self._stack(["fc_out"], function if last_layer == "activated" else None)
        elif stem == "fc":
            self._dense("fc_out")  # ModelV1 builds this layer, and its LSTM then reads the one before.
        return models.check_widths(chain, widths, last_layer)

    def cnn(self, model: Config, shape: Shape, last_layer: LastLayer) -> Chain:
        plan, function = models.vision_plan(model, shape), activation(setting(model, "conv_activation"))
        names = [f"conv{index + 1}" for index in range(len(plan))]
        if last_layer == "activated":
            names[-1] = "conv_out"
        elif "fc1/kernel" in self._left:  # ModelV1's LSTM reads the convolution fc1, and leaves fc2 unused.
            names[-1] = "fc1"
            self._dense("fc2")
        layers = [(self._conv(name), function) for name in names]
        chain = [*models.convolutions(shape, layers, plan, crops=False), *flatten_hwc()]
        depth, post = len(setting(model, "post_fcnet_hiddens")), setting(model, "post_fcnet_activation")
        dense = [f"post_fcnet_{index}" for index in range(depth + 1)]
        if last_layer != "linear":
            return [*chain, *self._stack(dense[:-1], post)]
        chain.append(models.pointwise(self._conv("conv_out")))
        if depth:
            chain += [*activation(post), *self._stack(dense[1:-1], post), self._dense(dense[-1])]
        return chain

    def joint_logits(self) -> Dense:
        return self._dense("logits")

    def lstm(self) -> tuple[Lstm, Dense] | None:
        if "rnn/lstm_cell/kernel" in self._left:
            return self._first_lstm(), Dense(self._take("action/w"), self._take("action/b"))
        scope = next((name for name in ("lstm/lstm_cell", "lstm") if f"{name}/kernel" in self._left), None)
        if scope is None:
            return None
        cell = Lstm(self._take(f"{scope}/kernel"), self._take(f"{scope}/recurrent_kernel"), self._take(f"{scope}/bias"))
        if self._release[releases.HARD_SIGMOID_GATES]:
            cell.gate_activation = Activation(Function.HARD_SIGMOID, 0.2)
        elif scope == "lstm":
            raise CustomNetwork(
                "This LSTM is from TensorFlow 2.1 or older, whose gates may be TensorFlow 1's hard sigmoid or "
                "TensorFlow 2's true one"
            )
        return cell, self._dense("logits")

    def _first_lstm(self) -> Lstm:
        """The layer of tf.nn.rnn_cell.LSTMCell, which has one kernel for input and memory, and adds a forget bias."""
        kernel, bias = self._take("rnn/lstm_cell/kernel"), self._take("rnn/lstm_cell/bias")
        units = len(bias) // 4
        return Lstm(kernel[:-units], kernel[-units:], bias + np.repeat([0, 0, 1, 0], units), gates="igfo")

    def q_branch(self, branch: Literal["advantage", "value"]) -> Chain:
        """One branch of the dueling head. The advantage branch must be read first, since both use the same names."""
        if "q_out/kernel" in self._left:  # This is SimpleQModel, which has no value branch.
            hidden, output = [f"q_hidden_{index}" for index in range(self._count(r"q_hidden_\d+"))], "q_out"
        elif branch == "advantage":
            hidden, output = [f"hidden_{index}" for index in range(self._q_depth)], "dense"
        else:
            output = "state_value/dense" if self._find("state_value/dense") else "dense"
            hidden = [output] * self._q_depth
        return [*self._stack(hidden, "relu"), self._dense(output)] if hidden else []

    def actor(self, function: object) -> Chain:
        if depth := self._count(r"policy/dense(_\d+)?"):
            return [*self._stack(["policy/dense"] * (depth - 1), function), self._dense("policy/dense")]
        if "actor_out/kernel" in self._left:
            hidden = [f"actor_hidden_{index}" for index in range(self._count(r"actor_hidden_\d+"))]
            # DDPGTFModel falls back on relu for a name that tf.nn lacks.
            return [*self._stack(hidden, function if activation(function) else "relu"), self._dense("actor_out")]
        if "action_hidden_0/kernel" in self._left:
            raise unsupported("SAC from before Ray 0.8.3")
        if "action_out/kernel" in self._left:
            hidden = [f"action_{index + 1}" for index in range(self._count(r"action_\d+"))]
            return [*self._stack(hidden, function), self._dense("action_out")]
        return []

    def log_std(self) -> Array | None:
        return self._left.pop("log_std", None)

    def unused(self) -> list[str]:
        stock = _STOCK_LAYER if self._has_q_networks else _COPY
        return [name for name in self._left if not re.match(f"{models.TRAINING_ONLY}|{stock}", name)]

    def _count(self, layer: str) -> int:
        return sum(bool(re.fullmatch(f"{layer}/kernel", name)) for name in self._left)

    def _find(self, layer: str) -> str | None:
        """The first unused layer of this name. TensorFlow and Keras add a number to the names of later ones."""
        found = [match for name in self._left if (match := re.fullmatch(rf"({layer}(?:_(\d+))?)/kernel", name))]
        return min(found, key=lambda match: int(match[2] or 0))[1] if found else None

    def _take(self, name: str) -> Array:
        if name not in self._left:
            raise CustomNetwork(f"The stock network's variable {name} is missing")
        return self._left.pop(name)

    def _dense(self, layer: str) -> Dense:
        name = self._find(layer) or layer
        return Dense(self._take(f"{name}/kernel"), self._take(f"{name}/bias"))

    def _conv(self, layer: str) -> Conv:
        dense = self._dense(layer)
        assert dense.bias is not None
        return Conv(dense.weight.transpose(3, 2, 0, 1), dense.bias)

    def _stack(self, names: list[str], function: object) -> list[Layer]:
        return [layer for name in names for layer in (self._dense(name), *activation(function))]
