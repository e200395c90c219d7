"""Checks sb2jvm's tables of RLlib's activations, defaults and release differences against Ray itself.

rllib_tables.json is what Ray 2.9.3 gave; tests/recorders/rllib/record_tables.py wrote it.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from onnx_replay import replay
from sb2jvm.errors import Refusal
from sb2jvm.exporting import write_export
from sb2jvm.options import OutputOptions
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.policy.spaces import Box
from sb2jvm.trainers.rllib import models, releases
from sb2jvm.trainers.rllib.filters import filter_steps
from sb2jvm.trainers.rllib.releases import BehaviorByRayRelease, RayReleaseRange
from sb2jvm.trainers.rllib.saved_policy import FilterStatistics

RAY = json.loads(Path(__file__).with_name("rllib_tables.json").read_text())

# This table gives Ray's behaviour just before and after each change. None means that sb2jvm must refuse.
SOURCE = {
    "NORMALIZES_ACTIONS_BY_DEFAULT": {"1.4.1": False, "1.5.0": True},
    "CLIPS_ACTIONS_BY_DEFAULT": {"1.4.1": True, "1.5.0": False},
    "RESCALES_ACTIONS_IN_WRAPPER": {"1.4.1": True, "1.5.0": False},
    "SKIPS_RESCALING_UNBOUNDED_ACTIONS": {"1.10.0": None, "1.11.0": True},
    "SORTS_DICT_ACTION_KEYS": {"1.11.1": None, "1.12.0": True},
    "DDPG_ALWAYS_SQUASHES": {"0.8.5": True, "0.8.6": False},
    "SAC_MIN_LOG_STD": {"1.3.0": -20, "1.4.0": -5},
    "SAC_INHERITS_MODEL_CONFIG": {"2.3.1": False, "2.4.0": True},
    "RL_MODULE_SAC_SKIPS_TANH": {"2.61.0": True, "2.62.0": None},
    "TORCH_SUPPORTS_DISTRIBUTIONAL_DQN": {"1.4.1": None, "1.5.0": True},
    "RL_MODULE_HAS_DISTRIBUTIONAL_DQN": {"2.38.0": False, "2.43.0": True},
    "ONE_HOT_MULTI_DISCRETE": {"1.1.0": False, "1.2.0": True},
    "FLATTENS_TO_FLOAT32": {"1.1.0": False, "1.2.0": True},
    "ATARI_RAM_SHIFT_UNDERFLOWS_UINT8": {"1.2.0": True, "1.3.0": False},
    "FILTER_EPSILON": {"1.9.2": 1e-8, "1.10.0": 1e-6},
    "FILTER_KEEPS_DTYPE": {"1.9.2": False, "1.10.0": True},
    "TF_INPUT_KEEPS_DTYPE": {"1.0.1": False, "1.1.0": True},
    "COMPLEX_INPUT_NET_FOR_TUPLES": {"1.2.0": False, "1.3.0": True},
    "COMPLEX_INPUT_NET_FOR_DICTS": {"1.6.0": False, "1.7.0": True},
    "COMPLEX_INPUT_NET_FOR_NESTED_IMAGES": {"1.13.0": False, "2.0.0": True},
    "COMPLEX_INPUT_NET_HAS_SUBMODELS": {"1.9.2": False, "1.10.0": True},
    "TORCH_SAVES_COMPLEX_INPUT_SUBMODELS": {"1.9.2": True, "1.10.0": None, "2.0.1": None, "2.1.0": True},
    "PREF_NONE_DISABLES_PREPROCESSOR": {"1.6.0": False, "1.7.0": True, "1.7.1": True, "1.8.0": False},
    "PG_SKIPS_PREPROCESSOR": {"1.9.2": False, "1.10.0": True},
    "TORCH_OBEYS_CONV_ACTIVATION": {"0.8.4": None, "0.8.5": True},
    "LSTM_HAS_HARD_SIGMOID_GATES": {"0.8.6": True, "0.8.7": False},
    "OBEYS_USE_LSTM_SETTING": {"0.8.4": True, "0.8.5": False, "0.8.6": True},
    "LSTM_READS_PREVIOUS_ACTION_AND_REWARD": {
        "0.8.5": True,
        "0.8.6": False,
        "0.8.7": True,
        "1.13.0": True,
        "2.0.0": False,
    },
    "ONE_HOT_PREVIOUS_ACTION": {"1.0.1": False, "1.1.0": True},
    "ONE_HOT_PREVIOUS_NESTED_ACTION": {"1.10.0": False, "1.11.0": True},
    "CONNECTORS_FEED_BACK_RAW_ACTION": {"2.1.0": None, "2.2.0": True},
    "RL_MODULE_HEAD_ACTIVATION_KEY": {
        "2.5.1": None,
        "2.6.0": "post_fcnet_activation",
        "2.37.0": "post_fcnet_activation",
        "2.38.0": "head_fcnet_activation",
    },
}


def run_layers(layers, inputs, folder):
    space = Box.from_shape((len(inputs),))
    policy = Policy("RLlib", "PPO", space, space, [], layers, [ContinuousHead([])])
    export = write_export(policy, OutputOptions(folder / "model.onnx"), "test", "test", [])
    return replay(export.path, {"obs": np.array([inputs])})["action"][0]


@pytest.mark.parametrize("name", RAY["activations"])
def test_an_activation_is_rays(name, tmp_path):
    actual = run_layers(models.activation_layers(name.split()[1]), RAY["inputs"], tmp_path)
    np.testing.assert_allclose(actual, RAY["activations"][name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("demean", "destd", "clip", "expected"),
    [
        (True, True, None, [2, -3]),
        (False, True, None, [2.5, -2]),
        (True, False, None, [4, -9]),
        (True, True, 2.5, [2, -2.5]),
    ],
)
def test_each_flag_of_a_filter_counts(demean, destd, clip, expected, tmp_path):
    """MeanStdFilter.__call__, with means of 1 and 3, and deviations of 2 and 3."""
    saved = FilterStatistics(5, np.array([1.0, 3.0]), np.array([16.0, 36.0]), demean, destd, clip, "a test")
    steps = filter_steps(saved, RayReleaseRange((2, 9), (2, 10)))
    np.testing.assert_allclose(run_layers(steps, [5, -6], tmp_path), expected, rtol=1e-4)


@pytest.mark.parametrize("size", RAY["conv_filters"])
def test_the_default_convolutions_are_rays(size):
    def in_pairs(plan):
        return [np.broadcast_to(value, 2).tolist() for layer in plan for value in layer]

    plan = models.conv_specs({}, (*map(int, size.split()), 3))
    assert in_pairs(plan) == in_pairs(layer[1:] for layer in RAY["conv_filters"][size])


def test_the_default_settings_are_rays():
    assert {key: models.setting_or_default({}, key) for key in RAY["model"]} == RAY["model"]


@pytest.mark.parametrize("name", [None, "linear"])
def test_no_activation_is_no_layer(name):
    assert models.activation_layers(name) == []


@pytest.mark.parametrize(
    ("nightly", "trait", "value"),
    [("0.9.0.dev0", "ONE_HOT_PREVIOUS_ACTION", False), ("1.1.0.dev0", "ONE_HOT_MULTI_DISCRETE", False)],
)
def test_an_early_nightly_build_lies_before_the_next_release(nightly, trait, value):
    assert RayReleaseRange.from_version(nightly, releases.OLDEST_RELEASE, (1, 5))[getattr(releases, trait)] is value


def test_the_last_possible_release_is_the_one_before_the_end():
    assert [
        RayReleaseRange(releases.OLDEST_RELEASE, end).behavior_in_newest_release(releases.SAC_MIN_LOG_STD)
        for end in ((1, 4), (1, 5))
    ] == [-20, -5]


def test_every_activation_and_trait_is_compared():
    assert {name.split()[1].lower() for name in RAY["activations"]} == set(models._ACTIVATIONS)
    assert set(SOURCE) == {name for name, value in vars(releases).items() if isinstance(value, BehaviorByRayRelease)}


@pytest.mark.parametrize("name", SOURCE)
def test_a_trait_changes_in_the_release_that_changed_it(name):
    def value_in(version):
        try:
            return RayReleaseRange.from_version(version, releases.OLDEST_RELEASE, (99,))[getattr(releases, name)]
        except Refusal:
            return None

    expected = {"0.8.0": next(iter(SOURCE[name].values())), **SOURCE[name]}
    assert {version: value_in(version) for version in expected} == expected
