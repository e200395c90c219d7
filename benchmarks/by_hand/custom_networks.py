"""Saves untrained Stable-Baselines3 models with networks of their own.

It runs in the trainer's environment, and takes the folder to write into.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        return x + self.second(torch.relu(self.first(torch.relu(x))))


class Impala(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 256)
        layers = []
        for inputs, outputs in (3, 16), (16, 32), (32, 32):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(3, 2, 1)]
            layers += [Residual(outputs), Residual(outputs)]
        self.layers = nn.Sequential(*layers, nn.ReLU(), nn.Flatten(), nn.Linear(32 * 8 * 8, 256), nn.ReLU())

    def forward(self, x):
        return self.layers(x)


class Transformer(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 64)
        self.embedding = nn.Linear(space.shape[1], 64)
        layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, x):
        return self.encoder(self.embedding(x)).mean(1)


def save(folder, observation_space, action_space, **policy_kwargs):
    env = gymnasium.Env()
    env.observation_space, env.action_space = observation_space, action_space
    folder.mkdir()
    PPO("MlpPolicy", env, n_steps=64, seed=0, policy_kwargs=policy_kwargs).save(folder / "model.zip")


if __name__ == "__main__":
    models, spaces = Path(sys.argv[1]), gymnasium.spaces
    pixels = spaces.Box(0, 255, (64, 64, 3), np.uint8)
    save(models / "impala", pixels, spaces.Discrete(15), features_extractor_class=Impala, net_arch=[])
    save(models / "transformer", spaces.Box(-1, 1, (16, 8)), spaces.Discrete(6), features_extractor_class=Transformer)
