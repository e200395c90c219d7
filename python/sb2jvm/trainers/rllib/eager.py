"""Names the weights of eager TensorFlow, which saves a bare list in the order of Keras's layers."""

import re
from collections.abc import Sequence

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.common_layers import one_hot
from sb2jvm.trainers.rllib import models
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.models import LastLayerKind, setting_or_default
from sb2jvm.trainers.rllib.saved_policy import Config
from sb2jvm.trainers.rllib.spaces import sorted_fields

_LSTM_WEIGHT_NAMES = ("lstm/lstm_cell/kernel", "lstm/lstm_cell/recurrent_kernel", "lstm/lstm_cell/bias")


def assign_names_to_weights(
    context: PolicyContext, model: Config, weights: Sequence[Array], branched: bool
) -> dict[str, Array]:
    """Returns eager TensorFlow's weights under their graph-mode names, without critics that follow the actor."""
    if context.saved.config is None:
        raise Refusal("Eager TensorFlow saves no names, so the layers need the trial's params.json. Put it back.")
    for names in _possible_weight_names(context, model, branched):
        named = dict(zip(names, weights, strict=False))
        values = [np.shape(array)[-1] for name, array in named.items() if re.search(r"value_out(_\d+)?/bias", name)]
        whole = len(names) == len(weights) or context.family in ("DDPG", "SAC")
        if whole and len(named) == len(names) and set(values) <= {1}:
            return {f"policy/{name}": array for name, array in named.items()}
    raise Refusal(
        f"These {len(weights)} unnamed weights of eager TensorFlow do not fit the stock network that the settings "
        "describe. Check that params.json and params.pkl belong to this checkpoint."
    )


def _possible_weight_names(context: PolicyContext, model: Config, branched: bool) -> list[list[str]]:
    """Returns the possible lists of weight names. There can be two, since vf_share_layers has no single default."""
    if context.family == "DDPG":
        depth = len(context.config.get("actor_hiddens", [400, 300]))
        return [_kernel_and_bias_names([*(f"actor_hidden_{index}" for index in range(depth)), "actor_out"])]
    last_layer: LastLayerKind = "activated" if model.get("no_final_linear") else "linear"
    head = []
    if model.get("use_lstm"):
        last_layer, head = "features", [*_LSTM_WEIGHT_NAMES, *_kernel_and_bias_names(["logits", "values"])]
    elif context.family == "DQN":
        head = _kernel_and_bias_names(_q_head_layer_names(context.config))
        if context.config.get("hiddens", [256]):
            last_layer = "activated"
    if branched:
        return [_kernel_and_bias_names(_complex_input_layer_names(context, model, last_layer)) + head]
    shape = getattr(context.observation_space, "shape", ())
    free = ["log_std"] if model.get("free_log_std") and len(shape) != 3 else []
    sharing = [model.get("vf_share_layers", True)] if context.family == "SAC" else [True, False]
    return [free + _kernel_and_bias_names(_layer_names(model, shape, last_layer, shared)) + head for shared in sharing]


def _layer_names(model: Config, shape: Shape, last_layer: LastLayerKind, shared: bool) -> list[str]:
    """Returns the layer names of RLlib's VisionNetwork or FullyConnectedNetwork, in Keras's order."""
    if len(shape) == 3:
        numbers = range(1, len(models.conv_specs(model, shape)) + 1)
        dense = [f"post_fcnet_{index}" for index in range(len(setting_or_default(model, "post_fcnet_hiddens")) + 1)]
        acting = [f"conv{number}" for number in numbers]
        value = [*(f"conv_value_{number}" for number in numbers), "conv_value_out", ""]
        if last_layer == "features":
            acting += ["", *dense[:-1]]
        elif last_layer == "activated":
            acting[-1:] = ["conv_out", *dense[:-1]]
        else:
            acting += ["conv_out", *dense[1:]]
        return [*filter(None, acting), "value_out"] if shared else _merge_actor_and_critic_names(acting, value)
    numbers = range(1, len(models.mlp_widths_and_activation(model)[0] or ()) + 1)
    acting = [f"fc_{number}" for number in numbers]
    if last_layer != "features":
        if last_layer == "activated":
            acting = acting[:-1]
        acting.append("fc_out")
        if model.get("free_log_std"):
            acting.append("")
    value = [] if shared else [f"fc_value_{number}" for number in numbers]
    return _merge_actor_and_critic_names(acting, [*value, "value_out"])


def _complex_input_layer_names(context: PolicyContext, model: Config, last_layer: LastLayerKind) -> list[str]:
    """Returns ComplexInputNetwork's layer names: the image, one-hot and flat branches, then the joint layers."""
    leaves = [field.space for field in sorted_fields(context.observation_space)]
    ranked = sorted(enumerate(leaves), key=lambda each: (len(each[1].shape) != 3, not one_hot(each[1])))
    branch_config = {**model, "post_fcnet_hiddens": []}
    names = []
    for index, leaf in ranked:
        names += [f"{name}_{index}" for name in _layer_names(branch_config, leaf.shape, "features", False)]
    joint_names = _layer_names(models.post_fc_stack_config(model), (), "features", False)
    names += [f"{name}_{len(leaves)}" for name in joint_names]
    return names if last_layer == "features" else [*names, "logits", "value_out"]


def _q_head_layer_names(config: Config) -> list[str]:
    depth = len(config.get("hiddens", [256]))
    names = [f"hidden_{index}" for index in range(depth)]
    if depth:
        names.append("dense")
    if config.get("dueling", True):
        names += [f"dense_{index + 1}" for index in range(depth + 1)]
    return names


def _merge_actor_and_critic_names(acting: list[str], value: list[str]) -> list[str]:
    """Merges actor and critic layer names in Keras's order, deepest first. An empty name is a weightless layer."""
    layers = [(index - len(chain), name) for chain in (acting, value) for index, name in enumerate(chain)]
    return [name for _, name in sorted(layers, key=lambda layer: layer[0]) if name]


def _kernel_and_bias_names(layers: list[str]) -> list[str]:
    return [f"{layer}/{variable}" for layer in layers for variable in ("kernel", "bias")]
