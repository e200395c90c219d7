"""Tests the behaviour of the Stable-Baselines 2 reader that the recorded cases' action checks do not cover."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cases import all_cases, case, refusal, run
from forgeries import members, reference, with_attributes, zipped
from onnx_replay import assert_parity, replay
from sb2jvm.exporting import write_export
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import OutputOptions
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import Box
from sb2jvm.trainers.sb2.actions import head_for_traced_action
from sb2jvm.trainers.sb2.algorithms import identify_algorithm
from sb2jvm.trainers.sb2.checkpoint import load_checkpoint
from sb2jvm.trainers.sb2.context import read_model_spaces

PLAIN = case("sb2/ppo2-zip-named-pkl")
ACTIVATIONS = np.load(Path(__file__).with_name("sb2_activations.npz"))
BY_NAME = reference("utils.CustomPolicy")


def with_policy_saved_by_name(name, folder):
    """Returns a copy of a test case whose policy class is saved by name alone, with no arguments."""
    copy = case(f"sb2/{name}").copied_to(folder)
    if zipfile.is_zipfile(copy.checkpoint):
        copy.checkpoint.write_bytes(with_attributes(copy.checkpoint, policy=BY_NAME, policy_kwargs={}))
    else:
        content = copy.checkpoint.read_bytes()
        for old, new in ((b"stable_baselines.", b"the_users_module."), (b"policy_kwargs", b"unused_kwargs")):
            content = content.replace(old, new)
        copy.checkpoint.write_bytes(content)
    return copy


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("ppo2-zip-named-pkl", "tanh"),
        ("ppo2-shared-relu-box", "relu"),
        ("ppo2-lstm-net-arch", "relu"),
        ("ppo2-lstm-4envs", "tanh"),
        ("ppo2-cnn-lstm", "tanh"),
        ("ppo2-list-cnn", "tanh"),
        ("a2c-list-lnlstm", "tanh"),
        ("dqn-list-layer-norm", "relu"),
        ("dqn-cnn", "relu"),
        ("sac-cnn", "relu"),
        ("td3-box", "leaky_relu"),
        ("ddpg-normalized-layer-norm", "relu"),
    ],
)
def test_a_class_saved_by_name_needs_its_activation(name, activation, tmp_path):
    copy = with_policy_saved_by_name(name, tmp_path)
    message = refusal("export", copy.checkpoint)
    assert "--activation" in message
    assert "--python" in message
    assert_parity(copy, copy.export(tmp_path / "out.onnx", "--activation", activation))


@pytest.mark.parametrize("name", [key.removesuffix("/action") for key in ACTIVATIONS if key.endswith("/action")])
def test_each_activation_gives_the_trainers_actions(name, tmp_path):
    """Compares the export with the actions that tests/recorders/sb2/record_activations.py recorded."""
    copy = case("sb2/ppo2-shared-relu-box").copied_to(tmp_path)
    arguments = ACTIVATIONS[f"{name}/arguments"].tobytes()
    copy.checkpoint.write_bytes(with_attributes(copy.checkpoint, policy_kwargs=arguments))
    actions = replay(copy.export(tmp_path / "out.onnx"), {"obs": ACTIVATIONS["obs"]})["action"]
    np.testing.assert_allclose(actions, ACTIVATIONS[f"{name}/action"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"), [(b"alpha", b"slope"), (b"leaky_relu", b"own_stairs"), (b"partial", b"wrapped")]
)
def test_only_the_slope_of_leaky_relu_is_read_from_a_partial(old, new, tmp_path):
    arguments = ACTIVATIONS["leaky_relu with a slope/arguments"].tobytes().replace(old, new)
    checkpoint = with_attributes(case("sb2/ppo2-shared-relu-box").checkpoint, policy_kwargs=arguments)
    (tmp_path / "model").write_bytes(checkpoint)
    assert "The activation is functools." in refusal("export", tmp_path / "model")


def test_an_activation_serves_a_constructor_that_branches_if_the_code_names_it(tmp_path):
    branching = case("sb2/ppo2-subclass-branching")
    assert "names elu and relu, not tanh" in refusal("export", branching.checkpoint, "--activation", "tanh")
    chosen = "relu" if branching.facts["action_space"].startswith("Box") else "elu"
    assert_parity(branching, branching.export(tmp_path / "out.onnx", "--activation", chosen))


def test_a_traced_actors_result_is_clipped_and_rescaled_as_ddpg_does(tmp_path):
    """Compares the export with the actions that tests/recorders/sb2/record_unsquashed.py recorded."""
    rows = dict(np.load(Path(__file__).with_name("sb2_unsquashed.npz")))
    checkpoint = load_checkpoint(InputPath(case("sb2/ddpg-clipped-obs").checkpoint))
    actions = read_model_spaces(checkpoint)[1]
    head = head_for_traced_action(identify_algorithm(checkpoint.data), actions)
    policy = Policy("Stable-Baselines 2", "DDPG", Box.from_shape(actions.shape), actions, [], [], [head])
    export = write_export(policy, OutputOptions(tmp_path / "out.onnx"), "actor", "actor", []).path
    np.testing.assert_allclose(replay(export, {"obs": rows["obs"]})["action"], rows["action"], rtol=1e-4, atol=1e-5)


def test_pixels_lose_their_fractions(tmp_path):
    cnn = case("sb2/sac-cnn")
    cnn.assert_actions(replay(cnn.export(tmp_path / "out.onnx"), {"obs": cnn.rows["obs"] + 0.9})["action"])


def test_nameless_weights_that_fit_several_networks_are_refused(tmp_path):
    copy = with_policy_saved_by_name("ppo2-list-net-arch", tmp_path)
    assert "several stock networks" in refusal("export", copy.checkpoint, "--activation", "relu")


@pytest.mark.parametrize(
    "custom", [each for each in all_cases("needs-framework") if each.name.startswith("sb2/ppo2-custom")], ids=str
)
def test_an_activation_does_not_vouch_for_code_that_is_visibly_custom(custom):
    assert "--python" in refusal("export", custom.checkpoint, "--activation", "tanh")


@pytest.mark.parametrize(
    ("attributes", "options", "words"),
    [
        ({}, ["--activation", "relu"], "activation is tanh, not relu"),
        ({}, ["--activation", "wave"], "Choose from"),
        ({}, ["--image-layout", "hwc"], "--image-layout has no meaning"),
        ({"policy": reference("stable_baselines.common.policies.ForkedMlpPolicy")}, [], "ForkedMlpPolicy"),
        ({"policy_kwargs": pickle.dumps({"act_fun": abs})}, [], "builtins.abs"),
        ({"policy_kwargs": {"data_format": "NCHW"}}, [], "data_format"),
        ({"policy_kwargs": {"layers": [64]}}, [], "not those of the stock policy"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(attributes, options, words, tmp_path):
    (tmp_path / "model").write_bytes(with_attributes(PLAIN.checkpoint, **attributes))
    assert words in refusal("export", tmp_path / "model", *options)


@pytest.mark.parametrize(
    ("name", "tensors"),
    [
        ("ppo2-zip-named-pkl", ["model.act_model.obs_ph", "model.act_model.deterministic_action"]),
        ("gail-box", ["GAIL", "model.policy_pi.obs_ph"]),
        ("dqn-dueling", ["model.step_model.q_values"]),
        ("sac-box", ["model.policy_tf.deterministic_policy"]),
        ("her-sac", ["HER with SAC", "model.model.policy_tf.obs_ph"]),
    ],
)
def test_the_summary_names_the_algorithms_tensors(name, tensors, tmp_path):
    summary = run("export", case(f"sb2/{name}").checkpoint, "-o", tmp_path / "out.onnx").stdout
    assert all(tensor in summary for tensor in tensors), summary


def test_an_unpacked_or_repacked_zip_exports(tmp_path):
    content = {f"top/{name}": data for name, data in members(PLAIN.checkpoint).items()}
    (tmp_path / "again.zip").write_bytes(zipped({**content, "__MACOSX/top/._data": b"\0"}))
    zipfile.ZipFile(PLAIN.checkpoint).extractall(tmp_path / "folder")
    for checkpoint in ("again.zip", "folder"):
        assert run("export", tmp_path / checkpoint, "-o", tmp_path / "out.onnx").exit_code == 0
        assert_parity(PLAIN, tmp_path / "out.onnx")


def test_a_policy_without_a_distribution_says_so():
    for name in ("dqn-dueling", "td3-box", "ddpg-clipped-obs"):
        assert "no distribution" in refusal("export", case(f"sb2/{name}").checkpoint, "--sampling")
