"""This script records rl_games' PPO, played by rl_games' own player from its own checkpoint."""

import numpy as np
import rig
import torch
from rl_games.common import env_configurations, vecenv
from rl_games.common.ivecenv import IVecEnv
from rl_games.torch_runner import Runner


class Batch(IVecEnv):
    def __init__(self, count, settings):
        self.envs = [rig.Rig(**settings) for _ in range(count)]
        for seed, env in enumerate(self.envs):
            env.random = np.random.default_rng(seed)

    def reset(self):
        return np.array([env.reset()[0] for env in self.envs])

    def step(self, actions):
        actions = np.reshape(actions, (len(self.envs), -1))
        steps = [env.step(action) for env, action in zip(self.envs, actions, strict=True)]
        obs = [env.reset()[0] if step[2] else step[0] for env, step in zip(self.envs, steps, strict=True)]
        return np.array(obs), np.float32([step[1] for step in steps]), np.array([step[2] for step in steps]), {}

    def has_action_mask(self):
        return self.envs[0].masked

    def get_action_masks(self):
        return np.array([env.mask for env in self.envs])

    get_action_mask = get_action_masks

    def get_env_info(self):
        return {"observation_space": self.envs[0].observation_space, "action_space": self.envs[0].action_space}


def play(settings, algorithm, model, network, **other_settings):
    vecenv.register("RIG", lambda _, count, **__: Batch(count, settings))
    env_configurations.register("rig", {"vecenv_type": "RIG"})
    config = dict(
        name="rig", env_name="rig", full_experiment_name="rig", device="cpu", device_name="cpu", torch_compile=False,
        reward_shaper={}, normalize_input=True, normalize_value=True, normalize_advantage=True, gamma=0.5, tau=0.9,
        learning_rate=0.01, lr_schedule=None, entropy_coef=0.0, critic_coef=1, e_clip=0.2, clip_value=True,
        grad_norm=1.0, truncate_grads=True, num_actors=8, horizon_length=24, minibatch_size=96, mini_epochs=4,
        seq_length=4, max_epochs=8, bounds_loss_coef=0.0, mixed_precision=False, print_stats=False,
        use_action_masks=settings.get("masked", False),
        player={"use_vecenv": True, "games_num": 30, "print_stats": False}, **other_settings,
    )  # fmt: skip
    layers = {"units": [16, 16], "activation": "elu", "initializer": {"name": "default"}}
    network = {"name": "actor_critic", "separate": False, "mlp": layers, **network}
    params = {"algo": {"name": algorithm}, "model": {"name": model}, "network": network, "config": config}
    runner = Runner()
    runner.load({"params": {**params, "seed": 1, "torch_threads": 1}})
    agent = runner.algo_factory.create(algorithm, base_name="run", params=runner.params)
    agent.train()
    agent.save("trained")
    runner.params["config"]["num_actors"] = 1
    player = runner.create_player()
    player.restore("trained.pth")
    rig.start_tape()
    player.run()
    return player


def lstm(name, **other_settings):
    start = {"mu_init": {"name": "default"}, "sigma_init": {"name": "const_initializer", "val": 0}}
    space = {"mu_activation": "None", "sigma_activation": "None", "fixed_sigma": True, **start}
    network = {"space": {"continuous": space}, "rnn": {"name": "lstm", "units": 12, "layers": 1, "layer_norm": True}}
    player = play({}, "a2c_continuous", "continuous_a2c_logstd", network, **other_settings)
    model = player.model

    def actor(obs, *state):
        mean, _, _, state = model.a2c_network({"obs": model.norm_obs(obs), "rnn_states": state})
        return (mean, *state)

    inputs = {"obs": torch.zeros(1, 6), "h": torch.zeros(1, 1, 12), "c": torch.zeros(1, 1, 12)}
    rig.trace(name, model, actor, inputs, ["mean", "next_h", "next_c"])
    rig.save(
        name,
        player.env.envs[0],
        ["rl-games", "torch"],
        covers="a float64 normaliser with a clip to 5; an LSTM with layer norm; a clip to 1 and a rescaling outside",
        actor_from="torch.onnx.export of norm_obs and a2c_network",
        actions_from="PpoPlayerContinuous.run",
        returns="unit",
        state={"h": "next_h", "c": "next_c"},
    )
    return locals()


def masked(name):
    # The action's choices have equal sizes, since rl_games splits a mask into equal parts.
    settings = {"action": "even", "masked": True}
    player = play(settings, "a2c_discrete", "multi_discrete_a2c", {"space": {"multi_discrete": {}}})
    model = player.model

    def actor(obs):
        return torch.cat(model.a2c_network({"obs": model.norm_obs(obs)})[0], 1)

    rig.trace(name, model, actor, {"obs": torch.zeros(1, 6)}, ["logits"])
    rig.save(
        name,
        player.env.envs[0],
        ["rl-games", "torch"],
        covers="two heads of a Tuple action, with a mask that is no part of the observation",
        actor_from="torch.onnx.export of norm_obs and a2c_network",
        actions_from="PpoPlayerDiscrete.run",
        returns="logits",
        mask=True,
    )
    return locals()


CASES = {"rl-games-lstm-rescaled": lstm, "rl-games-tuple-masked": masked}

if __name__ == "__main__":
    rig.main(CASES)
