"""Builds MARLlib's built-in models from their weights. Only the entry `obs` of an observation reaches the actor."""

from collections.abc import Mapping

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.common_layers import flat_hwc_to_chw
from sb2jvm.policy.heads import MaskLocation
from sb2jvm.policy.layers import (
    Activation,
    Branches,
    ChannelMeans,
    ElementwiseFunction,
    Layer,
    LayerList,
    MaxPool,
    Select,
)
from sb2jvm.policy.spaces import Tuple, fields
from sb2jvm.trainers.rllib import models
from sb2jvm.trainers.rllib.actions import ActorNetwork
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.observations import InputPreprocessing
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported_feature_error
from sb2jvm.trainers.rllib.torch_models import SAVED_ACTION_BOUNDS_PATTERN, read_slim_fc
from sb2jvm.trainers.torch_weights import TorchWeights

# Each family of algorithms has its own names for the acting model, for its encoder and for its last layer.
_SUBMODULE_NAMES_BY_FAMILY = {
    "actor-critic": ((), "p_encoder", "p_branch"),
    "DQN": ((), "encoder", "q_value"),
    "DDPG": (("policy_model",), "encoder", "out_branch"),
}
# MADDPG's actor is of the same class as its critic, so it has a state encoder that it never uses.
_CRITIC_ONLY_WEIGHTS_PATTERN = r"policy_model\.state_encoder"


def build_marllib_network(context: PolicyContext, inputs: InputPreprocessing) -> ActorNetwork:
    assert isinstance(context.saved.weights, Mapping)
    weights, space = TorchWeights(context.saved.weights), context.observation_space
    if context.saved.filter:
        raise unsupported_feature_error("MARLlib with an observation_filter")
    # QMIX, VDN and IQL group the agents into a Tuple, and run one network on each.
    joint = context.family == "DQN"
    agents = [(str(index),) for index in range(len(space.spaces))] if joint and isinstance(space, Tuple) else [()]
    entries = {field.path: field for field in fields(space)}
    if (*agents[0], "obs") not in entries:
        raise CustomNetwork(f"MARLlib's models read the entry obs of a Dict, and {space} has none")

    actor = _actor_layers(context, weights, entries[(*agents[0], "obs")].space.shape)
    models.refuse_unknown_weights(
        weights.unused_tensor_names(
            f"{models.TRAINING_ONLY_WEIGHTS_PATTERN}|{SAVED_ACTION_BOUNDS_PATTERN}|{_CRITIC_ONLY_WEIGHTS_PATTERN}"
        )
    )
    chains = [[Select(inputs.ranges_by_field[(*agent, "obs")]), *actor] for agent in agents]
    network = ActorNetwork(chains[0] if len(chains) == 1 else [Branches(chains)])
    mask_paths = [(*agent, "action_mask") for agent in agents]
    masks = [entries[path] for path in mask_paths if path in entries]
    if masks and (joint or _uses_action_mask(context)):
        # MARLlib's actors add the action mask's logarithm to their logits. Its Q-learners only exclude masked actions.
        network.masks = [MaskLocation("observation", mask.offset, weighs=not joint) for mask in masks]
    return network


def _marllib_config(context: PolicyContext, need: str) -> Config:
    if context.saved.config is None:
        raise Refusal(f"Only the trial's params.json says {need}. Put it back beside the checkpoint.")
    settings: Config = context.model_config["custom_model_config"]
    return settings


def _uses_action_mask(context: PolicyContext) -> bool:
    return context.family != "DDPG" and bool(
        _marllib_config(context, "whether the policy obeys action_mask")["mask_flag"]
    )


def _actor_layers(context: PolicyContext, weights: TorchWeights, shape: Shape) -> LayerList:
    owner, encoder_name, head_name = _SUBMODULE_NAMES_BY_FAMILY[context.family]
    model = weights.submodule(*owner)
    encoder, head = model.submodule(encoder_name), model.submodule(head_name)
    if not encoder or not head:
        raise CustomNetwork("The weights are not those of MARLlib's own models")
    blocks = (
        encoder.submodule("encoder") or encoder
    ).numbered_submodules()  # Early MARLlib has no inner `encoder` module.
    # MARLlib builds DDPG's actor from empty settings, so its encoder has no activation, and one relu follows it.
    function = None if context.family == "DDPG" else models.setting_or_default(context.model_config, "fcnet_activation")
    if len(shape) == 3:
        chain = _conv_encoder_layers(
            blocks, function, shape, _marllib_config(context, "the strides")["model_arch_args"]
        )
    else:
        chain = [layer for block in blocks for layer in read_slim_fc(block, function)]
    if context.family == "DDPG":
        chain.append(Activation(ElementwiseFunction.RELU))
    # HAPPO replaces a recurrent model's last SlimFC with torch's Linear.
    return [*chain, *_rnn_or_mlp_layers(model), (head.submodule("_model", 0) or head).dense()]


def _conv_encoder_layers(blocks: list[TorchWeights], function: object, shape: Shape, sizes: Config) -> list[Layer]:
    chain = [*flat_hwc_to_chw(shape)]
    for index, block in enumerate(blocks):
        stride, padding, pool = (sizes[f"{key}_layer_{index}"] for key in ("stride", "padding", "pool_size"))
        conv = block.submodule("_model").numbered_submodules()[0].conv(stride, padding)
        chain += [conv, *models.activation_layers(function), MaxPool((pool, pool), (pool, pool))]
    return [*chain, ChannelMeans()]


def _rnn_or_mlp_layers(model: TorchWeights) -> LayerList:
    rnn = model.submodule("rnn")
    if "weight_hh" in rnn:
        return [rnn.gru_cell()]
    if rnn:
        outputs, units = rnn.take_array("weight_hh_l0").shape
        return rnn.grus() if outputs == 3 * units else rnn.lstms()
    return [model.submodule("mlp").dense()] if model.submodule("mlp") else []
