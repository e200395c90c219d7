"""Records MARLlib checkpoints, built by MARLlib's own scripts, trainers and model classes."""

import copy
from dataclasses import dataclass, field

import marllib_patches  # noqa: F401
import offline_ray  # noqa: F401

# isort: split
import lively
import numpy as np
import recording
import scripted
from marllib import marl
from marllib.envs.base_env import ENV_REGISTRY
from marllib.envs.global_reward_env import COOP_ENV_REGISTRY
from ray import tune
from scripted import ROWS, Script, parse_space, spaces

JOINT_Q = ("qmix", "vdn", "iql")
AGENTS = ("red_0", "red_1", "blue_0")


@dataclass
class Case:
    name: str
    algorithm: str
    obs: str
    act: str
    covers: str
    model: dict
    share: str = "all"
    policy: str = "shared_policy"
    agent: str = "red_1"
    hyperparameters: dict = field(default_factory=dict)
    ray: str = "1.8.0"


OBS = "obs=Box(-2,2,(6,))"
MASK = "action_mask=Box(-2,2,(5,))"
STATE = "state=Box(-2,2,(4,))"

# fmt: off
CASES = [
    Case("mappo-mlp-shared", "mappo", f"Dict({OBS})", "Discrete(5)",
         "the usual case: one shared policy, with critic weights beside the actor's",
         {"core_arch": "mlp", "encode_layer": "12-10"}),
    Case("mappo-gru-mask-state", "mappo", f"Dict({MASK},{OBS},{STATE})", "Discrete(5)",
         "GRU; the mask comes first in the flat observation and the actor ignores the state",
         {"core_arch": "gru", "encode_layer": "12", "hidden_state_size": 8}),
    Case("ippo-lstm-individual", "ippo", f"Dict({MASK},{OBS})", "Discrete(5)",
         "LSTM and a mask, one policy for each agent",
         {"core_arch": "lstm", "encode_layer": "12-10", "hidden_state_size": 8},
         share="individual", policy="policy_1"),
    Case("ippo-mlp-continuous-group", "ippo", f"Dict({OBS})", "Box([-1,0],[2,3])",
         "team policies with a trailing underscore; the mean is rescaled to the bounds",
         {"core_arch": "mlp", "encode_layer": "12-10"},
         share="group", policy="policy_blue_", agent="blue_0"),
    Case("vdppo-mlp-mask", "vdppo", f"Dict({MASK},{OBS},{STATE})", "Discrete(5)",
         "value decomposition: the mixer plays no part in acting; widths from out_dim_fc_N",
         {"core_arch": "mlp", "fc_layer": 2, "out_dim_fc_0": 12, "out_dim_fc_1": 7}),
    Case("qmix-gru-mask", "qmix", f"Dict({MASK},{OBS},{STATE})", "Discrete(5)",
         "one policy acts for a Tuple of three agents, each with its own GRU state and mask",
         {"core_arch": "gru", "encode_layer": "12", "hidden_state_size": 8},
         policy="default_policy"),
    Case("vdn-mlp", "vdn", f"Dict({OBS})", "Discrete(5)",
         "the joint Q model without memory has a linear layer in the core's place",
         {"core_arch": "mlp", "encode_layer": "12", "hidden_state_size": 8}, policy="default_policy"),
    Case("happo-gru", "happo", f"Dict({OBS},{STATE})", "Discrete(5)",
         "HAPPO replaces the actor's last layer", {"core_arch": "gru", "encode_layer": "12", "hidden_state_size": 8},
         share="individual", policy="policy_1"),
    Case("ippo-image", "ippo", "Dict(obs=Box(-2,2,(7,7,3)))", "Discrete(5)",
         "the convolutional encoder pools, and then averages each channel", {"core_arch": "mlp"}),
    Case("maddpg-mlp", "maddpg", f"Dict({OBS},{STATE})", "Box([-1,0],[2,3])",
         "a linear encoder and one relu; squashed into the bounds once",
         {"core_arch": "mlp", "encode_layer": "12-10", "hidden_state_size": 8}),
    Case("iddpg-gru", "iddpg", f"Dict({OBS})", "Box([-1,0],[2,3])",
         "the critic's memory plays no part in acting",
         {"core_arch": "gru", "encode_layer": "12", "hidden_state_size": 8}),
]
# fmt: on


class Environment(scripted.ReplayMultiAgentEnv):
    def __init__(self, config=None):
        super().__init__()

    def get_env_info(self):
        sharing = {
            "description": "two teams",
            "team_prefix": ("red_", "blue_"),
            "all_agents_one_policy": True,
            "one_agent_one_policy": True,
        }
        return {
            "space_obs": self.observation_space,
            "space_act": self.action_space,
            "num_agents": len(self.agents),
            "episode_limit": max(scripted.EPISODE_LENGTHS),
            "policy_mapping_info": {"all_scenario": sharing},
        }


ENV_REGISTRY["replay"] = COOP_ENV_REGISTRY["replay"] = Environment
tune.register_env("replay_script", lambda config: Environment())


def experiment(case):
    """Runs MARLlib's `fit` up to its call of Tune, and returns the arguments of that call."""
    env = Environment()
    keys = env.observation_space.spaces
    env_config = marl.set_ray({
        "env": "replay",
        "env_args": {"map_name": "script"},
        "mask_flag": "action_mask" in keys,
        "global_state_flag": "state" in keys,
        "opp_action_in_cc": True,
        "force_coop": False,
    })  # fmt: skip
    algorithm = getattr(marl.algos, case.algorithm)(hyperparam_source="test", batch_episode=2, **case.hyperparameters)
    model = marl.build_model((env, env_config), algorithm, dict(case.model))
    calls = []
    tune.run = lambda trainer, **kwargs: calls.append((trainer, kwargs["name"], kwargs["config"]))
    algorithm.fit((env, env_config), model, share_policy=case.share, num_workers=0, num_gpus=0)
    return calls[0]


def replay(trainer, script, policy_id, agent, head):
    """Plays the scripted episodes, and returns the expected arrays with their spaces."""
    policy, outputs = trainer.get_policy(policy_id), []
    choose = policy.exploration.get_exploration_action

    def watched(*, action_distribution, **kwargs):
        outputs.append(action_distribution.inputs.detach().numpy())
        return choose(action_distribution=action_distribution, **dict(kwargs, explore=False))

    policy.exploration.get_exploration_action = watched
    worker = trainer.workers.local_worker()
    script.play(worker.sample)
    steps, pair = script.received[:ROWS], script.agents[agent]
    if head == "q":  # MARLlib groups the agents, in order, into one Tuple.
        pair = [spaces.Tuple([space] * len(script.agents)) for space in pair]
        obs = list(zip(*script.obs.values()))
        actions = [np.concatenate([step[name] for name in script.agents]) for step in steps]
    else:
        team = [name for name in script.agents if serves(worker, name) == policy_id]
        obs, actions = script.obs[agent], [step[agent] for step in steps]
        outputs = [batch[team.index(agent)] for batch in outputs]
    model = policy.config["model"]["custom_model_config"]["model_arch_args"]
    start = None if model["core_arch"] == "mlp" else script.start
    return recording.expected_arrays(*pair, obs, actions, outputs[:ROWS], head, start), pair


def serves(worker, agent):
    try:
        return worker.policy_mapping_fn(agent, None)
    except TypeError:  # MARLlib's mapping functions take one argument or two.
        return worker.policy_mapping_fn(agent)


def record(case, folder, rng, origin):
    agents = dict.fromkeys(AGENTS, (parse_space(case.obs), parse_space(case.act)))
    Script(agents, rng)
    cls, name, config = experiment(case)
    trial = folder / name / f"{cls.__name__}_{config['env']}_0"
    recording.write_params(trial, config)
    head = "q" if case.algorithm in JOINT_Q else "policy"
    if case.algorithm in ("iddpg", "maddpg", "facmac"):
        head = "deterministic"
    with recording.scratch() as logs:
        trainer = cls(config=copy.deepcopy(config), logger_creator=recording.quiet_logger(logs))
        trainer.config["timesteps_per_iteration"] = trainer.config["min_iter_time_s"] = 0
        trainer.train()  # Training fills the optimiser's state.
        for policy_id in sorted(trainer.workers.local_worker().policy_map.keys()):
            policy = trainer.get_policy(policy_id)
            recurrent = case.model["core_arch"] != "mlp"
            weights = lively.random_weights(policy.get_weights(), rng, True, recurrent=recurrent)
            policy.set_weights(weights)
        checkpoint = trainer.save(str(trial))
        several = len(trainer.workers.local_worker().policy_map) > 1
        trainer.stop()

        script = Script(agents, rng)
        trainer = cls(config=copy.deepcopy(config), logger_creator=recording.quiet_logger(logs))
        try:
            trainer.restore(checkpoint)
            arrays, pair = replay(trainer, script, case.policy, case.agent, head)
        finally:
            trainer.stop()
    recording.write_case(
        folder, arrays, checkpoint, *pair, origin,
        framework="marllib", version="1.0.3", algorithm=case.algorithm,
        options=["--policy", case.policy] if several else [], covers=case.covers,
    )  # fmt: skip


if __name__ == "__main__":
    recording.main(CASES, record)
