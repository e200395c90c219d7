"""Builds the default networks of RLlib's Policy API from saved weights, as ModelCatalog and each algorithm do."""

from collections.abc import Mapping

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.common_layers import one_hot
from sb2jvm.policy.layers import Branches, Constant, Layer, LayerList, Select
from sb2jvm.policy.spaces import Box, Dict, Tuple, fields
from sb2jvm.trainers.rllib import eager, previous_step, releases
from sb2jvm.trainers.rllib.actions import ActorNetwork
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.distributional import expected_q_value_layers
from sb2jvm.trainers.rllib.models import (
    LastLayerKind,
    LayerReader,
    post_fc_stack_config,
    refuse_unknown_weights,
    setting_or_default,
)
from sb2jvm.trainers.rllib.observations import InputPreprocessing
from sb2jvm.trainers.rllib.saved_policy import Config, mismatched_params_file_error
from sb2jvm.trainers.rllib.spaces import sorted_fields
from sb2jvm.trainers.rllib.tf_models import TfLayerReader
from sb2jvm.trainers.rllib.torch_models import TorchLayerReader
from sb2jvm.trainers.torch_weights import TorchWeights


def build_policy_network(context: PolicyContext, inputs: InputPreprocessing) -> ActorNetwork:
    model = actor_model_config(context)
    models = _layer_reader(context, inputs, model)
    recurrent = models.lstm_and_logits_layers()
    differs = context.saved.config is not None and bool(recurrent) != bool(model.get("use_lstm"))
    if differs and context.ray_release[releases.OBEYS_USE_LSTM_SETTING]:
        raise mismatched_params_file_error(
            f"The weights hold {'an' if recurrent else 'no'} LSTM, against the setting use_lstm"
        )
    if context.family == "DQN":
        layers = _q_network_layers(context, inputs, models)
    elif context.family == "DDPG":
        layers = models.dense_actor_layers(context.config.get("actor_hidden_activation", "relu"))
        _check_saved_action_bounds(context)
    elif context.family == "SAC" and (actor := models.dense_actor_layers(model["fcnet_activation"])):
        layers = actor
    elif context.family == "SAC":
        layers = _base_model_layers(context, inputs, models.submodel("action_model"), model, "linear")
    elif recurrent:
        layers = [
            *_base_model_layers(context, inputs, models, model, "features"),
            *previous_step.lstm_action_and_reward_layers(context),
            *recurrent,
        ]
    else:
        layers = _base_model_layers(context, inputs, models, model, _last_layer_kind(model))
    log_std = (models.submodel("action_model") if context.family == "SAC" else models).free_log_std()
    refuse_unknown_weights(models.unused_weight_names())
    return ActorNetwork(layers) if log_std is None else _append_free_log_std(context, layers, log_std)


def _append_free_log_std(context: PolicyContext, layers: LayerList, log_std: Array) -> ActorNetwork:
    """Appends the constants of free_log_std, which form the second half of the outputs in any action space."""
    space = context.action_space
    if isinstance(space, Box):
        return ActorNetwork(layers, log_std)
    if context.saved.action_space is None and not any(isinstance(field.space, Box) for field in fields(space)):
        raise Refusal(f"The weights have a free_log_std, but {space} has no Box. Check the space.")
    return ActorNetwork([Branches([layers, [Constant(log_std)]])])


def actor_model_config(context: PolicyContext) -> Config:
    """Returns the `model` settings of the network that chooses actions. SAC's actor has settings of its own."""
    if context.family != "SAC" or context.saved.new_stack:
        return context.model_config
    if isinstance(whole := context.config.get("policy_model_config"), dict):
        inherited = context.model_config if context.ray_release[releases.SAC_INHERITS_MODEL_CONFIG] else {}
        return {"fcnet_activation": "tanh", **inherited, **whole}
    stated = context.config.get("policy_model") or {}
    model = {"fcnet_activation": "relu", "post_fcnet_activation": None, **stated}
    if isinstance(stated.get("hidden_activation"), str):  # Early SAC called its activation hidden_activation.
        model["fcnet_activation"] = stated["hidden_activation"]
    return model


def _layer_reader(context: PolicyContext, inputs: InputPreprocessing, model: Config) -> LayerReader:
    weights = context.saved.weights
    if not isinstance(weights, Mapping):
        weights = eager.assign_names_to_weights(context, model, weights, _uses_complex_input_network(context, inputs))
    if context.saved.is_torch:
        return TorchLayerReader(TorchWeights(weights), context.ray_release)
    return TfLayerReader(weights, context.ray_release, has_q_networks=context.family != "actor-critic")


def _last_layer_kind(model: Config) -> LastLayerKind:
    return "activated" if model.get("no_final_linear") else "linear"


def _base_model_layers(
    context: PolicyContext, inputs: InputPreprocessing, models: LayerReader, model: Config, last_layer: LastLayerKind
) -> LayerList:
    space = context.observation_space
    if isinstance(space, Box) and len(space.shape) == 3:
        return models.cnn_layers(model, space.shape, last_layer)
    if not _uses_complex_input_network(context, inputs):
        return models.mlp_layers(model, last_layer)
    if context.saved.config is None:
        raise Refusal(f"The network for {space} has settings that only the trial's params.json gives. Put it back.")

    # RLlib builds a ComplexInputNetwork for this space, and passes only some of the settings to its branches.
    branches: list[LayerList] = []
    branch_config = {**model, "post_fcnet_hiddens": []}
    for index, field in enumerate(sorted_fields(space)):
        branch: list[Layer] = [Select(inputs.ranges_by_field[field.path])]
        if len(field.space.shape) == 3:
            branch += models.submodel(f"cnn_{index}").cnn_layers(branch_config, field.space.shape, "features")
        elif context.ray_release[releases.COMPLEX_INPUT_NET_HAS_SUBMODELS] and setting_or_default(
            model, "fcnet_hiddens"
        ):
            if isinstance(models, TorchLayerReader):
                context.ray_release.require_supported_behavior(releases.TORCH_SAVES_COMPLEX_INPUT_SUBMODELS)
            name = f"{'one_hot' if one_hot(field.space) else 'flatten'}_{index}"
            branch += models.submodel(name).mlp_layers(branch_config, "features")
        branches.append(branch)
    names = [".".join(field.path) for field in sorted_fields(space)]
    chain = [
        Branches(branches, names),
        *models.submodel("post_fc_stack").mlp_layers(post_fc_stack_config(model), "features"),
    ]
    return chain if last_layer == "features" else [*chain, models.complex_input_logits_layer()]


def _uses_complex_input_network(context: PolicyContext, inputs: InputPreprocessing) -> bool:
    """Returns whether RLlib's ModelCatalog picks ComplexInputNetwork for the observation space."""
    space, release = context.observation_space, context.ray_release
    if not isinstance(space, Dict | Tuple):
        plain = len(space.shape) in (1, 3) if isinstance(space, Box) else inputs.preprocessed
        return not plain and release[releases.COMPLEX_INPUT_NET_HAS_SUBMODELS]
    if not inputs.preprocessed:
        return True
    images = [field for field in fields(space) if isinstance(field.space, Box) and len(field.space.shape) > 1]
    if all(len(field.path) > 1 for field in images):
        return bool(images) and release[releases.COMPLEX_INPUT_NET_FOR_NESTED_IMAGES]
    return release[
        releases.COMPLEX_INPUT_NET_FOR_TUPLES if isinstance(space, Tuple) else releases.COMPLEX_INPUT_NET_FOR_DICTS
    ]


def _q_network_layers(context: PolicyContext, inputs: InputPreprocessing, models: LayerReader) -> LayerList:
    advantage = models.dueling_branch("advantage")
    last_layer: LastLayerKind = "activated" if advantage else _last_layer_kind(context.model_config)
    trunk = _base_model_layers(context, inputs, models, context.model_config, last_layer)
    atoms = context.config.get("num_atoms", 1)
    if atoms == 1 or not advantage:  # The value branch is not needed, since it adds the same number to every Q-value.
        return [*trunk, *advantage]
    dueling = context.config.get("dueling", True)
    if dueling and isinstance(models, TorchLayerReader):
        context.ray_release.require_supported_behavior(releases.TORCH_SUPPORTS_DISTRIBUTIONAL_DQN)
    return [*trunk, *expected_q_value_layers(advantage, models.dueling_branch("value") if dueling else [], atoms)]


def _check_saved_action_bounds(context: PolicyContext) -> None:
    """Refuses a stated action space that contradicts the bounds which torch's DDPG keeps among its weights."""
    space, weights = context.action_space, context.saved.weights
    if not isinstance(space, Box) or not isinstance(weights, Mapping):
        return
    for name, saved in weights.items():
        stated = {"low_action": space.low, "action_range": space.high - space.low}.get(name.rpartition(".")[2])
        if stated is not None and (np.shape(saved) != stated.shape or not np.allclose(saved, stated)):
            raise Refusal(f"The action space {space} contradicts the weights, whose {name} is {saved}.")
