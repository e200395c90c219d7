"""Lets the tests of risky user code export through RLlib: from a live Algorithm, and with `--python`."""

import offline_ray  # noqa: F401

# isort: split
import os
import sys

import torch
from hazards import Drawn, Stage
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune.registry import register_env
from ray.tune.trainable import trainable

import sb2jvm


class ModuleWithCustomStage(DefaultPPOTorchRLModule):
    def setup(self):
        super().setup()
        self.stage = Stage(self.model_config["stage"])

    def _forward(self, batch, **keywords):
        return super()._forward({**batch, "obs": self.stage(batch["obs"])}, **keywords)


class LiveRllib:
    def __init__(self, stage=None, wrap=lambda env: env):
        trainable.DEFAULT_STORAGE_PATH = os.getcwd()
        register_env("drawn", lambda settings: wrap(Drawn()))
        spec = RLModuleSpec(
            ModuleWithCustomStage if stage else None, model_config={"fcnet_hiddens": [8], "stage": stage}
        )
        config = PPOConfig().environment("drawn", normalize_actions=False, disable_env_checking=True)
        self.wrap = wrap
        self.algorithm = (
            config.env_runners(num_env_runners=0).rl_module(rl_module_spec=spec).debugging(seed=0).build_algo()
        )
        self.module = self.algorithm.get_module()
        self.first_layer = self.module.encoder.actor_encoder.net.mlp[0]

    def export(self, out, **arguments):
        return sb2jvm.export(self.algorithm, out, **arguments)

    def act(self, observation):
        inputs = self.module.eval().forward_inference({"obs": torch.tensor(observation)[None]})["action_dist_inputs"]
        return (
            self.module.get_inference_action_dist_cls()
            .from_logits(inputs)
            .to_deterministic()
            .sample()[0]
            .detach()
            .numpy()
        )


class ProbedRllib(LiveRllib):
    def export(self, out):
        self.algorithm.save_to_path(os.path.abspath("checkpoint"))
        return sb2jvm.export("checkpoint", out, python=sys.executable)


LIVE_ROUTES, PROBE_ROUTES = [LiveRllib], [ProbedRllib]
