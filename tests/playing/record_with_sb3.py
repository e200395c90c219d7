"""This script records Stable-Baselines3 models at play, and checks their exports against the recordings."""

import gymnasium as gym
import numpy as np
from sb3_contrib import MaskablePPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import sb2jvm


def export_against_recording(model, recorder):
    recorder.save("rows.npz")
    sb2jvm.export(model, "policy.onnx", against="rows.npz")
    return np.load("rows.npz")


recorder = sb2jvm.Recorder(make_vec_env("CartPole-v1", 3, seed=0))
env = VecNormalize(VecFrameStack(recorder, 2))
model = PPO("MlpPolicy", env, n_steps=32, batch_size=96, n_epochs=1, seed=0).learn(96)
env.training = False
recorder.clear()
_, lengths = evaluate_policy(model, env, 6, return_episode_rewards=True)
rows = export_against_recording(model, recorder)
assert rows["episode_start"].sum() >= 6 and len(rows["obs"]) >= sum(lengths)
assert (rows["prev_reward"] == ~rows["episode_start"]).all()


class RotatingDoorsEnv(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (3,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.uniform(-1, 1, 3).astype(np.float32), {}

    def step(self, action):
        self.time += 1
        return self.np_random.uniform(-1, 1, 3).astype(np.float32), 1.0, self.time == 20, False, {}

    def open_doors(self):
        return np.arange(3) != self.time % 3


single = sb2jvm.Recorder(RotatingDoorsEnv())
masker = ActionMasker(single, lambda env: env.open_doors())
around_masker = sb2jvm.Recorder(ActionMasker(RotatingDoorsEnv(), lambda env: env.open_doors()))
vector = sb2jvm.Recorder(make_vec_env(lambda: InvalidActionEnvDiscrete(5, 10, 2), 2, seed=0))
for recorder, env in [(single, masker), (around_masker, around_masker), (vector, vector)]:
    model = MaskablePPO("MlpPolicy", env, seed=0)
    evaluate_masked(model, env, 2, warn=False)
    assert not export_against_recording(model, recorder)["mask"].all()
