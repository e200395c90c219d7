import sys

from stable_baselines3 import PPO

import sb2jvm

env = sb2jvm.JavaVecEnv("Stock", 32, classpath=sys.argv[1])
model = PPO("MultiInputPolicy", env, n_steps=64, batch_size=256, gamma=0.9, seed=0).learn(40_000)
sb2jvm.export(model, "src/main/resources/stock.onnx")
