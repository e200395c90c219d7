"""Train one policy for all couriers. `gradle :couriers:train` passes the class path."""

import sys

import numpy as np
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import sb2jvm

env = VecNormalize(sb2jvm.JavaVecEnv("org.sb2jvm.examples.Couriers", 32, classpath=sys.argv[1]))
model = MaskablePPO("MultiInputPolicy", env, n_steps=64, batch_size=512, n_epochs=5, learning_rate=2e-3, seed=0)
model.learn(400_000)
sb2jvm.export(model, "src/main/resources/couriers.onnx")

# Python evaluates the same shifts that PlayCouriers plays in Java: simulator instance k starts with the seed k, and has
# a row for each of its three couriers.
shifts = VecNormalize(sb2jvm.JavaVecEnv("org.sb2jvm.examples.Couriers", 100, classpath=sys.argv[1]), training=False)
shifts.obs_rms = env.obs_rms
shifts.seed(0)
returns, _ = evaluate_policy(model, shifts, n_eval_episodes=shifts.num_envs, return_episode_rewards=True)
print(f"The policy earns {np.mean(returns):.4f}")
