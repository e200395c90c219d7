"""Decides whether a policy's network is a stock one, and builds it if so."""

from collections.abc import Mapping
from typing import Any

from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.pickled_objects import PickledObject, class_name
from sb2jvm.policy.layers import Activation, Branches, Chain, Function
from sb2jvm.trainers.rllib.actions import ActingModel
from sb2jvm.trainers.rllib.classes import acting_override, is_stock
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.models import NeedsTracing, activation
from sb2jvm.trainers.rllib.module_networks import is_masking_example, module_network
from sb2jvm.trainers.rllib.observations import Inputs
from sb2jvm.trainers.rllib.policy_networks import acting_model, policy_network
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported

_MODULE_FLAGS = ("_enable_rl_module_api", "_enable_new_api_stack", "enable_rl_module_and_learner")
_MODULE_SPECS = ("rl_module_spec", "_rl_module_spec")


def require_stock_actions(context: PolicyContext) -> None:
    """Refuses a policy whose network's outputs do not become the action in RLlib's own way."""
    if not len(context.saved.weights):
        raise Refusal(
            Message("This policy has no weights: it is scripted or random. Choose a trained one with {--policy}.")
        )
    if custom := context.model.get("custom_action_dist"):
        raise CustomNetwork(f"The custom_action_dist {class_name(custom)} picks the action")


def stock_network(context: PolicyContext, inputs: Inputs) -> ActingModel:
    """The network that RLlib itself builds. Raises `CustomNetwork` where the forward pass is in the user's code."""
    if context.saved.new_stack or any(context.config.get(flag) is True for flag in _MODULE_FLAGS):
        return module_network(context, inputs, _module_settings(context))
    _refuse_custom_policy(context)
    _refuse_settings(context)
    return policy_network(context, inputs)


def check_activation(network: ActingModel, stated: str | None) -> None:
    if stated is None:
        return
    found = _first_activation(network.layers)
    if found is not _first_activation(activation(stated)):
        raise Refusal(
            Message(
                "The checkpoint's activation is {value}, not {stated}. Change {--activation}.",
                value=found.value,
                stated=stated,
            )
        )


def require_confirmation(doubt: str, activation: str | None) -> None:
    """Refuses a policy that may run the user's code, unless --activation confirms that it acts as the stock one."""
    if activation is None:
        raise CustomNetwork(
            doubt,
            Message(
                "If your code changes only training, say so by naming the network's activation with {--activation} (by "
                "default tanh, but relu for SAC, DDPG, TD3 and convolutions)."
            ),
        )


def _refuse_custom_policy(context: PolicyContext) -> None:
    for model in (context.model, acting_model(context)):
        if custom := model.get("custom_model"):
            raise CustomNetwork(f"The policy uses the custom model {class_name(custom)}")
    if override := acting_override(context.saved.maker):
        raise CustomNetwork(f"The policy class {class_name(context.saved.maker)} has its own {override}")


def _refuse_settings(context: PolicyContext) -> None:
    config, model = context.config, acting_model(context)
    stacks, exploration = model.get("num_framestacks"), (config.get("exploration_config") or {}).get("type")
    if config.get("parameter_noise") is True or "ParameterNoise" in str(exploration):
        raise unsupported("ParameterNoise, which leaves its noise in the saved weights,")
    if isinstance(stacks, int) and stacks > 1:
        raise unsupported("The setting num_framestacks")
    if _is_own_exploration(exploration):
        raise CustomNetwork(f"The exploration {class_name(exploration)} picks the action")
    only_traced = {
        "use_attention": model.get("use_attention"),
        "noisy": config.get("noisy"),
        "use_state_preprocessor": config.get("use_state_preprocessor") is True,
        "_use_default_native_models": model.get("_use_default_native_models") is True,
        f"use_lstm with {context.algorithm}": context.family != "actor-critic" and model.get("use_lstm"),
    }
    if found := [name for name, used in only_traced.items() if used]:
        raise NeedsTracing(" and ".join(found))


def _is_own_exploration(kind: Any) -> bool:
    """Whether the Exploration class, which picks the action even when it is turned off, is the user's own."""
    if isinstance(kind, str):
        return "." in kind and "ray.rllib." not in kind
    return kind is not None and not is_stock(kind)


def _module_settings(context: PolicyContext) -> Config:
    """The model's settings, once the module and its catalog are known to be RLlib's."""
    if context.saved.new_stack:
        classes, model = [context.saved.maker, context.config["catalog_class"]], context.model
    else:
        specs = [spec for key in _MODULE_SPECS for spec in _single_specs(context.config.get(key), context.config)]
        classes = [spec.get(key) for spec in specs for key in ("module_class", "catalog_class")]
        model = next(filter(None, (spec.get("model_config_dict") for spec in specs)), context.model)
    for each in classes:
        if each is not None and not is_stock(each) and not is_masking_example(each):
            raise CustomNetwork(f"The RLModule is built by the user's class {class_name(each)}")
    return model


def _single_specs(spec: Any, config: Config) -> list[Mapping[str, Any]]:
    """The attributes of the module spec for this policy, inside a Policy's settings."""
    if not isinstance(spec, PickledObject):
        return []
    inner = spec.fields.get("module_specs")
    if inner is None:
        return [spec.fields]
    return _single_specs(inner.get(config.get("__policy_id")) if isinstance(inner, dict) else inner, config)


def _first_activation(chain: Chain) -> Function:
    for layer in chain:
        if isinstance(layer, Activation) and layer.function is not Function.LINEAR:
            return layer.function
        if isinstance(layer, Branches):
            for function in map(_first_activation, layer.chains):
                if function is not Function.LINEAR:
                    return function
    return Function.LINEAR
