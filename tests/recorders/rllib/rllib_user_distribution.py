"""A user's own action distribution: a Beta, stretched to the range from -1 to 1."""

import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchDistributionWrapper


class StretchedBeta(TorchDistributionWrapper):
    def __init__(self, inputs, model):
        super().__init__(inputs, model)
        self.dist = torch.distributions.Independent(torch.distributions.Beta(*inputs.exp().chunk(2, dim=1)), 1)

    def deterministic_sample(self):
        self.last_sample = 2 * self.dist.mean - 1
        return self.last_sample

    def sample(self):
        self.last_sample = 2 * self.dist.sample() - 1
        return self.last_sample

    def logp(self, actions):
        return self.dist.log_prob(((actions + 1) / 2).clamp(1e-4, 1 - 1e-4))

    @staticmethod
    def required_model_output_shape(action_space, model_config):
        return 2 * action_space.shape[0]


ModelCatalog.register_custom_action_dist("beta", StretchedBeta)
