"""Trains a CartPole policy under a normaliser, and exports each new best model. docs/tutorial.md explains it."""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, sync_envs_normalization

import sb2jvm


def record(model, path):
    recorder = sb2jvm.Recorder(gym.make("CartPole-v1"))
    env = VecNormalize(DummyVecEnv([lambda: recorder]), training=False)
    sync_envs_normalization(model.get_env(), env)
    env.seed(0)
    evaluate_policy(model, env, n_eval_episodes=5, deterministic=True, warn=False)
    recorder.save(path)


class ExportBest(BaseCallback):
    def _on_step(self):
        record(self.model, "rows.npz")
        exported = sb2jvm.export(self.model, "best.onnx", against="rows.npz")
        print(exported.summary)
        return True


env = VecNormalize(make_vec_env("CartPole-v1", n_envs=8, seed=0))
eval_env = VecNormalize(make_vec_env("CartPole-v1", seed=1), training=False)
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, learning_rate=1e-3, seed=0)
model.learn(10_000, callback=EvalCallback(eval_env, callback_on_new_best=ExportBest(), eval_freq=512))
