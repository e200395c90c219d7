"""Exports a test network in three ways: as a live Stable-Baselines3 model, with `--python`, and as a torch actor."""

import sys

import torch
from hazards import Drawn, Stage
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import sb2jvm


class StageExtractor(BaseFeaturesExtractor):
    def __init__(self, space, stage):
        super().__init__(space, 4)
        self.stage = Stage(stage)

    def forward(self, observations):
        return self.stage(observations)


class LiveSb3:
    def __init__(self, stage=None, wrap=lambda env: env):
        own = (
            {"features_extractor_class": StageExtractor, "features_extractor_kwargs": {"stage": stage}} if stage else {}
        )
        self.wrap, self.model = wrap, PPO("MlpPolicy", wrap(Drawn()), seed=0, policy_kwargs={"net_arch": [8], **own})
        self.model.policy.action_net.weight.data *= 100
        self.first_layer = self.model.policy.mlp_extractor.policy_net[0]

    def export(self, out, **arguments):
        return sb2jvm.export(self.model, out, **arguments)

    def act(self, observation):
        return self.model.predict(observation, deterministic=True)[0]


class Sb3CheckpointWithPython(LiveSb3):
    def export(self, out):
        self.model.save("model.zip")
        return sb2jvm.export("model.zip", out, python=sys.executable)


class TorchActor:
    def __init__(self, stage=None, wrap=lambda env: env):
        self.wrap, self.first_layer = wrap, nn.Linear(4, 8)
        self.network = nn.Sequential(
            Stage(stage) if stage else nn.Identity(), self.first_layer, nn.Tanh(), nn.Linear(8, 2)
        )

    def export(self, out, **arguments):
        return sb2jvm.export_actor(self.network, self.wrap(Drawn()), out, returns="action", **arguments)

    def act(self, observation):
        return self.network.eval()(torch.tensor(observation)[None])[0].detach().numpy()


LIVE_ROUTES, PROBE_ROUTES = [LiveSb3, TorchActor], [Sb3CheckpointWithPython]
