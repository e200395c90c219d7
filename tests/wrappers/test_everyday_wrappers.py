"""Wrappers as people publish them go inside the export with no option, and give the real wrappers' values."""

import logging
import math
import time
from collections import deque, namedtuple
from dataclasses import dataclass
from functools import lru_cache, partial
from math import atan2
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from numpy import array, ndarray

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import TORQUES, VECTOR, Noise, assert_reproduced

CONFIG = {"scale": 2.0, "limits": [-1.0, 1.0]}
SCALE = np.float32([1, 2, 3, 4])
MOVES = np.float32([[0, 0, 1], [1, 0, 1], [-1, 1, 2], [2, 0.5, 3]])
DOUBLES = spaces.Box(-np.inf, np.inf, (4,), np.float64)
PIXELS = spaces.Box(0, 255, (4, 5, 3), np.uint8)
GRID = spaces.Box(0, 3, (3, 3), np.int64)
ROBOT = spaces.Dict(goal=VECTOR, place=VECTOR, facing=spaces.Discrete(4))
LOG = logging.getLogger(__name__)
Limits = namedtuple("Limits", "low high")
LIMITS = Limits(-1, 2)


@dataclass(frozen=True, slots=True)
class Settings:
    gain: float = 3.0

    def apply(self, x):
        return np.asarray(x) * self.gain


@lru_cache
def weights(count):
    return np.linspace(0, 1, count)


def polar(x):
    east, north, *rest = x
    return array([math.hypot(east, north), atan2(north, east), math.cos(rest[0]), max(-1.0, min(1.0, rest[1]))])


def one_hot_heading(x):
    heading = np.zeros(4, dtype=np.float32)
    heading[x["facing"]] = 1.0
    return np.concatenate([x["goal"] - x["place"], heading])


def one_hot_cells(grid):
    cells = np.empty((3, 3, 5), "uint8")
    cells.fill(0)
    for row, column in np.ndindex(3, 3):
        cells[row, column, 1 + grid[row, column]] = 1
    return cells


def scaled_where_bounded(x):
    low, high = np.float32([-3, -np.inf, -4, 0]), np.float32([3, np.inf, np.inf, 0])
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(high) & (high > low), (x - low) / (high - low), x)


def checked(x):
    assert x.shape == (4,) and VECTOR.contains(x)
    if np.isnan(x).any() or not np.all(np.isfinite(x)):
        raise ValueError(f"bad observation {x}")
    return x / 3


def unit_length(x):
    length = np.linalg.norm(x)
    if length < 1e-8:
        return np.zeros_like(x)
    return x / length if length > 3 else x


def wrapped_angle(x):
    x = x.copy()
    if x[0] > math.pi / 2:
        x[0] -= math.pi
    elif x[0] < -math.pi / 2:
        x[0] += math.pi
    return x


def lazily_imported(x):
    import numpy

    return numpy.array([*x.tolist()[:2], x[3].item()], dtype=float)


OBSERVATIONS = [
    (VECTOR, polar),
    (VECTOR, scaled_where_bounded),
    (
        VECTOR,
        lambda x: np.concatenate([[np.linalg.norm([x[0], x[1]])], np.abs([x[2], -1]), np.cross(x[:3], [1, 2, 3])]),
    ),
    (VECTOR, lambda x: np.append(np.select([x > 1, x > 0], [x, -x], 5), np.logaddexp(x, 0) + np.ptp(x))),
    (GRID, one_hot_cells),
    (VECTOR, lambda x: np.append(np.sort(x.round())[:3], np.take(SCALE, (x > 0) * 3))),
    (VECTOR, checked),
    (VECTOR, unit_length),
    (VECTOR, wrapped_angle),
    (VECTOR, lazily_imported),
    (VECTOR, Settings().apply),
    (VECTOR, partial(np.clip, a_min=-1, a_max=1)),
    (VECTOR, lambda x: np.clip(a=x / SCALE, a_min=LIMITS.low, a_max=CONFIG["limits"][1]) * weights(4)),
    (VECTOR, lambda x: np.r_[np.reshape(x, shape=(2, 2)).sum(axis=0, dtype=np.float32), 1.0]),
    (VECTOR, lambda x: np.hstack([np.pad(x, (1, 2), constant_values=-1), np.pad(x, 1), np.pad(x, 2, mode="edge")])),
    (VECTOR, lambda x: np.append(np.interp(x, [-2, 0, 1], [0, 5, 1]), np.interp(x[0], (-3, 3), (0, 1)))),
    (VECTOR, lambda x: np.append(np.digitize(x, np.linspace(-2, 2, 5)), np.digitize(x, [1, 0, -1], right=True))),
    (VECTOR, lambda x: np.hstack([np.arctan2(x[:2], x[2:]), np.arctan(x), np.arcsin(x / 3), np.arccos(x / 3)])),
    (VECTOR, lambda x: np.hstack([np.arcsinh(x), np.cbrt(x), np.cumsum(x), np.diff(x), x.prod(), x.std(ddof=1)])),
    (VECTOR, lambda x: np.divide(x[:2], x[2:].round(), out=np.zeros_like(x[:2]), where=x[2:].round() != 0)),
    (VECTOR, lambda x: np.insert(x, 1, float(x[0] > 0) + (x[1] > 0 and x[2] > 0))),
    (VECTOR, lambda x: x.reshape(2, 2)[np.argmin(np.linalg.norm(x.reshape(2, 2), axis=1))]),
    (VECTOR, lambda x: (np.clip(x, -1, 1) if isinstance(x, ndarray) and type(x) is ndarray else x) / 2),
    (VECTOR, lambda x: np.array([each * 2 if np.isscalar(each) and not hasattr(each, "__len__") else 0 for each in x])),
    (VECTOR, lambda x: x[:2] * (2 if isinstance(float(x[0]), float) and not isinstance(x[0], (int, float)) else 3)),
    (DOUBLES, lambda x: np.append((x[:2] + np.pi) % (2 * np.pi) - np.pi, [np.sin(x[2]), np.cos(np.deg2rad(x[3]))])),
    (DOUBLES, lambda x: (x - x.mean()) / (x.std() + 1e-8)),
    (PIXELS, lambda x: x / 255 if x.max() > 1 else x),
    (PIXELS, lambda x: np.dot(x[..., :3], [0.299, 0.587, 0.114])[None] / 255),
    (GRID, lambda x: np.eye(4, dtype=np.float32)[x].transpose(2, 0, 1)),
    (ROBOT, one_hot_heading),
    (ROBOT, lambda x: MOVES[3 - x["facing"]]),
    (ROBOT, lambda x: spaces.flatten(ROBOT, x) * 2),
    (ROBOT, lambda x: np.hstack([np.ravel(x[key]).astype(np.float32) for key in sorted(x)])),
]


@pytest.mark.parametrize(("space", "function"), OBSERVATIONS)
def test_an_everyday_observation(space, function):
    assert_reproduced(wrappers.TransformObservation(Noise(space), function, spaces.Box(-9, 9, (1,))))


def dead_zone(action):
    throttle = float(np.clip(action[0], -0.8, 0.8))
    if abs(throttle) < 0.3:
        throttle = 0
    return np.array([throttle, int(action[1] > 0), round(float(action[2]) * 2) + bool(action[3] > 1)])


def filled_in(action):
    result = np.array([0.0, 0.0, 1.0])
    result[0], result[1] = action[0], max(action[1], 0)
    return result


def by_name(action):
    return {0: [0, 0, 1], 1: [1, 0, 2], 2: [1, 1, 3]}[int(np.clip(action[0] + 1, 0, 2))]


ACTIONS = [
    (TORQUES, dead_zone),
    (TORQUES, by_name),
    (TORQUES, filled_in),
    (TORQUES, lambda action: MOVES[np.argmax(action)]),
    (TORQUES, lambda action: MOVES[int(action.argmax())] * action[0]),
    (TORQUES, lambda action: np.exp(action[:3]) / np.exp(action[:3]).sum()),
    (spaces.Discrete(4), np.argmax),
    (spaces.Discrete(3), lambda action: 0 if action[0] < -1 else 2 if action[0] > 1 else 1),
    (spaces.MultiBinary(4), lambda action: (action > 0).astype(int).tolist()),
]


@pytest.mark.parametrize(("space", "function"), ACTIONS)
def test_an_everyday_action(space, function):
    assert_reproduced(wrappers.TransformAction(Noise(action_space=space), function, VECTOR))


def test_a_choice_beside_a_box_is_an_index():
    space = spaces.Dict(move=spaces.Discrete(4), power=spaces.Box(0, 1, (1,)))
    assert_reproduced(wrappers.TransformAction(Noise(), lambda action: MOVES[action["move"]] * action["power"], space))


class Tabled(gym.ActionWrapper):
    def __init__(self, env, wears_out):
        super().__init__(env)
        self.action_space, self.wears_out = spaces.Discrete(200), wears_out
        self.moves = [[each / 200, 0, 1] for each in range(200)]

    def action(self, action):
        if self.wears_out and action == 199:
            self.moves[199][1] += 1
        return np.array(self.moves[action])


def test_a_large_table_is_constant_unless_the_wrapper_changes_it():
    assert_reproduced(Tabled(Noise(), wears_out=False))
    with pytest.raises(Refusal, match="keeps `moves`"):
        inspect_env(Tabled(Noise(), wears_out=True))


class Scaled(gym.Wrapper):
    """Its subclasses also do work that no graph holds, but that changes no observation and no action."""

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        self.begin(observation)
        return observation / 8, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = self.shaped(observation, action, reward, terminated or truncated, info)
        return observation / 8, float(reward) / 10, bool(terminated), bool(truncated), {**info, "raw": observation}

    def begin(self, observation):
        self.steps, self.previous, self.start, self.returns = 0, None, time.time(), np.zeros(1)

    def shaped(self, observation, action, reward, over, info):
        return reward


class Penalised(Scaled):
    def shaped(self, observation, action, reward, over, info):
        if abs(observation[0]) > self.unwrapped.goal or info.get("level", 0) > 1:
            reward -= 1
        return max(reward, -5) + info["level"] - 0.1 * np.square(action).sum()


class Progress(Scaled):
    def shaped(self, observation, action, reward, over, info):
        if self.previous is not None:
            reward += np.linalg.norm(self.previous) - np.linalg.norm(observation)
        self.previous = observation.copy()
        return reward


class Logging(Scaled):
    history = deque(maxlen=100)  # noqa: RUF012

    def shaped(self, observation, action, reward, over, info):
        self.steps += 1
        self.returns += reward
        self.history.append(observation)
        if over or self.steps % 1000 == 0:
            info["episode"] = {"l": self.steps, "t": round(time.time() - self.start, 6), "r": self.returns.sum()}
            LOG.info("step %d: %s", self.steps, observation)
            print(f"{len(self.history)} steps, mean {np.mean(self.history):.2f}, reward {reward:.2f}")
        return reward


class Unscaled(gym.ActionWrapper):
    bounds = None

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Box(-1, 1, (3,))
        self.high = env.action_space.high
        self.options = SimpleNamespace(clips=True)

    def action(self, action):
        assert self.action_space.contains(action), f"{action!r} is invalid"
        if self.bounds is None:
            self.bounds = self.env.action_space.low
        action = self.bounds + (action + 1) / 2 * (self.high - self.bounds)
        return np.clip(action, self.bounds, self.high) if self.options.clips else action


class Flattened(gym.ObservationWrapper):
    def observation(self, observation):
        if isinstance(self.env.observation_space, gym.spaces.Dict) and isinstance(observation, dict):
            return gym.spaces.flatten(self.env.observation_space["place"], observation["place"])
        return observation


@pytest.mark.parametrize("wrapper", [Scaled, Penalised, Progress, Logging, Unscaled])
def test_an_everyday_class(wrapper):
    assert_reproduced(wrapper(Noise()))


def test_a_wrapper_that_tests_the_class_of_its_space():
    env = Flattened(Noise(ROBOT))
    env.observation_space = VECTOR
    assert_reproduced(env)
