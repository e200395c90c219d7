"""Tests the roundabout ways in which other code can change what a wrapper computes. Each must be refused or right."""

import sys
from functools import lru_cache, partial
from types import ModuleType, SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, assert_reproduced, run


class Actuator(gym.ActionWrapper):
    gain = 1.0

    def __init__(self, env):
        super().__init__(env)
        self.bias = 0.0

    def action(self, action):
        return action * self.gain + self.bias


def draw_settings():
    return {"bias": np.random.uniform(), "friction": np.random.uniform()}


class Randomizer(gym.Wrapper):
    def reset(self, **options):
        for name, value in draw_settings().items():
            self.env.set_wrapper_attr(name, value)
        return self.env.reset(**options)


class GainFromReset(Actuator):
    def reset(self, *, gain=None, **options):
        if gain:
            self.gain = gain
        return self.env.reset(**options)


class RandomDelay(gym.Wrapper):
    def reset(self, **options):
        self.env.set_wrapper_attr("delay", np.random.randint(3))
        return self.env.reset(**options)


class MeanPerTask(gym.Wrapper):
    def reset(self, **options):
        self.env.obs_rms.mean = np.random.normal(size=4)
        return self.env.reset(**options)


class Announcing(Noise):
    def __init__(self):
        super().__init__()
        self.listeners = []

    def reset(self, **options):
        for listener in self.listeners:
            listener(np.random.normal())
        return super().reset(**options)


class Listening(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.target = 0.0

        def on_target(target):
            self.target = target

        env.listeners.append(on_target)

    def observation(self, observation):
        return observation - self.target


@lru_cache
def get_settings():
    return SimpleNamespace(scale=1.0)


class Derating(Noise):
    def reset(self, **options):
        space = self.action_space
        space.high[:] = np.random.uniform(3, 4)
        return super().reset(**options)


class ScalesToBounds(gym.ActionWrapper):
    def action(self, action):
        return action * self.env.action_space.high


class Timed:
    def __init__(self, method):
        self.method = method

    def __get__(self, instance, kind):
        return partial(self.method, instance)


class Tide:
    def __init__(self):
        self.level = 0.0

    @Timed
    def advance(self):
        self.level = np.random.normal()


class Tidal(Noise):
    def __init__(self):
        super().__init__()
        self.tide = Tide()

    def reset(self, **options):
        self.tide.advance()
        return super().reset(**options)


def above_tide():
    env = Tidal()
    tide = env.tide
    return wrappers.TransformObservation(env, lambda observation: observation - tide.level, VECTOR)


REFUSED = {
    "a setting in a dict of settings": (lambda: Randomizer(Actuator(Noise())), "uses `bias`"),
    "an argument of reset": (lambda: GainFromReset(Noise()), "another argument"),
    "a library wrapper's setting": (lambda: RandomDelay(wrappers.DelayObservation(Noise(), 1)), "state of a wrapper"),
    "a normaliser's mean": (lambda: MeanPerTask(wrappers.NormalizeObservation(Noise())), "state of a wrapper"),
    "a listener": (lambda: Listening(Announcing()), "uses `target`"),
    "a cached object": (
        lambda: wrappers.TransformObservation(Noise(), lambda x: x * get_settings().scale, VECTOR),
        "cached result of `get_settings`",
    ),
    "a space under another name": (lambda: ScalesToBounds(Derating()), "uses `high`"),
    "a decorated method": (above_tide, "uses `level`"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_value_that_other_code_changes_is_refused(name):
    make, words = REFUSED[name]
    with pytest.raises(Refusal, match=words):
        inspect_env(make())


def test_a_module_that_methods_import_is_searched(monkeypatch):
    class Windy(Noise):
        def reset(self, **options):
            import shared_weather

            shared_weather.WIND = np.random.normal()
            return super().reset(**options)

    class Compensates(gym.ActionWrapper):
        def action(self, action):
            import shared_weather

            return action - shared_weather.WIND

    weather = ModuleType("shared_weather")
    weather.WIND = 0.0
    monkeypatch.setitem(sys.modules, "shared_weather", weather)
    with pytest.raises(Refusal, match="uses `WIND`"):
        inspect_env(Compensates(Windy()))


class SetUpByHelpers(Noise):
    def __init__(self):
        super().__init__()
        self.build()

    def build(self):
        self.make_spaces()

    def make_spaces(self):
        self.action_space = spaces.Box(-2, 2, (3,))


def test_spaces_that_only_the_constructor_sets_are_constant():
    class RebuiltByItself(SetUpByHelpers):
        def reset(self, **options):
            self.build()
            return super().reset(**options)

    assert_reproduced(wrappers.ClipAction(SetUpByHelpers()))
    with pytest.raises(Refusal, match="make_spaces may change"):
        inspect_env(ScalesToBounds(RebuiltByItself()))


def test_a_set_of_keys_keeps_its_order():
    names = [f"sensor {number}" for number in range(60)]
    keys = set(names)
    keys.difference_update(names[8:])  # The set keeps its large table, so a plain copy would have another order.
    env = Noise(spaces.Dict(dict.fromkeys(names[:8], VECTOR)))
    assert_reproduced(
        wrappers.TransformObservation(env, lambda x: np.concatenate([x[key] for key in keys]), spaces.Box(-3, 3, (32,)))
    )


class Overwriting(Noise):
    def __init__(self):
        super().__init__()
        self.state = np.zeros(4, np.float32)

    def _emit(self):
        self.state[:] = super()._emit()
        return self.state


class Rebuilding(Noise):
    def _emit(self):
        self.state = np.zeros(4, np.float32)
        self.state[:] = super()._emit()
        return self.state


class Simulator:
    def __init__(self):
        self.state = np.zeros(4, np.float32)

    def advance(self, change):
        self.state += change


class Simulated(Noise):
    def __init__(self):
        super().__init__()
        self.simulator = Simulator()

    def _emit(self):
        self.simulator.advance(super()._emit() / 100)
        return self.simulator.state


class MovingThenClipping(Overwriting):
    def _emit(self):
        self.state += Noise._emit(self)
        self.state = np.clip(self.state, -3, 3)
        return self.state


class ClippingThroughAlias(Overwriting):
    def _emit(self):
        state = self.state
        return np.clip(state + Noise._emit(self), -3, 3, out=state)


@pytest.mark.parametrize("kind", [Overwriting, Simulated, MovingThenClipping, ClippingThroughAlias])
@pytest.mark.parametrize("remember", [wrappers.FrameStackObservation, wrappers.DelayObservation])
def test_frames_that_a_later_step_changes_are_refused(remember, kind):
    env = remember(kind(), 2)
    run(env, 3)
    with pytest.raises(Refusal, match="array `state` as a frame, and a later step changes"):
        inspect_env(env)


def test_a_stack_of_new_arrays_is_taken_right_after_a_reset():
    env = wrappers.FrameStackObservation(Rebuilding(), 3)
    env.reset()
    assert inspect_env(env).steps
    assert_reproduced(env)


def test_a_stack_around_autoreset_is_refused_unless_java_stands_in_for_that():
    env = wrappers.FrameStackObservation(wrappers.Autoreset(Noise()), 3)
    with pytest.raises(Refusal, match=r'lasts from one episode into the next.*java_replaces="Autoreset"'):
        inspect_env(env)
    assert inspect_env(env, "Autoreset").steps
    assert inspect_env(wrappers.Autoreset(wrappers.FrameStackObservation(Noise(), 3))).steps


def test_a_wrapper_that_gets_tensors_needs_real_play():
    class NumpyToTorch(gym.Wrapper):
        """This class stands in for Gymnasium's converter, which needs torch."""

        __module__ = "gymnasium.wrappers"

    env = wrappers.TransformObservation(NumpyToTorch(Noise()), lambda x: x / x.std(), VECTOR)
    with pytest.raises(Refusal, match=r"may get tensors.*play=env"):
        inspect_env(env)
    assert inspect_env(env, played=True).steps
