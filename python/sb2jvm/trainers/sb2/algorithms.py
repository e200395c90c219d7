"""Works out which Stable-Baselines 2 algorithm saved a file, and where that algorithm keeps its acting policy."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from sb2jvm.errors import Refusal


class Algorithm(NamedTuple):
    name: str
    marker: str
    """This saved attribute identifies the algorithm: no algorithm further down the table saves it."""
    family: Literal["common", "deepq", "sac", "td3", "ddpg"]
    """This is the package of Stable-Baselines that holds the algorithm's built-in policies."""
    policy: str
    """This is the name of the model's attribute that holds the acting policy."""
    output: str
    """This is the name of the acting policy's attribute that holds its deterministic output tensor."""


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


def identify_algorithm(data: Mapping[str, object]) -> Algorithm:
    """Infers the algorithm from the saved attributes, since its class is not saved. For HER, returns the inner one."""
    for algorithm in _ALGORITHMS:
        if algorithm.marker in data:
            return algorithm._replace(name="GAIL") if data.get("using_gail") else algorithm
    raise Refusal("The file's attributes are not those of any Stable-Baselines 2 algorithm.")


def uses_her(data: Mapping[str, object]) -> bool:
    return "model_class" in data


def describe_io_tensors(algorithm: Algorithm, her: bool) -> str:
    policy = f"{'model.' if her else ''}model.{algorithm.policy}"
    return (
        f"In Python, the input tensor is {policy}.obs_ph and the deterministic output is {policy}.{algorithm.output}. "
        "Those span the network alone; the export also holds the steps before and after it."
    )
