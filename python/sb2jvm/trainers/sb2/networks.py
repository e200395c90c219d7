"""Builds the acting part of a stock network, from the encoded observation to the distribution's parameters."""

from dataclasses import dataclass, field

import numpy as np

from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.chains import flatten_hwc, from_hwc
from sb2jvm.policy.description import Network
from sb2jvm.policy.layers import Activation, Clip, Constant, Dense, Function, Layer
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import Architecture
from sb2jvm.trainers.sb2.weights import Weights

_NATURE_CNN = (("c1", 8, 4), ("c2", 4, 2), ("c3", 3, 1))


@dataclass(eq=False)
class Interface:
    """What a network must fit: the encoded observation's shape, and the width of the output."""

    shape: Shape
    outputs: int
    gaussian: bool


@dataclass(eq=False)
class _Path:
    """Layers so far, and the width that they end in."""

    weights: Weights
    activation: Activation
    width: int
    layers: list[Layer] = field(default_factory=list)

    def hidden(self, scope: str, layer_norm: bool = False) -> None:
        dense = self.weights.dense(scope, self.width)
        self.width = dense.weight.shape[1]
        self.layers += [dense, *([self.weights.layer_norm(self.width)] if layer_norm else []), self.activation]

    def lstm(self, layer_norm: bool) -> None:
        lstm = self.weights.lstm(self.width, layer_norm)
        self.width = len(lstm.hidden_weight)
        self.layers.append(lstm)

    def nature_cnn(self, shape: Shape, same_padding: bool) -> None:
        relu = Activation(Function.RELU)  # nature_cnn ignores act_fun.
        self.layers += from_hwc(shape)
        for scope, window, stride in _NATURE_CNN:
            self.layers += [self.weights.conv(scope, window, stride, same_padding), relu]
        dense = self.weights.dense("fc1", None)
        self.width = dense.weight.shape[1]
        self.layers += [*flatten_hwc(), dense, relu]

    def head(self, scope: str, outputs: int) -> Dense:
        return self.weights.dense(scope, self.width, outputs)


def build(
    algorithm: Algorithm, architecture: Architecture, activation: Activation, weights: Weights, interface: Interface
) -> Network:
    """Raises `Mismatch` unless the variables are those of this architecture."""
    if algorithm.family == "deepq":
        weights.take("eps")
    path = _Path(weights, activation, int(np.prod(interface.shape)))
    if architecture.cnn:
        path.nature_cnn(interface.shape, architecture.same_padding)
    if algorithm.family == "common":
        return _actor_critic(path, architecture, interface)
    q_layer = r"action_value/fully_connected(_\d+)?"
    for index in range(architecture.pi):
        path.hidden(q_layer if algorithm.family == "deepq" else rf"pi/fc{index}(_\d+)?", architecture.layer_norm)
    # Dueling adds the same number to every Q-value, so the action stream alone decides.
    output = path.head({"deepq": q_layer, "ddpg": "pi/pi"}.get(algorithm.family, "pi/dense"), interface.outputs)
    if algorithm.family != "sac":
        return Network(path.layers, [output])
    return Network(
        path.layers, [output], [path.head("pi/dense_1", interface.outputs), Clip(-20, 2), Activation(Function.EXP)]
    )


def _actor_critic(pi: _Path, architecture: Architecture, interface: Interface) -> Network:
    inside = architecture.lstm_after is not None
    for index in range(architecture.shared + 1 if inside else architecture.shared):
        if index == architecture.lstm_after:
            pi.lstm(architecture.layer_norm)
        else:
            pi.hidden(f"shared_fc{index}")
    vf = _Path(pi.weights, pi.activation, pi.width)
    order = [("pi", index) for index in range(architecture.pi)] + [("vf", index) for index in range(architecture.vf)]
    if not architecture.recurrent:  # mlp_extractor creates the two parts' layers in turns.
        order.sort(key=lambda layer: layer[1])
    for part, index in order:
        (pi if part == "pi" else vf).hidden(f"{part}_fc{index}")
    if architecture.recurrent and not inside:
        pi.lstm(architecture.layer_norm)
        vf = pi
    vf.head("vf", 1)
    output = pi.head("pi", interface.outputs)
    std = [Constant(_exp(pi.weights.take("pi/logstd", 1, interface.outputs)))] if interface.gaussian else None
    return Network(pi.layers, [output], std)


def _exp(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(values))
