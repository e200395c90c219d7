"""A user's own features extractor: a convolution and a two-way GRU over a window of prices."""

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class WindowExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 8)
        self.smooth = nn.Sequential(nn.Conv1d(observation_space.shape[1], 5, 2), nn.Mish())
        self.reader = nn.GRU(5, 4, batch_first=True, bidirectional=True)

    def forward(self, observations):
        steps, _ = self.reader(self.smooth(observations.transpose(1, 2)).transpose(1, 2))
        return steps[:, -1]
