"""Decides whether a policy's network is one of RLlib's built-in ones, and builds it if so."""

from sb2jvm.errors import CustomNetwork, Message, Refusal
from sb2jvm.loading.pickled_objects import PickledObject, class_name
from sb2jvm.policy.layers import Activation, Branches, ElementwiseFunction, LayerList
from sb2jvm.trainers.rllib.actions import ActorNetwork
from sb2jvm.trainers.rllib.classes import is_defined_by_rllib_or_marllib, user_acting_method
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.models import NeedsTracing, activation_layers
from sb2jvm.trainers.rllib.module_networks import build_module_network, is_action_masking_module
from sb2jvm.trainers.rllib.observations import InputPreprocessing
from sb2jvm.trainers.rllib.policy_networks import actor_model_config, build_policy_network
from sb2jvm.trainers.rllib.saved_policy import Config, unsupported_feature_error

_RL_MODULE_ENABLING_SETTINGS = ("_enable_rl_module_api", "_enable_new_api_stack", "enable_rl_module_and_learner")
_RL_MODULE_SPEC_SETTINGS = ("rl_module_spec", "_rl_module_spec")


def refuse_weightless_or_custom_dist(context: PolicyContext) -> None:
    """Refuses a policy that has no weights, or that picks its action with a custom action distribution."""
    if not len(context.saved.weights):
        raise Refusal(
            Message("This policy has no weights: it is scripted or random. Choose a trained one with {--policy}.")
        )
    if custom := context.model_config.get("custom_action_dist"):
        raise CustomNetwork(f"The custom_action_dist {class_name(custom)} picks the action")


def build_builtin_network(context: PolicyContext, inputs: InputPreprocessing) -> ActorNetwork:
    """Builds RLlib's built-in network from the weights. Raises `CustomNetwork` if the user wrote the forward pass."""
    if context.saved.new_stack or any(context.config.get(flag) is True for flag in _RL_MODULE_ENABLING_SETTINGS):
        return build_module_network(context, inputs, _module_settings(context))
    _refuse_custom_policy(context)
    _refuse_unsupported_settings(context)
    return build_policy_network(context, inputs)


def check_stated_activation(network: ActorNetwork, stated: str | None) -> None:
    if stated is None:
        return
    found = _first_activation(network.layers)
    if found is not _first_activation(activation_layers(stated)):
        raise Refusal(
            Message(
                "The checkpoint's activation is {value}, not {stated}. Change {--activation}.",
                value=found.value,
                stated=stated,
            )
        )


def refuse_unconfirmed_user_code(doubt: str, activation: str | None) -> None:
    """Refuses a policy that may run the user's code, unless --activation confirms that it acts like RLlib's own."""
    if activation is None:
        raise CustomNetwork(
            doubt,
            Message(
                "If your code changes only training, say so by naming the network's activation with {--activation} (by "
                "default tanh, but relu for SAC, DDPG, TD3 and convolutions)."
            ),
        )


def _refuse_custom_policy(context: PolicyContext) -> None:
    for model in (context.model_config, actor_model_config(context)):
        if custom := model.get("custom_model"):
            raise CustomNetwork(f"The policy uses the custom model {class_name(custom)}")
    if override := user_acting_method(context.saved.policy_class):
        raise CustomNetwork(f"The policy class {class_name(context.saved.policy_class)} has its own {override}")


def _refuse_unsupported_settings(context: PolicyContext) -> None:
    config, model = context.config, actor_model_config(context)
    stacks, exploration = model.get("num_framestacks"), (config.get("exploration_config") or {}).get("type")
    if config.get("parameter_noise") is True or "ParameterNoise" in str(exploration):
        raise unsupported_feature_error("ParameterNoise, which leaves its noise in the saved weights,")
    if isinstance(stacks, int) and stacks > 1:
        raise unsupported_feature_error("The setting num_framestacks")
    if _is_custom_exploration(exploration):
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


def _is_custom_exploration(kind: object) -> bool:
    """Returns whether the Exploration class is the user's. That class picks the action even with exploration off."""
    if isinstance(kind, str):
        return "." in kind and "ray.rllib." not in kind
    return kind is not None and not is_defined_by_rllib_or_marllib(kind)


def _module_settings(context: PolicyContext) -> Config:
    """Returns an RLModule's model settings. Raises `CustomNetwork` if the module or its catalog is the user's."""
    if context.saved.new_stack:
        classes, model = [context.saved.policy_class, context.config["catalog_class"]], context.model_config
    else:
        specs, classes = [], []
        for key in _RL_MODULE_SPEC_SETTINGS:
            specs += _module_specs_of_policy(context.config.get(key), context.config)
        for spec in specs:
            classes += [spec.get("module_class"), spec.get("catalog_class")]
        model = next(filter(None, (spec.get("model_config_dict") for spec in specs)), context.model_config)
    for each in classes:
        if each is not None and not is_defined_by_rllib_or_marllib(each) and not is_action_masking_module(each):
            raise CustomNetwork(f"The RLModule is built by the user's class {class_name(each)}")
    return model


def _module_specs_of_policy(spec: object, config: Config) -> list[Config]:
    """Returns the attributes of this policy's RLModule spec, in a list that is empty if the config has no spec."""
    if not isinstance(spec, PickledObject):
        return []
    inner = spec.fields.get("module_specs")
    if inner is None:
        return [spec.fields]
    return _module_specs_of_policy(inner.get(config.get("__policy_id")) if isinstance(inner, dict) else inner, config)


def _first_activation(chain: LayerList) -> ElementwiseFunction:
    for layer in chain:
        if isinstance(layer, Activation) and layer.function is not ElementwiseFunction.LINEAR:
            return layer.function
        if isinstance(layer, Branches):
            for function in map(_first_activation, layer.chains):
                if function is not ElementwiseFunction.LINEAR:
                    return function
    return ElementwiseFunction.LINEAR
