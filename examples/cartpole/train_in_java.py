"""Train on CartPoleEnv.java itself, as `make demo` compiled it. Run it in the checkout."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import sb2jvm

env = sb2jvm.JavaVecEnv("CartPoleEnv", 20, classpath=["build/demo"])
model = PPO("MlpPolicy", env, n_steps=32, batch_size=320, gamma=0.98, gae_lambda=0.8, learning_rate=1e-3, seed=0)
model.learn(100_000)
sb2jvm.export(model, "build/cartpole.onnx")

env.seed(0)  # `sb2jvm evaluate build/cartpole.onnx --java-env CartPoleEnv --episodes 20` plays the same episodes.
mean, _ = evaluate_policy(model, env, n_eval_episodes=env.num_envs)
print(f"The policy earns {mean:.4f}")
