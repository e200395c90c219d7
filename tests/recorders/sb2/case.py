"""Defines a Stable-Baselines 2 test case, and the spaces and arguments that many cases share."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

import gym
import numpy as np
from gym.spaces import Box
from replay import Arrays
from user_code import UserCode


class Case(NamedTuple):
    """Describes one model to record. `policy` and `policy_kwargs` may use `Own` to name definitions in `code`."""

    name: str
    algorithm: str
    policy: Any
    observation_space: gym.Space
    action_space: gym.Space
    covers: str
    policy_kwargs: Optional[Dict[str, Any]] = None
    model_kwargs: Optional[Dict[str, Any]] = None
    checkpoint: str = "model.zip"
    cloudpickle: bool = False
    old_layout: Optional[Callable[[Arrays], List[np.ndarray]]] = None
    n_envs: int = 1
    normalize: Optional[Dict[str, Any]] = None
    frame_stack: int = 0
    stack_first: bool = False
    code: Optional[UserCode] = None
    expect: str = "parity"


def vector(*shape: int, dtype: Any = np.float32) -> Box:
    return Box(-np.inf, np.inf, shape, dtype)


def image(height: int, width: int, channels: int) -> Box:
    return Box(0, 255, (height, width, channels), np.uint8)


def bounded(*limits: Tuple[float, float]) -> Box:
    low, high = np.array(limits, np.float32).T
    return Box(low, high, dtype=np.float32)


def goal(state: gym.Space, target: gym.Space) -> gym.spaces.Dict:
    return gym.spaces.Dict({"observation": state, "achieved_goal": target, "desired_goal": target})


TWO = bounded((-0.5, 2.0), (-3.0, 1.0))
THREE = bounded((0.0, 1.0), (-2.0, 0.5), (1.0, 4.0))
PICKLE = {"checkpoint": "model.pkl", "cloudpickle": True}
SPLIT = {"net_arch": [{"pi": [20, 16], "vf": [20, 16]}]}
LAYERS = {"layers": [20, 16]}
