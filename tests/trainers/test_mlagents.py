"""Tests reading ML-Agents' checkpoints and run folders. The parity tests compare their actions."""

import json
import shutil

import numpy as np
import pytest

import sb2jvm
from cases import case, refusal, run
from forgeries import members, zipped
from onnx_replay import assert_parity, replay, session


def exported(tmp_path, *words):
    result = run("export", *words, "-o", tmp_path / "model.onnx")
    assert result.exit_code == 0, result.output
    return tmp_path / "model.onnx"


def assert_refused(tmp_path, *words):
    return refusal("export", *words, "-o", tmp_path / "model.onnx")


def rename_in_pickle(checkpoint, old, new):
    """Changes a name in the checkpoint's pickle to another of the same length."""
    content = {name: data.replace(old, new) for name, data in members(checkpoint).items()}
    checkpoint.write_bytes(zipped(content))


@pytest.fixture
def continuous(tmp_path):
    return case("mlagents/ppo-continuous").copied_to(tmp_path / "case")


@pytest.mark.parametrize("levels", [0, 1])
def test_a_folder_stands_for_its_checkpoint(continuous, levels, tmp_path):
    assert_parity(continuous, exported(tmp_path, continuous.checkpoint.parents[levels]))


def test_a_renamed_checkpoint_exports_alone(continuous, tmp_path):
    assert_parity(continuous, exported(tmp_path, continuous.checkpoint.rename(tmp_path / "best")))


def test_the_highest_step_stands_in_for_a_missing_checkpoint(continuous, tmp_path):
    folder = continuous.checkpoint.parent
    continuous.checkpoint.rename(folder / "Agent-10000.pt")
    shutil.copy(case("mlagents/sac-continuous").checkpoint, folder / "Agent-9000.pt")
    assert_parity(continuous, exported(tmp_path, folder))
    shutil.copy(folder / "Agent-9000.pt", folder / "best.pt")
    assert "several checkpoints" in assert_refused(tmp_path, folder)


def test_a_folder_with_one_checkpoint_or_the_latest_needs_no_choice(continuous, tmp_path):
    folder = continuous.checkpoint.parent
    best = continuous.checkpoint.rename(folder / "best.pt")
    assert_parity(continuous, exported(tmp_path, folder))
    best.rename(continuous.checkpoint)
    shutil.copy(case("mlagents/sac-continuous").checkpoint, folder / "Agent-9000.pt")
    assert_parity(continuous, exported(tmp_path, folder))


def test_a_files_name_shows_its_behaviour(continuous, tmp_path):
    moved = continuous.checkpoint.rename(tmp_path / "Agent-500.pt")
    assert_parity(continuous, exported(tmp_path, moved, "--policy", "Agent"))


def test_policy_picks_a_behaviour(continuous, tmp_path):
    other, folder = case("mlagents/poca-hybrid"), continuous.checkpoint.parents[1]
    shutil.copytree(other.checkpoint.parent, folder / "Goalie")
    assert "--policy: Agent, Goalie" in assert_refused(tmp_path, folder)
    assert "no behaviour named 'Striker'" in assert_refused(tmp_path, folder, "--policy", "Striker")
    assert "Leave --policy out" in assert_refused(tmp_path, continuous.checkpoint, "--policy", "Goalie")
    assert_parity(other, exported(tmp_path, folder, "--policy", "Goalie"))
    assert_parity(continuous, exported(tmp_path, continuous.checkpoint, "--policy", "Agent"))


def test_a_run_without_torch_checkpoints_is_refused(continuous, tmp_path):
    continuous.checkpoint.unlink()
    assert "no behaviour with a .pt" in assert_refused(tmp_path, continuous.checkpoint.parents[1])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Agent.nn", "Barracuda model (.nn)"), ("Agent/frozen_graph_def.pb", "frozen graph"), ("", "Barracuda's")],
)
def test_the_tensorflow_trainers_files_are_named(name, cause, tmp_path):
    path = case("mlagents/ppo-tensorflow-0.20-nn").checkpoint.parent / name
    if path.is_file():
        path = shutil.copy(path, tmp_path / "renamed")
    message = assert_refused(tmp_path, path)
    assert cause in message
    assert "TensorFlow trainer" in message


@pytest.mark.parametrize("shapes", ["5,0,3", "5,3"])
def test_an_empty_sensor_has_no_field_and_need_not_be_stated(shapes, tmp_path):
    empty = case("mlagents/ppo-empty-sensor")
    model = exported(tmp_path, empty.checkpoint, "--sensor-shapes", shapes)
    fields = json.loads(run("inspect", model, "--json").stdout)["observation"]["fields"]
    assert [(field["name"], field["offset"]) for field in fields] == [("obs_0", 0), ("obs_2", 5)]
    assert_parity(empty, model)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("ppo-memory", "PPO"), ("poca-hybrid", "POCA"), ("sac-hybrid", "SAC"), ("sac-continuous-0.20", "SAC")],
)
def test_the_checkpoint_tells_its_algorithm(name, algorithm):
    assert json.loads(run("inspect", case(f"mlagents/{name}").checkpoint, "--json").stdout)["algorithm"] == algorithm


@pytest.mark.parametrize(
    ("name", "observation", "action"),
    [
        ("ppo-continuous", "Box(-inf, inf, (6,))", "Box(-1, 1, (3,))"),
        ("sac-continuous", "Box(-inf, inf, (6,))", "Box(-inf, inf, (3,))"),
        ("ppo-discrete-branches", "Box(-inf, inf, (7,))", "MultiDiscrete([3, 2, 4])"),
        (
            "poca-hybrid",
            "Dict(obs_0=Box(-inf, inf, (4,)), obs_1=Box(-inf, inf, (3,)))",
            "Dict(continuous=Box(-1, 1, (2,)), discrete=Discrete(4))",
        ),
    ],
)
def test_the_spaces_have_the_sensors_and_the_actions_bounds(name, observation, action, tmp_path):
    keys = sb2jvm.export(case(f"mlagents/{name}").checkpoint, tmp_path / "model.onnx").metadata
    assert (keys["sb2jvm.observation.space"], keys["sb2jvm.action.space"]) == (observation, action)


def test_the_summary_gives_the_layout_of_a_checkpoints_images(tmp_path):
    visual = case("mlagents/ppo-visual")
    result = run("export", visual.checkpoint, *visual.options, "-o", tmp_path / "model.onnx")
    assert "ordered channels, height, width" in result.output
    assert "buffer sensor" not in result.output


def test_the_summary_names_the_files_and_the_rules(tmp_path):
    old = sb2jvm.export(case("mlagents/sac-continuous-0.27").checkpoint.parents[1], tmp_path / "old.onnx")
    assert [value for key, value in old.metadata.items() if "side_file" in key][-1] == "configuration.yaml"
    assert "tanh of the mean" in old.summary


def test_inspect_names_the_missing_shapes():
    report = json.loads(run("inspect", case("mlagents/ppo-visual").checkpoint, "--json").stdout)
    assert (report["algorithm"], list(report["missing"])) == ("PPO", ["--sensor-shapes"])


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("ppo-visual", "3x28,4", "not a list of sensors"),
        ("ppo-visual", "3x0x36,4", "not a list of sensors"),
        ("ppo-visual", "3x99999x99999,4", "the limit is"),
        ("ppo-visual", "3x28x36", "at least 2 sensor"),
        ("ppo-visual", "4,3x28x36", "gives 4 where the checkpoint has an image"),
        ("ppo-visual", "3x28x36,5", "gives 5 where the checkpoint has a vector of 4"),
        ("ppo-visual", "3x28x36,4,1", "do not fit"),
        ("ppo-visual", "3x84x84,4", "do not fit"),
        ("ppo-visual", "28x36x3,4", "takes 3 channels"),
        ("ppo-visual-0.22", "2x20x28,4", "do not fit"),
        ("ppo-continuous", "1x2x3", "it has 0 image"),
        ("ppo-continuous", "7", "do not fit"),
    ],
)
def test_shapes_that_contradict_the_weights_are_refused(name, shapes, message, tmp_path):
    assert message in assert_refused(tmp_path, case(f"mlagents/{name}").checkpoint, "--sensor-shapes", shapes)


def test_stated_shapes_divide_plain_vectors_into_fields(tmp_path):
    branches = case("mlagents/ppo-discrete-branches")
    model = exported(tmp_path, branches.checkpoint, "--sensor-shapes", "4, 3")
    fields = json.loads(run("inspect", model, "--json").stdout)["observation"]["fields"]
    assert [(field["name"], field["offset"]) for field in fields] == [("obs_0", 0), ("obs_1", 4)]
    assert_parity(branches, model)


@pytest.mark.parametrize(
    ("name", "shapes"), [("ppo-visual", ["--sensor-shapes", "28x36x3,4"]), ("ppo-visual-onnx", [])]
)
def test_images_can_be_fed_channels_last(name, shapes, tmp_path):
    visual = case(f"mlagents/{name}")
    rows = visual.rows
    rows["obs"][:, :-4] = rows["obs"][:, :-4].reshape(-1, 3, 28, 36).transpose(0, 2, 3, 1).reshape(-1, 3 * 28 * 36)
    model = exported(tmp_path, visual.checkpoint, "--image-layout", "hwc", *shapes)
    visual.assert_actions(replay(model, rows)["action"])


def test_a_layout_without_an_image_is_refused(continuous, tmp_path):
    assert "no visual sensor" in assert_refused(tmp_path, continuous.checkpoint, "--image-layout", "hwc")


@pytest.mark.parametrize(("name", "feature"), [("ppo-goal", "goal conditioning"), ("ppo-buffer-0.24", "buffer sensor")])
def test_what_only_the_onnx_file_gives_is_refused_by_name(name, feature, tmp_path):
    message = assert_refused(tmp_path, case(f"mlagents/{name}").checkpoint)
    assert feature in message
    assert ".onnx" in message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"lstm.lstm", b"gru_.cell", "network_body.gru_.cell.weight_ih_l0"),
        (b"_body_endoder", b"my_own_layers", "cannot place"),
        (b"Policy", b"Models", "no checkpoint"),
    ],
)
def test_other_weights_are_refused_by_name(old, new, message, tmp_path):
    checkpoint = case("mlagents/ppo-memory").copied_to(tmp_path / "case").checkpoint
    rename_in_pickle(checkpoint, old, new)
    assert message in assert_refused(tmp_path, checkpoint)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows_still_tells_the_release(encoding, tmp_path):
    old = case("mlagents/sac-continuous-0.27").copied_to(tmp_path / "case")
    configuration = old.checkpoint.parents[1] / "configuration.yaml"
    configuration.write_text(configuration.read_text(), encoding, newline="\r\n")
    assert_parity(old, exported(tmp_path, old.checkpoint))


def test_an_emptied_configuration_is_refused_where_it_decides(tmp_path):
    old = case("mlagents/sac-continuous-0.27").copied_to(tmp_path / "case")
    (old.checkpoint.parents[1] / "configuration.yaml").write_text("")
    assert "configuration.yaml lists no behaviours" in assert_refused(tmp_path, old.checkpoint)


def test_sac_outside_its_run_exports_only_if_the_release_shows(tmp_path):
    old, new = case("mlagents/sac-continuous-0.27"), case("mlagents/sac-continuous")
    moved = tmp_path / "moved.pt"
    moved.write_bytes(old.checkpoint.read_bytes())
    assert "configuration.yaml" in assert_refused(tmp_path, moved)
    moved.write_bytes(new.checkpoint.read_bytes())
    assert_parity(new, exported(tmp_path, moved))


@pytest.mark.parametrize("name", ["sac-hybrid", "sac-hybrid-onnx"])
def test_sac_squashes_its_samples_only(name, tmp_path):
    sac = case(f"mlagents/{name}")
    rows, noise = sac.rows, np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
    model = session(exported(tmp_path, sac.checkpoint, "--sampling"))
    actions = model.run(["action"], {"obs": rows["obs"], "mask": rows["mask"], "noise": noise})[0]
    np.testing.assert_allclose(actions[:, :2], np.tanh(rows["mean"] + rows["std"] * noise[:, :2]), atol=1e-5)
    assert np.abs(rows["action"][:, :2]).max() > 1
