"""Gymnasium environments that emit random values, and what their real wrappers make of those."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy import spaces as described
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.wrappers.live import inspect_env

VECTOR = spaces.Box(-3, 3, (4,))
TORQUES = spaces.Box(np.float32([-2, 0, 0.5]), np.float32([2, 1, 3]))
EPISODE = 7


def flat(space, value):
    if isinstance(space, spaces.Dict):
        return np.concatenate([flat(part, value[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flat(part, each) for part, each in zip(space, value, strict=True)])
    return np.array(value, np.float64).ravel()


class Noise(gym.Env):
    """Keeps a row for each step. While it is `locked`, it must not be played."""

    def __init__(self, observation_space=VECTOR, action_space=TORQUES, seed=0):
        self.observation_space, self.action_space = observation_space, action_space
        self.emitting = copy.deepcopy(observation_space)
        self.emitting.seed(seed)
        self.rows, self.locked, self.goal = [], False, 1.5

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self._emit(), {"level": 2}

    def step(self, action):
        self.rows.append((self.last, flat(self.action_space, action), self.time == 0))
        self.time += 1
        return self._emit(), 1.0, self.time == EPISODE, False, {"level": 2}

    def _emit(self):
        assert not self.locked, "the export played the environment"
        observation = self.emitting.sample()
        self.last = flat(self.emitting, observation)
        return observation

    def recorded(self):
        return dict(zip(("obs", "action", "episode_start"), map(np.array, zip(*self.rows, strict=True)), strict=True))


def run(env, steps):
    """Play random actions. Gives what the outermost wrapper emitted and took, as flat rows."""
    env.unwrapped.rows.clear()
    env.action_space.seed(1)
    seen, done, over = [], [], True
    for _ in range(steps):
        if over:
            observation = env.reset()[0]
        action = env.action_space.sample()
        seen.append(flat(env.observation_space, observation))
        done.append(flat(env.action_space, action))
        observation, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated
    return np.array(seen), np.array(done)


class Smooth(gym.ActionWrapper):
    last = 0

    def action(self, action):
        self.last = (self.last + action) / 2
        return self.last


def doubled(env):
    return wrappers.TransformAction(env, lambda action: action * 2, None)


def normalized(seed=0):
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(doubled(Noise(seed=seed))))
    run(env, 40)
    return env


def as_policy(space, steps, width):
    """A policy whose action is what the steps give."""
    return Policy("none", "steps", space, described.Box.from_shape((width,)), steps, [], [ContinuousHead([])])


def assert_reproduced(env, steps=30, java_replaces=None):
    """The exported steps, and the copies of the wrappers, do what the real wrappers did. Gives what was looked at."""
    seen, done = run(env, steps)
    env.unwrapped.locked = True
    wrapped = inspect_env(env, java_replaces)
    assert_matches(wrapped, env.unwrapped.recorded(), seen, done)
    return wrapped


def assert_matches(wrapped, rows, seen, done):
    inwards = lower_policy(as_policy(wrapped.observation_space, wrapped.steps, seen.shape[1])).graph
    np.testing.assert_allclose(run_graph_on_rows(inwards, rows).actions, seen, rtol=1e-5, atol=1e-5)
    outwards = lower_policy(as_policy(wrapped.actor_action_space, wrapped.action_steps, rows["action"].shape[1])).graph
    np.testing.assert_allclose(run_graph_on_rows(outwards, {"obs": done}).actions, rows["action"], rtol=1e-5, atol=1e-5)
    assert described.flat_size(wrapped.actor_observation_space) == seen.shape[1]

    def act(observation, row):
        np.testing.assert_allclose(observation, seen[row], rtol=1e-6, atol=1e-6)
        return done[row]

    np.testing.assert_allclose(wrapped.run_episodes(rows, act), rows["action"], rtol=1e-6, atol=1e-6)
