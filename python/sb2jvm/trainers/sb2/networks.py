"""Builds the acting part of a built-in network, from the encoded observation to the distribution's parameters."""

from dataclasses import dataclass, field

import numpy as np

from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.common_layers import flat_hwc_to_chw, flatten_chw_in_hwc_order
from sb2jvm.policy.description import NetworkParts
from sb2jvm.policy.layers import Activation, Clip, Constant, Dense, ElementwiseFunction, Layer
from sb2jvm.trainers.sb2.algorithms import Algorithm
from sb2jvm.trainers.sb2.architecture import Architecture
from sb2jvm.trainers.sb2.weights import VariableReader

_NATURE_CNN_CONV_SPECS = (("c1", 8, 4), ("c2", 4, 2), ("c3", 3, 1))


@dataclass(eq=False)
class NetworkIoShapes:
    """Holds the sizes that a network must fit: the encoded observation's shape, and the width of the output."""

    shape: Shape
    outputs: int
    gaussian: bool


@dataclass(eq=False)
class _BranchBuilder:
    """Collects the layers of one branch of the network, and tracks the width of the last layer."""

    weights: VariableReader
    activation: Activation
    width: int
    layers: list[Layer] = field(default_factory=list)

    def add_hidden_layer(self, scope: str, layer_norm: bool = False) -> None:
        dense = self.weights.read_dense(scope, self.width)
        self.width = dense.weight.shape[1]
        self.layers.append(dense)
        if layer_norm:
            self.layers.append(self.weights.read_layer_norm(self.width))
        self.layers.append(self.activation)

    def add_lstm(self, layer_norm: bool) -> None:
        lstm = self.weights.read_lstm(self.width, layer_norm)
        self.width = len(lstm.hidden_weight)
        self.layers.append(lstm)

    def add_nature_cnn(self, shape: Shape, same_padding: bool) -> None:
        relu = Activation(ElementwiseFunction.RELU)  # The trainer's nature_cnn always uses ReLU, whatever act_fun says.
        self.layers += flat_hwc_to_chw(shape)
        for scope, window, stride in _NATURE_CNN_CONV_SPECS:
            self.layers += [self.weights.read_conv(scope, window, stride, same_padding), relu]
        dense = self.weights.read_dense("fc1", None)
        self.width = dense.weight.shape[1]
        self.layers += [*flatten_chw_in_hwc_order(), dense, relu]

    def read_output_layer(self, scope: str, outputs: int) -> Dense:
        return self.weights.read_dense(scope, self.width, outputs)


def build_network(
    algorithm: Algorithm,
    architecture: Architecture,
    activation: Activation,
    weights: VariableReader,
    shapes: NetworkIoShapes,
) -> NetworkParts:
    """Builds the network of this layout from the saved variables. Raises `VariableMismatch` if they do not fit it."""
    if algorithm.family == "deepq":
        weights.read_variable("eps")
    branch = _BranchBuilder(weights, activation, int(np.prod(shapes.shape)))
    if architecture.cnn:
        branch.add_nature_cnn(shapes.shape, architecture.same_padding)
    if algorithm.family == "common":
        return _build_actor_critic(branch, architecture, shapes)
    q_layer = r"action_value/fully_connected(_\d+)?"
    for index in range(architecture.pi):
        scope = q_layer if algorithm.family == "deepq" else rf"pi/fc{index}(_\d+)?"
        branch.add_hidden_layer(scope, architecture.layer_norm)
    # A dueling DQN adds the same state value to every Q-value, so the advantage stream alone decides the action.
    output_scope = {"deepq": q_layer, "ddpg": "pi/pi"}.get(algorithm.family, "pi/dense")
    output = branch.read_output_layer(output_scope, shapes.outputs)
    if algorithm.family != "sac":
        return NetworkParts(branch.layers, [output])
    log_std = branch.read_output_layer("pi/dense_1", shapes.outputs)
    return NetworkParts(branch.layers, [output], [log_std, Clip(-20, 2), Activation(ElementwiseFunction.EXP)])


def _build_actor_critic(pi: _BranchBuilder, architecture: Architecture, shapes: NetworkIoShapes) -> NetworkParts:
    lstm_among_shared = architecture.lstm_after is not None
    for index in range(architecture.shared + 1 if lstm_among_shared else architecture.shared):
        if index == architecture.lstm_after:
            pi.add_lstm(architecture.layer_norm)
        else:
            pi.add_hidden_layer(f"shared_fc{index}")
    vf = _BranchBuilder(pi.weights, pi.activation, pi.width)
    order = [("pi", index) for index in range(architecture.pi)] + [("vf", index) for index in range(architecture.vf)]
    if not architecture.recurrent:  # mlp_extractor alternates between creating policy layers and value layers.
        order.sort(key=lambda layer: layer[1])
    for part, index in order:
        branch = pi if part == "pi" else vf
        branch.add_hidden_layer(f"{part}_fc{index}")
    if architecture.recurrent and not lstm_among_shared:
        pi.add_lstm(architecture.layer_norm)
        vf = pi
    vf.read_output_layer("vf", 1)
    output = pi.read_output_layer("pi", shapes.outputs)
    if not shapes.gaussian:
        return NetworkParts(pi.layers, [output])
    with np.errstate(over="ignore"):
        std = np.exp(pi.weights.read_variable("pi/logstd", 1, shapes.outputs))
    return NetworkParts(pi.layers, [output], [Constant(std)])
