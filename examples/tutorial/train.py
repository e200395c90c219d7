"""Trains a CartPole policy under a normaliser, and exports each new best model. docs/tutorial.md explains it."""

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import sb2jvm


class ExportBest(BaseCallback):
    def _on_step(self):
        exported = sb2jvm.export(self.model, "best.onnx", play=eval_env)
        print(exported.summary)
        return True


env = VecNormalize(make_vec_env("CartPole-v1", n_envs=8, seed=0))
eval_env = VecNormalize(make_vec_env("CartPole-v1", seed=1), training=False)
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, learning_rate=1e-3, seed=0)
model.learn(10_000, callback=EvalCallback(eval_env, callback_on_new_best=ExportBest(), eval_freq=512))
