"""Works out a saved model's algorithm, which no file names, from its policy class and its attributes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sb2jvm.loading.pickled_objects import PickledName, class_name

AlgorithmFamily: TypeAlias = Literal["actor_critic", "sac", "td3", "dqn", "qrdqn", "ars"]
"""A family groups the algorithms that have the same acting network."""

_ACTOR_CRITIC_POLICY_PATTERN = "(MultiInput)?ActorCritic(Cnn)?Policy"
_ALGORITHM_BY_POLICY_CLASS_PATTERN: dict[str, tuple[str, AlgorithmFamily]] = {
    rf"stable_baselines3\.common\.policies\.{_ACTOR_CRITIC_POLICY_PATTERN}": ("A2C", "actor_critic"),
    # Release 0.6 kept the actor-critic policies in its ppo package.
    r"stable_baselines3\.ppo\.policies\.(PPO|Cnn)Policy": ("A2C", "actor_critic"),
    rf"sb3_contrib\.common\.maskable\.policies\.Maskable{_ACTOR_CRITIC_POLICY_PATTERN}": (
        "MaskablePPO",
        "actor_critic",
    ),
    rf"sb3_contrib\.common\.recurrent\.policies\.Recurrent{_ACTOR_CRITIC_POLICY_PATTERN}": (
        "RecurrentPPO",
        "actor_critic",
    ),
    r"stable_baselines3\.sac\.policies\.(SAC|Cnn|MultiInput)Policy": ("SAC", "sac"),
    r"sb3_contrib\.tqc\.policies\.(TQC|Cnn|MultiInput)Policy": ("TQC", "sac"),
    r"sb3_contrib\.crossq\.policies\.CrossQPolicy": ("CrossQ", "sac"),
    r"stable_baselines3\.td3\.policies\.(TD3|Cnn|MultiInput)Policy": ("TD3", "td3"),
    r"stable_baselines3\.dqn\.policies\.(DQN|Cnn|MultiInput)Policy": ("DQN", "dqn"),
    r"sb3_contrib\.qrdqn\.policies\.(QRDQN|Cnn|MultiInput)Policy": ("QRDQN", "qrdqn"),
    r"sb3_contrib\.ars\.policies\.ARS(Linear)?Policy": ("ARS", "ars"),
}
_ALGORITHM_BY_IDENTIFYING_ATTRIBUTE: dict[str, tuple[str, AlgorithmFamily]] = {
    "top_quantiles_to_drop_per_net": ("TQC", "sac"),
    "target_entropy": ("SAC", "sac"),
    "policy_delay": ("TD3", "td3"),
    "n_quantiles": ("QRDQN", "qrdqn"),
    "exploration_fraction": ("DQN", "dqn"),
    "n_delta": ("ARS", "ars"),
}


@dataclass
class Algorithm:
    name: str
    family: AlgorithmFamily


def algorithm_from_stock_policy_class(data: Mapping[str, object]) -> Algorithm | None:
    """Returns the algorithm of a model with a built-in policy class, or None if the class is the user's own."""
    policy = data["policy_class"]
    path = policy.path if isinstance(policy, PickledName) else ""
    for pattern, (name, family) in _ALGORITHM_BY_POLICY_CLASS_PATTERN.items():
        if re.fullmatch(pattern, path):
            return Algorithm(_refine_algorithm_name(name, data), family)
    return None


def algorithm_from_attributes(data: Mapping[str, object], masked: bool, recurrent: bool) -> Algorithm:
    """Infers the algorithm of a custom policy class from the model's attributes and its use of masks or state."""
    if masked or recurrent:
        return Algorithm("MaskablePPO" if masked else "RecurrentPPO", "actor_critic")
    for marker, (name, family) in _ALGORITHM_BY_IDENTIFYING_ATTRIBUTE.items():
        if marker in data:
            return Algorithm(_refine_algorithm_name(name, data), family)
    return Algorithm(_refine_algorithm_name("A2C", data), "actor_critic")


def _refine_algorithm_name(name: str, data: Mapping[str, object]) -> str:
    if name == "A2C":
        if "gae_lambda" not in data:  # The file of `policy.save` holds no setting of the algorithm.
            return "actor-critic"
        if "clip_range" in data:
            return "PPO"
        return "TRPO" if "cg_max_steps" in data else name
    if name == "TD3" and data.get("policy_delay") == 1 and data.get("target_noise_clip") == 0:
        name = "DDPG"
    return f"HER with {name}" if class_name(data.get("replay_buffer_class")).endswith("HerReplayBuffer") else name
