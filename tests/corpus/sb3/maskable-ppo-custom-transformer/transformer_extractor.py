"""A user's own features extractor: a transformer over entities, of which some are absent."""

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class TransformerExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, 2 * width)
        self.embed = nn.Linear(observation_space.shape[1], width)
        self.positions = nn.Parameter(torch.zeros(observation_space.shape[0], width))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 2, 16, batch_first=True), 1)

    def forward(self, observations):
        absent = observations[:, :, 0] < observations[:, :, 0].mean(1, keepdim=True) - 0.1
        entities = self.encoder(self.embed(observations) + self.positions, src_key_padding_mask=absent)
        entities = entities * ~absent.unsqueeze(-1)
        return torch.cat([entities.sum(1), entities.max(1).values], dim=1)
