"""Tests what the Stable-Baselines3 reader asks for, refuses and reports. test_onnx_file.py checks the actions."""

import base64
import json
import pickle
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import sb2jvm
from cases import all_cases, case, refusal, run
from forgeries import call, instance, members, reference, with_attributes, zipped
from onnx_replay import assert_parity, replay
from sb2jvm.trainers.sb3.algorithms import algorithm_from_attributes

PPO, SAC, IMAGE = case("sb3/ppo-box"), case("sb3/sac-box"), case("sb3/ppo-image-hwc")
NORMALIZED, ATARI = case("sb3/ddpg-normalize"), case("sb3/dqn-image-frame-stack")
ACTIVATIONS = np.load(Path(__file__).with_name("sb3_activations.npz"))
ROWS = np.array([[0.1, 2, 3, 4, 5], [0.4, 1, 7, 2, 3], [0.2, 5, 4, 9, 8]], np.float32)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_altered_checkpoint(tmp_path):
    """Returns a function that writes a case's checkpoint, without its side files and with some attributes replaced."""

    def write(each, **attributes):
        pickled = {key: pickle.dumps(value) for key, value in attributes.items() if isinstance(value, np.ndarray)}
        (tmp_path / "model.zip").write_bytes(with_attributes(each.checkpoint, **{**attributes, **pickled}))
        return "model.zip"

    return write


def asks_for_statistics(checkpoint):
    """Returns whether the export asks for VecNormalize statistics once the optimiser's state is removed."""
    content = {name: data for name, data in members(checkpoint).items() if "optimizer" not in name}
    Path(checkpoint).write_bytes(zipped(content))
    return "--vec-normalize" in inspect_report(checkpoint)["missing"]


def pickled_box(shape, low, high):
    return instance("gymnasium.spaces.box.Box", low=np.full(shape, low), high=np.full(shape, high))


def kwargs_with_activation(pickled):
    """Returns the pickled `policy_kwargs` that hold this pickle as their activation."""
    return pickle.dumps({"activation_fn": 1234}, 3).replace(pickle.dumps(1234, 3)[2:-1], pickled[2:-1])


def inspect_report(*words):
    return json.loads(run("inspect", "--json", *words).stdout)


@pytest.mark.parametrize("each", [each for each in all_cases("parity") if each.name.startswith("sb3/")], ids=str)
def test_the_algorithm_is_named(each, monkeypatch):
    monkeypatch.chdir(each.folder)
    assert each.facts["algorithm"] in inspect_report(each.checkpoint, *each.options)["algorithm"].split()


def test_an_unpacked_zip_exports_with_its_statistics(tmp_path):
    copy = NORMALIZED.copied_to(tmp_path)
    with zipfile.ZipFile(copy.checkpoint) as archive:
        archive.extractall("model")
    assert_parity(copy, sb2jvm.export("model").path)


def test_a_zip_made_again_under_a_top_folder_exports(tmp_path):
    content = {f"my model/{name}": data for name, data in members(PPO.checkpoint).items()}
    clutter = {"my model/.DS_Store": b"\0", "__MACOSX/my model/._data": b"\0\5\x16\7"}
    (tmp_path / "Archive.zip").write_bytes(zipped({**content, **clutter}))
    assert_parity(PPO, sb2jvm.export("Archive.zip").path)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"policy_class": reference("mine.ActorCriticPolicy")}, "policy class mine.ActorCriticPolicy is your own"),
        ({"policy_kwargs": pickle.dumps({"features_extractor_class": np.poly1d})}, "extractor numpy.poly1d"),
        ({"policy_kwargs": pickle.dumps({"activation_fn": np.poly1d})}, "activation numpy.poly1d"),
        ({"policy_kwargs": kwargs_with_activation(reference("mine.ReLU"))}, "activation mine.ReLU"),
        (
            {"policy_kwargs": kwargs_with_activation(call("cloudpickle.cloudpickle._make_function"))},
            "saved with its code",
        ),
        (
            {"policy_kwargs": ACTIVATIONS["CELU with alpha/arguments"].tobytes().replace(b"alpha", b"gamma")},
            "arguments",
        ),
        ({"policy_kwargs": {"layer_norm": True}}, "argument layer_norm"),
    ],
)
def test_unknown_code_is_refused_by_name_although_the_tensors_fit(write_altered_checkpoint, attributes, words):
    message = refusal("export", write_altered_checkpoint(PPO, **attributes))
    assert words in message
    assert "--python" in message


@pytest.mark.parametrize("name", [key.removesuffix("/action") for key in ACTIVATIONS if key.endswith("/action")])
def test_each_activation_gives_the_trainers_actions(write_altered_checkpoint, name):
    """Compares the export with the actions that tests/recorders/sb3/record_activations.py recorded."""
    export = sb2jvm.export(write_altered_checkpoint(PPO, policy_kwargs=ACTIVATIONS[f"{name}/arguments"].tobytes())).path
    actions = replay(export, {"obs": ACTIVATIONS["obs"]})["action"]
    np.testing.assert_allclose(actions, ACTIVATIONS[f"{name}/action"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [pickle.dumps(defaultdict(list, ortho_init=False)), instance("easydict.EasyDict")],
    ids=["full", "empty"],
)
def test_the_policys_arguments_may_be_in_a_subclass_of_dict(write_altered_checkpoint, arguments):
    assert_parity(PPO, sb2jvm.export(write_altered_checkpoint(PPO, policy_kwargs=arguments)).path)


def test_arguments_that_are_in_no_dict_are_not_taken_to_be_empty(write_altered_checkpoint):
    arguments = instance("omegaconf.dictconfig.DictConfig", _content={"squash_output": True})
    assert "DictConfig" in refusal("export", write_altered_checkpoint(PPO, policy_kwargs=arguments))


def test_a_field_of_size_zero_takes_no_place(write_altered_checkpoint):
    """Checks an observation field of size zero, which the trainer can learn with although its `predict` fails."""
    space = instance("gymnasium.spaces.dict.Dict", spaces={"enemies": 1234, "own": 5678})
    for placeholder, size in ((1234, 0), (5678, 5)):
        space = space.replace(pickle.dumps(placeholder, 3)[2:-1], pickled_box(size, -np.inf, np.inf)[2:-1])
    assert_parity(PPO, sb2jvm.export(write_altered_checkpoint(PPO, observation_space=space)).path)


@pytest.mark.parametrize(
    "name",
    ["maskable-ppo-discrete", "recurrent-ppo-shared", "tqc-reward-normalize-only", "qrdqn-box", "td3-box", "ars-mlp"],
)
def test_the_algorithm_behind_a_users_policy_class_is_told_by_its_attributes(name):
    each = case(f"sb3/{name}")
    data = json.loads(members(each.checkpoint)["data"])
    assert algorithm_from_attributes(data, "mask" in each.rows, each.facts["recurrent"]).name == each.facts["algorithm"]


def test_ars_leaves_out_its_tanh_from_release_1_7_on():
    unsquashed = case("sb3/ars-mlp-unsquashed")
    Path("model.zip").write_bytes(zipped({**members(unsquashed.checkpoint), "_stable_baselines3_version": "1.7.0"}))
    assert_parity(unsquashed, sb2jvm.export("model.zip").path)


def test_pixels_lose_their_fractions():
    cnn = case("sb3/a2c-image-chw-unshared")
    cnn.assert_actions(replay(cnn.export("out.onnx"), {"obs": cnn.rows["obs"] + 0.9})["action"])


def test_her_from_before_its_replay_buffer_is_refused(write_altered_checkpoint):
    assert "HER model from before" in refusal("export", write_altered_checkpoint(SAC, model_class="SAC"))


def test_an_exploration_network_prevents_only_sampling(write_altered_checkpoint):
    gsde = case("sb3/ppo-gsde")
    checkpoint = write_altered_checkpoint(gsde, policy_kwargs={"sde_net_arch": []})
    assert "--sampling" in refusal("export", checkpoint, "--sampling")
    assert_parity(gsde, sb2jvm.export(checkpoint).path)


def test_a_start_is_dropped_and_noted():
    found = inspect_report(case("sb3/ppo-discrete-start").checkpoint)
    assert found["action"]["space"] == "Discrete(4)"
    assert any("Discrete(4, start=-1)" in note for note in found["notes"])


def test_all_missing_facts_are_named_at_once(write_altered_checkpoint):
    missing = inspect_report(write_altered_checkpoint(IMAGE, _last_original_obs=ROWS))["missing"]
    assert missing.keys() == {"--vec-normalize", "--image-layout"}
    assert "36x44x3" in missing["--image-layout"]


@pytest.mark.parametrize(
    ("original", "seen", "refused"),
    [
        (ROWS, ROWS[::-1], False),
        (ROWS, ROWS + 1, False),
        (ROWS, ROWS * 0, False),
        (ROWS[:2], (ROWS[:2] - 3) / 2, False),
        (ROWS, (ROWS - 3) / 2, True),
        (ROWS.astype(np.float64), ROWS + 1, False),
    ],
    ids=["unrelated", "a shared step", "a shared reset", "too few to tell", "rescaled", "a careless type"],
)
def test_an_off_policy_models_last_observations_may_show_lost_statistics(
    write_altered_checkpoint, original, seen, refused
):
    assert asks_for_statistics(write_altered_checkpoint(SAC, _last_original_obs=original, _last_obs=seen)) == refused


@pytest.mark.parametrize(("original", "refused"), [(ROWS, True), (ROWS * 2, False)])
def test_leaving_the_bounds_shows_statistics_unless_the_environment_does_so_too(
    write_altered_checkpoint, original, refused
):
    attributes = {"observation_space": pickled_box(5, 0.0, 10.0), "_last_original_obs": original, "_last_obs": -ROWS}
    assert asks_for_statistics(write_altered_checkpoint(SAC, **attributes)) == refused


def test_lost_statistics_can_be_declared_to_be_of_rewards(write_altered_checkpoint):
    assert_parity(
        PPO, sb2jvm.export(write_altered_checkpoint(PPO, _last_original_obs=ROWS), no_vec_normalize=True).path
    )


def test_stray_statistics_are_not_given_to_a_model_that_had_none(write_altered_checkpoint, tmp_path):
    (tmp_path / "vecnormalize.pkl").write_bytes((NORMALIZED.folder / "vecnormalize.pkl").read_bytes())
    assert_parity(PPO, sb2jvm.export(write_altered_checkpoint(PPO)).path)


def test_the_zoos_atari_wrapper_gives_the_layout(write_altered_checkpoint, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.yml").write_text(
        "env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]\nframe_stack: 4\n"
    )
    assert_parity(ATARI, sb2jvm.export(write_altered_checkpoint(ATARI)).path)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("ppo-box", ["--image-layout", "hwc"], "has no image"),
        ("ppo-dict-image-normalize-keys", ["--image-layout", "chw"], "images are HWC"),
        ("ppo-transpose-normalize-stack", ["--frame-stack", "2"], "--image-layout"),
        ("ppo-box", ["--frame-axis", "last"], "Add --frame-stack"),
        ("ppo-real-frames-first", ["--frame-stack", "3", "--frame-axis", "last"], "do not lie along their last"),
        ("ppo-matrix-frames-first", ["--frame-stack", "4"], "(20, 2), which is VecFrameStack's default"),
        ("ppo-dict-frame-axes", ["--frame-stack", "2", "--image-layout", "chw"], "frames of board"),
        ("sac-custom-attention", [], "AttentionExtractor"),
    ],
)
def test_options_that_cannot_hold_or_do_not_suffice_are_refused(name, options, words):
    assert words in refusal("export", case(f"sb3/{name}").checkpoint, *options)


def test_an_axis_that_the_options_leave_open_is_refused(write_altered_checkpoint):
    first = case("sb3/dqn-real-image-frames-first")
    assert "--frame-axis" in refusal("export", first.checkpoint, "--frame-stack", 2)
    assert_parity(first, sb2jvm.export(first.checkpoint, frame_stack=2, image_layout="chw").path)
    narrow = write_altered_checkpoint(PPO, observation_space=pickled_box((6, 9, 4), np.uint8(0), np.uint8(255)))
    assert "transposed from 9x4x6" in refusal("export", narrow, "--image-layout", "hwc")


def test_a_saturated_action_is_at_its_lower_bound_however_far_the_upper_one_is():
    lopsided = case("sb3/td3-lopsided-bounds")
    actions = replay(lopsided.export("out.onnx"), {"obs": lopsided.rows["obs"] * 1000})["action"]
    np.testing.assert_allclose(actions.min(0), [0.001, 0.1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("ppo-box", "observation_space"), ("dqn-box", "action_space"), ("ppo-multidiscrete", "action_space")],
)
def test_a_subclass_of_a_space_counts_as_its_base(write_altered_checkpoint, name, attribute):
    each = case(f"sb3/{name}")
    saved = base64.b64decode(json.loads(members(each.checkpoint)["data"])[attribute][":serialized:"])
    renamed = saved.replace(b"gymnasium.spaces.", b"simulator.spaces.")
    assert (
        run("export", write_altered_checkpoint(each, **{attribute: renamed}), "-o", "out.onnx", *each.options).exit_code
        == 0
    )
    assert_parity(each, "out.onnx")


@pytest.mark.parametrize("options", [{"frame_stack": 0}, {"image_layout": "HWC"}, {"format": "pb"}], ids=str)
def test_the_python_api_checks_its_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sb2jvm.export(IMAGE.checkpoint, **options)


def test_the_python_api_takes_only_paths_and_models():
    with pytest.raises(TypeError, match="not dict"):
        sb2jvm.export({})
    statistics = str(NORMALIZED.folder / "vecnormalize.pkl")
    assert_parity(NORMALIZED, sb2jvm.export(str(NORMALIZED.checkpoint), "out.onnx", vec_normalize=statistics).path)
