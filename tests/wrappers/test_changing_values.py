"""A value that can change while the environment runs is no constant, and tracing leaves the user's objects alone."""

import itertools
import mmap
import os
import pickle
import queue
import random
import threading
import time
from enum import Enum
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import Noise, assert_reproduced, run

CONFIG = {"scale": 2.0, "offset": np.ones(4)}
LIVE = {"wind": 0.0}
WIND = 0.0
COUNTER = itertools.count()


class Mode(Enum):
    CALM = 1
    STORM = 2


class Board:
    wind = 0.0


class Windy(Noise):
    """It publishes its wind in every way."""

    def __init__(self):
        super().__init__()
        self.data = SimpleNamespace(wind=0.0, mass=3.0, mode=Mode.CALM)
        self.state = np.zeros(8)
        self.passed_on = np.zeros(4)
        self.filled = np.zeros(4)
        self.native = np.frombuffer(mmap.mmap(-1, 32))
        self.config = CONFIG
        self.listeners = []
        self.engine, self.named = queue.Queue(), SimpleNamespace(speed=0.0)
        self.engine.put(np.zeros(4))

    def step(self, action):
        global WIND
        WIND = Board.wind = LIVE["wind"] = self.data.wind = self.time * self.config["scale"]
        self.data.mode = Mode.STORM
        self.state += np.sum(self.config["offset"] * 2)
        integrate(self.passed_on)
        np.abs(self.last, out=self.filled)
        self.engine.qsize()
        for listener in self.listeners:
            listener(WIND)
        self.publish(speed=WIND)
        return super().step(action)

    def publish(self, **values):
        for name, value in values.items():
            setattr(self.named, name, value)


def integrate(values):
    values += 1


class Holding(gym.ObservationWrapper):
    def __init__(self, env, pick, read=lambda held: held):
        super().__init__(env)
        self.held, self.read = pick(env.unwrapped), read

    def observation(self, observation):
        return observation - self.read(self.held)


class Listening(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.wind = 0.0
        env.listeners.append(self.on_wind)

    def on_wind(self, wind):
        self.wind = wind

    def observation(self, observation):
        return observation - self.wind


class Polling(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.latest = 0.0
        threading.Thread(target=self.poll)

    def poll(self):
        self.latest = time.time()

    def observation(self, observation):
        return observation - self.latest


class Viewing(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.counts = np.zeros(8)
        self.recent = self.counts[:4]

    def observation(self, observation):
        self.counts += 1
        return observation - self.recent


class Gain(gym.ActionWrapper):
    shift = 0.0

    def __init__(self, env):
        super().__init__(env)
        self.gain, self.offset = 1.0, np.zeros(3)

    def set_gain(self, gain):
        self.gain = gain

    def action(self, action):
        return action * self.gain + self.offset + self.shift

    def set_shift(self, shift):
        self.shift = shift


def curriculum(change):
    class Curriculum(gym.Wrapper):
        def reset(self, **options):
            change(self)
            return self.env.reset(**options)

    return lambda env: Curriculum(Gain(env))


def assign(outer):
    outer.env.gain *= 0.9


def write(outer):
    outer.env.offset[0] = 1


def through_a_cell(env):
    wind = 0.0

    def on_wind(value):
        nonlocal wind
        wind = value

    env.listeners.append(on_wind)
    return wrappers.TransformObservation(env, lambda x: x - wind, None)


def transformed(function):
    return lambda env: wrappers.TransformObservation(env, function, None)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (partial(Holding, pick=lambda env: env.data, read=lambda data: data.wind), "wind"),
        (partial(Holding, pick=lambda env: env.data, read=lambda data: data.mode is Mode.STORM), "mode"),
        (partial(Holding, pick=lambda env: env.state[4:]), "held"),
        (partial(Holding, pick=lambda env: [env.passed_on], read=lambda held: held[0]), "held"),
        (partial(Holding, pick=lambda env: env.filled), "held"),
        (partial(Holding, pick=lambda env: env.native), "held"),
        (lambda env: transformed(lambda x, state=env.state: x - state[0])(env), "state"),
        (transformed(lambda x: x - WIND), "WIND"),
        (transformed(lambda x: x - LIVE["wind"]), "LIVE"),
        (transformed(lambda x: x - Board.wind), "wind"),
        (through_a_cell, "wind"),
        (Listening, "wind"),
        (Viewing, "recent"),
        (Polling, "latest"),
        (partial(Holding, pick=lambda env: env.engine.queue[0]), "held"),
        (partial(Holding, pick=lambda env: env.named, read=lambda named: named.speed), "speed"),
        (curriculum(assign), "gain"),
        (curriculum(write), "offset"),
        (curriculum(lambda outer: outer.env.set_gain(2)), "gain"),
        (curriculum(lambda outer: outer.set_wrapper_attr("gain", 2)), "gain"),
        (curriculum(lambda outer: outer.get_wrapper_attr("set_gain")(2)), "gain"),
        (curriculum(lambda outer: outer.env.set_shift(2)), "shift"),
    ],
)
def test_what_others_can_change_needs_real_play(make, name):
    env = make(Windy())
    with pytest.raises(Refusal, match=rf"uses `{name}`.* may change .*test_changing_values.py:\d+.*play=env"):
        inspect_env(env)
    wrapped = inspect_env(env, played=True)
    assert wrapped.steps or wrapped.action_steps or wrapped.notes


@pytest.mark.parametrize(
    "make",
    [
        partial(Holding, pick=lambda env: env.data, read=lambda data: data.mass),
        partial(Holding, pick=lambda env: env.config, read=lambda config: config["offset"] * config["scale"]),
        partial(Holding, pick=lambda env: env.observation_space.high),
        partial(Holding, pick=lambda env: env.state.copy()[:4] + 1),
        partial(Holding, pick=lambda env: pickle.loads(pickle.dumps(np.ones(4), protocol=5))),
        transformed(lambda x: x * CONFIG["scale"]),
    ],
)
def test_what_others_only_read_is_constant(make):
    assert_reproduced(make(Windy()))


def test_bounds_that_the_environment_moves_are_no_constants():
    class Growing(Noise):
        def reset(self, **options):
            self.observation_space.high[:] += 1
            return super().reset(**options)

    env = Growing(spaces.Box(-1, 1, (4,)))
    with pytest.raises(Refusal, match=r"uses `high`, which .*Growing.reset may change"):
        inspect_env(transformed(lambda x: x / env.observation_space.high)(env))


def test_real_play_lets_a_wrapper_read_its_environment():
    class Reading(gym.ObservationWrapper):
        def observation(self, observation):
            return observation / self.unwrapped.goal

    with pytest.raises(Refusal, match=r"uses `goal` of the environment.*play=env"):
        inspect_env(Reading(Noise()))
    np.testing.assert_array_equal(inspect_env(Reading(Noise()), played=True).steps[0].std, 1.5)


class Unstick(gym.ActionWrapper):
    last, repeats = None, 0

    def action(self, action):
        self.repeats = self.repeats + 1 if action == self.last else 0
        self.last = int(action)
        return (action + 1) % 4 if self.repeats >= 30 else action


class AfterTimeouts(gym.Wrapper):
    gain = 1.0

    def step(self, action):
        result = self.env.step(action * self.gain)
        if result[3]:
            self.gain /= 2
        return result


class Latched(gym.ActionWrapper):
    alarm = None

    def action(self, action):
        if action[0] > 1.99:
            self.alarm = True
        return action if self.alarm is None else action * 0


class SharedNormaliser(gym.ObservationWrapper):
    statistics = SimpleNamespace(mean=np.zeros(4), count=0)

    def observation(self, observation):
        statistics = SharedNormaliser.statistics
        statistics.count += 1
        statistics.mean = statistics.mean + (observation - statistics.mean) / statistics.count
        return observation - statistics.mean


class ByClass(gym.ObservationWrapper):
    def observation(self, observation):
        return observation * (2 if isinstance(self.unwrapped, Noise) else 1)


class InHelper(gym.ObservationWrapper):
    def observation(self, observation):
        return self.scaled(observation, self.unwrapped.target)

    def scaled(self, observation, target):
        return observation * 2 if target is None else observation


class InCopyOfInfo(gym.Wrapper):
    def step(self, action):
        observation, *rest, info = self.env.step(action)
        return observation * dict(info).get("level", 1), *rest, info


def remembering(x, seen=[]):  # noqa: B006
    seen.append(1)
    return x * min(len(seen), 1)


def hiding(x):
    try:
        return x - np.percentile(x, 9) * (x[0] > 2.9)
    except:  # noqa: E722
        return x


def rewording(x):
    try:
        return x - np.percentile(x, 9) if x[0] > 2.9 else x
    except BaseException as error:
        raise ValueError("bad observation") from error


def timed(x):
    import datetime

    return x * (datetime.datetime.now().year > 2000)


def unwinding(x):
    while x[0] > 1:
        x = x - 2
    return x


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda env: Unstick(Noise(action_space=spaces.Discrete(4))), "keeps `(last|repeats)`"),
        (AfterTimeouts, "keeps `gain`"),
        (Latched, "keeps `alarm`"),
        (InHelper, "uses `target`.* with `is`"),
        (InCopyOfInfo, r"reads info\['level'\]"),
        (ByClass, "tests the class of its environment"),
        (SharedNormaliser, "keeps `(mean|count)`"),
        (transformed(remembering), "keeps `seen`"),
        (transformed(lambda x: x * (next(COUNTER) < 1000)), "itertools.count"),
        (transformed(hiding), "np.percentile"),
        (transformed(rewording), "np.percentile"),
        (transformed(timed), "datetime"),
        (transformed(unwinding), "branches on values too often"),
        (transformed(lambda x: x * (time.time() > 0)), "time.time"),
        (transformed(lambda x: x * os.path.exists("stop")), "exists"),
        (transformed(lambda x: x * len(open(__file__).read())), "open"),  # noqa: SIM115
        (transformed(lambda x: x * (np.random.default_rng(0).random() > 1e-9)), "random numbers"),
        (transformed(lambda x: x[: 2 + (x[0] > 0)]), "another shape"),
    ],
)
def test_hidden_state_is_refused_with_its_line(make, reason):
    env = make(Noise())
    for played in (False, True):
        with pytest.raises(Refusal, match=rf"{reason}.*test_changing_values.py:\d+"):
            inspect_env(env, played=played)
    assert SharedNormaliser.statistics.count == 0 and not SharedNormaliser.statistics.mean.any()
    assert remembering.__defaults__ == ([],) and repr(COUNTER) == "count(0)"


def test_neither_tracing_nor_the_check_changes_anything_of_the_users(tmp_path):
    calls = []

    class Tally:
        def __init__(self):
            self.visits = np.zeros(1)

    class Busy(gym.ObservationWrapper):
        total = 0
        tally = Tally()

        def observation(self, observation):
            global WIND
            Busy.total += random.random() + np.random.normal()
            Busy.tally.visits[0] += 1
            WIND += 1
            calls.append(observation)
            with open(log, "a") as file:
                file.write("step")
            return np.array(observation) * 2

    log = str(tmp_path / "log")
    env = Busy(Noise())
    run(env, 3)

    def state():
        generators = random.getstate(), np.random.get_state()
        return Busy.total, Busy.tally.visits[0], WIND, len(calls), os.path.getsize(log), generators

    before = state()
    inspect_env(env).run_episodes({"obs": np.ones((2, 4)), "episode_start": [True, False]}, lambda *_: np.ones(3))
    np.testing.assert_equal(state(), before)


class Tuned(gym.ObservationWrapper):
    gain = 1.0

    def __init__(self, env):
        super().__init__(env)
        Tuned.gain = 4.0

    def observation(self, observation):
        return observation * self.gain


def test_a_workers_class_attributes_count():
    envs = gym.vector.AsyncVectorEnv([lambda: Tuned(Noise())], context="fork")
    Tuned.gain = 1.0
    np.testing.assert_array_equal(inspect_env(envs).steps[0].scale, 4)
    envs.close()
