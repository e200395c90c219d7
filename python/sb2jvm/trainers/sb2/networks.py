"""Builds the acting part of a stock network, from the encoded observation to the distribution's parameters."""

from dataclasses import dataclass, field

import numpy as np

from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.chains import flatten_hwc, from_hwc
from sb2jvm.policy.description import Network
from sb2jvm.policy.layers import Activation, Clip, Constant, Dense, Function, Layer
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import Architecture
from sb2jvm.trainers.sb2.weights import VariableReader

_NATURE_CNN = (("c1", 8, 4), ("c2", 4, 2), ("c3", 3, 1))


@dataclass(eq=False)
class NetworkShapes:
    """What a network must fit: the encoded observation's shape, and the width of the output."""

    shape: Shape
    outputs: int
    gaussian: bool


@dataclass(eq=False)
class _Branch:
    """Collects the layers of one branch of the network, and keeps the width of the last."""

    weights: VariableReader
    activation: Activation
    width: int
    layers: list[Layer] = field(default_factory=list)

    def hidden(self, scope: str, layer_norm: bool = False) -> None:
        dense = self.weights.dense(scope, self.width)
        self.width = dense.weight.shape[1]
        self.layers.append(dense)
        if layer_norm:
            self.layers.append(self.weights.layer_norm(self.width))
        self.layers.append(self.activation)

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
    algorithm: Algorithm,
    architecture: Architecture,
    activation: Activation,
    weights: VariableReader,
    shapes: NetworkShapes,
) -> Network:
    """The network of this architecture. Raises `VariableMismatch` if the saved variables are not its own."""
    if algorithm.family == "deepq":
        weights.take("eps")
    branch = _Branch(weights, activation, int(np.prod(shapes.shape)))
    if architecture.cnn:
        branch.nature_cnn(shapes.shape, architecture.same_padding)
    if algorithm.family == "common":
        return _actor_critic(branch, architecture, shapes)
    q_layer = r"action_value/fully_connected(_\d+)?"
    for index in range(architecture.pi):
        branch.hidden(q_layer if algorithm.family == "deepq" else rf"pi/fc{index}(_\d+)?", architecture.layer_norm)
    # Dueling adds the same number to every Q-value, so the action stream alone decides.
    output = branch.head({"deepq": q_layer, "ddpg": "pi/pi"}.get(algorithm.family, "pi/dense"), shapes.outputs)
    if algorithm.family != "sac":
        return Network(branch.layers, [output])
    log_std = branch.head("pi/dense_1", shapes.outputs)
    return Network(branch.layers, [output], [log_std, Clip(-20, 2), Activation(Function.EXP)])


def _actor_critic(pi: _Branch, architecture: Architecture, shapes: NetworkShapes) -> Network:
    lstm_among_shared = architecture.lstm_after is not None
    for index in range(architecture.shared + 1 if lstm_among_shared else architecture.shared):
        if index == architecture.lstm_after:
            pi.lstm(architecture.layer_norm)
        else:
            pi.hidden(f"shared_fc{index}")
    vf = _Branch(pi.weights, pi.activation, pi.width)
    order = [("pi", index) for index in range(architecture.pi)] + [("vf", index) for index in range(architecture.vf)]
    if not architecture.recurrent:  # mlp_extractor creates the two parts' layers in turns.
        order.sort(key=lambda layer: layer[1])
    for part, index in order:
        (pi if part == "pi" else vf).hidden(f"{part}_fc{index}")
    if architecture.recurrent and not lstm_among_shared:
        pi.lstm(architecture.layer_norm)
        vf = pi
    vf.head("vf", 1)
    output = pi.head("pi", shapes.outputs)
    if not shapes.gaussian:
        return Network(pi.layers, [output])
    with np.errstate(over="ignore"):
        std = np.exp(pi.weights.take("pi/logstd", 1, shapes.outputs))
    return Network(pi.layers, [output], [Constant(std)])
