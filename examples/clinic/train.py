"""Train the clinic's admissions. `gradle :clinic:train` passes the class path."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import sb2jvm

env = sb2jvm.JavaVecEnv("org.sb2jvm.examples.Clinic", 100, classpath=sys.argv[1])
model = PPO("MlpPolicy", env, n_steps=64, batch_size=640, n_epochs=5, learning_rate=2e-3, seed=0).learn(300_000)
sb2jvm.export(model, "src/main/resources/clinic.onnx")

# Simulator instance k starts with the seed k, so Python evaluates the same days that PlayClinic plays in Java.
env.seed(0)
mean, _ = evaluate_policy(model, env, n_eval_episodes=env.num_envs)
print(f"The policy earns {mean:.4f}")
