"""Defines a Stable-Baselines3 test case, for both the sb3 and the sb3_legacy environment."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Sequence

import numpy as np
import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm

LEGACY = stable_baselines3.__version__.startswith("1.")
if LEGACY:
    import gym
else:
    import gymnasium as gym
spaces = gym.spaces

HWC, CHW = ("--image-layout", "hwc"), ("--image-layout", "chw")
UNNORMALIZED = ("--no-vec-normalize",)
"""Off-policy cases need this option, since their random observations look as if statistics had been lost."""
NORMALIZE = ("normalize",)


class UserCode:
    """Names a features extractor or a policy class in a user's file, which lies in its test case's folder."""

    def __init__(self, name: str, class_name: str, by_value: bool = False) -> None:
        self.path = Path(__file__).resolve().parents[2] / "corpus" / "sb3" / name
        self.source = self.path.read_text()
        self.class_name = class_name
        self.by_value = by_value  # If true, the class is pickled with its bytecode, as one in a training script is.


@dataclass(frozen=True)
class Case:
    name: str
    algorithm: type[BaseAlgorithm]
    observation_space: spaces.Space
    action_space: spaces.Space
    covers: str
    policy: str = "MlpPolicy"
    policy_kwargs: dict[str, Any] = field(default_factory=dict)
    model_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[Literal["normalize", "stack", "transpose"], ...] = ()  # The innermost wrapper comes first.
    normalize_kwargs: dict[str, Any] = field(default_factory=dict)
    frames: int = 4
    channels_order: str | dict[str, str] | None = None
    fractions: bool = False  # If true, the environment emits real numbers, whatever its space's dtype is.
    subprocess: bool = False
    layout: Literal["plain", "callback", "statistics-lost"] = "plain"
    options: tuple[str, ...] = ()
    code: UserCode | None = None

    @property
    def recurrent(self) -> bool:
        return self.algorithm.__name__ == "RecurrentPPO" or "stack" in self.wrappers


def vector(*shape: int, dtype: type = np.float32) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, dtype)


def pixels(*shape: int) -> spaces.Box:
    return spaces.Box(0, 255, shape, np.uint8)


def bounded(low: Sequence[Any], high: Sequence[Any]) -> spaces.Box:
    return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


TORQUES = bounded([-2, 0, -0.5], [1, 3, 0.25])
