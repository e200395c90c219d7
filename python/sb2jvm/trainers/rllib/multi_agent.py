"""Finds the wrappers in RLlib's multi-agent environments, in the process of the env runner that holds one."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy.spaces import Space, fields
from sb2jvm.trainers.rllib.classes import is_instance_of_ray_class
from sb2jvm.trainers.rllib.spaces import same_space
from sb2jvm.wrappers.live import inspect_env, snapshot_env_wrappers
from sb2jvm.wrappers.live.live_spaces import descends_from

# RLlib's adapters pass observations and actions on unchanged. Each keeps its environments in this attribute.
_INNER_ENV_ATTRIBUTE_BY_ADAPTER = {"ParallelPettingZooEnv": "par_env", "PettingZooEnv": "env", "MultiEnv": "envs"}
# gymnasium.make puts these wrappers, which change nothing, around the environments of RLlib's new API stack.
_WRAPPERS_ADDED_BY_GYMNASIUM = ("OrderEnforcing", "PassiveEnvChecker", "TimeLimit")


@dataclass
class EnvReplacedByJava:
    """Names a multi-agent environment that Java must replace as a whole, and the wrappers whose work that includes."""

    name: str
    wrappers: list[str]


def is_multi_agent(env: object) -> bool:
    unwrapped = getattr(env, "unwrapped", env)
    return is_instance_of_ray_class(unwrapped, "MultiAgentEnv", "VectorMultiAgentEnv", "MultiAgentEnvWrapper")


def snapshot_or_replaced_env(env: Any, observation_space: Space, action_space: Space, java_replaces: object) -> object:
    """Returns an `EnvSnapshot` of a PettingZoo environment's agents with these spaces, or an `EnvReplacedByJava`."""
    if is_instance_of_ray_class(env, "SyncVectorMultiAgentEnv", "MultiAgentEnvWrapper"):
        env = env.envs[0]
    while type(env).__name__ in _WRAPPERS_ADDED_BY_GYMNASIUM:
        env = env.env
    name = type(env).__name__
    inner = getattr(env, _inner_env_attribute_name(env), None)
    if descends_from(inner, "ParallelEnv", "AECEnv") and java_replaces != name:
        agents = _agents_matching_spaces(inner, observation_space, action_space)
        if agents:
            return snapshot_env_wrappers(_env_limited_to_agents(inner, agents))
    return EnvReplacedByJava(name, list(dict.fromkeys(_wrapper_names(env, set()))))


def _inner_env_attribute_name(env: object) -> str:
    """Returns the attribute in which one of RLlib's adapters keeps its environments, or "" for any other object.

    A subclass counts as an adapter only if its `step` and `reset` are RLlib's.
    """
    for method in ("step", "reset"):
        if not getattr(getattr(env, method, None), "__module__", "").startswith("ray.rllib.env."):
            return ""
    return next(
        (
            attribute
            for name, attribute in _INNER_ENV_ATTRIBUTE_BY_ADAPTER.items()
            if is_instance_of_ray_class(env, name)
        ),
        "",
    )


def _agents_matching_spaces(env: Any, observation_space: Space, action_space: Space) -> list[object]:
    """Returns the agents of a PettingZoo environment that a policy with these spaces can serve."""
    agents = []
    for agent in env.possible_agents:
        with suppress(Refusal):  # Another policy's agent may have a kind of space that sb2jvm cannot read.
            observed, acted = read_space(env.observation_space(agent)), read_space(env.action_space(agent))
            if _same_space_and_key_order(observed, observation_space, False) and _same_space_and_key_order(
                acted, action_space, True
            ):
                agents.append(agent)
    return agents


def _same_space_and_key_order(one: Space, other: Space, with_bounds: bool) -> bool:
    """Returns whether two spaces have the same fields, with the keys of any Dict in the same order."""
    is_same_order = [field.path for field in fields(one)] == [field.path for field in fields(other)]
    return is_same_order and same_space(one, other, with_bounds)


def _env_limited_to_agents(env: object, agents: list[object]) -> object:
    """Wraps a PettingZoo environment so that `inspect_env` sees only the given agents."""
    from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

    view = BaseParallelWrapper(env) if descends_from(env, "ParallelEnv") else BaseWrapper(env)
    view.possible_agents = agents
    return view


def _wrapper_names(env: Any, seen: set[int]) -> list[str]:
    """Returns the names of an environment's wrappers that may change observations or actions, innermost first."""
    seen.add(id(env))
    name = type(env).__name__
    if not is_multi_agent(env):
        try:
            if descends_from(env, "ParallelEnv", "AECEnv"):
                env = _env_limited_to_agents(env, env.possible_agents[:1])
            return [layer.name for layer in reversed(inspect_env(env, env).layers) if layer.changes]
        except Exception:  # These names only add detail to the summary, so no failure here may stop an export.
            return [name]
    names, wraps = [], False
    for inner in _attribute_values(env):
        if descends_from(inner, "Env", "ParallelEnv", "AECEnv") and id(inner) not in seen:
            names += _wrapper_names(inner, seen)
            wraps = True
    if wraps and not _inner_env_attribute_name(env) and name not in _WRAPPERS_ADDED_BY_GYMNASIUM:
        names.append(name)
    return names


def _attribute_values(owner: object) -> list[object]:
    """Returns the values of an object's attributes, with the items of lists, tuples and dicts in their place."""
    values: list[object] = []
    for value in vars(owner).values():
        if isinstance(value, dict):
            values += value.values()
        else:
            values += value if isinstance(value, list | tuple) else [value]
    return values
