"""Tests that the exporter predicts which networks the Java library runs on ONNX Runtime."""

import numpy as np
import pytest
from jpype import JArray, JFloat

from cases import case
from importer_graphs import FOREIGN, model_of, policy_of
from jvm_worker import worker
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.engine_rule import is_faster_on_onnx_runtime, speed_advice
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.verify.jvm import load_policy

CONV = "y = Conv(x, w)"
CONV_THEN_DENSE = "c = Conv(x, w) f = Flatten(c) y = MatMul(f, v)"
ATTENTION = "t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)"

# Each network has two flags: whether Java picks ONNX Runtime without the Vector API, and with it. Most networks lie
# right at a threshold.
NETWORKS = {
    "just under the plain threshold": (model_of([1, 16, 16, 16], CONV, w=(31, 16, 1, 1)), False, False),
    "at the plain threshold": (model_of([1, 16, 16, 16], CONV, w=(32, 16, 1, 1)), True, False),
    "just under the vector threshold": (model_of([1, 128, 16, 16], CONV, w=(63, 128, 1, 1)), True, False),
    "at the vector threshold": (model_of([1, 128, 16, 16], CONV, w=(64, 128, 1, 1)), True, True),
    "a stride": (model_of([1, 128, 16, 32], "y = Conv<strides=[1,2]>(x, w)", w=(64, 128, 1, 1)), False, False),
    "groups": (model_of([1, 32, 16, 16], "y = Conv<group=2>(x, w)", w=(30, 16, 1, 1)), False, False),
    "over half": (model_of([1, 16, 16, 16], CONV_THEN_DENSE, w=(32, 16, 1, 1), v=(8192, 15)), True, False),
    "only half": (model_of([1, 16, 16, 16], CONV_THEN_DENSE, w=(32, 16, 1, 1), v=(8192, 16)), False, False),
    "seven tokens": (model_of([1, 7, 128], "y = MatMul(x, w)", w=(128, 256)), False, False),
    "eight tokens": (model_of([1, 8, 128], "y = MatMul(x, w)", w=(128, 128)), True, False),
    "attention": (model_of([1, 64, 32], ATTENTION), True, False),
}


def policy_and_graph_for(model):
    policy = policy_of(import_onnx_network(model, ["x"], ["y"]))
    return policy, lower_policy(policy)


def engine_chosen_for(export, named=None):
    with load_policy(export, named) as policy:
        return str(policy.engine())


@pytest.mark.parametrize("name", NETWORKS)
def test_java_draws_the_line_in_the_same_place(name, jvm, simd_jvm, tmp_path):
    model, moves_when_plain, moves_with_vectors = NETWORKS[name]
    policy, lowered = policy_and_graph_for(model)
    export = tmp_path / "model.onnx"
    FORMATS["onnx"].write(lowered.graph, Manifest.from_policy(policy, lowered, "graph"), export)
    for call, vector_api, moves in ((jvm, False, moves_when_plain), (simd_jvm, True, moves_with_vectors)):
        assert is_faster_on_onnx_runtime(lowered.graph, vector_api=vector_api) == moves
        assert call(engine_chosen_for, export) == ("ONNX_RUNTIME" if moves else "JAVA")
    advice = speed_advice(lowered.graph)
    assert ("sb2jvm-onnxruntime" in advice) == moves_when_plain
    assert ("--add-modules" in advice) == (moves_when_plain and not moves_with_vectors)


def test_a_network_that_only_onnx_runtime_runs_gets_no_advice():
    assert not speed_advice(policy_and_graph_for(FOREIGN["ConvTranspose"])[1].graph)


def engine_and_actions(export, observations):
    with load_policy(export) as policy:
        runner = policy.newRunner()
        return str(policy.engine()), [np.array(runner.getAction(JArray(JFloat)(row))) for row in observations]


def test_a_resnet_gives_the_trainers_actions_on_whichever_engine_starts(jvm, tmp_path):
    resnet = case("mlagents/ppo-resnet")
    export = resnet.export(tmp_path / "model.onnx")
    assert jvm(engine_chosen_for, export, "JAVA") == "JAVA"
    with worker(f"-Donnxruntime.native.path={tmp_path}") as without_native_library:
        for call, expected in ((jvm, "ONNX_RUNTIME"), (without_native_library, "JAVA")):
            engine, actions = call(engine_and_actions, export, resnet.rows["obs"])
            assert engine == expected
            resnet.assert_actions(actions)
