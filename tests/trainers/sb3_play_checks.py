"""Tests `play=` with real environments. test_sb3_live.py runs this file in the sb3 environment."""

import os
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize
from torch import nn

import sb2jvm
from sb2jvm.trainers import real_play

SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pendulum(steps=20):
    return gym.make("Pendulum-v1", max_episode_steps=steps)


def with_large_actions(model):
    model.policy.action_net.weight.data *= 100
    return model


def assert_refused(words, *arguments, **keywords):
    with pytest.raises(sb2jvm.Refusal, match=words):
        sb2jvm.export(*arguments, "refused.onnx", **keywords)
    assert not os.path.exists("refused.onnx")


def test_a_plain_environment_judges_a_model_with_or_without_its_own():
    model = with_large_actions(PPO("MlpPolicy", pendulum(), **SMALL))
    model.save("model.zip")
    for each in (model, PPO.load("model.zip"), model.policy):
        exported = sb2jvm.export(each, "policy.onnx", play=pendulum(), episodes=3)
        assert "model.predict in 3 real episodes (60 steps)" in exported.summary
    assert_refused("Load the model", "model.zip", play=pendulum())


@pytest.mark.parametrize("vector_class", [None, SubprocVecEnv])
def test_memory_and_frames_follow_each_environment_and_the_normaliser_is_left_as_it_was(vector_class):
    makers = [lambda steps=steps: pendulum(steps) for steps in (7, 12, 30)]
    vector = SubprocVecEnv(makers, "fork") if vector_class else make_vec_env(lambda: makers.pop()(), 3)
    normalizer = VecNormalize(vector)
    model = with_large_actions(RecurrentPPO("MlpLstmPolicy", VecFrameStack(normalizer, 2), **SMALL).learn(48))
    before = pickle.dumps([normalizer.obs_rms, normalizer.ret_rms, normalizer.training])
    summary = sb2jvm.export(model, play=model.get_env()).summary
    assert "in 5 real episodes (72 steps)" in summary
    assert pickle.dumps([normalizer.obs_rms, normalizer.ret_rms, normalizer.training]) == before
    vector.close()


def test_the_environments_masks_are_used():
    class MaskAssertingEnv(InvalidActionEnvDiscrete):
        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    model = MaskablePPO("MlpPolicy", MaskAssertingEnv(6, 20, 3), seed=0)
    assert "5 real episodes (100 steps)" in sb2jvm.export(model, play=model.get_env()).summary


def test_an_episodes_first_mask_comes_from_the_info_of_its_reset():
    class MaskInInfoEnv(gym.Env):
        """Allows one action in each step. An episode's last mask differs from the first mask of the next episode."""

        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return np.zeros(1, np.float32), {"action_mask": np.arange(3) == 0}

        def step(self, action):
            assert action == self.time
            self.time += 1
            return np.zeros(1, np.float32), 0, self.time == 2, False, {"action_mask": np.arange(3) == self.time}

    model = MaskablePPO("MlpPolicy", MaskInInfoEnv(), seed=0)
    assert "5 real episodes (10 steps)" in sb2jvm.export(model, play=model.get_env()).summary


def test_play_from_a_callback_leaves_training_as_it_was():
    class ExportingCallback(BaseCallback):
        def _on_step(self):
            if self.n_calls == 20:
                sb2jvm.export(self.model, "latest.onnx", play=pendulum(), episodes=1)
            return True

    def weights_after_training(callback):
        return PPO("MlpPolicy", pendulum(), **SMALL).learn(48, callback).policy.state_dict()

    torch.testing.assert_close(
        weights_after_training(ExportingCallback()), weights_after_training(None), rtol=0, atol=0
    )
    assert os.path.exists("latest.onnx")


@pytest.mark.parametrize("path", ["hook", "override", "bound method", "get_attr"])
def test_a_network_that_reads_its_environment_by_any_path_needs_real_play(path):
    class Windy(gym.Wrapper):
        wind = 0.0

        def step(self, action):
            self.wind = self.np_random.random()
            return self.env.step(action)

        def measure(self):
            return self.wind

    env = Windy(pendulum())
    env.wind = 0.5
    vector = DummyVecEnv([lambda: env])
    sensor = env.measure

    class Overriding(PPO.policy_aliases["MlpPolicy"]):
        def _get_action_dist_from_latent(self, latent):
            return super()._get_action_dist_from_latent(latent * env.wind)

    hooks = {
        "hook": lambda layer, inputs, mean: mean * env.wind,
        "bound method": lambda layer, inputs, mean: mean * sensor(),
        "get_attr": lambda layer, inputs, mean: mean * vector.get_attr("wind")[0],
    }
    model = PPO(Overriding if path == "override" else "MlpPolicy", vector, **SMALL)
    if path in hooks:
        model.policy.action_net.register_forward_hook(hooks[path])
    assert_refused("uses `wind`.*play=env", model)


def test_other_statistics_in_play_are_a_difference():
    model = with_large_actions(PPO("MlpPolicy", VecNormalize(make_vec_env(pendulum)), **SMALL).learn(48))
    assert_refused("in real play.*may hold other statistics", model, play=VecNormalize(make_vec_env(pendulum)))


def test_no_check_on_generated_observations_is_claimed_where_the_code_rejects_them():
    def require_unit_circle(extractor, inputs):
        if abs(inputs[0][0, :2].norm() - 1) > 1e-3:
            raise ValueError("That is no angle.")

    model = with_large_actions(PPO("MlpPolicy", pendulum(), **SMALL))
    model.policy.features_extractor.register_forward_pre_hook(require_unit_circle)
    assert_refused("That is no angle.*play=env", model)
    env = pendulum()
    model.policy.action_net.register_forward_hook(lambda layer, inputs, mean: mean + float(env.unwrapped.state[1]))
    assert_refused("in real play.*Your code rejects generated observations", model, play=env)


def test_an_environment_that_raises_never_ends_or_does_not_fit_is_refused(monkeypatch):
    def fail(action):
        raise OSError("the simulator has gone")

    model = PPO("MlpPolicy", pendulum(), **SMALL)
    broken = pendulum()
    broken.unwrapped.step = fail
    assert_refused("The environment failed in `play` .OSError: the simulator has gone", model, play=broken)
    assert_refused("`play` does not fit", model, play=gym.make("CartPole-v1"))
    monkeypatch.setattr(real_play, "_MAX_PLAYED_STEPS", 50)
    assert_refused("No episode of `play` ended within 50 steps", model, play=pendulum().unwrapped)
    assert "in 2 real episodes (50 steps)" in sb2jvm.export(model, play=pendulum()).summary
    with pytest.raises(TypeError, match="must be an environment"):
        sb2jvm.export(model, play="Pendulum-v1")
    with pytest.raises(ValueError, match="1 or more"):
        sb2jvm.export(model, play=pendulum(), episodes=0)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", None])
def test_an_actor_with_memory_plays_gymnasiums_environments(mode):
    makers = [lambda steps=steps: gym.wrappers.ClipAction(pendulum(steps)) for steps in (5, 8)]
    env = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode) if mode else makers[0]()
    cell, state = nn.GRUCell(3, 1), None

    def act(observation, first):
        nonlocal state
        state = cell(torch.tensor(observation)[None], None if first else state)
        return 4 * state

    def actor(obs, memory):
        return 4 * cell(obs, memory), cell(obs, memory)

    for judge in (None, act):
        exported = sb2jvm.export_actor(
            actor, env, "actor.onnx", returns="action", state=torch.zeros(1, 1), act=judge, play=env
        )
        assert f"{'`act`' if judge else 'the actor'} in 5 real episodes" in exported.summary


def test_real_observations_feed_the_check_but_are_not_stored():
    model, env = with_large_actions(PPO("MlpPolicy", pendulum(), **SMALL)), pendulum(200)
    plain, played = (sb2jvm.export(model, "policy.onnx", **given).metadata for given in ({}, {"play": env}))
    assert played["sb2jvm.test.obs"] == plain["sb2jvm.test.obs"]
    assert {key for key in played.keys() - plain.keys() if key.startswith("sb2jvm.check")}


def test_play_is_the_way_on_where_only_extreme_values_differ():
    def wrapped():
        env = pendulum()
        env.unwrapped.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
        return gym.wrappers.TransformObservation(env, lambda x: np.tanh(abs(x * 1.001) - np.roll(x, 1) * 1.001), None)

    model = with_large_actions(PPO("MlpPolicy", wrapped(), **SMALL))
    assert_refused("play=env", model)
    assert "5 real episodes" in sb2jvm.export(model, play=wrapped()).summary
