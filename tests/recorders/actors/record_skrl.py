"""This script records skrl's PPO, played by the evaluation loop of skrl's trainer."""

import rig
import torch
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from torch import nn


class Policy(GaussianMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces)
        GaussianMixin.__init__(self, clip_actions=True)
        self.net = nn.Sequential(nn.Linear(6, 16), nn.ELU(), nn.Linear(16, 3))
        self.log_std = nn.Parameter(torch.zeros(3))

    def compute(self, inputs, role=""):
        return self.net(inputs["observations"]), {"log_std": self.log_std}


class Value(DeterministicMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces)
        DeterministicMixin.__init__(self)
        self.net = nn.Sequential(nn.Linear(6, 16), nn.ELU(), nn.Linear(16, 1))

    def compute(self, inputs, role=""):
        return self.net(inputs["observations"]), {}


def ppo(name):
    set_seed(0)
    raw = rig.Rig()
    env = wrap_env(raw, "gymnasium")
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": "cpu"}
    config = {
        "rollouts": 128,
        "learning_rate": 0.01,
        "discount_factor": 0.5,
        "observation_preprocessor": RunningStandardScaler,
        "observation_preprocessor_kwargs": {"size": env.observation_space, "device": "cpu"},
        "experiment": {"write_interval": 0, "checkpoint_interval": 0},
    }
    memory = RandomMemory(memory_size=128, num_envs=1, device="cpu")
    agent = PPO(models={"policy": Policy(**spaces), "value": Value(**spaces)}, memory=memory, cfg=config, **spaces)
    quiet = {"headless": True, "disable_progressbar": True, "close_environment_at_exit": False}
    SequentialTrainer(env=env, agents=agent, cfg={"timesteps": 1024, **quiet}).train()
    rig.start_tape()
    SequentialTrainer(env=env, agents=agent, cfg={"timesteps": rig.ROWS, **quiet}).eval()

    def actor(obs):
        return agent.act(obs, None, timestep=0, timesteps=0)[1]["mean_actions"]

    rig.trace(name, agent.policy, actor, {"obs": torch.zeros(1, 6)}, ["mean"])
    rig.save(
        name,
        raw,
        ["skrl", "torch"],
        covers="a normaliser that the agent holds; a mean that leaves the space although clip_actions is on",
        actor_from="torch.onnx.export of agent.act",
        actions_from="SequentialTrainer.eval",
        returns="action",
    )
    return locals()


CASES = {"skrl-ppo-scaler": ppo}

if __name__ == "__main__":
    rig.main(CASES)
