"""A user's own policy class, with its own mlp_extractor."""

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn


class Gated(nn.Module):
    latent_dim_pi = latent_dim_vf = 8

    def __init__(self, features):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(features, 16), nn.GLU())
        self.critic = nn.Linear(features, 8)

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.actor(features)

    def forward_critic(self, features):
        return torch.tanh(self.critic(features))


class GatedPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Gated(self.features_dim)
