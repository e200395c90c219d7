"""Tests reading the ONNX models that ML-Agents exports for Unity. The parity tests compare their actions."""

import subprocess
import sys

import onnx
import pytest
from onnx import helper

from cases import case, refusal
from importer_graphs import ROW, model_of

HYBRID = case("mlagents/ppo-hybrid-normalize-onnx")


def assert_refused(model, tmp_path):
    (tmp_path / "Agent.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return refusal("export", tmp_path / "Agent.onnx", "-o", tmp_path / "model.onnx")


def first(model, op):
    return next(node for node in model.graph.node if node.op_type == op)


@pytest.fixture
def model():
    return onnx.load(HYBRID.checkpoint)


def test_an_export_is_no_input(tmp_path):
    assert "already an sb2jvm export" in assert_refused(HYBRID.export(tmp_path / "first.onnx").read_bytes(), tmp_path)


def test_a_bare_network_is_not_taken_for_unitys(tmp_path):
    assert "is from ML-Agents" not in assert_refused(model_of(ROW, "y = Tanh(x)"), tmp_path)


def test_a_model_of_the_tensorflow_trainer_is_refused_by_name(model, tmp_path):
    for output in model.graph.output:
        output.name += ":0"
    assert "TensorFlow trainer" in assert_refused(model, tmp_path)


def test_an_unknown_input_is_refused_by_name(model, tmp_path):
    model.graph.input.append(helper.make_tensor_value_info("prev_action", onnx.TensorProto.FLOAT, [1, 2]))
    assert "the input prev_action" in assert_refused(model, tmp_path)


@pytest.mark.parametrize(
    ("op", "other", "output"),
    [("ArgMax", "ArgMin", "discrete_actions"), ("RandomNormalLike", "RandomUniformLike", "continuous_actions")],
)
def test_an_altered_head_is_refused(model, op, other, output, tmp_path):
    first(model, op).op_type = other
    assert f"{output} as ML-Agents' own do" in assert_refused(model, tmp_path)


def test_another_clip_is_not_taken_for_unitys(model, tmp_path):
    last = [node for node in model.graph.node if node.op_type == "Clip"][-1]
    last.attribute[0].f = 2
    assert "deterministic_continuous_actions" in assert_refused(model, tmp_path)


def test_a_deterministic_action_that_is_not_the_mean_is_refused(model, tmp_path):
    last = [node for node in model.graph.node if node.op_type == "Clip"][-1]
    last.input[0] = first(model, "Exp").output[0]
    assert "deterministic_continuous_actions" in assert_refused(model, tmp_path)


@pytest.mark.parametrize("length", [20, 5000, -4])
def test_a_truncated_model_is_refused(length, tmp_path):
    assert "truncated" in assert_refused(HYBRID.checkpoint.read_bytes()[:length], tmp_path)


def test_the_same_model_gives_the_same_bytes(tmp_path):
    buffer = case("mlagents/ppo-buffer-0.25-onnx")
    subprocess.run([sys.executable, "-m", "sb2jvm", "export", buffer.checkpoint], cwd=tmp_path, check=True)
    assert (tmp_path / "Agent-policy.onnx").read_bytes() == buffer.export(tmp_path / "again.onnx").read_bytes()


def test_a_checkpoint_does_not_import_the_onnx_package(tmp_path):
    script = "import sys, sb2jvm; sb2jvm.export(sys.argv[1]); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, case("mlagents/ppo-memory").checkpoint], cwd=tmp_path, check=True)
