"""This script records Tianshou 2's PPO under VectorEnvNormObs and its DQN with a mask, played by its collector."""

import numpy as np
import rig
import torch
from tianshou.algorithm import DQN, PPO
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, VectorEnvNormObs
from tianshou.trainer import OffPolicyTrainerParams, OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.continuous import ContinuousActorProbabilistic, ContinuousCritic
from torch.distributions import Independent, Normal

QUIET = {"max_epochs": 1, "verbose": False, "show_progress": False}


def ppo(name, **other_settings):
    torch.manual_seed(0)
    np.random.seed(0)
    env, envs = rig.Rig(), VectorEnvNormObs(DummyVectorEnv([rig.Rig]))
    bodies = [Net(state_shape=6, hidden_sizes=[16, 16]) for _ in range(2)]
    policy = ProbabilisticActorPolicy(
        actor=ContinuousActorProbabilistic(preprocess_net=bodies[0], action_shape=3, unbounded=True),
        dist_fn=lambda pair: Independent(Normal(*pair), 1),
        action_space=env.action_space,
        deterministic_eval=True,
        **other_settings,
    )
    critic = ContinuousCritic(preprocess_net=bodies[1])
    algorithm = PPO(policy=policy, critic=critic, optim=AdamOptimizerFactory(lr=0.01), gamma=0.5)
    collector = Collector(algorithm, envs, VectorReplayBuffer(256, 1))
    steps = {"epoch_num_steps": 1536, "collection_step_num_env_steps": 256, "update_step_num_repetitions": 4}
    algorithm.run_training(OnPolicyTrainerParams(training_collector=collector, **steps, **QUIET))

    played, statistics = VectorEnvNormObs(DummyVectorEnv([lambda: env]), update_obs_rms=False), envs.get_obs_rms()
    played.set_obs_rms(statistics)
    rig.start_tape()
    Collector(algorithm, played).collect(n_step=rig.ROWS, reset_before_collect=True)
    rig.trace(name, policy, lambda obs: policy.actor(obs)[0][0], {"obs": torch.zeros(1, 6)}, ["mean"])
    rig.save(
        name,
        env,
        ["tianshou", "torch"],
        covers="a NumPy normaliser outside the actor; a clip to 1 and a rescaling outside",
        actor_from="torch.onnx.export of policy.actor",
        actions_from="Collector.collect under VectorEnvNormObs, with its statistics frozen",
        wrappers=[rig.normalizer(statistics, statistics.eps), {"class": "TransformObservation", "clip": 10}],
        returns="unit",
    )
    return locals()


def dqn(name):
    torch.manual_seed(0)
    np.random.seed(0)
    env = rig.Rig("masked", "discrete", tame=True)
    env.action_space.seed(0)
    branch = {"hidden_sizes": [8]}
    net = Net(state_shape=6, action_shape=4, hidden_sizes=[16], dueling_param=(branch, branch))
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space, eps_training=0.5)
    algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=0.01), gamma=0.5)
    envs = DummyVectorEnv([lambda: env])
    collector = Collector(algorithm, envs, VectorReplayBuffer(1000, 1), exploration_noise=True)
    steps = {"epoch_num_steps": 600, "collection_step_num_env_steps": 20}
    ratio = {"update_step_num_gradient_steps_per_sample": 0.2}
    algorithm.run_training(OffPolicyTrainerParams(training_collector=collector, **steps, **ratio, **QUIET))
    rig.start_tape()
    Collector(algorithm, envs).collect(n_step=rig.ROWS, reset_before_collect=True)
    rig.trace(name, net, lambda obs: net(obs)[0], {"obs": torch.zeros(1, 6)}, ["values"])
    rig.save(
        name,
        env,
        ["tianshou", "torch"],
        covers="dueling Q-values; a Dict observation, of which the actor reads one key and the mask is the other",
        actor_from="torch.onnx.export of policy.model",
        actions_from="Collector.collect",
        returns="values",
        mask="mask",
    )
    return locals()


CASES = {"tianshou-ppo-normobs": ppo, "tianshou-dqn-masked": dqn}

if __name__ == "__main__":
    rig.main(CASES)
