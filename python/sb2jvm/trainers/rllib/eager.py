"""Names the weights of eager TensorFlow, which saves a bare list in the order of Keras's layers."""

import re
from collections.abc import Sequence

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.chains import one_hot
from sb2jvm.trainers.rllib import models
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.models import LastLayer, setting
from sb2jvm.trainers.rllib.saved_policy import Config
from sb2jvm.trainers.rllib.spaces import sorted_fields

_LSTM = ("lstm/lstm_cell/kernel", "lstm/lstm_cell/recurrent_kernel", "lstm/lstm_cell/bias")


def name_weights(context: PolicyContext, model: Config, weights: Sequence[Array], branched: bool) -> dict[str, Array]:
    """The weights under the names that graph mode gives them. Critics that come after the actor are left out."""
    if context.saved.config is None:
        raise Refusal("Eager TensorFlow saves no names, so the layers need the trial's params.json. Put it back.")
    for names in _layouts(context, model, branched):
        named = dict(zip(names, weights, strict=False))
        values = [np.shape(array)[-1] for name, array in named.items() if re.search(r"value_out(_\d+)?/bias", name)]
        whole = len(names) == len(weights) or context.family in ("DDPG", "SAC")
        if whole and len(named) == len(names) and set(values) <= {1}:
            return {f"policy/{name}": array for name, array in named.items()}
    raise Refusal(
        f"These {len(weights)} unnamed weights of eager TensorFlow do not fit the stock network that the settings "
        "describe. Check that params.json and params.pkl belong to this checkpoint."
    )


def _layouts(context: PolicyContext, model: Config, branched: bool) -> list[list[str]]:
    """The possible lists of weight names. There can be two, since algorithms default vf_share_layers differently."""
    if context.family == "DDPG":
        depth = len(context.config.get("actor_hiddens", [400, 300]))
        return [_variables([*(f"actor_hidden_{index}" for index in range(depth)), "actor_out"])]
    last_layer: LastLayer = "activated" if model.get("no_final_linear") else "linear"
    head = []
    if model.get("use_lstm"):
        last_layer, head = "features", [*_LSTM, *_variables(["logits", "values"])]
    elif context.family == "DQN":
        head = _variables(_q_head(context.config))
        if context.config.get("hiddens", [256]):
            last_layer = "activated"
    if branched:
        return [_variables(_branches(context, model, last_layer)) + head]
    shape = getattr(context.observation_space, "shape", ())
    free = ["log_std"] if model.get("free_log_std") and len(shape) != 3 else []
    sharing = [model.get("vf_share_layers", True)] if context.family == "SAC" else [True, False]
    return [free + _variables(_network(model, shape, last_layer, shared)) + head for shared in sharing]


def _network(model: Config, shape: Shape, last_layer: LastLayer, shared: bool) -> list[str]:
    """The layers of a VisionNetwork or a FullyConnectedNetwork."""
    if len(shape) == 3:
        numbers = range(1, len(models.conv_plan(model, shape)) + 1)
        dense = [f"post_fcnet_{index}" for index in range(len(setting(model, "post_fcnet_hiddens")) + 1)]
        acting = [f"conv{number}" for number in numbers]
        value = [*(f"conv_value_{number}" for number in numbers), "conv_value_out", ""]
        if last_layer == "features":
            acting += ["", *dense[:-1]]
        elif last_layer == "activated":
            acting[-1:] = ["conv_out", *dense[:-1]]
        else:
            acting += ["conv_out", *dense[1:]]
        return [*filter(None, acting), "value_out"] if shared else _by_depth(acting, value)
    numbers = range(1, len(models.mlp_plan(model)[0] or ()) + 1)
    acting = [f"fc_{number}" for number in numbers]
    if last_layer != "features":
        acting = [*(acting[:-1] if last_layer == "activated" else acting), "fc_out"]
        acting += [""] if model.get("free_log_std") else []
    return _by_depth(acting, [*(f"fc_value_{number}" for number in numbers if not shared), "value_out"])


def _branches(context: PolicyContext, model: Config, last_layer: LastLayer) -> list[str]:
    """The layers of ComplexInputNetwork: its branches for images, for choices and for the rest, then the trunk."""
    leaves = [field.space for field in sorted_fields(context.observation_space)]
    ranked = sorted(enumerate(leaves), key=lambda each: (len(each[1].shape) != 3, not one_hot(each[1])))
    parts: list[tuple[int, Config, Shape]]
    parts = [(index, {**model, "post_fcnet_hiddens": []}, leaf.shape) for index, leaf in ranked]
    parts.append((len(leaves), models.joint_settings(model), ()))
    names = [f"{name}_{index}" for index, own, shape in parts for name in _network(own, shape, "features", False)]
    return names if last_layer == "features" else [*names, "logits", "value_out"]


def _q_head(config: Config) -> list[str]:
    depth = len(config.get("hiddens", [256]))
    advantage = [*(f"hidden_{index}" for index in range(depth)), "dense"] if depth else []
    return advantage + [f"dense_{index + 1}" for index in range(depth + 1) if config.get("dueling", True)]


def _by_depth(acting: list[str], value: list[str]) -> list[str]:
    """Merges two branches as Keras lists them, furthest from the output first. An empty name has no weights."""
    layers = [(index - len(chain), name) for chain in (acting, value) for index, name in enumerate(chain)]
    return [name for _, name in sorted(layers, key=lambda layer: layer[0]) if name]


def _variables(layers: list[str]) -> list[str]:
    return [f"{layer}/{variable}" for layer in layers for variable in ("kernel", "bias")]
