"""Tests RLlib's files as users have them: any level of folder, moved, renamed, incomplete or very large."""

import json
import pickle
import shutil

import numpy as np
import pytest

from rllib_files import Trial


@pytest.fixture
def trial(tmp_path):
    return lambda name: Trial(f"rllib/{name}", tmp_path)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("ray18-ppo-unsquash-swish", "checkpoint_000001"),
        ("ray22-ppo-tf-filter", "algorithm_state.pkl"),
        ("ray22-ppo-tf-filter", "default_policy"),
        ("ray22-ppo-tf-filter", "policy_state.pkl"),
        ("ray29-ppo-connector-filter", "default_policy"),
        ("ray29-appo-tf-multi-agent", "blue"),
        ("module-ppo-filter", "algorithm_state.pkl"),
        ("module-ppo-filter", "learner_group"),
        ("module-ppo-filter", "rl_module"),
        ("module-ppo-filter", "default_policy"),
        ("module-ppo-multi-agent-flatten", "blue/module_state.pkl"),
    ],
)
def test_any_level_of_a_checkpoint_gives_the_whole_policy(trial, name, pattern):
    files = trial(name)
    files.exports(path=files.find(pattern))


def test_a_relative_path_finds_the_trials_files(trial, monkeypatch):
    files = trial("ray18-ppo-unsquash-swish")
    monkeypatch.chdir(files.checkpoint.parent)
    files.exports(path=files.checkpoint.name)


@pytest.mark.parametrize("name", ["ray18-ppo-unsquash-swish", "ray29-ppo-connector-filter", "module-ppo-filter"])
def test_a_trial_folder_gives_its_latest_checkpoint_and_says_so(trial, name):
    files = trial(name)
    folder = files.find("params.json").parent
    next(folder.glob("checkpoint_*")).rename(folder / "checkpoint_10")
    for other in ("checkpoint_9", "checkpoint_tmp1a2b3c"):
        (folder / other).mkdir()
    assert "checkpoint_10, the latest" in files.exports(path=folder)


def test_an_unfinished_latest_checkpoint_is_not_passed_over(trial):
    files = trial("ray18-ppo-unsquash-swish")
    folder = files.find("params.json").parent
    (folder / "checkpoint_000002").mkdir()
    assert "checkpoint_000002 holds no whole RLlib checkpoint" in files.refuses(path=folder)


@pytest.mark.parametrize(
    ("name", "policies"),
    [
        ("ray086-ppo-multi-agent", "bus, car, truck"),
        ("ray29-appo-tf-multi-agent", "blue, red"),
        ("module-ppo-multi-agent-flatten", "blue, red"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--policy", "green")])
def test_several_policies_are_listed(trial, name, policies, options):
    assert f"--policy: {policies}." in trial(name).refuses(*options)


def test_one_policys_folder_is_not_taken_for_another(trial):
    files = trial("ray29-appo-tf-multi-agent")
    assert "no policy named 'red'" in files.refuses("--policy", "red", path=files.find("blue"))


def test_a_renamed_module_needs_the_agent_whose_filter_applies(trial):
    files = trial("module-ppo-multi-agent-filter")
    files.find("blue").rename(files.find("rl_module") / "shared")
    assert "MODULE@AGENT; these fit: blue, red" in files.refuses("--policy", "shared")
    assert "filter of the agent blue" in files.exports("--policy", "shared@blue")


def test_agents_that_are_alike_need_no_name(trial):
    files = trial("module-ppo-multi-agent-flatten")
    files.find("blue").rename(files.find("rl_module") / "shared")
    files.exports("--policy", "shared")


def test_a_moved_file_has_its_activation_stated(trial, tmp_path):
    files = trial("ray113-ppo-tf-filter")
    moved = files.checkpoint.rename(tmp_path / "best model.bin")
    message = files.refuses(path=moved)
    assert "--activation" in message
    assert "--observation-space" not in message
    # Ray's releases differ on rescaling a Box with infinite bounds.
    assert ".tune_metadata" in files.refuses("--activation", "swish", path=moved)
    files.find("*.tune_metadata").rename(tmp_path / "best model.bin.tune_metadata")
    files.exports("--activation", "swish", path=moved)


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("ray18-ppo-unsquash-swish", "swish"),
        ("ray18-ddpg", "relu"),
        ("ray113-sac-tf", "tanh"),
        ("ray10-dqn-tf", "tanh"),
        ("ray086-sac", "relu"),
    ],
)
def test_a_lone_file_exports_where_all_possible_releases_agree(trial, tmp_path, name, activation):
    files = trial(name)
    moved = files.checkpoint.rename(tmp_path / "policy")
    assert "No file names the release" in files.exports("--activation", activation, *files.case.options, path=moved)


def test_params_in_a_strangers_folder_above_are_not_taken(trial):
    files = trial("ray18-dqn-dueling")
    elsewhere = files.find("params.json").with_name("downloads")
    elsewhere.mkdir()
    assert "--activation" in files.refuses(path=files.checkpoint.rename(elsewhere / "model"))


def test_a_renamed_checkpoint_and_folder_keep_their_side_files(trial):
    files = trial("ray18-ppo-unsquash-swish")
    folder = files.checkpoint.parent
    files.find("*.tune_metadata").rename(folder / "final.tune_metadata")
    files.checkpoint.rename(folder / "final")
    files.exports(path=folder.rename(folder.with_name("best")))


@pytest.mark.parametrize("name", ["ray29-ppo-connector-filter", "ray29-sac-policy-folder"])
def test_a_renamed_policy_state_is_whole_alone(trial, tmp_path, name):
    files = trial(name)
    files.exports(path=files.find("policy_state.pkl").rename(tmp_path / "driver.ckpt"))


def test_a_policy_folder_without_its_workers_filter_is_refused(trial, tmp_path):
    files = trial("ray22-ppo-tf-filter")
    assert "statistics are in algorithm_state.pkl" in files.refuses(
        path=files.find("default_policy").rename(tmp_path / "p")
    )


def test_a_module_taken_from_its_checkpoint_needs_the_users_word(trial, tmp_path):
    files = trial("module-ppo-filter")
    assert "Leave --no-connectors out" in files.refuses("--no-connectors")
    assert "--no-connectors:" in files.refuses(path=files.find("default_policy").rename(tmp_path / "module"))


def test_connectors_of_an_algorithm_without_a_local_env_runner(trial):
    files = trial("module-ppo-filter")
    for pipeline in list(files.find("env_runner").glob("*_connector")):
        pipeline.rename(files.checkpoint / pipeline.name)
    shutil.rmtree(files.find("env_runner"))
    files.exports()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_params_json_saved_on_windows(trial, encoding):
    files = trial("ray18-ppo-tuples-clip")
    files.remove("params.pkl")
    params = files.find("params.json")
    params.write_bytes(params.read_text().replace("\n", "\r\n").encode(encoding))
    assert "from params.json" in files.exports()


@pytest.mark.parametrize("content", ["", "{", "[]"])
def test_damaged_params_are_named(trial, content):
    files = trial("ray18-ppo-tuples-clip")
    files.remove("params.pkl")
    files.find("params.json").write_text(content)
    assert "params.json" in files.refuses()


@pytest.mark.parametrize(
    ("name", "pattern"), [("ray18-dqn-dueling", "checkpoint-1"), ("ray22-ppo-tf-filter", "algorithm_state.pkl")]
)
def test_a_replay_buffer_is_never_read(trial, name, pattern):
    files = trial(name)
    content = files.find(pattern).read_bytes()
    assert content.endswith(pickle.SETITEMS + pickle.STOP)
    key = pickle.dumps("local_replay_buffer", protocol=3)[2:-3]
    files.find(pattern).write_bytes(content[:-2] + key + b"\xff no pickle")
    files.exports()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"lr": 1}, "no checkpoint of"),
        ({"weights": [], "filter": None}, "ES or ARS"),
        ({"evaluator": b""}, "before 0.8.0"),
        ({"worker": pickle.dumps({"state": {"policy": np.ones(9)}, "filters": {}})}, "before 0.8.0"),
    ],
)
def test_other_pickles_are_named(trial, tmp_path, content, cause):
    (tmp_path / "other").write_bytes(pickle.dumps(content))
    assert cause in trial("ray18-ddpg").refuses(path=tmp_path / "other")


def test_a_msgpack_checkpoint_is_named(trial):
    files = trial("ray29-sac-policy-folder")
    files.find("policy_state.pkl").rename(files.checkpoint / "policy_state.msgpck")
    assert "msgpack" in files.refuses()


def test_a_module_needs_no_metadata(trial):
    files = trial("module-ppo-lstm-folder")
    files.remove("metadata.json")
    files.exports("--no-connectors")


def test_a_newer_release_is_noted(trial):
    files = trial("module-ppo-filter")
    files.find("default_policy/metadata.json").write_text('{"ray_version": "2.70.0"}')
    assert "Ray 2.70.0 is newer than this sb2jvm" in files.exports()


def test_a_newer_release_is_not_assumed_to_keep_a_bug(trial):
    files = trial("module-sac")
    files.find("default_policy/metadata.json").write_text('{"ray_version": "2.70.0"}')
    assert "SAC's deterministic action" in files.refuses()


def test_the_first_layout_of_the_new_stack_is_named(trial):
    files = trial("ray29-ppo-connector-filter")
    files.find("policies").rename(files.checkpoint / "learner")
    assert "first layout of the new API stack" in files.refuses()


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("ray29-appo-tf-multi-agent", ["red"]),
        ("ray29-appo-tf-multi-agent", ["red/policy_state.pkl"]),
        ("ray29-appo-tf-multi-agent", ["red", "checkpoint_000000/rllib_checkpoint.json"]),
        ("module-ppo-multi-agent-flatten", ["red"]),
        ("module-ppo-multi-agent-flatten", ["red/module_state.pkl"]),
        ("ray234-module-multi-agent", ["red"]),
    ],
)
def test_a_lost_policy_does_not_leave_the_other_as_the_only_one(trial, name, lost):
    files = trial(name)
    files.remove(*lost)
    assert "--policy: blue, red." in files.refuses()
    assert "lists the policy red" in files.refuses("--policy", "red")
    files.exports("--policy", "blue")


def test_lost_weights_of_the_new_stack_are_named(trial):
    files = trial("module-ppo-filter")
    files.remove("learner_group")
    assert "lacks the folder learner_group" in files.refuses()


@pytest.mark.parametrize("lost", ["NormalizeAndClipActions", "MeanStdFilter/state.pkl", "MeanStdFilter"])
def test_a_lost_connector_of_an_early_new_stack_is_noticed(trial, lost):
    files = trial("ray234-module-ppo-filter")
    files.remove(lost)
    assert "connector" in files.refuses()


def test_an_experiment_gives_its_only_trial_or_lists_them(trial):
    files = trial("ray234-experiment-folder")
    (files.checkpoint / "experiment_state-2024-08-01_10-00-00.json").write_text("{}")
    (files.checkpoint / "PPO_failed").mkdir()
    assert "PPO_replay_env_0, the experiment's only trial" in files.exports()
    files.out.unlink()
    shutil.copytree(files.find("PPO_replay_env_0"), files.checkpoint / "PPO_replay_env_1")
    message = files.refuses()
    assert all(str(files.checkpoint / f"PPO_replay_env_{index}") in message for index in (0, 1))


def test_a_large_table_in_env_config_is_no_obstacle(trial):
    files = trial("ray18-ppo-tuples-clip")
    config = json.loads(files.find("params.json").read_text())
    table = [{"day": day, "price": day / 7} for day in range(400_000)]
    files.find("params.pkl").write_bytes(pickle.dumps({"env_config": {"table": table}, **config}))
    files.exports()
