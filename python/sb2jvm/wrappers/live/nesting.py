"""Finds the wrappers and sub-environments that a live environment consists of, whichever library made them."""

import inspect
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sb2jvm.wrappers.live.copies import EnvApi
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from, is_library_code

# This table names the attribute in which each wrapper class keeps the environment that it wraps.
_INNER_ENV_ATTRIBUTE_BY_CLASS = {
    **dict.fromkeys(("Wrapper", "VectorWrapper", "VectorEnvWrapper"), "env"),
    **dict.fromkeys(("BaseWrapper", "BaseParallelWrapper", "parallel_to_aec_wrapper"), "env"),
    "VecEnvWrapper": "venv",
    "aec_to_parallel_wrapper": "aec_env",
    "MarkovVectorEnv": "par_env",
}
# This table names the attribute in which each in-process vector environment keeps its sub-environments.
_SUB_ENVS_ATTRIBUTE_BY_CLASS = {"DummyVecEnv": "envs", "SyncVectorEnv": "envs", "ConcatVecEnv": "vec_envs"}


@dataclass(eq=False)
class SubEnvironment:
    """Describes one sub-environment of a vector environment, or one agent of a PettingZoo environment."""

    objects: list[Any]
    """These are the wrappers and the environment, outermost first, as far as they live in this process."""
    agent: Any = None


def sub_environments_of(env: Any, agent: Any = None) -> list[SubEnvironment]:
    """Returns the sub-environments or agents in the order of the batch's rows. Worker processes count as one."""
    if agent is None and is_pettingzoo_env(env):
        return [member for each in env.possible_agents for member in sub_environments_of(env, each)]
    within = _direct_inner_envs(env)
    if not within:
        return [SubEnvironment([env], agent)]
    inner_members = [member for inner in within for member in sub_environments_of(inner, agent)]
    return [SubEnvironment([env, *member.objects], member.agent) for member in inner_members]


def _direct_inner_envs(env: GymEnv) -> list[Any]:
    for name, attribute in _INNER_ENV_ATTRIBUTE_BY_CLASS.items():
        if descends_from(env, name):
            return [getattr(env, attribute)]
    for name, attribute in _SUB_ENVS_ATTRIBUTE_BY_CLASS.items():
        if descends_from(env, name):
            return list(getattr(env, attribute))
    return []


def is_pettingzoo_env(env: GymEnv) -> bool:
    return descends_from(env, "ParallelEnv", "AECEnv")


def has_worker_processes(env: GymEnv) -> bool:
    """Returns whether `env` is a vector environment whose sub-environments run in callable worker processes."""
    return descends_from(env, "SubprocVecEnv", "AsyncVectorEnv")


def env_api_of(objects: list[Any]) -> EnvApi:
    """Returns the library whose signatures of `reset` and `step` apply to `objects[0]`, which wraps the others."""
    for env in objects:
        if descends_from(env, "VecEnv"):
            return EnvApi.SB3
        # Inner objects count too, because Gymnasium 0.29 lets an ordinary wrapper wrap a VectorEnv.
        if descends_from(env, "VectorEnv"):
            return EnvApi.VECTOR
    from_gym = any(base.__module__ == "gym.core" for base in type(objects[-1]).__mro__)
    if from_gym and int(sys.modules["gym"].__version__.split(".")[1]) < 26:
        return EnvApi.OLD_GYM
    return EnvApi.GYMNASIUM


def nearest_library_base_class(env: GymEnv) -> type:
    """Returns the nearest base class of an environment or wrapper that comes from a library, such as `Wrapper`."""
    return next((base for base in type(env).__mro__ if is_library_code(base) and hasattr(base, "step")), object)


def name_of(env: GymEnv) -> str:
    """Returns the name by which the user knows a wrapper or an environment."""
    return supersuit_name(env) or type(env).__name__


def supersuit_name(env: Any) -> str:
    """Returns the name of the SuperSuit function that made a wrapper, or "" for any other object.

    The class's name would not do, since many of SuperSuit's wrappers share one class.
    """
    kind = type(env)
    if not kind.__module__.startswith("supersuit."):
        return ""
    if kind.__name__.startswith("shared_wrapper"):
        modifier = vars(env).get("modifier_class") or type(env.modifier)
        function = next(each for each in vars(modifier).values() if isinstance(each, FunctionType))
    elif kind.__name__.endswith(("observation_lambda", "action_lambda")):
        function = vars(env).get("change_observation_fn") or env.change_action_fn
    else:
        return {"black_death_par": "black_death_v3"}.get(kind.__name__, "")
    if not str(getattr(function, "__module__", "")).startswith("supersuit."):
        return "observation_lambda_v0" if kind.__name__.endswith("observation_lambda") else "action_lambda_v1"
    maker: str = function.__qualname__.partition(".")[0]
    if maker != "basic_obs_wrapper":
        return maker
    transform = closure_variables(function)["module"].__name__.rpartition(".")[2]
    return "resize_v1" if transform == "resize" else f"{transform}_v0"


def closure_variables(function: Any) -> dict[str, Any]:
    """Returns the variables of a function's closure, which is the only place where SuperSuit keeps its settings."""
    return dict(inspect.getclosurevars(function).nonlocals)
