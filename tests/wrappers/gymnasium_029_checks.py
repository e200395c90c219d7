"""The wrappers of Gymnasium 0.29. test_gymnasium_029.py runs this where that release is installed."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

import sb2jvm
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import EPISODE, TORQUES, VECTOR, Noise, assert_matches, assert_reproduced, flat, run

ROBOT = spaces.Dict(arm=spaces.Box(-5, -1, (2, 2)), gear=spaces.Discrete(3, start=1), wheel=VECTOR)


def frozen(env):
    env.obs_rms.update(np.random.default_rng(0).normal(1, 2, (50, *env.obs_rms.mean.shape)))
    env.obs_rms.update = lambda observations: None
    return env


def cleanrl(seed=0):
    env = wrappers.FlattenObservation(sb2jvm.Recorder(Noise(ROBOT, seed=seed)))
    env = frozen(wrappers.NormalizeObservation(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env))))
    env = wrappers.TransformObservation(env, lambda x: np.clip(x, -1.5, 1.5))
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def check_single_environments():
    assert_reproduced(cleanrl())
    assert_reproduced(wrappers.FilterObservation(Noise(ROBOT), ["wheel", "gear"]))
    assert_reproduced(wrappers.FlattenObservation(wrappers.FrameStack(wrappers.TimeAwareObservation(Noise()), 3)))
    assert_reproduced(frozen(wrappers.NormalizeObservation(wrappers.FrameStack(Noise(), 2))))
    assert not inspect_env(wrappers.AutoResetWrapper(gym.make("CartPole-v1"))).steps


def check_that_rescaling_clips():
    wrapped = assert_reproduced(wrappers.RescaleAction(Noise(), -1, 1))
    rows = {"obs": np.zeros((1, 4)), "episode_start": [True], "action": TORQUES.high[None]}
    assert_matches(wrapped, rows, rows["obs"], np.full((1, 3), 5.0))


def check_that_statistics_do_not_move():
    env = wrappers.NormalizeObservation(Noise())
    run(env, 40)
    count, seen = env.obs_rms.count, []
    inspect_env(env).run_episodes(
        {"obs": np.ones((2, 4)), "episode_start": [1, 0]}, lambda x, row: seen.append(x) or np.ones(3)
    )
    assert env.obs_rms.count == count and (seen[0] == seen[1]).all()


def check_vector_environments():
    for kind in (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv):
        core = kind([partial(cleanrl, seed) for seed in range(3)])
        envs = frozen(wrappers.NormalizeObservation(wrappers.ClipAction(core)))
        envs = wrappers.TransformObservation(wrappers.NormalizeReward(envs), np.tanh)
        wrapped = inspect_env(envs)
        observations, seen, done = envs.reset()[0], [], np.random.default_rng(0).normal(size=(EPISODE, 3, 3))
        for actions in done.astype(np.float32):
            seen.append(flat(VECTOR, observations[0]))
            observations = envs.step(actions)[0]
        assert_matches(wrapped, core.call("recorded")[0], np.array(seen), done[:, 0])
        core.close()


if __name__ == "__main__":
    assert gym.__version__.startswith("0.29")
    check_single_environments()
    check_that_rescaling_clips()
    check_that_statistics_do_not_move()
    check_vector_environments()
