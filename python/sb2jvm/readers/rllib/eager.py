"""Names the weights of eager TensorFlow, which saves a bare list in the order of Keras's layers."""

from collections.abc import Sequence

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.readers.rllib import models
from sb2jvm.readers.rllib.saved import Config
from sb2jvm.readers.rllib.setup import Setup

_LSTM = ("lstm/lstm_cell/kernel", "lstm/lstm_cell/recurrent_kernel", "lstm/lstm_cell/bias")


def name_weights(setup: Setup, model: Config, weights: Sequence[Array]) -> dict[str, Array]:
    """The names that graph mode gives. Critics that follow an actor are left out."""
    if setup.saved.config is None:
        raise Refusal("Eager TensorFlow saves no names, so the layers need the trial's params.json. Put it back.")
    if setup.family == "DDPG":
        depth = len(setup.config.get("actor_hiddens", [400, 300]))
        layouts = [_variables([*(f"actor_hidden_{index}" for index in range(depth)), "actor_out"])]
    elif setup.family == "SAC":
        layouts = [_trunk(setup, model, model.get("vf_share_layers", True), headed=False)]
    else:
        head = _variables(_q_head(setup.config)) if setup.family == "DQN" else []
        headed = setup.family == "DQN" and bool(setup.config.get("hiddens", [256]))
        layouts = [_trunk(setup, model, shared, headed) + head for shared in (True, False)]
        layouts = [names for names in layouts if len(names) == len(weights)]
    for names in layouts:
        named = dict(zip(names, weights, strict=False))
        values = [np.shape(array)[-1] for name, array in named.items() if name.endswith("value_out/bias")]
        if len(named) == len(names) and set(values) <= {1}:
            return {f"policy/{name}": array for name, array in named.items()}
    raise Refusal(
        f"These {len(weights)} unnamed weights of eager TensorFlow fit no layout that is supported: "
        "plain layers, with or without an LSTM, or convolutions alone."
    )


def _trunk(setup: Setup, model: Config, shared: bool, headed: bool) -> list[str]:
    free, recurrent = bool(model.get("free_log_std")), bool(model.get("use_lstm"))
    shape = getattr(setup.observation_space, "shape", ())
    if len(shape) == 3:
        numbers = range(1, len(models.conv_plan(model, shape)) + 1)
        acting = [*(f"conv{number}" for number in numbers), "conv_out"]
        value = ["value_out"] if shared else [*(f"conv_value_{number}" for number in numbers), "conv_value_out", ""]
        return _variables(_by_depth(acting, value))
    numbers = range(1, len(models.mlp_plan(model)[0] or ()) + 1)
    acting = [f"fc_{number}" for number in numbers]
    if not recurrent:
        acting = [*(acting[:-1] if headed or model.get("no_final_linear") else acting), "fc_out", *[""] * free]
    value = [*(f"fc_value_{number}" for number in numbers if not shared), "value_out"]
    names = ["log_std"] * free + _variables(_by_depth(acting, value))
    return [*names, *_LSTM, *_variables(["logits", "values"])] if recurrent else names


def _q_head(config: Config) -> list[str]:
    depth = len(config.get("hiddens", [256]))
    advantage = [*(f"hidden_{index}" for index in range(depth)), "dense"] if depth else []
    return advantage + [f"dense_{index + 1}" for index in range(depth + 1) if config.get("dueling", True)]


def _by_depth(acting: list[str], value: list[str]) -> list[str]:
    """Keras lists the layers that are furthest from an output first. An empty name is a layer without weights."""
    layers = [(index - len(chain), name) for chain in (acting, value) for index, name in enumerate(chain)]
    return [name for _, name in sorted(layers, key=lambda layer: layer[0]) if name]


def _variables(layers: list[str]) -> list[str]:
    return [f"{layer}/{variable}" for layer in layers for variable in ("kernel", "bias")]
