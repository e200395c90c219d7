"""Combines an RLlib checkpoint's contents with the user's options, and refuses if a needed fact is in neither."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sb2jvm.errors import Message, MissingFacts, Option, Refusal
from sb2jvm.loading.pickled_objects import class_name
from sb2jvm.options import Options
from sb2jvm.policy.space_syntax import parse_space
from sb2jvm.policy.spaces import Box, Discrete, MultiDiscrete, Space, fields
from sb2jvm.trainers.rllib.classes import class_and_bases, reason_to_suspect_user_code
from sb2jvm.trainers.rllib.releases import RayReleaseRange
from sb2jvm.trainers.rllib.saved_policy import (
    Config,
    SavedPolicy,
    merge_configs,
    to_python_types,
    unsupported_feature_error,
)
from sb2jvm.trainers.rllib.spaces import has_sorted_keys, same_space

AlgorithmFamily: TypeAlias = Literal["actor-critic", "DQN", "SAC", "DDPG"]

_FAMILY_BY_ALGORITHM: dict[str, AlgorithmFamily] = {
    **dict.fromkeys(("APPO", "AsyncPPO", "PPO", "IMPALA", "VTrace", "A3C", "A2C", "MARWIL", "BC"), "actor-critic"),
    "DQN": "DQN",
    "R2D2": "DQN",
    "SimpleQ": "DQN",
    "SAC": "SAC",
    "CQL": "SAC",
    "DDPG": "DDPG",
    "TD3": "DDPG",
    "PG": "actor-critic",
}
_UNSUPPORTED_ALGORITHMS_PATTERN = "AlphaZero|Bandit|CRR|Dreamer|DT|MADDPG|MAML|MBMPO|QMix|RNNSAC|SlateQ|Random"
_IDENTIFYING_WEIGHTS_BY_ALGORITHM = {
    "SAC": r"log_alpha|action_model\.|qf_encoder\.",
    "DDPG": r"actor_out|policy_model\.|/policy/dense",
    "DQN": r"advantage_module\.|(/|action_value/)hidden_0/|^af\.",
    "SimpleQ": r"^[^/]*/q_hidden_0_1/",
}
_ALGORITHM_BY_IDENTIFYING_SETTING = {
    "hiddens": "DQN",
    "actor_hiddens": "DDPG",
    "policy_model": "SAC",
    "policy_model_config": "SAC",
}
_STOCK_TORCH_WEIGHTS_PATTERN = (
    r"^(_hidden_layers|_logits|_convs|logits_layer|_logits_branch|action_model|policy_model|p_branch|q_value)\."
)
_MISSING_PARAMS_FILE_REASON = (
    "no params.json or params.pkl is in the checkpoint's folder or the trial's. Put them back, or write the config "
    "that you trained with to a params.json there. Or, if the settings were the defaults but for the layers' sizes, "
    "name the activation (by default tanh, but relu for SAC, DDPG, TD3 and convolutions)"
)


@dataclass
class PolicyContext:
    """Holds everything that determines one RLlib policy's action, apart from the layers of its network."""

    saved: SavedPolicy
    trainer: str
    algorithm: str
    family: AlgorithmFamily
    config: Config
    observation_space: Space
    action_space: Space
    order_confirmed: bool
    """This is true if --observation-space has confirmed the order of the saved Dict space's keys."""
    acts_for_group: bool = False
    """This is true if the action may be a Tuple with one part for each agent, whatever the algorithm."""
    scales_atari_ram: bool = True
    """This is true if RLlib's preprocessor treats any observation of 128 numbers as Atari RAM."""

    @property
    def ray_release(self) -> RayReleaseRange:
        return self.saved.release

    @property
    def model_config(self) -> Config:
        return self.config.get("model") or {}


def build_context(
    saved: SavedPolicy, options: Options, trainer: str, algorithm: str, family: AlgorithmFamily
) -> PolicyContext:
    observations = _saved_or_stated_space(
        saved.observation_space, options.observation_space, Option("observation_space")
    )
    actions = _saved_or_stated_space(saved.action_space, options.action_space, Option("action_space"))
    config = saved.config if saved.config is not None else _default_config(options.activation, saved.overrides)
    if observations is None or actions is None or config is None:
        facts = {}
        if observations is None:
            facts[Option("observation_space")] = "this release does not save it; write it like 'Box(-1,1,(4,))'"
        if actions is None:
            facts[Option("action_space")] = (
                "this release does not save it; write it like 'Discrete(3)' or 'Box([0],[2])'"
            )
        if config is None:
            facts[Option("activation")] = _MISSING_PARAMS_FILE_REASON
            if reason := reason_to_suspect_user_code(saved.policy_class):
                facts[Option("activation")] += (
                    f". {reason}; naming the activation also says that it changes only training"
                )
            if not options.python and _has_custom_torch_model(saved):
                facts[Option("python")] = (
                    "the weights are those of a custom model; pass the interpreter that trained it"
                )
                facts[Option("code")] = "your file that defines that model"
        raise MissingFacts(trainer, algorithm, facts)
    confirmed = bool(saved.observation_space and options.observation_space)
    return PolicyContext(saved, trainer, algorithm, family, to_python_types(config), observations, actions, confirmed)


def _has_custom_torch_model(saved: SavedPolicy) -> bool:
    """Returns whether the torch weights lack every module name that RLlib's and MARLlib's own models use."""
    return saved.is_torch and not saved.has_weight_matching(_STOCK_TORCH_WEIGHTS_PATTERN)


def _saved_or_stated_space(saved: Space | None, text: str | None, option: Option) -> Space | None:
    is_action = option.name == "action_space"
    space = saved if text is None else parse_space(text, option, need_bounds=is_action)
    if space is None:
        return None
    if text is not None and saved is None and not has_sorted_keys(space):
        raise Refusal(
            Message(
                "The keys in {option} are not sorted. Gym sorts a Dict's keys, so state them in that order; if the "
                "environment kept another, with an OrderedDict, state its parts as a Tuple.",
                option=option,
            )
        )
    if text is not None and saved is not None:
        if not same_space(space, saved, with_bounds=is_action):
            raise Refusal(
                Message.from_parts(option, f" states {space}, but the checkpoint's is {saved}. Leave the option out.")
            )
        space = saved if has_sorted_keys(saved) else space
    for field in fields(space):
        if isinstance(field.space, Discrete | MultiDiscrete) and field.space.start:
            raise unsupported_feature_error(f"{field.space}, where RLlib's releases disagree on a start other than 0,")
        if is_action and isinstance(field.space, Box) and "float" not in field.space.dtype:
            raise unsupported_feature_error(f"The action space {field.space}, a Box of whole numbers,")
    return space


def _default_config(activation: str | None, overrides: Config) -> Config | None:
    """Returns the default config with the activation that the user stated. The weights give the layer sizes."""
    if activation is None:
        return None
    model = {"fcnet_activation": activation, "conv_activation": activation, "fcnet_hiddens": None}
    return merge_configs({"model": model, "policy_model": model, "actor_hidden_activation": activation}, overrides)


def identify_algorithm(saved: SavedPolicy) -> tuple[str, AlgorithmFamily]:
    """Returns the algorithm and its family. Weight names outrank policy class names, which users choose freely."""
    names = [class_name(each) for each in class_and_bases(saved.policy_class)]
    for name in names:
        if match := re.fullmatch(rf"({_UNSUPPORTED_ALGORITHMS_PATTERN})(V3)?(TF[12]?|Torch)?(Policy.*|RLModule)", name):
            raise unsupported_feature_error(f"RLlib's {match[1]}")
    names = [name.replace("ActionMasking", "PPO") for name in names]  # Ray's masking example subclasses PPO's module.
    known = []
    for name in names:
        known += [each for each in _FAMILY_BY_ALGORITHM if re.match(f"(Default)?{each}(TF|Torch|Pol)", name, re.I)]
    if not known and class_name(saved.algorithm_class) in _FAMILY_BY_ALGORITHM:
        # The Algorithm's class decides, since a custom RLModule may name its weights like any other algorithm's.
        algorithm = class_name(saved.algorithm_class)
        return algorithm, _FAMILY_BY_ALGORITHM[algorithm]
    shown = [each for each, pattern in _IDENTIFYING_WEIGHTS_BY_ALGORITHM.items() if saved.has_weight_matching(pattern)]
    if shown and not (known and _FAMILY_BY_ALGORITHM[known[0]] == _FAMILY_BY_ALGORITHM[shown[0]]):
        known = [shown[0]]
    if not known:
        # The settings decide, since eager TensorFlow saves no weight names and DQN may have no typical weights.
        known = [family for key, family in _ALGORITHM_BY_IDENTIFYING_SETTING.items() if key in (saved.config or {})]
    if not known:
        return "actor-critic", "actor-critic"
    twin = known[0] == "DDPG" and (saved.has_weight_matching("twin_q") or (saved.config or {}).get("twin_q"))
    return "TD3" if twin else known[0], _FAMILY_BY_ALGORITHM[known[0]]
