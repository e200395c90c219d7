"""Tests the comparison of an export with a running policy, using fake policies that need no trainer."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from test_tracing import FunctionPlayer

from importer_graphs import model_of, policy_of
from sb2jvm import Refusal
from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.player import PlayRequest, PolicyFailedOnRow
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.policy import layers, spaces
from sb2jvm.trainers.live_player import LivePlayer, PolicyOutput
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.wrappers.live import inspect_env
from scripted_gym import EPISODE, Noise, as_policy

FLOATS = spaces.Box.from_shape((2,))
UNCHANGED = as_policy(FLOATS, [layers.Affine()], 2)


def player_of(policy, function):
    """Returns a player whose actions come from `function`, and whose export is `policy`."""
    return FunctionPlayer(policy, [], lambda script: (function(script["obs"]), np.empty((len(script["obs"]), 0))))


def test_a_difference_at_a_networks_own_threshold_is_found():
    threshold = np.float32(0.7317)
    policy = policy_of(import_onnx_network(model_of(["batch", 2], "y = Greater(x, t)", t=threshold), ["x"], ["y"]))
    assert describe_and_check(player_of(policy, lambda x: np.float64(x > threshold))).held_to
    with pytest.raises(Refusal, match=r"would differ .*0\.7317"):
        describe_and_check(player_of(policy, lambda x: np.float64(x >= threshold)))


@pytest.mark.parametrize("compare", [np.greater, np.less_equal])
def test_a_difference_at_a_traced_wrappers_threshold_is_found(compare):
    env = wrappers.TransformObservation(Noise(), lambda x: np.float32(compare(x, np.float32(0.4375))), None)
    wrapped = inspect_env(env)
    size = spaces.flat_size(wrapped.observation_space)
    policy = as_policy(wrapped.observation_space, wrapped.steps, size)
    assert describe_and_check(player_of(policy, lambda x: np.float64(compare(x, 0.4375)))).held_to
    with pytest.raises(Refusal, match=r"would differ .*0\.4375"):
        describe_and_check(player_of(policy, lambda x: np.float64(compare(x, 0.4375) != (x == 0.4375))))


@pytest.mark.parametrize(
    "is_rare",
    [
        lambda ids, mask, stock: ~mask.any(axis=1),
        lambda ids, mask, stock: (mask == (np.arange(24) < 2)).all(axis=1),
        lambda ids, mask, stock: (ids[:, :2] > 9).all(axis=1) & (ids[:, 2:] == 0).all(axis=1),
        lambda ids, mask, stock: stock[:, 0] > 80,
    ],
    ids=["no entity", "two entities", "padded ids", "a quantity that is named like a mask"],
)
def test_a_difference_on_padded_entities_is_found(is_rare):
    fields = {"ids": spaces.MultiDiscrete([5000] * 8), "mask": spaces.Box.from_shape((24,), 0, 1)}
    space = spaces.Dict({**fields, "stock_available": spaces.Box.from_shape((1,), 0, 100)})
    player = player_of(
        as_policy(space, [layers.Affine()], 33), lambda x: x + 9 * is_rare(*np.hsplit(x, [8, 32]))[:, None]
    )
    with pytest.raises(Refusal, match="would differ"):
        describe_and_check(player)


def test_observations_from_training_stand_in_where_the_code_rejects_the_rest_of_the_space():
    def reject_fractions(x):
        if (rejected := x[:, 0] % 1 != 0).any():
            raise PolicyFailedOnRow("no index", rejected.argmax())
        return x

    player = player_of(UNCHANGED, reject_fractions)
    with pytest.raises(Refusal, match="no index"):
        describe_and_check(player)
    player.episode_plan.real_observations = np.arange(60.0).reshape(30, 2)
    policy = describe_and_check(player)
    assert policy.held_to
    assert not policy.test_rows


def test_ties_in_topk_need_enough_real_observations_and_are_named_in_the_summary():
    model = model_of(["batch", 2], "a = Abs(x) v, i = TopK(a, k) y = GatherElements<axis=1>(x, i)", k=np.array([1]))
    model.producer_name = "pytorch"
    policy = as_policy(FLOATS, [], 1)
    policy = replace(policy, network=[import_onnx_network(model, ["x"], ["y"])])
    player = player_of(policy, lambda x: np.take_along_axis(x, np.abs(x).argmax(axis=1, keepdims=True), 1))
    player.episode_plan.real_observations = np.random.default_rng(0).normal(size=(49, 2))
    assert "evidence of 49 observations" in describe_and_check(player).notes[-1]
    player.fewest_observations_to_rule_out_ties = LivePlayer.fewest_observations_to_rule_out_ties
    with pytest.raises(Refusal, match="play=env"):
        describe_and_check(player)


def test_a_difference_on_an_observation_from_training_is_found():
    player = player_of(UNCHANGED, lambda x: np.where(x == -999, 0, x))
    assert describe_and_check(player).held_to
    player.episode_plan.real_observations = np.array([[1.0, -999]])
    with pytest.raises(Refusal, match=r"would differ .*-999"):
        describe_and_check(player)


def test_the_large_results_of_edge_cases_excuse_no_difference_in_small_ones():
    with pytest.raises(Refusal, match="would differ"):
        describe_and_check(player_of(UNCHANGED, lambda x: x + 0.1))


def test_rounding_is_excused_in_the_network_but_not_in_the_steps_before_it():
    def gap(x):
        return x[:, :1] - x[:, 1:]

    subtraction = [layers.Dense(np.float32([[1], [-1]]))]
    in_steps = as_policy(replace(FLOATS, dtype="float64"), subtraction, 1)
    assert describe_and_check(player_of(replace(in_steps, steps=[], network=subtraction), gap)).held_to
    with pytest.raises(Refusal, match="right on usual observations, and differs on large"):
        describe_and_check(player_of(in_steps, gap))


class RewardEcho(LivePlayer):
    """Returns the previous reward as its action."""

    source = "the echo"

    def __init__(self, env):
        super().__init__(inspect_env(env, played=True))
        self.episode_plan = EpisodePlan(self.wrapped.observation_space)

    def act(self, situation):
        return PolicyOutput(np.full(3, situation.reward), np.empty(0))

    def traced_policy(self):
        raise NotImplementedError


def test_in_real_play_each_environment_gets_its_own_last_reward():
    makers = [lambda pay=pay: wrappers.TransformReward(Noise(), lambda reward: pay) for pay in (0.5, 0.75)]
    env = gym.vector.SyncVectorEnv(makers)
    rows = play_episodes(RewardEcho(env), PlayRequest(env, episodes=2)).played.rows
    expected = [0, *[0.5] * (EPISODE - 1), 0, *[0.75] * (EPISODE - 1)]
    assert rows["prev_reward"].tolist() == rows["action"][:, 0].tolist() == expected
