"""What `--python` does on sb2jvm's side, which needs no trainer."""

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
from sb2jvm.checking.comparison import checked, checked_live
from sb2jvm.checking.plan import Plan, spans
from sb2jvm.checking.probe_result import ProbeResult
from sb2jvm.checking.script import draw_script
from sb2jvm.graph.importer import import_network
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Choice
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


def opened(name):
    return open_checkpoint(case(name).checkpoint, Options(python=Path(sys.executable), no_vec_normalize=True))[1]


def test_observations_keep_to_their_space():
    parts = {
        "action_mask": spaces.Box.of((9,), 0, 1),
        "far": spaces.Box.of((2,), np.array([1000, -np.inf]), np.array([np.inf, -7])),
        "free": spaces.Box.of((2,), -3.4e38, 3.4e38),
        "gear": spaces.Discrete(1000),
        "pixels": spaces.Box.of((2, 2, 1), 0, 255, "uint8"),
    }
    space, heads = spaces.Dict(parts), spans([3, 2, 4])
    rows = draw_script(space, heads)["obs"]
    columns = {field.path[0]: rows[:, field.indices] for field in spaces.fields(space)}
    for name, values in columns.items():
        low, high = spaces.bounds(parts[name])
        assert ((low <= values) & (values <= high)).all(), name
        assert values.std(axis=0).all(), name
        assert (values == values.round()).all() == (name not in ("far", "free"))
    assert np.abs(columns["free"]).max() < 100
    assert all(columns["action_mask"][:, head].any(axis=1).all() for head in heads)


@pytest.fixture
def agreeing(tmp_path):
    """A recording in which the trainer chose what the export does, by a wide margin."""
    plan = opened("sb3/dqn-box").plan()
    script = draw_script(plan.observation_space, plan.heads)
    actions = replay(case("sb3/dqn-box").export(tmp_path / "model.onnx"), script)["action"]
    scores = np.eye(plan.action_space.n)[actions[:, 0].astype(int)]
    return ProbeResult(plan, script, actions, scores, {"decides": False}, [])


def test_one_other_action_is_refused_unless_it_was_a_near_tie(agreeing):
    agreeing.actions[3] = (agreeing.actions[3] + 1) % agreeing.plan.action_space.n
    with pytest.raises(Refusal, match="for 1 of 128 observations"):
        checked(opened("sb3/dqn-box").stock_policy(), agreeing)
    agreeing.outputs[3] *= 1e-5
    stored = checked(opened("sb3/dqn-box").stock_policy(), agreeing).test_rows
    assert stored.keys() == {"obs", "action"}
    np.testing.assert_array_equal(stored["obs"], agreeing.script["obs"][[0, 1, 2, 4, 5, 6, 7, 8]])


def test_too_few_clear_rows_are_refused(agreeing):
    agreeing.outputs[10:] = 0
    with pytest.raises(Refusal, match="only 10 of 128 observations"):
        checked(opened("sb3/dqn-box").stock_policy(), agreeing)


@pytest.fixture
def one_sided():
    """A traced policy whose first choice wins whatever it sees, with a script and the scores for it."""
    weight, bias = np.float32([[1, 2], [3, -1]]), np.float32([100, 0])
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "weight", "bias"], ["y"])],
        "scores",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
    )
    layer = import_network(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)]), ["x"], ["y"])
    policy = Policy("", "", spaces.Box.of((2,), -1, 1), spaces.Discrete(2), [], [layer], [Choice([], [2])])
    script = draw_script(policy.observation_space, [range(2)])
    return policy, script, script["obs"] @ weight + bias


def by_a_probe(policy, script, actions, scores):
    plan = Plan("", Path(), policy.observation_space, policy.action_space, {}, [range(2)])
    return checked(policy, ProbeResult(plan, script, actions, scores, {"decides": False}, []))


def in_this_process(policy, script, actions, scores):
    return checked_live(policy, script, actions, "the actor", scores)


@pytest.mark.parametrize("check", [by_a_probe, in_this_process])
def test_a_trace_with_the_right_choices_but_other_scores_is_refused(one_sided, check):
    policy, script, scores = one_sided
    first_choice = np.zeros((len(scores), 1), np.float32)
    assert len(check(policy, script, first_choice, scores).test_rows["obs"]) == 8
    scores[7, 1] += 0.5
    with pytest.raises(Refusal, match=r"network's output would differ .* for 1 of 128 observations"):
        check(policy, script, first_choice, scores)
