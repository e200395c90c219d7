"""Tests RLlib's connectors and histories of previous actions, in arrangements that no recorded checkpoint has."""

from types import SimpleNamespace

import numpy as np
import pytest

from onnx_replay import replay
from sb2jvm.errors import Refusal
from sb2jvm.exporting import write_export
from sb2jvm.loading.pickled_objects import PickledName
from sb2jvm.options import OutputOptions
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.policy.layers import Branches, Clip, Select
from sb2jvm.policy.spaces import Box, Dict, Discrete
from sb2jvm.trainers.rllib import connector_files, previous_step
from sb2jvm.trainers.rllib.connector_files import SavedConstructorCall
from sb2jvm.trainers.rllib.context import identify_algorithm
from sb2jvm.trainers.rllib.saved_policy import ConnectorEffects, SavedPolicy


def make_connector(name, module="ray.rllib.connectors.env_to_module", **keywords):
    return SavedConstructorCall(PickledName(module, name), (), keywords)


@pytest.mark.parametrize(
    "pieces",
    [
        [make_connector("MeanStdFilter", module="my_connectors")],
        [make_connector("MeanStdFilter"), make_connector("MeanStdFilter")],
        [make_connector("MeanStdFilter"), make_connector("FlattenObservations")],
        [make_connector("PrevActionsPrevRewards", n_prev_actions=2, n_prev_rewards=0)],
        [
            make_connector("FlattenObservations"),
            make_connector("PrevActionsPrevRewards", n_prev_actions=1, n_prev_rewards=0),
        ],
        [make_connector("FrameStacking")],
    ],
)
def test_a_pipeline_that_would_act_otherwise_is_refused(pieces):
    with pytest.raises(Refusal, match=f"The connector {pieces[-1].maker.name}"):
        connector_files._summarize_connectors(pieces)


def test_a_shared_module_serves_the_agent_whose_spaces_both_fit():
    connectors = connector_files._summarize_connectors(
        [make_connector("PrevActionsPrevRewards", n_prev_actions=0, n_prev_rewards=1)]
    )
    module = SimpleNamespace(observation_space=Box.from_shape((4,)), action_space=Discrete(2), connectors=connectors)
    observations = Dict({"bus": Box.from_shape((3,)), "car": Box.from_shape((2,)), "van": Box.from_shape((3,))})
    actions = Dict({"bus": Discrete(5), "car": Discrete(2), "van": Discrete(2)})
    assert connector_files._choose_agent(module, observations, actions, True, "shared", "") == "van"


@pytest.mark.parametrize(
    ("role", "delay", "expected"),
    [
        ("action", 0, [[0, 0], [0, 1], [1, 2], [2, 3]]),
        ("action", 1, [[0, 0], [0, 0], [0, 1], [1, 2]]),
        ("reward", 0, [[0, 0], [0, 5], [5, 6], [6, 6.5]]),
        ("reward", 1, [[0, 0], [0, 0], [0, 5], [5, 6]]),
    ],
)
def test_attention_gets_the_last_steps_oldest_first(role, delay, expected, tmp_path):
    """Uses a test policy that outputs its observation, followed by the history of recent steps."""
    saved = SimpleNamespace(connectors=ConnectorEffects(reward=[Clip(-6.5, 6.5)]))
    context = SimpleNamespace(saved=saved, action_space=Box.from_shape((3,)))
    width = 3 if role == "action" else 1
    window = previous_step.traced_action_and_reward_layers(context, {role: {"size": 2 * width, "delay": delay}})[role]
    network = [Branches([[], [*window, Select([0, width])]])]
    policy = Policy("RLlib", "PPO", Box.from_shape((1,)), Box.from_shape((3,)), [], network, [ContinuousHead([])])
    export = write_export(policy, OutputOptions(tmp_path / "model.onnx"), "test", "test", [])
    rows = {"obs": np.float32([[1], [2], [3], [4]]), "prev_reward": [0, 5, 6, 7], "episode_start": np.arange(4) == 0}
    np.testing.assert_array_equal(replay(export.path, rows)["action"][:, 1:], expected)


@pytest.mark.parametrize(
    ("weights", "algorithm_class", "expected"),
    [
        (["pi_encoder.0.weight"], PickledName("ray.rllib.algorithms.ppo.ppo", "PPO"), "PPO"),
        (["pi_encoder.0.weight", "qf_encoder.0.weight"], PickledName("ray.rllib.algorithms.ppo.ppo", "PPO"), "PPO"),
        (["pi_encoder.0.weight"], None, "actor-critic"),
        (["pi_encoder.0.weight", "qf_encoder.0.weight"], None, "SAC"),
    ],
)
def test_a_users_module_belongs_to_the_algorithm_that_trained_it(weights, algorithm_class, expected):
    module = PickledName("mine", "Module")
    saved = SavedPolicy(None, dict.fromkeys(weights), {}, module, algorithm_class=algorithm_class)
    assert identify_algorithm(saved)[0] == expected
