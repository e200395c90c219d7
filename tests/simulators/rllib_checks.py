"""This test runs JavaEnv in RLlib's env runner, built from a pickled config in a worker process, with no cluster."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import cloudpickle
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.registry import register_env

import sb2jvm
from sb2jvm.trainers.rllib.probe import offline_ray


def sample_in_worker(pickled):
    offline_ray.prevent_ray_from_starting()
    make_env, config = cloudpickle.loads(pickled)
    register_env("queue", make_env)
    runner = SingleAgentEnvRunner(config=config, worker_index=1)
    episodes = runner.sample(num_episodes=4)
    runner.stop()
    return [(episode.get_return(), sum(episode.get_actions()), episode.is_truncated) for episode in episodes]


def test_a_worker_samples_episodes():
    classes = os.environ["SIMULATORS"]
    config = PPOConfig().environment("queue").env_runners(num_env_runners=1, num_envs_per_env_runner=2)
    pickled = cloudpickle.dumps((lambda settings: sb2jvm.JavaEnv("Queue", classes, settings), config))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        episodes = worker.submit(sample_in_worker, pickled).result()
    assert len(episodes) >= 4
    assert all(earned == 30 + actions and truncated for earned, actions, truncated in episodes)
