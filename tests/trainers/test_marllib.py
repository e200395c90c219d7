"""Tests how MARLlib's files and settings affect an export. test_onnx_file.py compares the actions."""

import json

import numpy as np
import pytest

from onnx_replay import replay
from rllib_files import Trial


@pytest.fixture
def trial(tmp_path):
    return lambda name: Trial(f"marllib/{name}", tmp_path)


def test_the_summary_names_marllib_and_its_algorithm(trial):
    summary = trial("mappo-mlp-shared").exports()
    assert "MARLlib" in summary
    assert "MAPPO" in summary


def test_each_agents_policy_is_listed(trial):
    assert "--policy: policy_0, policy_1, policy_2." in trial("ippo-lstm-individual").refuses()


def test_params_json_may_lie_beside_the_checkpoint(trial):
    files = trial("mappo-gru-mask-state")
    files.remove("params.pkl")
    files.find("params.json").rename(files.checkpoint.with_name("params.json"))
    files.exports()


@pytest.mark.parametrize(
    ("name", "activation"), [("mappo-mlp-shared", "tanh"), ("qmix-gru-mask", "tanh"), ("maddpg-mlp", "relu")]
)
def test_a_lone_file_needs_only_its_activation(trial, tmp_path, name, activation):
    files = trial(name)
    moved = files.checkpoint.rename(tmp_path / "team.bin")
    assert "MARLlib policy's action" in files.refuses(path=moved)
    files.exports("--activation", activation, path=moved)


def test_a_lone_file_does_not_show_whether_its_mask_is_obeyed(trial, tmp_path):
    files = trial("vdppo-mlp-mask")
    assert "obeys action_mask" in files.refuses("--activation", "tanh", path=files.checkpoint.rename(tmp_path / "m"))


def test_the_mask_counts_only_with_mask_flag(trial):
    files = trial("vdppo-mlp-mask")
    rows = files.case.rows
    files.configure(model={"custom_model_config": {"model_arch_args": {}, "mask_flag": False}})
    actions = replay(files.case.export(files.out), rows)["action"].astype(int)
    assert not np.take_along_axis(rows["obs"], actions, axis=1).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"custom_model": "Gated_Model"}, "Gated_Model"),
        ({"algorithm": "mappo_attention"}, "mappo_attention"),
        ({"residual": True}, "argument residual"),
        ({"core_arch": "gru"}, "core_arch gru"),
        ({"encode_layer": "12-10-10"}, "layers of [12, 10, 10]"),
    ],
)
def test_settings_that_hint_at_changed_code_need_the_users_word(trial, change, words):
    files = trial("mappo-mlp-shared")
    model = json.loads(files.find("params.json").read_text())["model"]
    levels = [model, model["custom_model_config"]]
    owner = next((level for level in levels if change.keys() <= level.keys()), levels[1]["model_arch_args"])
    owner.update(change)
    files.configure(model=model)
    assert words in files.refuses()
    files.exports("--activation", "tanh")


@pytest.mark.parametrize(
    ("stock", "other"), [("cc_vf_branch", "cc_vf_mixing"), ("marllib.marl.algos.utils", "project.marl.algos.utils")]
)
def test_a_changed_critic_or_mixin_needs_the_users_word(trial, stock, other):
    files = trial("mappo-mlp-shared")
    files.swap("checkpoint-1", stock, other)
    assert other in files.refuses()
    files.exports("--activation", "tanh")


@pytest.mark.parametrize(("stock", "other"), [("p_branch", "my_actor"), ("vf_branch", "attention")])
def test_a_users_model_under_the_stock_name_is_refused(trial, stock, other):
    files = trial("mappo-mlp-shared")
    files.swap("checkpoint-1", stock, other)
    assert "--python" in files.refuses()
