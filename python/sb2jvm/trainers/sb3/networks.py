"""Builds Stable-Baselines3's built-in networks, from the preprocessed observation to the logits, Q-values or mean.

Layers come from the tensors, since `net_arch` has had four spellings and is often left to its default.
"""

import re
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.loading.baselines import read_policy_kwargs
from sb2jvm.loading.pickled_objects import PickledName, full_name
from sb2jvm.policy import spaces
from sb2jvm.policy.common_layers import layers_per_field
from sb2jvm.policy.description import NetworkParts
from sb2jvm.policy.layers import (
    Activation,
    Affine,
    Clip,
    Constant,
    Dense,
    ElementwiseFunction,
    Layer,
    LayerList,
    Normalize,
    Reshape,
)
from sb2jvm.trainers.sb3.activations import activation_layers, pickled_activation_class_name
from sb2jvm.trainers.sb3.algorithms import AlgorithmFamily
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import preprocessed_space
from sb2jvm.trainers.torch_weights import TorchWeights

_STOCK_EXTRACTOR_PATTERN = (
    r"stable_baselines3\.common\.(torch_layers|policies)\.(FlattenExtractor|NatureCNN|CombinedExtractor)"
)
_HANDLED_POLICY_KWARGS_PATTERN = (
    "activation_fn|features_extractor_class|normalize_images|squash_output|clip_mean|use_expln|sde_net_arch|"
    "batch_norm_eps"
)
_KWARGS_IMPLIED_BY_WEIGHTS_PATTERN = (
    "net_arch|features_extractor_kwargs|share_features_extractor|use_sde|full_std|with_bias|n_quantiles|batch_norm|"
    "lstm_hidden_size|n_lstm_layers|lstm_kwargs"
)
_TRAINING_ONLY_KWARGS_PATTERN = (
    "optimizer_class|optimizer_kwargs|ortho_init|log_std_init|n_critics|shared_lstm|enable_critic_lstm|"
    "batch_norm_momentum|renorm_warmup_steps|device"
)
# These tensors do not affect the action: critics, target networks, aliases of a shared extractor, and exploration.
_NON_ACTOR_WEIGHTS_PATTERN = (
    r"(critic|value_net|mlp_extractor\.value_net|lstm_critic|\w+_target|(vf_)?features_extractor|"
    r"(actor\.)?sde_features_extractor)\."
)


def stock_network(checkpoint: Checkpoint, family: AlgorithmFamily) -> NetworkParts:
    """Returns the acting network. Refuses any setting or tensor that could change the action and is not understood."""
    for name in read_policy_kwargs(checkpoint.data):
        if not re.fullmatch(
            f"{_HANDLED_POLICY_KWARGS_PATTERN}|{_KWARGS_IMPLIED_BY_WEIGHTS_PATTERN}|{_TRAINING_ONLY_KWARGS_PATTERN}",
            name,
        ):
            raise CustomNetwork(f"No release of the trainer that sb2jvm knows has the policy argument {name}")
    extractor = checkpoint.policy_kwargs.get("features_extractor_class")
    if extractor and not (
        isinstance(extractor, PickledName) and re.fullmatch(_STOCK_EXTRACTOR_PATTERN, extractor.path)
    ):
        raise CustomNetwork(f"The features extractor {full_name(extractor)} is your own")
    network = _NetworkBuilder(checkpoint, family).build_network()
    if unused := checkpoint.weights.unused_tensor_names(_NON_ACTOR_WEIGHTS_PATTERN):
        raise Refusal(
            f"The policy has tensors that its class does not make, such as {unused[0]}. It was changed after it was "
            "built, and the trainer could not load it either. Make that change in a policy class of your own."
        )
    return network


@dataclass
class _NetworkBuilder:
    checkpoint: Checkpoint
    family: AlgorithmFamily

    def build_network(self) -> NetworkParts:
        weights = self.checkpoint.weights
        match self.family:
            case "actor_critic":
                return self._build_actor_critic(weights)
            case "sac":
                return self._build_sac_actor(weights.submodule("actor"))
            case "td3":
                return self._build_feed_forward(weights.submodule("actor"), "mu")
            case "dqn":
                return self._build_feed_forward(weights.submodule("q_net"), "q_net")
            case "qrdqn":
                return self._build_feed_forward(weights.submodule("quantile_net"), "quantile_net")
            case "ars":
                return self._build_feed_forward(weights, "action_net")

    def _build_actor_critic(self, policy: TorchWeights) -> NetworkParts:
        body = list(
            self._extractor_layers(policy.submodule("pi_features_extractor") or policy.submodule("features_extractor"))
        )
        if policy.submodule("lstm_actor"):
            body += policy.submodule("lstm_actor").lstms()
        body += self._hidden_layers(policy.submodule("mlp_extractor.shared_net"))  # SB3 dropped shared layers in 1.8.
        body += self._hidden_layers(policy.submodule("mlp_extractor.policy_net"))
        head = policy.submodule("action_net").dense()
        if "log_std" not in policy:
            return NetworkParts(body, [head])
        if self.checkpoint.data.get("use_sde"):
            return NetworkParts(body, [head], self._state_dependent_std(policy, head))
        return NetworkParts(body, [head], [Constant(np.exp(policy.take_array("log_std", 1)))])

    def _build_sac_actor(self, actor: TorchWeights) -> NetworkParts:
        body = [
            *self._extractor_layers(actor.submodule("features_extractor")),
            *self._hidden_layers(actor.submodule("latent_pi")),
        ]
        if "log_std" not in actor:
            std = [actor.submodule("log_std").dense(), Clip(-20, 2), Activation(ElementwiseFunction.EXP)]
            return NetworkParts(body, [actor.submodule("mu").dense()], std)
        limit = float(self.checkpoint.policy_kwargs.get("clip_mean", 2))
        head = actor.submodule("mu", 0).dense() if limit > 0 else actor.submodule("mu").dense()
        output = [head, Clip(-limit, limit)] if limit > 0 else [head]
        return NetworkParts(body, output, self._state_dependent_std(actor, head))

    def _build_feed_forward(self, owner: TorchWeights, name: str) -> NetworkParts:
        """Builds a network that is one Sequential, or a single Linear as in ARS's linear policy before 1.7."""
        layers = owner.submodule(name)
        last = max(layers.submodule_indices(), default=0)
        head = (layers.submodule(last) or layers).dense()
        if self.family == "qrdqn":
            head = _mean_of_quantiles(head, self.checkpoint.action_space)
        return NetworkParts(
            [*self._extractor_layers(owner.submodule("features_extractor")), *self._hidden_layers(layers, last)], [head]
        )

    def _extractor_layers(self, extractor: TorchWeights) -> LayerList:
        """Builds the features extractor: a CNN for each image, while the other fields are flat and pass unchanged."""

        def field_extractor_layers(field: spaces.Field) -> LayerList:
            cnn = extractor.submodule("extractors", *field.path) if field.path else extractor
            return _build_nature_cnn(cnn, field.space) if cnn else []

        layers = layers_per_field(preprocessed_space(self.checkpoint.observation_space), field_extractor_layers)
        if unused := extractor.unused_tensor_names():
            raise CustomNetwork(f"The features extractor has {unused[0]}, which no stock one has")
        return layers

    def _hidden_layers(self, sequential: TorchWeights, end: int | None = None) -> LayerList:
        """Builds the layers of `create_mlp`: linear layers, their activations, and CrossQ's batch renormalisation."""
        default = pickled_activation_class_name("Tanh" if self.family == "actor_critic" else "ReLU")
        saved = self.checkpoint.policy_kwargs.get("activation_fn", default)
        layers: list[Layer] = []
        position = 0
        while position != end and sequential.submodule(position):
            module = sequential.submodule(position)
            if "ra_mean" in module:
                layers += self._build_batch_renorm(module)
                position += 1
            else:
                layers += [module.dense(), *activation_layers(saved, sequential.submodule(position + 1))]
                position += 2
        return layers

    def _build_batch_renorm(self, module: TorchWeights) -> LayerList:
        module.take_array("steps")  # Only training reads the `steps` counter, so it is merely marked as used.
        std = np.sqrt(module.take_array("ra_var", 1) + self.checkpoint.policy_kwargs.get("batch_norm_eps", 1e-3))
        return [
            Normalize(module.take_array("ra_mean", 1), std),
            Affine(module.take_array("scale", 1), module.take_array("bias", 1)),
        ]

    def _state_dependent_std(self, owner: TorchWeights, head: Dense) -> LayerList | None:
        """Builds gSDE's standard deviation. Returns None with `sde_net_arch`, whose extra network is not exported."""
        log_std = owner.take_array("log_std", 2).astype(np.float64)
        if self.checkpoint.policy_kwargs.get("sde_net_arch") is not None:
            return None
        std = np.exp(log_std)
        if self.checkpoint.policy_kwargs.get("use_expln"):
            std = np.where(log_std > 0, 1 + np.log1p(np.abs(log_std) + 1e-6), std)
        variance = Dense(np.broadcast_to(std**2, head.weight.shape), np.full(head.weight.shape[1], 1e-6))
        return [Activation(ElementwiseFunction.SQUARE), variance, Activation(ElementwiseFunction.SQRT)]


def _build_nature_cnn(weights: TorchWeights, image: spaces.LeafSpace) -> LayerList:
    layers: list[Layer] = [Reshape(image.shape)]
    for position, stride in ((0, 4), (2, 2), (4, 1)):
        layers += [weights.submodule("cnn", position).conv(stride), Activation(ElementwiseFunction.RELU)]
    return [*layers, Reshape(), weights.submodule("linear", 0).dense(), Activation(ElementwiseFunction.RELU)]


def _mean_of_quantiles(head: Dense, actions: spaces.Space) -> Dense:
    """Returns a layer that gives the mean of QRDQN's quantiles, by averaging the output layer's weights."""
    assert isinstance(actions, spaces.Discrete) and head.bias is not None
    weight = head.weight.reshape(len(head.weight), -1, actions.n).mean(1, np.float64)
    return Dense(weight, head.bias.reshape(-1, actions.n).mean(0, np.float64))
