"""Builds Stable-Baselines3's built-in networks, from the preprocessed observation to the logits, Q-values or mean.

Layers come from the tensors, since `net_arch` has had four spellings and is often left to its default.
"""

import re
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.loading.baselines import read_policy_kwargs
from sb2jvm.loading.pickled_objects import Global, full_name
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import each_field
from sb2jvm.policy.description import Network
from sb2jvm.policy.layers import Activation, Affine, Chain, Clip, Constant, Dense, Function, Layer, Normalize, Reshape
from sb2jvm.trainers.sb3.activations import activation, torch_activation_class
from sb2jvm.trainers.sb3.algorithms import Family
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.inputs import preprocessed_space
from sb2jvm.trainers.torch_weights import TorchWeights

_EXTRACTORS = r"stable_baselines3\.common\.(torch_layers|policies)\.(FlattenExtractor|NatureCNN|CombinedExtractor)"
_READ_ARGUMENTS = (
    "activation_fn|features_extractor_class|normalize_images|squash_output|clip_mean|use_expln|sde_net_arch|"
    "batch_norm_eps"
)
_SHOWN_BY_TENSORS = (
    "net_arch|features_extractor_kwargs|share_features_extractor|use_sde|full_std|with_bias|n_quantiles|batch_norm|"
    "lstm_hidden_size|n_lstm_layers|lstm_kwargs"
)
_ONLY_FOR_TRAINING = (
    "optimizer_class|optimizer_kwargs|ortho_init|log_std_init|n_critics|shared_lstm|enable_critic_lstm|"
    "batch_norm_momentum|renorm_warmup_steps|device"
)
# These tensors do not affect the action: critics, target networks, aliases of a shared extractor, and exploration.
_NOT_ACTING = (
    r"(critic|value_net|mlp_extractor\.value_net|lstm_critic|\w+_target|(vf_)?features_extractor|"
    r"(actor\.)?sde_features_extractor)\."
)


def stock_network(checkpoint: Checkpoint, family: Family) -> Network:
    """Returns the acting network. Refuses any setting or tensor that could change the action and is not understood."""
    for name in read_policy_kwargs(checkpoint.data):
        if not re.fullmatch(f"{_READ_ARGUMENTS}|{_SHOWN_BY_TENSORS}|{_ONLY_FOR_TRAINING}", name):
            raise CustomNetwork(f"No release of the trainer that sb2jvm knows has the policy argument {name}")
    extractor = checkpoint.policy_kwargs.get("features_extractor_class")
    if extractor and not (isinstance(extractor, Global) and re.fullmatch(_EXTRACTORS, extractor.path)):
        raise CustomNetwork(f"The features extractor {full_name(extractor)} is your own")
    network = _NetworkBuilder(checkpoint, family).build_network()
    if unused := checkpoint.weights.unused(_NOT_ACTING):
        raise Refusal(
            f"The policy has tensors that its class does not make, such as {unused[0]}. It was changed after it was "
            "built, and the trainer could not load it either. Make that change in a policy class of your own."
        )
    return network


@dataclass
class _NetworkBuilder:
    checkpoint: Checkpoint
    family: Family

    def build_network(self) -> Network:
        weights = self.checkpoint.weights
        match self.family:
            case "actor_critic":
                return self._build_actor_critic(weights)
            case "sac":
                return self._build_sac_actor(weights.at("actor"))
            case "td3":
                return self._build_feed_forward(weights.at("actor"), "mu")
            case "dqn":
                return self._build_feed_forward(weights.at("q_net"), "q_net")
            case "qrdqn":
                return self._build_feed_forward(weights.at("quantile_net"), "quantile_net")
            case "ars":
                return self._build_feed_forward(weights, "action_net")

    def _build_actor_critic(self, policy: TorchWeights) -> Network:
        body = list(self._extractor_layers(policy.at("pi_features_extractor") or policy.at("features_extractor")))
        if policy.at("lstm_actor"):
            body += policy.at("lstm_actor").lstms()
        body += self._hidden_layers(policy.at("mlp_extractor.shared_net"))  # SB3 dropped shared layers in 1.8.
        body += self._hidden_layers(policy.at("mlp_extractor.policy_net"))
        head = policy.at("action_net").dense()
        if "log_std" not in policy:
            return Network(body, [head])
        if self.checkpoint.data.get("use_sde"):
            return Network(body, [head], self._state_dependent_std(policy, head))
        return Network(body, [head], [Constant(np.exp(policy.take("log_std", 1)))])

    def _build_sac_actor(self, actor: TorchWeights) -> Network:
        body = [*self._extractor_layers(actor.at("features_extractor")), *self._hidden_layers(actor.at("latent_pi"))]
        if "log_std" not in actor:
            std = [actor.at("log_std").dense(), Clip(-20, 2), Activation(Function.EXP)]
            return Network(body, [actor.at("mu").dense()], std)
        limit = float(self.checkpoint.policy_kwargs.get("clip_mean", 2))
        head = actor.at("mu", 0).dense() if limit > 0 else actor.at("mu").dense()
        output = [head, Clip(-limit, limit)] if limit > 0 else [head]
        return Network(body, output, self._state_dependent_std(actor, head))

    def _build_feed_forward(self, owner: TorchWeights, name: str) -> Network:
        """Builds a network that is one Sequential, or a single Linear as in ARS's linear policy before 1.7."""
        layers = owner.at(name)
        last = max(layers.indices(), default=0)
        head = (layers.at(last) or layers).dense()
        if self.family == "qrdqn":
            head = _mean_of_quantiles(head, self.checkpoint.action_space)
        return Network(
            [*self._extractor_layers(owner.at("features_extractor")), *self._hidden_layers(layers, last)], [head]
        )

    def _extractor_layers(self, extractor: TorchWeights) -> Chain:
        """Builds the features extractor: a CNN for each image, while the other fields are flat and pass unchanged."""

        def field_extractor_layers(field: spaces.Field) -> Chain:
            cnn = extractor.at("extractors", *field.path) if field.path else extractor
            return _build_nature_cnn(cnn, field.space) if cnn else []

        layers = each_field(preprocessed_space(self.checkpoint.observation_space), field_extractor_layers)
        if unused := extractor.unused():
            raise CustomNetwork(f"The features extractor has {unused[0]}, which no stock one has")
        return layers

    def _hidden_layers(self, sequential: TorchWeights, end: int | None = None) -> Chain:
        """Builds the layers of `create_mlp`: linear layers, their activations, and CrossQ's batch renormalisation."""
        default = torch_activation_class("Tanh" if self.family == "actor_critic" else "ReLU")
        saved = self.checkpoint.policy_kwargs.get("activation_fn", default)
        layers: list[Layer] = []
        position = 0
        while position != end and sequential.at(position):
            module = sequential.at(position)
            if "ra_mean" in module:
                layers += self._build_batch_renorm(module)
                position += 1
            else:
                layers += [module.dense(), *activation(saved, sequential.at(position + 1))]
                position += 2
        return layers

    def _build_batch_renorm(self, module: TorchWeights) -> Chain:
        module.take("steps")  # Only training reads the `steps` counter, so it is merely marked as used.
        std = np.sqrt(module.take("ra_var", 1) + self.checkpoint.policy_kwargs.get("batch_norm_eps", 1e-3))
        return [Normalize(module.take("ra_mean", 1), std), Affine(module.take("scale", 1), module.take("bias", 1))]

    def _state_dependent_std(self, owner: TorchWeights, head: Dense) -> Chain | None:
        """Builds gSDE's standard deviation. Returns None with `sde_net_arch`, whose extra network is not exported."""
        log_std = owner.take("log_std", 2).astype(np.float64)
        if self.checkpoint.policy_kwargs.get("sde_net_arch") is not None:
            return None
        std = np.exp(log_std)
        if self.checkpoint.policy_kwargs.get("use_expln"):
            std = np.where(log_std > 0, 1 + np.log1p(np.abs(log_std) + 1e-6), std)
        variance = Dense(np.broadcast_to(std**2, head.weight.shape), np.full(head.weight.shape[1], 1e-6))
        return [Activation(Function.SQUARE), variance, Activation(Function.SQRT)]


def _build_nature_cnn(weights: TorchWeights, image: spaces.Leaf) -> Chain:
    layers: list[Layer] = [Reshape(image.shape)]
    for position, stride in ((0, 4), (2, 2), (4, 1)):
        layers += [weights.at("cnn", position).conv(stride), Activation(Function.RELU)]
    return [*layers, Reshape(), weights.at("linear", 0).dense(), Activation(Function.RELU)]


def _mean_of_quantiles(head: Dense, actions: spaces.Space) -> Dense:
    """Returns a layer that gives the mean of QRDQN's quantiles, by averaging the output layer's weights."""
    assert isinstance(actions, spaces.Discrete) and head.bias is not None
    weight = head.weight.reshape(len(head.weight), -1, actions.n).mean(1, np.float64)
    return Dense(weight, head.bias.reshape(-1, actions.n).mean(0, np.float64))
