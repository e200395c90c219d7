"""This script records actors trained by CleanRL's unchanged scripts from PyPI, which need Gymnasium 0.29."""

import runpy
import sys

import gymnasium as gym
import rig
import torch


def run(script, settings, options):
    """Runs one of CleanRL's training scripts, and returns its global variables after training."""
    gym.register("Rig-v0", rig.Rig, kwargs=settings, disable_env_checker=True)
    sys.argv = [script, "--env-id", "Rig-v0", "--gamma", "0.5", *options.split()]
    return runpy.run_module(f"cleanrl.{script}", run_name="__main__")


def play(envs, choose):
    rig.start_tape()
    obs, _ = envs.reset()
    while not rig.full():
        with torch.no_grad():
            obs, *_ = envs.step(choose(torch.Tensor(obs)).numpy())


def ppo(name):
    options = "--total-timesteps 2048 --num-steps 256 --num-minibatches 4 --update-epochs 4 --learning-rate 0.003"
    script = run("ppo_continuous_action", {"obs": "dict"}, options)
    agent, envs = script["agent"], script["envs"]
    envs.closed = False
    statistics = envs.envs[0].get_wrapper_attr("obs_rms")
    statistics.update = lambda _: None  # Gymnasium 0.29 has no switch that freezes a normaliser.
    play(envs, agent.actor_mean)
    rig.trace(name, agent, agent.actor_mean, {"obs": torch.zeros(1, 9)}, ["mean"])
    rig.save(
        name,
        envs.envs[0].unwrapped,
        ["cleanrl", "torch"],
        covers="CleanRL's wrappers on a Dict with a Discrete that starts at 1; statistics that no checkpoint holds",
        actor_from="torch.onnx.export of agent.actor_mean, after ppo_continuous_action.py",
        actions_from="agent.actor_mean in the script's own environment, statistics frozen (the script only samples)",
        wrappers=[
            {"class": "FlattenObservation"},
            {"class": "RecordEpisodeStatistics"},
            {"class": "ClipAction"},
            rig.normalizer(statistics, 1e-8),
            {"class": "TransformObservation", "clip": 10},
        ],
        returns="action",
    )
    return locals()


def dqn(name):
    options = "--total-timesteps 1200 --learning-starts 200 --buffer-size 1200 --batch-size 32 --learning-rate 0.003"
    script = run("dqn", {"action": "discrete", "tame": True}, options)
    q_network, envs = script["q_network"], script["envs"]
    envs.closed = False
    play(envs, lambda obs: q_network(obs).argmax(1))
    rig.trace(name, q_network, q_network, {"obs": torch.zeros(1, 6)}, ["values"])
    rig.save(
        name,
        envs.envs[0].unwrapped,
        ["cleanrl", "torch"],
        covers="Q-values, and nothing around them",
        actor_from="torch.onnx.export of q_network, after dqn.py",
        actions_from="the argmax of q_network in the script's own environment",
        returns="values",
    )
    return locals()


CASES = {"cleanrl-ppo-wrappers": ppo, "cleanrl-dqn": dqn}

if __name__ == "__main__":
    rig.main(CASES)
