"""Users' own wrappers and functions are recorded, shown to change nothing, or refused. None passes silently."""

import linecache
import random
import runpy
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, assert_reproduced, run

MATRIX = np.arange(12).reshape(4, 3) / 7
PIXELS = spaces.Box(0, 255, (4, 5, 3), np.uint8)
SEEN = []


def in_place(x):
    y = x.copy()
    view = y[1:3]
    view *= 2
    first = y[0]
    first += 1
    y[3] = first - x[1]
    y[y > 2.5] = 0
    return y


def filled(x):
    y = np.zeros_like(x)
    y[::2] = x[:2]
    return y


def assigned(x):
    y = np.ones((2, 3), np.float32) * 2
    y[0, 1:] = x[2:]
    y[1, 0] += x[0]
    return y.ravel() + np.full(6, 0.5)


def repeated(x):
    for _ in range(12):
        x = np.tanh(x * x - x)
    return x


class Scaler:
    def __call__(self, x):
        return np.asarray(x) * 3


FUNCTIONS = [
    in_place,
    filled,
    assigned,
    repeated,
    lambda x: (x - np.float32([1, 2, 3, 4])) / np.float32([2, 3, 4, 5]),
    lambda x: 1 / (4 + x) - (2 - x) * x,
    lambda x: np.array([np.cos(x[0]), np.sin(x[0]), x[3], 1.0], dtype=np.float32),
    lambda x: np.asarray(x, np.float64)[[3, 0]],
    lambda x: np.float32(x / 3).clip(min=-0.5),
    lambda x: np.sign(x) * np.log1p(np.abs(x)),
    lambda x: np.hstack([np.tan(x / 3), np.expm1(x / 3), np.log2(x + 4), np.log10(x + 4), np.exp(-x)]),
    lambda x: np.hstack([np.deg2rad(x), np.rad2deg(x), np.hypot(x[:2], x[2:]), (x + 4) ** 0.5, 2**x, x**3]),
    lambda x: np.hstack([np.floor(x), np.ceil(x), np.trunc(x), np.round(x, 1), np.rint(np.floor(x * 2) / 2)]),
    lambda x: (x * 3 + np.pi) % (2 * np.pi) - np.pi,
    lambda x: np.hstack([x > 1, x >= 1, x < x[0], x <= x[0], x == x[1], x != x[1], (x > 0) & ~(x > 2) | (x < -2)]),
    lambda x: np.where(x > 0, x, x / 10) + np.where(x < 1, 1, -1),
    lambda x: np.hstack([np.maximum(x, 0), np.minimum(1, x), np.maximum(x[0], x), np.clip(x, -abs(x[0]), abs(x[1]))]),
    lambda x: np.hstack([x.sum(), x.mean(), x.min(), x.max(), x.std(), (x > 2).any(), (x > -2).all(), (x > 0).sum()]),
    lambda x: np.append(x / np.linalg.norm(x), [np.linalg.norm(x, 1), np.linalg.norm(x, np.inf)]),
    lambda x: np.hstack([x @ MATRIX, MATRIX.T @ x, x.dot(x), (x.reshape(2, 2) @ x.reshape(2, 2)).ravel()]),
    lambda x: np.stack([np.roll(x, 1), np.flip(x), np.tile(x[:2], 2), np.repeat(x[:2], 2)]).T.mean(axis=1),
    lambda x: np.concatenate([*np.split(np.delete(x, 1), 3)[::-1], np.zeros(2)]),
    lambda x: np.nan_to_num(x),
    lambda x: x * 2 if isinstance(x, np.ndarray) else x,
    Scaler(),
    lambda x: (x * 50).astype(np.int32).astype(np.int8),
]
IMAGE_FUNCTIONS = [
    lambda x: x.transpose(2, 0, 1) / 255,
    lambda x: x[1:3, ::2].astype(np.float32) / 127.5 - 1,
    lambda x: x - 128,
    lambda x: x // 32,
    lambda x: x.mean(-1, keepdims=True),
    lambda x: np.dot(x.reshape(-1, 3), [0.3, 0.6, 0.1]),
]


@pytest.mark.parametrize(
    ("space", "function"), [*((VECTOR, each) for each in FUNCTIONS), *((PIXELS, each) for each in IMAGE_FUNCTIONS)]
)
def test_numpy_code_is_recorded(space, function):
    assert_reproduced(wrappers.TransformObservation(Noise(space), function, None))


def test_a_threshold_with_more_digits_than_float32_is_exact():
    exactly = spaces.Box(np.float32(0.1), np.float32(0.1), (1,))
    for function in (lambda x: x > np.array([0.1]), lambda x: x <= np.array([0.1]), lambda x: x > 0.1):
        assert_reproduced(wrappers.TransformObservation(Noise(exactly), function, None), steps=2)


class Relative(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-9, 9, (3,))

    def observation(self, observation):
        return np.append(observation["goal"] - observation["place"], observation["gear"] / 3)


class Both(gym.Wrapper):
    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return -observation, info

    def step(self, action):
        observation, reward, *rest = self.env.step(action * self.env.action_space.high)
        return -observation, reward - abs(action).sum(), *rest


class Buttons(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3, start=1)

    def action(self, action):
        return np.float32([0, 1, 2]) if action == 1 else {2: [1.5, 0, 1], 3: [-2, 1, 3]}[int(action)]


class Pad(gym.ActionWrapper):
    def __init__(self, env, space):
        super().__init__(env)
        self.action_space = space

    def action(self, action):
        return np.float32([-1, 0.25, 2, 3])[action] * (2 if action[0] else 1)


class Hot(gym.ObservationWrapper):
    def observation(self, observation):
        return np.eye(5)[observation]


class Clipped(wrappers.NormalizeObservation):
    def observation(self, observation):
        return np.clip(super().observation(observation), -1, 1)


class Logged(wrappers.FrameStackObservation):
    def step(self, action):
        result = super().step(action)
        SEEN.append(result[1])
        return result


def test_own_wrappers_are_recorded():
    plane = spaces.Box(-3, 3, (2,))
    assert_reproduced(Relative(Noise(spaces.Dict(goal=plane, place=plane, gear=spaces.Discrete(4)))))
    assert_reproduced(Both(Noise()))
    assert_reproduced(Buttons(Noise()))
    assert_reproduced(Pad(Noise(), spaces.MultiDiscrete([3, 2, 3], start=[0, 2, 1])))
    assert_reproduced(Pad(Noise(), spaces.MultiBinary(3)))
    assert_reproduced(Logged(Noise(), 3))
    hot = Hot(Noise(spaces.Discrete(5)))
    hot.observation_space = spaces.Box(0, 1, (5,))
    assert_reproduced(hot)
    clipped = Clipped(Noise())
    run(clipped, 40)
    clipped.update_running_mean = False
    assert_reproduced(clipped)
    assert np.__name__ == "numpy" and type(np) is type(random)


class Shaping(gym.Wrapper):
    def __init__(self, env, log):
        super().__init__(env)
        self.log, self.steps = log, 0

    def reset(self, **options):
        self.previous, info = None, {}
        observation, info = self.env.reset(**options)
        while observation[0] > 2:
            observation, info = self.env.reset(**options)
        return observation, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if observation[0] > self.unwrapped.goal and info["level"]:
            reward += self.bonus(observation, 2)
        info["steps"], self.previous = self.steps, observation
        print(observation, action, file=self.log)
        return observation, reward, terminated or self.steps > 99, truncated, info

    def bonus(self, observation, factor):
        factor *= 2
        return factor * float(np.linalg.norm(observation))


class Halved(gym.RewardWrapper):
    def reward(self, reward):
        return reward / 2 if reward > 0 else reward


def test_a_wrapper_that_changes_only_rewards_is_never_run(tmp_path):
    with open(tmp_path / "log", "w") as log:
        wrapped = inspect_env(Halved(Shaping(Noise(), log)))
        wrapped.run_episodes(
            {"obs": np.ones((2, 4)), "episode_start": [True, False]}, lambda observation, row: np.ones(3)
        )
    assert (wrapped.steps, wrapped.action_steps, (tmp_path / "log").read_text()) == ([], [], "")


def test_a_counter_without_source_passes_unless_it_acts():
    source = """
class Counting(gym.Wrapper):
    steps = 0
    def step(self, action):
        self.steps += 1
        result = self.env.step(action)
        if self.steps > 999:
            {}
        return result
"""
    scope = {"gym": gym}
    exec(source.format("print(result)"), scope)
    assert not inspect_env(scope["Counting"](Noise())).steps
    exec(source.format("result[0][0] = 0"), scope)
    with pytest.raises(Refusal, match="keeps `steps`"):
        inspect_env(scope["Counting"](Noise()))


SHAPING = """
import gymnasium as gym
class Shaping(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return {}observation, reward + np.percentile(observation, 9), *rest
"""


def test_a_notebooks_wrapper_is_read_in_a_worker_too(monkeypatch):
    source, scope = SHAPING.format(""), {"__name__": "__main__"}
    exec(compile(source, "<cell 1>", "exec"), scope)
    shaping = scope["Shaping"]
    step = shaping.step
    with pytest.raises(Refusal, match="define it in a file"):
        inspect_env(shaping(Noise()))
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(source), None, source.splitlines(True), "<cell 1>"))
    envs = gym.vector.AsyncVectorEnv([lambda: shaping(gym.make("CartPole-v1"))], context="spawn")
    assert not inspect_env(envs).steps and shaping.step is step
    envs.close()


def test_a_source_that_changed_since_it_ran_is_not_believed(tmp_path):
    path = tmp_path / "shaping.py"
    path.write_text(SHAPING.format("-"))
    env = runpy.run_path(str(path))["Shaping"](Noise())
    path.write_text(SHAPING.format(""))
    with pytest.raises(Refusal, match="Shaping cannot go inside"):
        inspect_env(env)


def spoil(values):
    values[0] = 0


class Late(gym.Wrapper):
    """Each subclass changes something, but only after many steps."""

    steps = 0

    def late(self):
        self.steps += 1
        return self.steps > 1000


class Writes(Late):
    def step(self, action):
        observation, *rest = self.env.step(action)
        if self.late():
            observation[0] = 0
        return observation, *rest


class WritesThroughView(Late):
    def step(self, action):
        observation, *rest = self.env.step(action)
        part = np.asarray(observation).reshape(2, 2)[0]
        if self.late():
            part *= 2
        return observation, *rest


class WritesInHelper(Late):
    def step(self, action):
        result = self.env.step(action)
        if self.late():
            spoil(result[0])
        return result


class WritesLater(Late):
    def step(wrapper, action):
        wrapper.kept = action
        wrapper.tidy()
        return wrapper.env.step(action)

    def tidy(this):
        if this.late():
            this.kept[0] = 0


class WritesWithOut(Late):
    def step(self, action):
        if self.late():
            np.clip(action, 0, 1, out=action)
        return self.env.step(action)


class Rebinds(Late):
    def step(self, action):
        if self.late():
            action = -action
        return self.env.step(action)


class StepsAgain(Late):
    def again(self, action):
        if self.late():
            self.env.step(action)

    def step(self, action):
        self.again(action)
        return self.env.step(action)


class Skips(gym.Wrapper):
    def step(self, action):
        for _ in range(2):
            result = self.env.step(action)
        return result


class OnlyInStep(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation * 2, *rest


class Smooths(gym.ObservationWrapper):
    last = 0

    def observation(self, observation):
        self.last = (self.last + observation) / 2
        return self.last


class Stacks(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.frames = deque([np.zeros(4)] * 2, 2)

    def observation(self, observation):
        self.frames.append(observation)
        return np.concatenate(list(self.frames))


class ReadsGoal(gym.ObservationWrapper):
    def observation(self, observation):
        try:
            return observation - self.unwrapped.goal
        except Exception:
            return observation


class ReadsInfo(gym.Wrapper):
    def step(self, action):
        observation, *rest, info = self.env.step(action)
        return observation * info.get("level", 1), *rest, info


class Slips(gym.ActionWrapper):
    def action(self, action):
        return -action if random.random() < 1e-3 else action


class Steers(gym.Wrapper):
    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        return self.last, info

    def step(self, action):
        self.last, *rest = self.env.step(action + self.last[:3])
        return self.last, *rest


class Monitor(wrappers.TimeLimit):
    def __init__(self, env):
        super().__init__(env, 100)

    def step(self, action):
        return super().step(action if self._elapsed_steps < 50 else -action)


def counting(x):
    SEEN.append(1)
    return x * (len(SEEN) < 1000)


def transformed(function):
    return lambda env: wrappers.TransformObservation(env, function, None)


def patched(env):
    env = gym.Wrapper(env)
    env.step = lambda action: env.env.step(action + np.random.normal())
    return env


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        *((each, "keeps `steps`") for each in (Writes, WritesThroughView, WritesInHelper, WritesWithOut, Rebinds)),
        (WritesLater, "keeps `steps`"),
        (StepsAgain, "takes steps of its own"),
        (Skips, "takes steps of its own"),
        (OnlyInStep, "the same in every call"),
        (Smooths, "keeps `last`"),
        (Stacks, "keeps `frames`"),
        (Steers, "keeps `last`"),
        (ReadsGoal, "uses `goal` of the environment"),
        (ReadsInfo, r"reads info\['level'\]"),
        (Slips, "draws random numbers"),
        (Monitor, "keeps `_elapsed_steps`"),
        (patched, "draws random numbers"),
        (transformed(counting), "keeps `SEEN`"),
        (transformed(lambda x: x + np.random.normal(size=4)), "draws random numbers"),
        (transformed(np.unique), "calls np.unique"),
        (transformed(lambda x: x * 2 if x.__class__ is np.ndarray else x), "otherwise on real arrays"),
        (transformed(lambda x: np.zeros(4)), "does not come from"),
        (lambda env: wrappers.TransformObservation(env, lambda x: x - env.goal, None), "uses `goal`"),
    ],
)
def test_what_no_graph_holds_is_refused_by_name(make, reason):
    SEEN.clear()
    env = make(Noise())
    env.unwrapped.locked = True
    generators = random.getstate(), np.random.get_state()
    with pytest.raises(Refusal, match=f'{reason}.*java_replaces="{type(env).__name__}"'):
        inspect_env(env)
    np.testing.assert_equal((random.getstate(), np.random.get_state()), generators)
    assert not SEEN and "steps" not in vars(env)


def test_greys_that_float32_would_get_wrong_are_refused():
    env = transformed(lambda x: (x * np.array([0.2125, 0.7154, 0.0721])).sum(-1).astype(np.uint8))(Noise(PIXELS))
    with pytest.raises(Refusal, match="float32 would get wrong"):
        inspect_env(env)
