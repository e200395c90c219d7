"""Defines an environment that replays a fixed list of observations."""

from typing import Any, Callable, Dict, List, Sequence, Tuple

import gym
import numpy as np
from gym.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from stable_baselines.common.vec_env import DummyVecEnv, VecEnv

Arrays = Dict[str, np.ndarray]
Random = np.random.RandomState


def flat_size(space: gym.Space) -> int:
    if isinstance(space, gym.spaces.Dict):
        return sum(flat_size(part) for part in space.spaces.values())
    return int(np.prod(space.shape))


def unflatten(space: gym.Space, row: np.ndarray) -> Any:
    """Turns a flat row of `obs` into what the environment emits."""
    if isinstance(space, gym.spaces.Dict):
        ends = np.cumsum([flat_size(part) for part in space.spaces.values()])
        pieces = np.split(row, ends[:-1])
        return {key: unflatten(part, piece) for (key, part), piece in zip(space.spaces.items(), pieces)}
    return row.reshape(space.shape) if isinstance(space, Box) else row.reshape(space.shape).astype(space.dtype)


def is_image(space: gym.Space) -> bool:
    return isinstance(space, Box) and space.dtype == np.uint8


def draw(space: gym.Space, count: int, rng: Random) -> np.ndarray:
    """Draws flat observations. Unbounded boxes get a few rows far enough out to meet every clip."""
    size = flat_size(space)
    if isinstance(space, gym.spaces.Dict):
        return np.hstack([draw(part, count, rng) for part in space.spaces.values()])
    if is_image(space):
        height, width, channels = space.shape
        blocks = rng.randint(0, 256, (count, height // 3 + 1, width // 5 + 1, channels))
        pixels = blocks.repeat(3, axis=1).repeat(5, axis=2)[:, :height, :width]
        return pixels.reshape(count, size).astype(np.uint8)
    if isinstance(space, Discrete):
        rows = rng.randint(0, space.n, (count, 1))
    elif isinstance(space, MultiDiscrete):
        rows = rng.randint(0, space.nvec, (count, size))
    elif isinstance(space, MultiBinary):
        rows = rng.randint(0, 2, (count, size))
    elif np.isfinite(space.low).all() and np.isfinite(space.high).all():
        rows = rng.uniform(space.low.ravel(), space.high.ravel(), (count, size))
        rows = rows.round() if space.dtype.kind == "i" else rows
    else:
        rows = rng.normal(0, 1.2, (count, size))
        rows[7::16] *= 6
    return rows.astype(np.float32)


def episode_starts(lengths: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.arange(length) == 0 for length in lengths])


class Replay(gym.GoalEnv):
    """Emits a fixed list of observations in order, and ends an episode before each one that is marked as a start."""

    def __init__(self, observation_space: gym.Space, action_space: gym.Space, rows: np.ndarray, starts: np.ndarray):
        self.observation_space = observation_space
        self.action_space = action_space
        self.rows = rows
        self.starts = starts
        self.position = -1

    def reset(self) -> Any:
        self.position += 1
        return unflatten(self.observation_space, self.rows[self.position])

    def step(self, action: Any) -> Tuple[Any, float, bool, Dict[str, Any]]:
        done = bool(self.starts[self.position + 1])
        self.position += 0 if done else 1
        return unflatten(self.observation_space, self.rows[self.position]), 0.0, done, {}


def policy_inputs(env: Replay, wrap: Callable[[VecEnv], VecEnv]) -> List[Any]:
    """Passes the environment's rows through the real wrappers and return what reaches the model."""
    if isinstance(env.observation_space, gym.spaces.Dict):
        return [unflatten(env.observation_space, row) for row in env.rows]
    wrapped = wrap(DummyVecEnv([lambda: env]))
    inputs = [wrapped.reset()[0].copy()]
    while len(inputs) < len(env.rows):
        inputs.append(wrapped.step([None])[0][0].copy())
    return inputs
