"""Tests how RLlib's settings and releases, and the user's options, affect an export. test_onnx_file.py has parity."""

import pickle

import numpy as np
import pytest

from cases import run
from onnx_replay import replay
from rllib_files import Trial
from sb2jvm.errors import Refusal
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.releases import RayReleaseRange
from sb2jvm.trainers.rllib.tf_models import TfLayerReader


@pytest.fixture
def trial(tmp_path):
    return lambda name: Trial(f"rllib/{name}", tmp_path)


def test_one_refusal_names_every_missing_fact(trial):
    message = trial("ray086-a2c-bare-relu").refuses()
    assert all(f"{option}:" in message for option in ("--observation-space", "--action-space", "--activation"))


@pytest.mark.parametrize(
    ("name", "observations", "actions", "cause"),
    [
        ("ray086-dqn-plain", "Box(-2,2,(6,))", "Discrete(5)", "takes 5 numbers, but gets 6"),
        ("ray086-dqn-plain", "Box(-2,2,(5,))", "Discrete(4)", "gives 5 numbers"),
        ("ray10-dqn-tf", "Box(-2,2,(5,))", "Box(-1,1,(2,))", "DQN policy, which cannot act in Box"),
        ("ray086-td3", "Box(-2,2,(5,))", "Discrete(2)", "TD3 policy, which cannot act in Discrete"),
        ("ray10-td3-torch", "Box(-2,2,(5,))", "Box(-1,1,(2,))", "contradicts the weights"),
        ("ray10-ppo-tf2", "Box(-2,2,(5,))", "Discrete(4)", "free_log_std"),
        ("ray080-ppo-lstm-filter", "Box(-2,2,(4,))", "Discrete(4)", "The filter has 5 inputs"),
        ("ray080-ppo-default", "Box(5,)", "Box(2,)", "needs its bounds"),
        ("ray080-ppo-default", "Dict(b=Box(2,),a=Box(3,))", "Box(-1,1,(2,))", "not sorted"),
        ("ray080-ppo-default", "Box(5,)", "Box(0,3,(2,),int64)", "whole numbers"),
        ("ray080-pg-discrete-obs", "Discrete(9,start=1)", "Discrete(3)", "start other than 0"),
        ("ray086-ppo-conv", "Box(0,255,(210,160,3))", "Discrete(4)", "Atari"),
        ("ray18-dqn-dueling", "Box(-2,2,(6,))", "Discrete(4)", "the checkpoint's is Box(-2, 2, (5,))"),
        ("ray18-ddpg", "Box(5,)", "Box(-1,1,(2,))", "the checkpoint's is Box([-1, 0], [2, 3]"),
    ],
)
def test_stated_spaces_that_cannot_be_right_are_refused(trial, name, observations, actions, cause):
    assert cause in trial(name).refuses("--observation-space", observations, "--action-space", actions)


@pytest.mark.parametrize(
    ("name", "saved"),
    [("ray18-impala-multidiscrete", "relu"), ("ray29-sac-policy-folder", "relu"), ("module-dqn-dueling", "tanh")],
)
def test_a_stated_activation_must_agree_with_the_saved_one(trial, name, saved):
    files = trial(name)
    assert f"activation is {saved}, not elu" in files.refuses("--activation", "elu")
    files.exports("--activation", saved)


def test_a_learnt_swish_contradicts_another_stated_activation(trial):
    files = trial("ray18-ppo-unsquash-swish")
    files.remove("params.json", "params.pkl")
    assert "_beta" in files.refuses("--activation", "tanh")


def test_spaces_may_be_stated_as_gym_prints_them(trial):
    files = trial("ray086-ppo-filter-free-log-std")
    files.exports("--observation-space", files.case.facts["observation_space"], *files.case.options[2:])


def test_unsorted_keys_of_one_shape_need_their_order_stated(trial):
    files = trial("ray22-ppo-unsorted-keys")
    assert "sorted keys if the environment returns a plain dict" in files.refuses()
    files.exports(*files.case.options)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": {"use_attention": True}}, "use_attention"),
        ({"model": {"custom_preprocessor": "mine"}}, "custom_preprocessor mine"),
        ({"model": {"custom_action_dist": "beta"}}, "custom_action_dist beta"),
        ({"model": {"custom_model": "mine"}}, "custom model mine"),
        ({"model": {"num_framestacks": 4}}, "num_framestacks"),
        ({"model": {"use_lstm": True}}, "use_lstm with DQN"),
        ({"exploration_config": {"type": "<class 'mine.Masked'>"}}, "exploration <class 'mine.Masked'>"),
        ({"model": {"fcnet_activation": "<function mine at 0x1>"}}, "activation '<function mine"),
        ({"model": {"fcnet_hiddens": [64, 64]}}, "belong to this checkpoint"),
        ({"noisy": True}, "noisy"),
        ({"exploration_config": {"type": "ParameterNoise"}}, "ParameterNoise"),
        ({"use_state_preprocessor": True}, "use_state_preprocessor"),
        ({"_use_beta_distribution": True}, "_use_beta_distribution"),
        ({"observation_fn": "<function central>"}, "observation_fn"),
        ({"multiagent": {"observation_fn": "<function central>"}}, "observation_fn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_setting_that_is_not_understood_is_named(trial, settings, words):
    files = trial("ray18-dqn-dueling")
    files.configure(**settings)
    assert words in files.refuses()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": "BreakoutNoFrameskip-v4", "model": {"dim": 11}}, "Atari preprocessing"),
        ({"is_atari": True, "model": {"dim": 11}}, "Atari preprocessing"),
        ({"model": {"conv_filters": None}}, "Only conv_filters gives the strides"),
        ({"model": {"conv_filters": [[4, 5, 2], [6, 3, 2], [12, 3, 1]]}}, "not those of conv_filters"),
        ({"model": {"conv_filters": [[4, 4, 5], [6, 3, 1], [12, 3, 1]]}}, "stride beyond the kernel"),
    ],
)
def test_image_settings_that_are_refused(trial, settings, words):
    files = trial("ray18-a3c-image")
    files.configure(**settings)
    assert words in files.refuses()


@pytest.mark.parametrize(
    ("name", "pattern", "stock", "other"),
    [
        ("ray18-impala-multidiscrete", "checkpoint-0", "_value_branch", "_extra_branch"),
        ("ray29-appo-tf-multi-agent", "blue/policy_state.pkl", "value_out", "embedding"),
        ("module-dqn-dueling", "default_policy/module_state.pkl", "vf.net", "my.net"),
    ],
)
def test_unknown_weights_are_refused(trial, name, pattern, stock, other):
    files = trial(name)
    files.swap(pattern, stock, other)
    message = files.refuses(*files.case.options)
    assert other in message
    assert "--python" in message


@pytest.mark.parametrize(
    ("name", "pattern", "stock", "other"),
    [
        ("ray29-ppo-connector-filter", "policy_state.pkl", "StateBufferConnector", "MyStackingConnectors"),
        ("module-ppo-filter", "env_to_module_connector/class*", "NumpyToTensor", "FrameStacking"),
        ("ray18-ppo-unsquash-swish", "checkpoint-1", "MeanStdFilter", "MyOwnFilterer"),
        ("ray29-sac-policy-folder", "policy_state.pkl", "SACTorchPolicy", "CRRTorchPolicy"),
    ],
)
def test_unknown_connectors_filters_and_algorithms_are_named(trial, name, pattern, stock, other):
    files = trial(name)
    files.swap(pattern, stock, other)
    assert other.removesuffix("TorchPolicy") in files.refuses()


@pytest.mark.parametrize(
    ("name", "harmless"),
    [("ray113-ppo-subclass", "postprocess_trajectory"), ("ray113-pg-template", "extra_learn_fetches_fn")],
)
def test_a_policy_class_that_takes_part_in_acting_is_custom(trial, name, harmless):
    files = trial(name)
    files.swap("checkpoint-1", harmless, "action_distribution_fn")
    message = files.refuses(*files.case.options)
    assert "has its own action_distribution_fn" in message
    assert "--python" in message


def test_a_policy_class_saved_by_name_needs_the_users_word(trial):
    files = trial("ray113-ppo-torch-conv-dense")
    files.swap("checkpoint-1", "ray.rllib.agents.ppo", "my_project.rl.things")
    message = files.refuses()
    assert all(words in message for words in ("policy class my_project", "--activation", "--python"))
    assert "Takes it to act as the stock one" in files.exports("--activation", "relu")


def test_a_class_that_params_json_names_is_the_users_too(trial):
    files = trial("ray086-ppo-multi-agent")
    files.configure(multiagent={"policies": {"truck": ["<class 'mine.Greedy'>", "", "", {}]}})
    spaces = ("--observation-space", "Box(5,)", "--action-space", "MultiDiscrete([2 3])")
    assert "mine.Greedy" in files.refuses("--policy", "truck", *spaces)


@pytest.mark.parametrize(("attribute", "asks"), [("dist_class", True), ("step_count", False)])
def test_a_constructor_counts_only_where_it_may_choose_the_distribution(trial, attribute, asks):
    files = trial("ray29-policy-init-sets-dist-class")
    state = files.find("policy_state.pkl")
    state.write_bytes(state.read_bytes().replace(b"dist_class", attribute.encode()))
    result = run("export", files.checkpoint, "-o", files.out)
    assert ("__init__ of the policy class InitPolicy" in result.output, files.out.exists()) == (asks, not asks)


def test_rays_other_example_modules_are_not_taken_for_stock_ones(trial):
    files = trial("ray261-example-action-masking")
    files.swap("default_policy/class*", "ActionMaskingTorch", "AutoregressiveTanh")
    assert "--python" in files.refuses()


def test_one_refusal_names_all_that_a_custom_model_without_params_needs(trial):
    message = trial("ray110-custom-model-no-params").refuses()
    assert all(f"{option}:" in message for option in ("--activation", "--python", "--code"))


def test_an_environment_that_is_only_named_like_atari_exports(trial):
    files = trial("ray18-a3c-image")
    files.configure(env="Warehouse-v4")
    files.exports()


def test_a_numpy_bool_that_params_json_holds_as_text_keeps_its_value(trial):
    files = trial("ray18-ppo-tuples-clip")
    files.configure(normalize_actions="False", clip_actions="True", model={"use_attention": "False"})
    files.exports()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ray18-ppo-unsquash-swish", {"observation_filter": "NoFilter"}),
        ("ray18-ppo-tuples-clip", {"observation_filter": "MeanStdFilter"}),
        ("ray18-ppo-tuples-clip", {"model": {"use_lstm": True}}),
        ("ray18-ppo-lstm-prev", {"model": {"use_lstm": False}}),
    ],
)
def test_another_trials_settings_are_refused(trial, name, settings):
    files = trial(name)
    files.configure(**settings)
    assert "belong to this checkpoint" in files.refuses()


def test_a_policys_own_settings_count_without_the_params_files(trial):
    files = trial("ray113-ppo-own-settings")
    assert "activation is relu, not tanh" in files.refuses("--policy", "blue", "--activation", "tanh")


def test_a_policys_own_settings_override_the_trainers(trial):
    files = trial("ray086-ppo-multi-agent")
    own = [None, "Box(5,)", "MultiDiscrete([2 3])", {"model": {"fcnet_activation": "tanh"}}]
    files.configure(model={"fcnet_activation": "relu"}, multiagent={"policies": {"truck": own}})
    spaces = ("--observation-space", "Box(5,)", "--action-space", "MultiDiscrete([2 3])")
    files.exports("--policy", "truck", *spaces)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ray086-sac", "Clips the action before rescaling it"),
        ("ray18-ddpg", "Rescales the action twice"),
        ("module-sac", "Leaves tanh out"),
        ("ray086-pg-128-inputs", "Atari RAM"),
    ],
)
def test_the_summary_names_a_trainers_bug_that_is_kept(trial, name, words):
    files = trial(name)
    assert words in files.exports(*files.case.options)


def test_the_new_sac_squashes_only_its_samples(trial):
    files = trial("module-sac")
    assert run("export", files.checkpoint, "-o", files.out, "--sampling").exit_code == 0
    rows = files.case.rows
    noise = np.random.default_rng(0).standard_normal(rows["mean"].shape)
    actions = replay(files.out, {**rows, "noise": noise})["action"]
    np.testing.assert_allclose(actions, [0.5, 1.5] + 1.5 * np.tanh(rows["mean"] + rows["std"] * noise), atol=1e-4)


@pytest.mark.parametrize(
    ("release", "words"),
    [
        ("0.9.0.dev0", "differ on the gates of an LSTM"),
        ("0.8.7", "TensorFlow 2.1 or older"),
        ("0.7.6", "from 0.8.0 on"),
        ("1.13.0", "saves another layout"),
    ],
)
def test_a_release_that_leaves_the_action_open_is_refused(trial, release, words):
    files = trial("ray086-ppo-lstm-ignored-flag")
    files.set_release(release)
    assert words in files.refuses(*files.case.options)


def test_an_early_nightly_build_lies_before_ray_1_2(trial):
    files = trial("ray086-ppo-filter-free-log-std")
    files.set_release("0.9.0.dev0")
    files.exports(*files.case.options)
    files.out.unlink()
    files.set_release("2.0.0.dev0")
    assert "MultiDiscrete observation" in files.refuses(*files.case.options)


@pytest.mark.parametrize(("release", "rounded"), [("1.0.1", False), ("1.2.0", True)])
def test_tensorflow_rounds_filtered_whole_numbers_off_from_ray_1_1(trial, release, rounded):
    files = trial("ray10-ppo-tf-filter")
    files.set_release(release)
    spaces = ("--observation-space", "Box(0,400,(7,),int32)", *files.case.options[2:])
    result = run("export", files.checkpoint, "-o", files.out, *spaces)
    assert (result.exit_code != 0, "rounds its result off" in result.output) == (rounded, rounded)


def test_a_module_clips_its_log_deviation(trial):
    files = trial("module-ppo-filter")
    state = files.find("default_policy/module_state.pkl")
    weights = pickle.loads(state.read_bytes())
    weights["pi.log_std_clip_param_const"] = np.float32([0.01])
    state.write_bytes(pickle.dumps(weights))
    rows = files.case.rows
    deviations = replay(files.case.export(files.out, "--sampling"), rows)["std"]
    assert np.abs(np.log(rows["std"])).max() > 0.02
    np.testing.assert_allclose(deviations, np.exp(np.log(rows["std"]).clip(-0.01, 0.01)), rtol=1e-4)


def test_ddpg_does_not_squash_an_unbounded_action(trial):
    files = trial("ray086-td3")
    spaces = ("--observation-space", "Box(5,)", "--action-space", "Box(-inf,inf,(2,))")
    assert run("export", files.checkpoint, "-o", files.out, *spaces).exit_code == 0
    unsquashed = replay(files.out, files.case.rows)["action"]
    # DDPGTFModel squashes a bounded action like this.
    files.case.assert_actions([-1, 0] + 3 / (1 + np.exp(-2 * unsquashed)))


def test_atari_ram_wraps_around_in_bytes_before_ray_1_3(trial):
    files = trial("ray086-pg-128-inputs")
    ram = files.case.rows["obs"].astype(np.uint8)
    expected = replay(files.case.export(files.out, "--sampling"), {"obs": (ram - np.uint8(128)) + 128.0})["probs"]
    spaces = ("--observation-space", "Box(0,255,(128,),uint8)", *files.case.options[2:])
    assert run("export", files.checkpoint, "-o", files.out, "--sampling", *spaces).exit_code == 0
    np.testing.assert_allclose(replay(files.out, {"obs": ram})["probs"], expected, rtol=1e-4, atol=1e-5)


def test_only_ray_1_7_drops_the_preprocessor_for_a_preference_of_none(trial):
    files = trial("ray18-ppo-tuples-clip")
    files.configure(preprocessor_pref=None)
    files.exports()
    files.out.unlink()
    files.set_release("1.7.0")
    files.refuses()  # Ray 1.7 would have built a ComplexInputNetwork, whose weights this checkpoint lacks.


def test_ray_0_8_5_ignores_use_lstm(trial):
    files = trial("ray086-ppo-conv")
    files.configure(model={"use_lstm": True})
    files.set_release("0.8.5")
    files.exports(*files.case.options)


def test_an_optimisers_variables_are_no_unknown_weights():
    weights = dict.fromkeys(["car/policy/dense/kernel/Adam_1", "car/embedding/kernel"], np.ones((2, 2)))
    assert TfLayerReader(
        weights, RayReleaseRange.from_version("0.8.4", (0, 8), (1, 5)), True
    ).unused_weight_names() == ["embedding/kernel"]


def test_a_trait_is_known_where_all_possible_releases_agree():
    assert RayReleaseRange.from_version("1.9.2", (1, 6), (2, 0))[releases.FILTER_EPSILON] == 1e-8
    assert RayReleaseRange.from_version("1.10.0rc0", (1, 6), (2, 0))[releases.FILTER_EPSILON] == 1e-6
    assert RayReleaseRange((1, 6), (1, 10))[releases.FILTER_EPSILON] == 1e-8
    with pytest.raises(Refusal, match="epsilon"):
        RayReleaseRange((1, 6), (2, 0))[releases.FILTER_EPSILON]
