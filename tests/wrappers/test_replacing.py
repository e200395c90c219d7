"""`java_replaces` moves one side or both, and the export says what Java must then do."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, Smooth, assert_matches, doubled, normalized, run

PIXELS = spaces.Box(0, 255, (4, 5, 3), np.uint8)


def smoothed():
    env = Smooth(normalized())
    env.env.env.update_running_mean = False
    return env


def test_an_action_wrapper_leaves_the_normaliser_in_the_export():
    env = wrappers.FrameStackObservation(doubled(smoothed()), 2)
    with pytest.raises(Refusal, match=r'Smooth cannot go inside.*Pass java_replaces=\{"action": "Smooth"\}\.'):
        inspect_env(env)
    seen, done = run(env, 20)
    wrapped = inspect_env(env, {"action": Smooth})
    assert_matches(wrapped, {**env.unwrapped.recorded(), "action": done * 2}, seen, done)
    assert "the observations of Noise and the actions of Smooth" in wrapped.notes[0]
    assert wrapped.java_work == [
        "Do the work of TransformAction, which changes the action.",
        "Do the work of Smooth, which changes the action.",
    ]


def test_an_observation_wrapper_leaves_an_action_wrapper_in_the_export():
    env = wrappers.GrayscaleObservation(doubled(Noise(PIXELS)))
    with pytest.raises(Refusal, match=r'Pass java_replaces=\{"observation": "GrayscaleObservation"\}\.'):
        inspect_env(env)
    seen, done = run(env, 20)
    wrapped = inspect_env(env, {"observation": env})
    assert_matches(wrapped, {**env.unwrapped.recorded(), "obs": seen}, seen, done)
    assert len(wrapped.java_work) == 1


class Mirrored(gym.ObservationWrapper):
    def observation(self, observation):
        return -observation

    def step(self, action):
        return super().step(-action)


def test_either_side_of_one_wrapper_goes_inside_alone():
    env = Mirrored(Noise())
    seen, done = run(env, 20)
    rows = env.unwrapped.recorded()
    assert_matches(inspect_env(env, {"observation": env}), {**rows, "obs": seen}, seen, done)
    assert_matches(inspect_env(env, {"action": env}), {**rows, "action": done}, seen, done)


def test_one_refusal_names_the_wrapper_of_each_side():
    env = wrappers.GrayscaleObservation(doubled(Smooth(Noise(PIXELS))))
    with pytest.raises(Refusal, match=r'{"observation": "GrayscaleObservation", "action": "Smooth"}'):
        inspect_env(env)


def test_statistics_that_leave_the_export_are_named():
    sentence = inspect_env(smoothed(), "Smooth").java_work[1]
    assert "statistics are not in the export" in sentence and 'java_replaces={"action": "Smooth"}' in sentence
    assert "java_replaces" not in inspect_env(normalized(), "NormalizeObservation").java_work[1]


def test_a_wrapper_of_both_sides_cannot_be_left_half_inside():
    with pytest.raises(Refusal, match=r'takes several steps.*java_replaces="MaxAndSkipObservation"'):
        inspect_env(wrappers.MaxAndSkipObservation(Noise()), {"action": "MaxAndSkipObservation"})


def test_a_wrong_key_is_refused():
    with pytest.raises(Refusal, match="the key 'obs'"):
        inspect_env(Noise(VECTOR), {"obs": "Noise"})
