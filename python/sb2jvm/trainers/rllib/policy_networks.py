"""The stock networks of the Policy API: what ModelCatalog and each algorithm build from the settings."""

from collections.abc import Mapping

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.layers import Branches, Chain, Constant, Layer, Select
from sb2jvm.policy.spaces import Box, Dict, Tuple, fields
from sb2jvm.trainers.rllib import eager, previous_step, releases
from sb2jvm.trainers.rllib.actions import ActingModel
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.distributional import expected_values
from sb2jvm.trainers.rllib.models import LastLayer, Models, joint_settings, refuse_unknown, setting
from sb2jvm.trainers.rllib.observations import Inputs
from sb2jvm.trainers.rllib.saved_policy import Config, foreign_settings
from sb2jvm.trainers.rllib.spaces import sorted_fields
from sb2jvm.trainers.rllib.tf_models import TfModels
from sb2jvm.trainers.rllib.torch_models import TorchModels
from sb2jvm.trainers.torch_weights import TorchWeights


def policy_network(context: PolicyContext, inputs: Inputs) -> ActingModel:
    model = acting_model(context)
    models = _models(context, inputs, model)
    recurrent = models.lstm()
    differs = context.saved.config is not None and bool(recurrent) != bool(model.get("use_lstm"))
    if differs and context.release[releases.BUILDS_LSTM]:
        raise foreign_settings(f"The weights hold {'an' if recurrent else 'no'} LSTM, against the setting use_lstm")
    if context.family == "DQN":
        layers = _q_network(context, inputs, models)
    elif context.family == "DDPG":
        layers = models.actor(context.config.get("actor_hidden_activation", "relu"))
        _check_saved_bounds(context)
    elif context.family == "SAC" and (actor := models.actor(model["fcnet_activation"])):
        layers = actor
    elif context.family == "SAC":
        layers = _trunk(context, inputs, models.at("action_model"), model, "linear")
    elif recurrent:
        layers = [
            *_trunk(context, inputs, models, model, "features"),
            *previous_step.for_lstm(context),
            *recurrent,
        ]
    else:
        layers = _trunk(context, inputs, models, model, _last_layer(model))
    log_std = (models.at("action_model") if context.family == "SAC" else models).log_std()
    refuse_unknown(models.unused())
    return ActingModel(layers) if log_std is None else _with_log_std(context, layers, log_std)


def _with_log_std(context: PolicyContext, layers: Chain, log_std: Array) -> ActingModel:
    """Adds the constants of free_log_std, which are the second half of the outputs in any action space."""
    space = context.action_space
    if isinstance(space, Box):
        return ActingModel(layers, log_std)
    if context.saved.action_space is None and not any(isinstance(field.space, Box) for field in fields(space)):
        raise Refusal(f"The weights have a free_log_std, but {space} has no Box. Check the space.")
    return ActingModel([Branches([layers, [Constant(log_std)]])])


def acting_model(context: PolicyContext) -> Config:
    """The `model` settings of the network that acts. SAC's actor has its own."""
    if context.family != "SAC" or context.saved.new_stack:
        return context.model
    if isinstance(whole := context.config.get("policy_model_config"), dict):
        inherited = context.model if context.release[releases.SAC_INHERITS_MODEL] else {}
        return {"fcnet_activation": "tanh", **inherited, **whole}
    stated = context.config.get("policy_model") or {}
    model = {"fcnet_activation": "relu", "post_fcnet_activation": None, **stated}
    if isinstance(stated.get("hidden_activation"), str):  # Early releases called the setting this.
        model["fcnet_activation"] = stated["hidden_activation"]
    return model


def _models(context: PolicyContext, inputs: Inputs, model: Config) -> Models:
    weights = context.saved.weights
    if not isinstance(weights, Mapping):
        weights = eager.name_weights(context, model, weights, _has_branches(context, inputs))
    if context.saved.is_torch:
        return TorchModels(TorchWeights(weights), context.release)
    return TfModels(weights, context.release, has_q_networks=context.family != "actor-critic")


def _last_layer(model: Config) -> LastLayer:
    return "activated" if model.get("no_final_linear") else "linear"


def _trunk(context: PolicyContext, inputs: Inputs, models: Models, model: Config, last_layer: LastLayer) -> Chain:
    space = context.observation_space
    if isinstance(space, Box) and len(space.shape) == 3:
        return models.cnn(model, space.shape, last_layer)
    if not _has_branches(context, inputs):
        return models.mlp(model, last_layer)
    if context.saved.config is None:
        raise Refusal(f"The network for {space} has settings that only the trial's params.json gives. Put it back.")

    # RLlib builds a ComplexInputNetwork here, whose branches get only some of the settings.
    branches: list[Chain] = []
    for index, field in enumerate(sorted_fields(space)):
        branch: list[Layer] = [Select(inputs.places[field.path])]
        if len(field.space.shape) == 3:
            branch += models.at(f"cnn_{index}").cnn({**model, "post_fcnet_hiddens": []}, field.space.shape, "features")
        elif context.release[releases.BRANCHES_ARE_NETWORKS] and setting(model, "fcnet_hiddens"):
            if isinstance(models, TorchModels):
                context.release.require(releases.TORCH_SAVES_BRANCHES)
            name = f"{'one_hot' if one_hot(field.space) else 'flatten'}_{index}"
            branch += models.at(name).mlp({**model, "post_fcnet_hiddens": []}, "features")
        branches.append(branch)
    names = [".".join(field.path) for field in sorted_fields(space)]
    chain = [Branches(branches, names), *models.at("post_fc_stack").mlp(joint_settings(model), "features")]
    return chain if last_layer == "features" else [*chain, models.joint_logits()]


def _has_branches(context: PolicyContext, inputs: Inputs) -> bool:
    """Whether ModelCatalog._get_v2_model_class picks ComplexInputNetwork."""
    space, release = context.observation_space, context.release
    if not isinstance(space, Dict | Tuple):
        plain = len(space.shape) in (1, 3) if isinstance(space, Box) else inputs.preprocessed
        return not plain and release[releases.BRANCHES_ARE_NETWORKS]
    if not inputs.preprocessed:
        return True
    images = [field for field in fields(space) if isinstance(field.space, Box) and len(field.space.shape) > 1]
    if all(len(field.path) > 1 for field in images):
        return bool(images) and release[releases.BRANCHES_FOR_NESTS]
    return release[releases.BRANCHES_FOR_TUPLES if isinstance(space, Tuple) else releases.BRANCHES_FOR_DICTS]


def _q_network(context: PolicyContext, inputs: Inputs, models: Models) -> Chain:
    advantage = models.q_branch("advantage")
    trunk = _trunk(context, inputs, models, context.model, "activated" if advantage else _last_layer(context.model))
    atoms = context.config.get("num_atoms", 1)
    if atoms == 1 or not advantage:  # Dueling adds one number to every Q-value, which leaves the best one in place.
        return [*trunk, *advantage]
    dueling = context.config.get("dueling", True)
    if dueling and isinstance(models, TorchModels):
        context.release.require(releases.TORCH_ATOMS)
    return [*trunk, *expected_values(advantage, models.q_branch("value") if dueling else [], atoms)]


def _check_saved_bounds(context: PolicyContext) -> None:
    """Refuses a stated action space that contradicts the bounds which torch's DDPG keeps among its weights."""
    space, weights = context.action_space, context.saved.weights
    if not isinstance(space, Box) or not isinstance(weights, Mapping):
        return
    for name, saved in weights.items():
        stated = {"low_action": space.low, "action_range": space.high - space.low}.get(name.rpartition(".")[2])
        if stated is not None and (np.shape(saved) != stated.shape or not np.allclose(saved, stated)):
            raise Refusal(f"The action space {space} contradicts the weights, whose {name} is {saved}.")
