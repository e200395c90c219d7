"""What `--python` does on sb2jvm's side, which needs no trainer."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sb2jvm
from cases import all_cases, case, refusal
from onnx_replay import replay
from sb2jvm import Refusal
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.tracing.comparison import checked
from sb2jvm.tracing.recording import Recording
from sb2jvm.tracing.script import draw_script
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
        (case("marllib/mappo-mlp-shared"), ["--python", sys.executable], "read without --python"),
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
    return open_checkpoint(case(name).checkpoint, Options(python=Path(sys.executable)))[1]


def test_observations_keep_to_their_space():
    parts = {
        "action_mask": spaces.Box.of((9,), 0, 1),
        "far": spaces.Box.of((2,), np.array([1000, -np.inf]), np.array([np.inf, -7])),
        "free": spaces.Box.of((2,), -3.4e38, 3.4e38),
        "gear": spaces.Discrete(1000),
        "pixels": spaces.Box.of((2, 2, 1), 0, 255, "uint8"),
    }
    plan = replace(opened("sb3/ppo-multidiscrete").plan(), observation_space=spaces.Dict(parts))
    rows = draw_script(plan)["obs"]
    columns = {field.path[0]: rows[:, field.indices] for field in spaces.fields(plan.observation_space)}
    for name, values in columns.items():
        low, high = spaces.bounds(parts[name])
        assert ((low <= values) & (values <= high)).all(), name
        assert values.std(axis=0).all(), name
        assert (values == values.round()).all() == (name not in ("far", "free"))
    assert np.abs(columns["free"]).max() < 100
    assert all(columns["action_mask"][:, head].any(axis=1).all() for head in plan.heads)


@pytest.fixture
def agreeing(tmp_path):
    """A recording in which the trainer chose what the export does, by a wide margin."""
    plan = opened("sb3/dqn-box").plan()
    script = draw_script(plan)
    actions = replay(case("sb3/dqn-box").export(tmp_path / "model.onnx"), script)["action"]
    scores = np.eye(plan.action_space.n)[actions[:, 0].astype(int)]
    return Recording(plan, script, actions, scores, {"decides": False}, b"")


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
