"""A user's own features extractor for a Dict: a residual CNN, an embedding, and an entry that it ignores."""

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class CameraExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 6 * 2 * 2 + 3 + observation_space["speed"].shape[0])
        self.stem = nn.Sequential(
            nn.Conv2d(observation_space["camera"].shape[0], 6, 3, padding=1), nn.BatchNorm2d(6), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(nn.SiLU(), nn.Conv2d(6, 6, 3, padding=1, groups=2), nn.GroupNorm(2, 6))
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.2))
        self.gears = nn.Embedding(int(observation_space["gear"].n), 3)

    def forward(self, observations):
        maps = self.stem(observations["camera"])
        gear = self.gears(observations["gear"].flatten(1).argmax(1))
        return torch.cat([self.pool(maps + self.block(maps)), gear, observations["speed"]], dim=1)
