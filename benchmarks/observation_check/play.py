"""This module plays an export in Gymnasium, with correct observations and with the mistakes of a faulty Java port."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from jpype import JArray

from sb2jvm.policy.arrays import Array
from sb2jvm.verify import jvm

EPISODES = 3
RECORDED_EPISODES = 5
RIGHT_TRIALS = 8
RANDOM_TRIALS = 3
TRIALS_OF_EACH_MISTAKE = 3
MOST_STEPS = 600

ENVIRONMENTS = {
    "Acrobot": "Acrobot-v1",
    "Ant": "Ant-v4",
    "BipedalWalker": "BipedalWalker-v3",
    "BipedalWalkerHardcore": "BipedalWalkerHardcore-v3",
    "CartPole": "CartPole-v1",
    "HalfCheetah": "HalfCheetah-v4",
    "Hopper": "Hopper-v4",
    "Humanoid": "Humanoid-v4",
    "LunarLander": "LunarLander-v3",
    "LunarLanderContinuous": "LunarLanderContinuous-v3",
    "MountainCar": "MountainCar-v0",
    "MountainCarContinuous": "MountainCarContinuous-v0",
    "Pendulum": "Pendulum-v1",
    "Walker2d": "Walker2d-v4",
}
"""This maps the name of each environment that a policy was trained in to its current Gymnasium version."""

_APPENDED: dict[str, Callable[[int], Array]] = {
    "Ant": lambda step: np.zeros(84),  # Ant-v3 had contact forces, which its MuJoCo gave as zeros.
    "Walker2d": lambda step: np.array([1 - step / 1000]),  # RL Zoo's TimeFeatureWrapper appended the remaining time.
}
"""This maps each environment whose observation was longer in training to a function that gives the missing entries."""

SWAP = "two neighbours swapped"
CHANGES: dict[str, Callable[[float], float]] = {
    "degrees for radians": math.degrees,
    "radians for degrees": math.radians,
    "10 times too large": lambda value: 10 * value,
    "1 added": lambda value: value + 1,
    "left at 0": lambda value: 0,
    "wrong sign": lambda value: -value,
}
MISTAKES = [*CHANGES, SWAP]


@dataclass(frozen=True)
class Port:
    """This imitates a Java port of an environment that makes `mistake`, if any, in the observation's `entries`."""

    mistake: str = ""
    entries: tuple[int, ...] = ()

    def observe(self, true: Array) -> Array:
        seen = true.astype(np.float64)
        if self.mistake == SWAP:
            seen[list(self.entries)] = true[list(reversed(self.entries))]
        elif self.mistake:
            seen[self.entries[0]] = CHANGES[self.mistake](seen[self.entries[0]])
        return seen


@dataclass(frozen=True)
class Trial:
    """This holds the observations and actions of a few episodes."""

    port: Port
    observations: Array
    actions: Array
    episode_start: Array
    mean_return: float


class _Appending(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], entries: Callable[[int], Array]) -> None:
        super().__init__(env)
        self._entries, self._step = entries, 0

    def reset(self, **arguments: Any) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._step = 0
        return np.append(observation, self._entries(self._step)), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._step += 1
        return np.append(observation, self._entries(self._step)), reward, terminated, truncated, info


def play_trials(export: Path, environment: str) -> tuple[Trial, list[Trial]]:
    """Returns the episodes to record for `--against`, and the trials to check. No two episodes share a seed."""
    env = _make(environment)
    with jvm.load_policy(export) as policy:
        runner = policy.newRunner()
        recorded = _play(env, runner, Port(), range(RECORDED_EPISODES))
        ports = [Port()] * RIGHT_TRIALS + _wrong_ports(recorded.observations)
        trials = []
        for number, port in enumerate(ports):
            first_seed = RECORDED_EPISODES + number * EPISODES
            trials.append(_play(env, runner, port, range(first_seed, first_seed + EPISODES)))
    return recorded, trials


@functools.cache
def play_at_random(environment: str) -> list[Trial]:
    """Returns trials of a correct port with random actions, as in a first test of a new simulator."""
    env = _make(environment)
    env.action_space.seed(0)
    runner = _RandomRunner(env.action_space)
    first_seeds = range(0, RANDOM_TRIALS * EPISODES, EPISODES)
    return [_play(env, runner, Port(), range(first, first + EPISODES)) for first in first_seeds]


class _RandomRunner:
    """This replaces Java's `PolicyRunner` with one that draws each action from the action space."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        self._space = space

    def reset(self) -> None:
        pass

    def getAction(self, observation: object) -> Array:
        return np.ravel(self._space.sample())


def _make(environment: str) -> gymnasium.Env[Any, Any]:
    name = ENVIRONMENTS[environment]
    with warnings.catch_warnings():
        # Gymnasium warns in favour of its newest environment versions, but their observations differ from training's.
        warnings.simplefilter("ignore")
        env = gymnasium.make(name, max_episode_steps=_step_limit(name), disable_env_checker=True)
    return _Appending(env, _APPENDED[environment]) if environment in _APPENDED else env


def _step_limit(name: str) -> int:
    return min(gymnasium.spec(name).max_episode_steps or MOST_STEPS, MOST_STEPS)


def _wrong_ports(observations: Array) -> list[Port]:
    """Returns ports that make each kind of mistake in random observation entries, but never in a constant one."""
    varying = np.flatnonzero(np.ptp(observations, axis=0)).tolist()
    random = np.random.default_rng(len(observations))
    ports = []
    for mistake in MISTAKES:
        width = 2 if mistake == SWAP else 1
        for start in random.permutation(len(varying) - width + 1)[:TRIALS_OF_EACH_MISTAKE]:
            ports.append(Port(mistake, tuple(varying[start : start + width])))
    return ports


def _play(env: gymnasium.Env[Any, Any], runner: Any, port: Port, seeds: range) -> Trial:
    discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    observations, actions, starts, total = [], [], [], 0.0
    for seed in seeds:
        true, _ = env.reset(seed=seed)
        runner.reset()
        starting, over = True, False
        while not over:
            seen = port.observe(true)
            action = np.array(runner.getAction(JArray.of(seen)))
            observations.append(seen)
            actions.append(action)
            starts.append(starting)
            true, reward, terminated, truncated, _ = env.step(int(action[0]) if discrete else action)
            total += float(reward)
            starting, over = False, terminated or truncated
    return Trial(port, np.array(observations), np.array(actions), np.array(starts), total / len(seeds))
