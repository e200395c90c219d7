"""Tests the comparison of an export with a running policy, using fake policies that need no trainer."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from test_tracing import FunctionPlayer

from importer_graphs import model_of, policy_of
from sb2jvm import Refusal
from sb2jvm.checking.check import checked_policy
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.player import PlayRequest
from sb2jvm.graph.importer import import_network
from sb2jvm.policy import layers, spaces
from sb2jvm.trainers.live_player import Decision, LivePlayer
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import EPISODE, Noise, as_policy

FLOATS = spaces.Box.of((2,))
UNCHANGED = as_policy(FLOATS, [layers.Affine()], 2)


def player_of(policy, function):
    """Returns a player whose actions come from `function`, and whose export is `policy`."""
    return FunctionPlayer(policy, [], lambda script: (function(script["obs"]), np.empty((len(script["obs"]), 0))))


def test_a_difference_at_a_networks_own_threshold_is_found():
    threshold = np.float32(0.7317)
    policy = policy_of(import_network(model_of(["batch", 2], "y = Greater(x, t)", t=threshold), ["x"], ["y"]))
    assert checked_policy(player_of(policy, lambda x: np.float64(x > threshold))).held_to
    with pytest.raises(Refusal, match=r"would differ .*0\.7317"):
        checked_policy(player_of(policy, lambda x: np.float64(x >= threshold)))


def test_a_difference_on_an_observation_from_training_is_found():
    player = player_of(UNCHANGED, lambda x: np.where(x == -999, 0, x))
    assert checked_policy(player).held_to
    player.episode_plan.real_observations = np.array([[1.0, -999]])
    with pytest.raises(Refusal, match=r"would differ .*-999"):
        checked_policy(player)


def test_the_large_results_of_edge_cases_excuse_no_difference_in_small_ones():
    with pytest.raises(Refusal, match="would differ"):
        checked_policy(player_of(UNCHANGED, lambda x: x + 0.1))


def test_rounding_is_excused_in_the_network_but_not_in_the_steps_before_it():
    def gap(x):
        return x[:, :1] - x[:, 1:]

    subtraction = [layers.Dense(np.float32([[1], [-1]]))]
    in_steps = as_policy(replace(FLOATS, dtype="float64"), subtraction, 1)
    assert checked_policy(player_of(replace(in_steps, steps=[], network=subtraction), gap)).held_to
    with pytest.raises(Refusal, match="right on usual observations, and differs on large"):
        checked_policy(player_of(in_steps, gap))


class RewardEcho(LivePlayer):
    """Returns the previous reward as its action."""

    source = "the echo"

    def __init__(self, env):
        super().__init__(inspect_env(env, played=True))
        self.episode_plan = EpisodePlan(self.wrapped.observation_space)

    def act(self, situation):
        return Decision(np.full(3, situation.reward), np.empty(0))

    def traced_policy(self):
        raise NotImplementedError


def test_in_real_play_each_environment_gets_its_own_last_reward():
    makers = [lambda pay=pay: wrappers.TransformReward(Noise(), lambda reward: pay) for pay in (0.5, 0.75)]
    env = gym.vector.SyncVectorEnv(makers)
    rows = play_episodes(RewardEcho(env), PlayRequest(env, episodes=2)).played.rows
    expected = [0, *[0.5] * (EPISODE - 1), 0, *[0.75] * (EPISODE - 1)]
    assert rows["prev_reward"].tolist() == rows["action"][:, 0].tolist() == expected
