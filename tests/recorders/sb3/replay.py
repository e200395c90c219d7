"""Defines an environment that replays random observations and records the actions, and puts real wrappers on it."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from definition import LEGACY, Case, gym, spaces
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

EPISODE_STARTS = (0, 23, 41)

Arrays = dict[str, np.ndarray]
Observation = np.ndarray | Arrays
Rng = np.random.Generator


def leaves(space: spaces.Space) -> dict[str, spaces.Space]:
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def is_image(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and max(space.shape) >= 36


def flatten(space: spaces.Space, observation: Observation) -> np.ndarray:
    parts = [observation[key] for key in space.spaces] if isinstance(space, spaces.Dict) else [observation]
    only_bytes = all(np.asarray(part).dtype == np.uint8 for part in parts)
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.uint8 if only_bytes else np.float32)


def draw_image(space: spaces.Box, rng: Rng) -> np.ndarray:
    """Draws a few rectangles on a plain ground, so that images differ strongly and still compress well."""
    image = np.full(space.shape, rng.integers(256))
    for _ in range(14):
        corners = [sorted(rng.choice(size + 1, 2, replace=False)) for size in space.shape]
        image[tuple(slice(*pair) for pair in corners)] = rng.integers(256)
    return image.astype(np.uint8) if space.dtype == np.uint8 else (image / 256).astype(space.dtype)


def draw_leaf(space: spaces.Space, count: int, rng: Rng, off_centre: bool) -> np.ndarray:
    if not isinstance(space, spaces.Box):
        space.seed(int(rng.integers(2**31)))
        return np.array([space.sample() for _ in range(count)])
    if is_image(space):
        return np.array([draw_image(space, rng) for _ in range(count)])
    if space.dtype == np.uint8:
        return rng.integers(256, size=(count, *space.shape), dtype=np.uint8)
    values = rng.normal(size=(count, *space.shape))
    values[5::16] *= 4  # These outliers make observations reach VecNormalize's clip.
    if off_centre:
        values = (values + rng.normal(0, 2, space.shape)) * np.exp(rng.uniform(-2, 2, space.shape))
    return values.astype(np.float32).astype(space.dtype)


def draw_fractions(space: spaces.Box, count: int, rng: Rng) -> np.ndarray:
    """Draws real numbers that the space's dtype cannot hold. Some are exactly zero."""
    shape = (count, *space.shape)
    values = rng.uniform(0, 4, shape) if space.dtype.kind == "u" else rng.normal(0, 2, shape)
    return (values * (rng.random(shape) < 0.7)).astype(np.float32)


def draw_observations(case: Case, count: int, rng: Rng) -> list[Observation]:
    columns = {}
    for key, leaf in leaves(case.observation_space).items():
        if case.fractions:
            columns[key] = draw_fractions(leaf, count, rng)
        else:
            columns[key] = draw_leaf(leaf, count, rng, off_centre="normalize" in case.wrappers)
    if not isinstance(case.observation_space, spaces.Dict):
        return list(columns[""])
    return [{key: column[row] for key, column in columns.items()} for row in range(count)]


def head_sizes(space: spaces.Space) -> list[int]:
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(space.n)
    return [int(space.n)] if isinstance(space, spaces.Discrete) else [int(size) for size in space.nvec]


def draw_masks(space: spaces.Space, count: int, rng: Rng) -> np.ndarray:
    heads = []
    for size in head_sizes(space):
        allowed = rng.random((count, size)) < 0.5
        allowed[np.arange(count), rng.integers(size, size=count)] = True
        heads.append(allowed)
    return np.hstack(heads)


@dataclass(frozen=True)
class Script:
    """Holds the observations, episode starts and action masks that the environment emits, step by step."""

    observations: list[Observation]
    starts: np.ndarray
    masks: np.ndarray | None = None


def draw_script(case: Case, count: int, rng: Rng) -> Script:
    masks = draw_masks(case.action_space, count, rng) if case.algorithm.__name__ == "MaskablePPO" else None
    return Script(draw_observations(case, count, rng), np.isin(np.arange(count), EPISODE_STARTS), masks)


class ReplayEnv(gym.Env):
    """Emits a fixed list of observations in a loop, and records the actions that it receives."""

    def __init__(self, case: Case, script: Script) -> None:
        self.own_space = case.observation_space
        self.observation_space = deepcopy(case.observation_space)  # VecNormalize changes a Dict space in place.
        self.action_space = case.action_space
        self.script = script
        self.row = 0
        self.received: list[np.ndarray] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.script.observations[self.row] if LEGACY else (self.script.observations[self.row], {})

    def step(self, action: np.ndarray) -> tuple:
        self.received.append(np.ravel(action).astype(np.float32))
        self.row = (self.row + 1) % len(self.script.observations)
        result = self.script.observations[self.row], float(np.sin(self.row)), bool(self.script.starts[self.row])
        return (*result, {}) if LEGACY else (*result, False, {})

    def action_masks(self) -> np.ndarray:
        return self.script.masks[self.row]


def wrap(case: Case, env: ReplayEnv, statistics: Path | None = None) -> VecEnv:
    vec_env: VecEnv = SubprocVecEnv([lambda: env], "fork") if case.subprocess else DummyVecEnv([lambda: env])
    for wrapper in case.wrappers:
        if wrapper == "stack":
            vec_env = VecFrameStack(vec_env, case.frames, case.channels_order)
        elif wrapper == "transpose":
            vec_env = VecTransposeImage(vec_env)
        elif statistics is None:
            vec_env = VecNormalize(vec_env, **case.normalize_kwargs)
        else:
            vec_env = VecNormalize.load(str(statistics), vec_env)
            vec_env.training = False
    return vec_env
