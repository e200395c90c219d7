"""Tests the parts of `--python` that run in sb2jvm's own process and need no trainer."""

import ast
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import sb2jvm
from cases import all_cases, case, refusal
from onnx_replay import replay
from sb2jvm import Refusal
from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes
from sb2jvm.checking.plan import consecutive_index_ranges
from sb2jvm.checking.player import Player, RecordedSteps
from sb2jvm.checking.probe_result import ProbeResult
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead
from sb2jvm.trainers.describing import open_checkpoint

STOCK = case("sb3/ppo-box")
OF_MLAGENTS = next(each for each in all_cases("parity") if each.name.startswith("mlagents/"))


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        (STOCK, ["--code", __file__], "Add --python"),
        (STOCK, ["--python", "no-such-python"], "no program here or on the PATH"),
        (STOCK, ["--python", sys.executable, "--code", "absent.py"], "absent.py, which is no file"),
        (STOCK, ["--python", sys.executable], "That interpreter lacks stable_baselines3"),
        (STOCK, ["--python", sys.executable, "--policy", "red"], "--policy has no meaning"),
        (OF_MLAGENTS, ["--python", sys.executable], "read without --python"),
        (case("marllib/mappo-mlp-shared"), ["--python", sys.executable], "leave --python out"),
    ],
)
def test_a_mistake_is_named(case, options, words, tmp_path):
    assert words in refusal("export", case.checkpoint, "-o", tmp_path / "model.onnx", *case.options, *options)
    assert not any(tmp_path.iterdir())


def test_an_interpreter_that_dies_shows_its_last_words(tmp_path, monkeypatch):
    (tmp_path / "stable_baselines3.py").write_text("import os\nprint('Illegal instruction', flush=True)\nos._exit(4)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    message = refusal("export", STOCK.checkpoint, "-o", tmp_path / "model.onnx", "--python", sys.executable)
    assert "status 4" in message
    assert "Illegal instruction" in message


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    message = refusal("export", STOCK.checkpoint, "-o", tmp_path / "model.onnx", "--python", sys.executable)
    assert "Set TMPDIR" in message


def test_a_plain_export_leaves_the_onnx_package_to_its_host(tmp_path):
    program = """
import sb2jvm, sys
sb2jvm.export(*sys.argv[1:])
assert not [name for name in sys.modules if name.partition(".")[0] == "onnx"]
import onnx.onnx_ml_pb2
assert isinstance(onnx.load(sys.argv[2]), onnx.onnx_ml_pb2.ModelProto)
"""
    subprocess.run([sys.executable, "-c", program, STOCK.checkpoint, tmp_path / "model.onnx"], check=True)


def test_probes_keep_to_python_3_6():
    probes = list(Path(sb2jvm.__file__).parent.glob("**/probe/*.py"))
    assert probes
    for path in probes:
        nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 6))))
        imported = {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
        assert not {name.partition(".")[0] for name in imported} & {"__future__", "dataclasses", "onnx", "sb2jvm"}


def open_case(name):
    return open_checkpoint(case(name).checkpoint, Options(python=Path(sys.executable), no_vec_normalize=True))[1]


def test_observations_keep_to_their_space():
    parts = {
        "action_mask": spaces.Box.from_shape((9,), 0, 1),
        "far": spaces.Box.from_shape((2,), np.array([1000, -np.inf]), np.array([np.inf, -7])),
        "free": spaces.Box.from_shape((2,), -3.4e38, 3.4e38),
        "gear": spaces.Discrete(1000),
        "pixels": spaces.Box.from_shape((2, 2, 1), 0, 255, "uint8"),
    }
    space, heads = spaces.Dict(parts), consecutive_index_ranges([3, 2, 4])
    rows = draw_test_episodes(EpisodePlan(space, heads))["obs"]
    columns = {field.path[0]: rows[:, field.indices] for field in spaces.fields(space)}
    for name, values in columns.items():
        low, high = spaces.bounds(parts[name])
        assert ((low <= values) & (values <= high)).all(), name
        assert values.std(axis=0).all(), name
        assert (values == values.round()).all() == (name not in ("far", "free"))
    assert np.abs(columns["free"]).max() < 100
    assert all(columns["action_mask"][:, head].any(axis=1).all() for head in heads)


class FunctionPlayer(Player):
    """Acts as a player whose actions and network outputs are computed by a given function of the test episodes."""

    source = "the trainer"

    def __init__(self, policy, heads, play):
        self.policy, self.episode_plan, self.function = policy, EpisodePlan(policy.observation_space, heads), play

    def run_episodes(self, episodes):
        actions, scores = self.function(episodes)
        return RecordedSteps({**episodes, "action": actions}, scores)

    def traced_policy(self):
        return self.policy


def test_one_other_action_is_refused(tmp_path):
    dqn, export = open_case("sb3/dqn-box"), case("sb3/dqn-box").export(tmp_path / "model.onnx")
    wrong_rows = []

    def play(episodes):
        actions = replay(export, episodes)["action"]
        actions[wrong_rows] = (actions[wrong_rows] + 1) % dqn.tracing_plan().action_space.n
        return actions, np.zeros((len(actions), 0))

    player = FunctionPlayer(dqn.stock_policy(), dqn.tracing_plan().heads, play)
    assert describe_and_check(player).test_rows.keys() == {"obs", "action"}
    wrong_rows.append(3)
    with pytest.raises(Refusal, match=r"for 1 of [0-9]+ observations"):
        describe_and_check(player)


def test_verify_leaves_out_near_ties_and_refuses_too_few_clear_rows():
    plan = open_case("sb3/dqn-box").tracing_plan()
    episodes = draw_test_episodes(plan.episode_plan)
    choices = np.arange(128) % plan.action_space.n
    result = ProbeResult(plan, episodes, choices[:, None], np.eye(plan.action_space.n)[choices], {"decides": False}, [])
    result.outputs[4] *= 1e-5
    np.testing.assert_array_equal(result.rows_without_near_ties()["obs"], np.delete(episodes["obs"], 4, axis=0))
    result.outputs[10:] = 0
    with pytest.raises(Refusal, match="only 9 of 128 observations"):
        result.rows_without_near_ties()


def test_a_trace_with_the_right_choices_but_other_scores_is_refused():
    weight, bias = np.float32([[1, 2], [3, -1]]), np.float32([100, 0])
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "weight", "bias"], ["y"])],
        "scores",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
    )
    layer = import_onnx_network(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)]), ["x"], ["y"])
    policy = Policy(
        "", "", spaces.Box.from_shape((2,), -1, 1), spaces.Discrete(2), [], [layer], [CategoricalHead([], [2])]
    )
    error = np.zeros(2)

    def play(episodes):
        scores = episodes["obs"] @ weight + bias
        scores[7] += error
        return np.zeros((len(scores), 1)), scores

    assert len(describe_and_check(FunctionPlayer(policy, [range(2)], play)).test_rows["obs"]) == 8
    error[1] = 0.5
    with pytest.raises(Refusal, match=r"network's output would differ .* for 1 of [0-9]+ observations"):
        describe_and_check(FunctionPlayer(policy, [range(2)], play))
