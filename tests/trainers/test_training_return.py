"""Tests that the mean return reached in training is read from each trainer's files."""

import json
from pathlib import Path

import pytest

from cases import case
from forgeries import with_attributes
from sb2jvm.options import Options
from sb2jvm.trainers.describing import describe_checkpoint
from sb2jvm.trainers.mlagents.checkpoint import Checkpoint

RUNS = Path(__file__).parents[1] / "wrappers" / "runs"


def described(checkpoint, **options):
    return describe_checkpoint(checkpoint, Options(**options))


def test_stable_baselines3_gives_the_mean_of_its_last_episodes(tmp_path):
    """MountainCar gives -1 for each of the 200 steps of an episode that fails."""
    assert described(RUNS / "dqn" / "plain.zip", no_vec_normalize=True).training_return == -200
    (tmp_path / "a.zip").write_bytes(with_attributes(RUNS / "ppo" / "plain.zip", ep_info_buffer=b"\x80\x03damaged"))
    assert described(tmp_path / "a.zip").training_return is None


def test_a_model_without_an_update_is_noted(tmp_path):
    assert "never trained" not in str(described(RUNS / "ppo" / "plain.zip").notes)
    (tmp_path / "a.zip").write_bytes(with_attributes(RUNS / "ppo" / "plain.zip", _n_updates=0))
    assert "never trained" in str(described(tmp_path / "a.zip").notes)
    assert "never trained" in str(described(case("rllib/module-appo-lstm-previous").checkpoint).notes)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("ray244-module-dqn-atoms", {}, -1.8654739),
        # The return summed over both agents is twice as large.
        ("module-ppo-multi-agent-filter", {"policy": "blue"}, -1.8255217),
        ("ray234-module-multi-agent", {"policy": "blue"}, -0.5135503),
    ],
)
def test_rllib_gives_the_return_inside_its_checkpoint(name, options, expected):
    assert described(case(f"rllib/{name}").checkpoint, **options).training_return == pytest.approx(expected)


def logged(*results):
    return "".join(json.dumps({"training_iteration": step, **metrics}) + "\n" for step, metrics in results)


@pytest.mark.parametrize("name", ["ray14-sac", "ray29-ppo-empty-field"])
@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("result.json", logged((1, {"episode_reward_mean": 5}), (10, {"episode_reward_mean": 9})), 5),
        ("result.json", logged((1, {"env_runners": {"episode_return_mean": 6.5}})), 6.5),
        ("result.json", logged((1, {"episode_reward_mean": 8, "policy_reward_mean": {"default_policy": 4}})), 4),
        ("result.json", logged((2, {"episode_reward_mean": 9})), None),
        ("result.json", logged((1, {"episode_reward_mean": 5}), (1, {"episode_reward_mean": 7})), None),
        ("result.json", logged((1, {"episode_reward_mean": float("nan")})), None),
        ("result.json", '{"training_iteration": 1, "episode_rew', None),
        ("progress.csv", "episode_reward_mean,date,training_iteration\n3.5,today,1\n9,today,2\n", 3.5),
        ("progress.csv", "other,columns\n1,2\n", None),
    ],
)
def test_a_trials_log_counts_only_at_the_checkpoints_iteration(name, file, content, expected, tmp_path):
    copy = case(f"rllib/{name}").copied_to(tmp_path)
    next(tmp_path.rglob("params.json")).with_name(file).write_text(content)
    options = dict(zip(("observation_space", "action_space"), copy.options[1::2], strict=False))
    assert described(copy.checkpoint, **options).training_return == expected


def test_ml_agents_gives_the_reward_of_the_files_own_step(tmp_path):
    run = case("mlagents/ppo-continuous").copied_to(tmp_path).folder / "results" / "run"
    case("mlagents/ppo-memory-onnx").copied_to(tmp_path)
    (run / "Agent" / "Agent-70.onnx").write_bytes((run / "Agent.onnx").read_bytes())
    steps = Checkpoint(run / "Agent" / "checkpoint.pt").training_step_count
    listed = [{"steps": 70, "reward": 1.5}, {"steps": steps, "reward": 2.5}, {"steps": steps + 9, "reward": None}]
    (run / "run_logs").mkdir()
    status = {"Agent": {"checkpoints": listed, "final_checkpoint": {"steps": steps + 20, "reward": 3.5}}}
    (run / "run_logs" / "training_status.json").write_text(json.dumps(status))
    files = ["Agent/Agent-70.onnx", "Agent/checkpoint.pt", "Agent.onnx"]
    assert [described(run / file).training_return for file in files] == [1.5, 2.5, 3.5]
