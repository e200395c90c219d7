"""Code that a plain traced reset and step never reach must not change an action unnoticed."""

import functools
import json
from collections import deque
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import Noise, assert_reproduced

POSITION = slice(0, 3)


def logged(method):
    @functools.wraps(method)
    def call(*arguments):
        return method(*arguments)

    return call


class Game:
    def __init__(self):
        self.target = float(np.random.random())


class Account:
    cash = 1.0

    @logged
    def trade(self):
        self.cash = self.cash / 2


class World(Noise):
    def __init__(self):
        super().__init__()
        self.game, self.account, self.state = Game(), Account(), np.zeros(6, np.float32)
        self.config = {"scale": 2.0, "sizes": [1]}

    def reset(self, **options):
        self.game.__init__()
        return super().reset()[0], {"config": json.dumps(self.config)}

    def step(self, action):
        position = self.state[POSITION]
        position += action
        self.account.trade()
        return super().step(action)


class Shifted(gym.ActionWrapper):
    def __init__(self, env, held=0.0, read=lambda held: held):
        super().__init__(env)
        self.held, self.read = held, read

    def action(self, action):
        return action + self.read(self.held)

    def set_level(self, level):
        self._update(level)

    def _update(self, level):
        self.held = level


def holding(name, read):
    env = World()
    return Shifted(env, getattr(env, name), read)


class SeededBias(Shifted):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.held = np.random.default_rng(seed).normal()
        return self.env.reset()


class GoalFromOptions(Shifted):
    def reset(self, *, seed=None, options=None):
        if options and "goal" in options:
            self.held = options["goal"]
        return self.env.reset()


class Randomizing(gym.Wrapper):
    def __init__(self, env, ranges):
        super().__init__(env)
        self.ranges = ranges

    def reset(self, **options):
        for name, bounds in self.ranges.items():
            self.env.set_wrapper_attr(name, np.random.uniform(*bounds))
        return self.env.reset(**options)


class Curriculum(gym.Wrapper):
    def reset(self, **options):
        self.env.set_level(np.random.random())
        return self.env.reset(**options)


class PassIfIllegal(gym.Wrapper):
    def step(self, action):
        try:
            return self.env.step(action)
        except ValueError:
            return self.env.step(action * 0)


class PerLevel(gym.ActionWrapper):
    def action(self, action):
        return action * {"1": 0.5}.get(f"{self.env.unwrapped.goal}", 1.0)


class Shrinking(Noise):
    def reset(self, **options):
        self.action_space = spaces.Discrete(2)
        return super().reset()


class Draining(gym.Env):
    observation_space, charge = spaces.Box(-1, 1, (3,)), 1.0

    @property
    def action_space(self):
        return spaces.Box(-self.charge, self.charge, (2,))

    def step(self, action):
        self.charge *= 0.9


class Folding(gym.ActionWrapper):
    def action(self, action):
        return action % self.env.action_space.n


class Clipping(gym.ActionWrapper):
    def action(self, action):
        return np.minimum(action, self.env.action_space.high)


class Pushing(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        self.env.unwrapped.state[2] += 1
        return result


class DistanceReward(gym.Wrapper):
    goal = np.ones(2)

    def step(self, action):
        observation, reward, *ends, info = self.env.step(action)
        delta = info["position"]
        delta -= self.goal
        return observation, reward - np.linalg.norm(delta), *ends, info


class RandomLatency(gym.Wrapper):
    def reset(self, **options):
        self.env.delay = int(np.random.randint(3))
        return self.env.reset(**options)


class Flushing(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        self.env.obs_queue.append(self.env.obs_queue[-1])
        return result


class Level:
    def __init__(self, settings):
        settings.gain = np.random.random()


def randomize(target, names):
    for name in names:
        setattr(target, name, np.random.random())


def market_feed(statistics):
    while True:
        statistics["volatility"] = np.random.random()
        yield


class Tunable(Noise):
    """Runs `change` on itself at each reset."""

    def __init__(self, change):
        super().__init__(action_space=spaces.Box(-1, 1, (3,)))
        self.settings, self.gears, self.statistics = SimpleNamespace(gain=1.0), np.ones(3), {"volatility": 1.0}
        self.change, self.names, self.feed = change, ["gain", "gears"], market_feed(self.statistics)

    def reset(self, **options):
        self.change(self)
        return super().reset()


def tuned(change, pick=lambda env: env.settings, read=lambda settings: settings.gain):
    env = Tunable(change)
    return Shifted(env, pick(env), read)


def by_constructor(env):
    Level(env.settings)


def by_setattr(env):
    randomize(env.settings, env.names)


def by_getattr(env):
    getattr(env, env.names[1]).fill(2)


def by_bounds(env):
    env.action_space.high.fill(2)


def key_of_cell(observation):
    return observation + {"1": 1}.get(f"{int(observation[0])}", 0)


def on_a_map(observation):
    return np.ones((4, 4)) @ observation - 5.4e6


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: RandomLatency(wrappers.DelayObservation(Noise(), 1)), "state of a wrapper within it"),
        (lambda: Flushing(wrappers.FrameStackObservation(Noise(), 2)), "state of a wrapper within it"),
        (lambda: tuned(by_constructor), "`gain`, which Level.__init__"),
        (lambda: tuned(by_setattr), "`gain`, which randomize"),
        (lambda: tuned(by_getattr, lambda env: env.gears, lambda gears: gears), "`held`, which by_getattr"),
        (lambda: tuned(by_bounds, lambda env: env.action_space.high, lambda high: high), "`held`, which by_bounds"),
        (lambda: tuned(id, lambda env: env.statistics, lambda held: held["volatility"]), "`held`, which market_feed"),
        (lambda: wrappers.TransformObservation(Noise(), on_a_map, None), "huge constant"),
        (lambda: SeededBias(Noise()), "seed or options"),
        (lambda: GoalFromOptions(Noise()), "seed or options"),
        (lambda: Randomizing(Shifted(Noise()), {"held": (0, 1)}), "`held`, which Randomizing.reset"),
        (lambda: Curriculum(Shifted(Noise())), "`held`, which Shifted._update"),
        (lambda: holding("game", lambda game: game.target), "`target`, which Game.__init__"),
        (lambda: holding("account", lambda account: account.cash), "`cash`, which Account.trade"),
        (lambda: holding("state", lambda state: state[:3]), "`held`, which World.step"),
        (lambda: Folding(Shrinking(action_space=spaces.Discrete(4))), "`n`, which Shrinking.reset"),
        (lambda: Clipping(Draining()), "`high`, which Draining.step"),
        (lambda: PassIfIllegal(Noise()), "goes on after an exception"),
        (lambda: PerLevel(Noise()), "`goal` of the environment"),
        (lambda: Pushing(World()), "writes into an array of the environment's"),
        (lambda: DistanceReward(Noise()), "writes into an entry of `info`"),
    ],
)
def test_only_real_play_can_judge(make, reason):
    with pytest.raises(Refusal, match=rf"{reason}.*test_unseen_paths.py:\d+.*play=env"):
        inspect_env(make())
    inspect_env(make(), played=True)


class KeepsGoing(gym.Wrapper):
    def step(self, action):
        observation, reward, has_fallen, truncated, info = self.env.step(action)
        return observation + has_fallen, reward, False, truncated, info


class Remembering(gym.Wrapper):
    """Halves the action if `read` found something in the last `info`."""

    def __init__(self, env, read):
        super().__init__(env)
        self.read, self.slots, self.found = read, {"fuel": 0}, None

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.found = self.read(self, info)
        return observation, info

    def step(self, action):
        *results, info = self.env.step(action if self.found is None else action / 2)
        self.found = self.read(self, info)
        return *results, info


def step_once(env, action):
    return env.step(action)


class SkippingThroughHelper(gym.Wrapper):
    def step(self, action):
        step_once(self.env, action)
        return step_once(self.env, action)


class Flagged(gym.Wrapper):
    is_fast = False

    def step(self, action):
        *results, info = self.env.step(action / 2 if self.is_fast is True else action)
        self.is_fast = info["level"] > 1
        return *results, info


class GrowingDelay(wrappers.DelayObservation):
    def reset(self, **options):
        self.delay = int(np.random.randint(3))
        return super().reset(**options)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (KeepsGoing, "episode's end"),
        (lambda env: SkippingThroughHelper(Noise(action_space=spaces.Discrete(3))), "steps of its own"),
        (Flagged, "may test that with `is`"),
        (lambda env: Remembering(env, lambda self, info: (info | {"own": 1}).get("level")), "`found`"),
        (lambda env: wrappers.TransformObservation(env, key_of_cell, None), "makes text of a value"),
        (lambda env: Remembering(env, lambda self, info: info["obstacle"]), "may test that with `is`"),
        (lambda env: Remembering(env, lambda self, info: True if any(info.values()) else None), "`found`|info"),
        (
            lambda env: Remembering(env, lambda self, info: len(set(info) & set(self.slots)) or None),
            "acts otherwise",
        ),
        (lambda env: GrowingDelay(env, 1), "changes from step to step"),
    ],
)
def test_what_java_cannot_know_is_refused(make, reason):
    with pytest.raises(Refusal, match=reason):
        inspect_env(make(Noise()))


def clear(observation, part=slice(0, 2)):
    view = observation[part]
    view[...] = 0


def test_a_write_through_a_default_slice_is_exported():
    class Clearing(gym.ObservationWrapper):
        def observation(self, observation):
            clear(observation)
            return observation

    assert assert_reproduced(Clearing(Noise())).steps


class Everyday(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        assert isinstance(env.action_space, spaces.Box)
        self.results, self.steps = deque(maxlen=9), 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.action_space.seed(seed)
        return self.env.reset(seed=seed, options=options)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action / 2)
        self.steps += 1
        if info.get("level") is not None:
            reward += info["level"]
        if terminated:
            self.results.append(info.get("is_success", False))
            info["success_rate"] = sum(self.results) / len(self.results)
            info["summary"] = f"{self.steps} steps"
            try:  # noqa: SIM105
                print("Finished after " + str(self.steps))
            except OSError:
                pass
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize(
    "make",
    [
        lambda: Everyday(Noise()),
        lambda: Randomizing(Shifted(Noise(), 1.0), {"goal": (0, 1)}),
        lambda: holding("config", lambda config: config["scale"]),
    ],
)
def test_everyday_code_needs_no_option(make):
    assert assert_reproduced(make()).action_steps
