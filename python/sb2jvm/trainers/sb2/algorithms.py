"""Which algorithm saved a file, and where it keeps its acting policy."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sb2jvm.errors import Refusal


class Algorithm(NamedTuple):
    name: str
    marker: str
    """An attribute that no algorithm further down the table saves."""
    family: Literal["common", "deepq", "sac", "td3", "ddpg"]
    """The package of Stable-Baselines that holds the algorithm's stock policies."""
    policy: str
    """The model's attribute that holds the acting policy."""
    output: str
    """The acting policy's attribute that holds its deterministic output tensor."""


_ALGORITHMS = (
    Algorithm("PPO2", "noptepochs", "common", "act_model", "deterministic_action"),
    Algorithm("PPO1", "timesteps_per_actorbatch", "common", "policy_pi", "deterministic_action"),
    Algorithm("ACER", "q_coef", "common", "step_model", "deterministic_action"),
    Algorithm("ACKTR", "kfac_clip", "common", "step_model", "deterministic_action"),
    Algorithm("A2C", "alpha", "common", "step_model", "deterministic_action"),
    Algorithm("TRPO", "max_kl", "common", "policy_pi", "deterministic_action"),
    Algorithm("DQN", "prioritized_replay", "deepq", "step_model", "q_values"),
    Algorithm("SAC", "target_entropy", "sac", "policy_tf", "deterministic_policy"),
    Algorithm("DDPG", "actor_lr", "ddpg", "policy_tf", "policy"),
    Algorithm("TD3", "tau", "td3", "policy_tf", "policy"),
)


def identify(data: Mapping[str, Any]) -> Algorithm:
    """The algorithm that saves these attributes, since its class is not saved. For HER it is the one inside."""
    for algorithm in _ALGORITHMS:
        if algorithm.marker in data:
            return algorithm._replace(name="GAIL") if data.get("using_gail") else algorithm
    raise Refusal("The file's attributes are not those of any Stable-Baselines 2 algorithm.")


def uses_her(data: Mapping[str, Any]) -> bool:
    return "model_class" in data


def tensors_note(algorithm: Algorithm, her: bool) -> str:
    policy = f"{'model.' if her else ''}model.{algorithm.policy}"
    return (
        f"In Python, the input tensor is {policy}.obs_ph and the deterministic output is {policy}.{algorithm.output}. "
        "Those span the network alone; the export also holds the steps before and after it."
    )
