"""Builds the layers of RLlib's default RLModules, each an encoder and a head, from their saved weights."""

from collections.abc import Mapping

from sb2jvm.errors import CustomNetwork
from sb2jvm.loading.pickled_objects import PickledName
from sb2jvm.policy.common_layers import flatten_chw_in_hwc_order
from sb2jvm.policy.heads import MaskLocation
from sb2jvm.policy.layers import Layer, LayerList, Select
from sb2jvm.policy.spaces import Box, Space, fields
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.actions import ActorNetwork
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.distributional import expected_q_value_layers
from sb2jvm.trainers.rllib.models import NeedsTracing, activation_layers, setting_or_default
from sb2jvm.trainers.rllib.observations import InputPreprocessing
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported_feature_error
from sb2jvm.trainers.torch_weights import TorchWeights

_ENCODER_PREFIXES = ("encoder.actor_encoder", "encoder.encoder", "pi_encoder", "encoder")
_LAYER_NORM_EPSILON = 1e-3
_ACTION_MASKING_EXAMPLE_CLASS = "ray.rllib.examples.rl_modules.classes.action_masking_rlm.ActionMaskingTorchRLModule"


def is_action_masking_module(module: object) -> bool:
    """Returns whether a class is Ray's example for action masking, which adds a mask to the default PPO module."""
    return isinstance(module, PickledName) and module.path == _ACTION_MASKING_EXAMPLE_CLASS


def build_module_network(context: PolicyContext, inputs: InputPreprocessing, model: Config) -> ActorNetwork:
    if not is_action_masking_module(context.saved.policy_class):
        return _default_network(context, context.observation_space, model)
    parts = {field.path: field for field in fields(context.observation_space)}
    mask, observations = parts.get(("action_mask",)), parts.get(("observations",))
    if mask is None or observations is None:
        raise NeedsTracing("ActionMaskingTorchRLModule on a nested observation")
    network = _default_network(context, observations.space, model)
    network.layers = [Select(inputs.ranges_by_field[observations.path]), *network.layers]
    network.masks = [MaskLocation("observation", mask.offset, weighs=True)]
    return network


def _default_network(context: PolicyContext, space: Space, model: Config) -> ActorNetwork:
    head_activation = setting_or_default(model, context.ray_release[releases.RL_MODULE_HEAD_ACTIVATION_KEY])
    if not isinstance(context.saved.weights, Mapping):
        raise unsupported_feature_error("An RLModule in TensorFlow")
    if model.get("noisy"):
        raise NeedsTracing("noisy")
    weights = TorchWeights(context.saved.weights)
    encoder = next(filter(None, map(weights.submodule, _ENCODER_PREFIXES)), None)
    head = weights.submodule("af" if context.family == "DQN" else "pi")
    if encoder is None or not head:
        raise CustomNetwork("The module has no default encoder and head")

    layers = [*_encoder_layers(space, encoder.submodule("tokenizer") or encoder, model)]
    if encoder.submodule("lstm"):
        layers += encoder.submodule("lstm").lstms()
    scores = _mlp_layers(head, head_activation, activate_last=False)
    if context.family == "DQN" and model.get("num_atoms", 1) > 1:
        if not context.ray_release[releases.RL_MODULE_HAS_DISTRIBUTIONAL_DQN]:
            raise NeedsTracing("num_atoms")
        # The value branch is left out, since dueling adds the same number to all atoms of an action.
        scores = expected_q_value_layers(scores, [], model["num_atoms"])
    network = ActorNetwork([*layers, *scores], head.take_array("log_std") if "log_std" in head else None)
    if "log_std_clip_param_const" in head:
        limit = head.take_array("log_std_clip_param_const").item()
        if isinstance(context.action_space, Box):
            network.log_std_limit = limit
    models.refuse_unknown_weights(weights.unused_tensor_names(rf"{models.TRAINING_ONLY_WEIGHTS_PATTERN}|_?old_"))
    return network


def _encoder_layers(space: Space, encoder: TorchWeights, model: Config) -> LayerList:
    if not (cnn := encoder.submodule("net", 0, "cnn")) or not isinstance(space, Box):
        return _mlp_layers(encoder, setting_or_default(model, "fcnet_activation"), activate_last=True)
    if model.get("conv_use_layernorm"):
        raise NeedsTracing("conv_use_layernorm")
    layers = [
        (each.conv(), activation_layers(setting_or_default(model, "conv_activation")))
        for each in cnn.numbered_submodules()
    ]
    plan = [(*spec, "same")[:3] for spec in models.conv_specs(model, space.shape)]
    return [*models.conv_layers(space.shape, layers, [*plan], crops=True), *flatten_chw_in_hwc_order()]


def _mlp_layers(weights: TorchWeights, function: object, activate_last: bool) -> LayerList:
    """Returns the layers of RLlib's TorchMLP, which may have a layer norm before each activation."""
    blocks: list[list[Layer]] = []
    for each in weights.submodule("net.mlp").numbered_submodules():
        if each.take_array("weight").ndim == 1:
            blocks[-1].append(each.layer_norm(_LAYER_NORM_EPSILON))
        else:
            blocks.append([each.dense()])
    for block in blocks if activate_last else blocks[:-1]:
        block += activation_layers(function)
    return [layer for block in blocks for layer in block]
