"""Decides whether a policy's network is a stock one, and builds it if so."""

from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.loading.records import Global, Record
from sb2jvm.policy.layers import Activation, Branches, Chain
from sb2jvm.readers.rllib.actions import Network
from sb2jvm.readers.rllib.classes import acting_override, class_name, is_stock, lineage
from sb2jvm.readers.rllib.marllib import marllib_network
from sb2jvm.readers.rllib.models import activation
from sb2jvm.readers.rllib.module_networks import module_network
from sb2jvm.readers.rllib.observations import Inputs
from sb2jvm.readers.rllib.policy_networks import acting_model, policy_network
from sb2jvm.readers.rllib.saved import Config
from sb2jvm.readers.rllib.setup import Setup

_MODULE_FLAGS = ("_enable_rl_module_api", "_enable_new_api_stack", "enable_rl_module_and_learner")
_MODULE_SPECS = ("rl_module_spec", "_rl_module_spec")


def stock_network(setup: Setup, inputs: Inputs, stated_activation: str | None) -> Network:
    """Raises `CustomNetwork` where the forward pass is in the user's code."""
    if not len(setup.saved.weights):
        raise Refusal("This policy has no weights: it is scripted or random. Choose a trained one with --policy.")
    if custom := setup.model.get("custom_action_dist"):
        raise CustomNetwork(f"The custom_action_dist {class_name(custom)} picks the action")
    if setup.trainer == "MARLlib":
        network = marllib_network(setup, inputs)
    elif setup.saved.new_stack or any(setup.config.get(flag) is True for flag in _MODULE_FLAGS):
        network = module_network(setup, _module_settings(setup))
    else:
        _refuse_custom_policy(setup)
        _refuse_settings(setup)
        network = policy_network(setup, inputs)
    if stated_activation is not None:
        found, stated = _first_activation(network.layers), _first_activation(activation(stated_activation))
        if found != stated:
            raise Refusal(f"The checkpoint's activation is {found}, not {stated_activation}. Leave --activation out.")
    return network


def class_notes(setup: Setup) -> list[str]:
    """What the files cannot show about the user's own classes."""
    named = [each for each in lineage(setup.saved.maker) if isinstance(each, Global) and not is_stock(each)]
    return [
        f"Only the name of the policy class {each} is saved. It is taken to change training alone."
        for each in named
        if setup.trainer != "MARLlib" and each.module not in ("builtins", "abc")
    ]


def _refuse_custom_policy(setup: Setup) -> None:
    for model in (setup.model, acting_model(setup)):
        if custom := model.get("custom_model"):
            raise CustomNetwork(f"The policy uses the custom model {class_name(custom)}")
    if override := acting_override(setup.saved.maker):
        raise CustomNetwork(f"The policy class {class_name(setup.saved.maker)} has its own {override}")


def _refuse_settings(setup: Setup) -> None:
    config, model = setup.config, acting_model(setup)
    stacks, exploration = model.get("num_framestacks"), (config.get("exploration_config") or {}).get("type")
    unsupported = {
        "use_attention": model.get("use_attention"),
        "noisy": config.get("noisy"),
        "ParameterNoise": config.get("parameter_noise") is True or "ParameterNoise" in str(exploration),
        f"the exploration {class_name(exploration)}": _is_own_exploration(exploration),
        "use_state_preprocessor": config.get("use_state_preprocessor") is True,
        "_use_default_native_models": model.get("_use_default_native_models") is True,
        "num_framestacks": isinstance(stacks, int) and stacks > 1,
        f"use_lstm with {setup.algorithm}": setup.family != "actor-critic" and model.get("use_lstm"),
    }
    if found := [name for name, used in unsupported.items() if used]:
        raise Refusal(f"This policy was trained with {' and '.join(found)}, which is not supported.")


def _is_own_exploration(kind: Any) -> bool:
    """An Exploration picks the action even when it is turned off. RLlib's own may be named without their module."""
    if isinstance(kind, str):
        return "." in kind and "ray.rllib." not in kind
    return kind is not None and not is_stock(kind)


def _module_settings(setup: Setup) -> Config:
    """The model's settings, once the module and its catalog are known to be RLlib's."""
    if setup.saved.new_stack:
        classes, model = [setup.saved.maker, setup.config["catalog_class"]], setup.model
    else:
        specs = [spec for key in _MODULE_SPECS for spec in _single_specs(setup.config.get(key), setup.config)]
        classes = [spec.get(key) for spec in specs for key in ("module_class", "catalog_class")]
        model = next(filter(None, (spec.get("model_config_dict") for spec in specs)), setup.model)
    for each in classes:
        if each is not None and not is_stock(each):
            raise CustomNetwork(f"The RLModule is built by the user's class {class_name(each)}")
    return model


def _single_specs(spec: Any, config: Config) -> list[Mapping[str, Any]]:
    """The attributes of the module spec for this policy, inside a Policy's settings."""
    if not isinstance(spec, Record):
        return []
    inner = spec.fields.get("module_specs")
    if inner is None:
        return [spec.fields]
    return _single_specs(inner.get(config.get("__policy_id")) if isinstance(inner, dict) else inner, config)


def _first_activation(chain: Chain) -> str:
    for layer in chain:
        found = [_first_activation(each) for each in layer.chains] if isinstance(layer, Branches) else []
        found += [layer.name] if isinstance(layer, Activation) else []
        if name := next((each for each in found if each != "linear"), None):
            return name
    return "linear"
