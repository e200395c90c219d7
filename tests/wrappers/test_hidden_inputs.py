"""A wrapper's copy sees a stub, made-up dictionaries and no real state. Code that could tell those apart is refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import VECTOR, Noise, assert_reproduced

GOALS = spaces.Dict(goal=VECTOR, place=VECTOR)
BOTH = spaces.Box(-3, 3, (8,))


def joined(env):
    return wrappers.TransformObservation(env, lambda parts: np.concatenate(list(parts.values())), BOTH)


def halved(env):
    return wrappers.TransformObservation(env, lambda parts: {key: part / 2 for key, part in parts.items()}, GOALS)


@pytest.mark.parametrize("within", [lambda env: env, halved])
def test_the_environments_order_of_keys_needs_real_play(within):
    env = joined(within(Noise(GOALS)))
    with pytest.raises(Refusal, match=r"order of the observation's keys.*play=env"):
        inspect_env(env)
    assert inspect_env(env, played=True).actor_observation_space.shape == (8,)


def test_an_order_of_keys_that_a_wrapper_has_set_is_known():
    assert_reproduced(halved(Noise(GOALS)))
    assert_reproduced(joined(wrappers.FilterObservation(Noise(GOALS), ["place", "goal"])))


@pytest.mark.parametrize("name_of", [lambda env: str(env), lambda env: env.unwrapped.__class__.__name__])
def test_the_environments_name_is_refused(name_of):
    class ByName(gym.ObservationWrapper):
        def observation(self, observation):
            return observation / 8 if "Noise" in name_of(self.env) else observation

    with pytest.raises(Refusal, match="uses its environment's name"):
        inspect_env(ByName(Noise()))


def test_a_write_into_a_state_that_no_reset_has_made_yet_is_refused():
    class SpeedLimit(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            self.unwrapped.state[2:] = 0
            return result

    with pytest.raises(Refusal, match="writes into an array of the environment's"):
        inspect_env(SpeedLimit(Noise()))


class Mask:
    def __matmul__(self, observation):
        observation[0] = 0


def through_the_dict(wrapper, observation):
    wrapper.__dict__["last"] = observation
    wrapper.last[0] = 0


@pytest.mark.parametrize("write", [through_the_dict, lambda wrapper, observation: Mask() @ observation])
def test_a_hidden_write_is_exported(write):
    class Hiding(gym.ObservationWrapper):
        def observation(self, observation):
            write(self, observation)
            return observation

    assert assert_reproduced(Hiding(Noise())).steps


class Randomizing(gym.Wrapper):
    def reset(self, **options):
        for name in ("mass", "length"):
            setattr(self.env.unwrapped, name, 1.0)
        return self.env.reset(**options)


class Scaled(gym.ObservationWrapper):
    scale = 8.0

    def observation(self, observation):
        return observation / self.scale


def test_randomizing_the_environment_leaves_other_wrappers_constant():
    assert_reproduced(Scaled(Randomizing(Noise())))
    assert_reproduced(Randomizing(Scaled(Noise())))
