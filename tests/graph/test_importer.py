"""Imports ONNX graphs, and compares each row's result with ONNX Runtime's result for the original graph."""

import math
import subprocess
import sys

import numpy as np
import onnx
import pytest

from importer_graphs import FOREIGN, REFUSED, SUPPORTED, model_of, policy_of, rows_for
from onnx_replay import session
from sb2jvm import limits
from sb2jvm.errors import Refusal
from sb2jvm.formats.onnx import serialize
from sb2jvm.graph.importer import evaluation, import_onnx_network, translator
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.graph.model import SUPPORTED_OPERATORS
from sb2jvm.graph.shapes import tensor_shapes


def import_and_lower(model, **arguments):
    return lower_policy(policy_of(import_onnx_network(model, ["x"], ["y"], **arguments))).graph


def assert_same_results_as_original(model, graph):
    rows, expected = rows_for(model)
    content = serialize(graph, {})
    onnx.checker.check_model(content, full_check=True)
    np.testing.assert_allclose(session(content).run(["action"], {"obs": rows})[0], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", SUPPORTED)
def test_ordinary_networks_come_into_the_operator_set(name):
    graph = import_and_lower(SUPPORTED[name])
    assert {node.op for node in graph.nodes} <= SUPPORTED_OPERATORS
    assert_same_results_as_original(SUPPORTED[name], graph)


@pytest.mark.parametrize("op", FOREIGN)
def test_other_operators_stay(op):
    graph = import_and_lower(FOREIGN[op])
    assert {node.op for node in graph.nodes} - SUPPORTED_OPERATORS == {op}
    assert_same_results_as_original(FOREIGN[op], graph)


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_imported_is_refused_by_name(message):
    with pytest.raises(Refusal, match=message):
        import_and_lower(REFUSED[message])


def test_a_product_and_its_bias_are_one_gemm():
    model = model_of([1, 4], "p = MatMul(x, w) y = Add(p, b)", w=(4, 3), b=(3,))
    assert [node.op for node in import_and_lower(model).nodes if node.op != "Identity"] == ["Gemm"]


def test_a_large_graph_network_passes_its_messages_by_products():
    body = (
        "t = Tanh(x) s = Mul(t, nodes) i = Cast<to=7>(s) edges = Expand(i, shape) a = ReduceMean(x) h = Mul(w, a) "
        'm = GatherElements<axis=1>(h, edges) y = ScatterElements<axis=1, reduction="add">(h, edges, m)'
    )
    model = model_of([1, 500, 1], body, nodes=99.0, shape=[1, 500, 128], w=(1, 100, 128))
    graph = import_and_lower(model)
    assert not graph.onnx_runtime_only_operators()
    assert max(map(math.prod, tensor_shapes(graph).values())) == 500 * 128
    assert_same_results_as_original(model, graph)


def test_large_weights_may_be_transposed(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_TENSOR_SIZE", 100)
    monkeypatch.setattr(translator, "MAX_NETWORK_SIZE", 1000)
    model = model_of([1, 60], "y = Gemm<transB=1>(x, w)", w=(20, 60))
    assert_same_results_as_original(model, import_and_lower(model))


def test_atan_has_the_precision_of_a_float():
    x = np.concatenate([np.linspace(-3, 3, 6001), np.geomspace(1e-30, 1e30, 999)]).astype(np.float32)[None]
    result = session(serialize(import_and_lower(model_of(x.shape, "y = Atan(x)")), {})).run(["action"], {"obs": x})[0]
    np.testing.assert_allclose(result, np.arctan(x.astype(np.float64)), rtol=3e-7)


def test_nodes_that_the_outputs_do_not_need_are_dropped():
    model = model_of([1, 4], "y = Tanh(x) noise = RandomNormalLike(x) sample = Add(y, noise)")
    assert_same_results_as_original(model, import_and_lower(model))


def test_memory_is_carried_and_a_fixed_batch_becomes_free():
    body = "rows = Reshape(x, four) kept = Mul(h, decay) y = Add(rows, kept)"
    model = model_of([4, 2], body, more_inputs="float[4,2] h, float decay", four=[4, 2])
    graph = import_and_lower(model, state={"h": "y"}, fixed={"decay": np.float32(0.5)}, batch=4)
    rows, state = np.random.default_rng(0).normal(size=(2, 3, 2)).astype(np.float32)
    for result in session(serialize(graph, {})).run(["action", "next_state"], {"obs": rows, "state": state}):
        np.testing.assert_allclose(result, rows + state / 2, rtol=1e-6)


def test_integer_inputs_arrive_as_floats():
    model = model_of([1, 2], "y = Gather(table, x)", kind="int64", table=(5, 3))
    result = session(serialize(import_and_lower(model), {})).run(
        ["action"], {"obs": np.array([[4, 0], [2, -1]], np.float32)}
    )
    table = onnx.numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_array_equal(result[0], table[[4, 0, 2, 4]].reshape(2, 6))


def test_a_wrong_rule_is_caught(monkeypatch):
    monkeypatch.setitem(translator._RULES, "Tanh", lambda translator, call, results: call.first_operand)
    with pytest.raises(Refusal, match="other results than the original"):
        import_and_lower(model_of([1, 4], "y = Tanh(x)"))


@pytest.mark.parametrize("place", ["initializer", "attribute"])
def test_external_data_is_refused(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(4))
    model = model_of([1, 1], "c = Constant<value = float[1] {1}>() y = Sum(x, w, c)", w=(1,))
    tensor = model.graph.initializer[0] if place == "initializer" else model.graph.node[0].attribute[0].t
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    with pytest.raises(Refusal, match="never opens external data"):
        import_and_lower(model)


@pytest.mark.parametrize(("limit", "value", "message"), [("steps", 200, "200"), ("seconds", 0.05, "over 0.05 s")])
def test_an_endless_loop_is_stopped(limit, value, message, monkeypatch):
    monkeypatch.setattr(
        *((translator, "MAX_NETWORK_STEPS") if limit == "steps" else (limits, "MAX_IMPORT_SECONDS")), value
    )
    loop = 'y = Loop("", "", x) <body = b (int64 i, bool go, float[1,2] a) => (bool go, float[1,2] a) {}>'
    with pytest.raises(Refusal, match=message):
        import_and_lower(model_of([1, 2], loop))


@pytest.mark.parametrize("order", ["sb2jvm.graph.protobuf, onnx", "onnx, sb2jvm.graph.protobuf"])
def test_both_ways_of_loading_protobuf_classes_agree(order):
    check = "assert sb2jvm.graph.protobuf.pb is onnx.onnx_ml_pb2; import sb2jvm.graph.importer"
    subprocess.run([sys.executable, "-c", f"import {order}; {check}"], check=True)
