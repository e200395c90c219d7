"""This script records the PPO of rsl_rl 6, with the ONNX file that rsl_rl's runner exports."""

import numpy as np
import rig
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict


class Batch(VecEnv):
    """This vector environment for rsl_rl may clip actions before the environment gets them, as Isaac Lab's does."""

    def __init__(self, count, clip, **settings):
        self.envs, self.clip_actions = [rig.Rig(**settings) for _ in range(count)], clip
        self.num_envs, self.num_actions, self.max_episode_length, self.device, self.cfg = count, 3, 24, "cpu", {}
        self.episode_length_buf = torch.zeros(count, dtype=torch.long)
        for seed, env in enumerate(self.envs):
            env.random = np.random.default_rng(seed)
        self.last = [env.reset()[0] for env in self.envs]

    def get_observations(self):
        return TensorDict({"policy": torch.tensor(np.array(self.last))}, [self.num_envs])

    def step(self, actions):
        if self.clip_actions:
            actions = actions.clamp(-self.clip_actions, self.clip_actions)
        steps = [env.step(action) for env, action in zip(self.envs, actions.numpy(), strict=True)]
        self.last = [env.reset()[0] if step[2] else step[0] for env, step in zip(self.envs, steps, strict=True)]
        rewards, dones = (torch.tensor([step[index] for step in steps]) for index in (1, 2))
        return self.get_observations(), rewards, dones.long(), {}


def record(name, covers, clip=None, state=None, **model):
    torch.manual_seed(0)
    model = {"class_name": "MLPModel", "hidden_dims": [16, 16], "obs_normalization": True, **model}
    config = {
        "num_steps_per_env": 24,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "learning_rate": 0.01, "schedule": "fixed", "num_mini_batches": 2},
        "actor": {**model, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(model),
    }
    kind = "narrow" if clip else "box"
    runner = OnPolicyRunner(Batch(8, clip, action=kind), config)
    runner.learn(8)
    runner.export_policy_to_onnx(str(rig.folder(name)), "actor.onnx")

    policy = runner.get_inference_policy()
    rig.start_tape()
    env = Batch(1, clip, action=kind)
    obs = env.get_observations()
    with torch.inference_mode():
        policy.reset()
        while not rig.full():
            obs, _, dones, _ = env.step(policy(obs))
            policy.reset(dones)
    rig.save(
        name,
        env.envs[0],
        ["rsl-rl-lib", "torch"],
        covers=covers,
        actor_from="OnPolicyRunner.export_policy_to_onnx, with its .onnx.data file merged in",
        actions_from="OnPolicyRunner.get_inference_policy" + (f", then a clip to {clip}" if clip else ""),
        returns="unclipped" if clip else "action",
        **({"state": state} if state else {}),
    )
    return locals()


CASES = {
    "rsl-rl-mlp-unclipped": lambda name: record(name, "a normaliser inside the actor; actions that leave the space"),
    "rsl-rl-lstm-clipped": lambda name: record(
        name,
        "two LSTM layers, whose state has the batch second; a clip outside the actor",
        clip=0.25,
        state={"h_in": "h_out", "c_in": "c_out"},
        class_name="RNNModel",
        rnn_hidden_dim=12,
        rnn_num_layers=2,
    ),
}

if __name__ == "__main__":
    rig.main(CASES)
