"""Tests that the exporter predicts which networks are too large for the Java engine to load."""

import re
from itertools import pairwise

import numpy as np
import pytest
from jpype import JClass

from importer_graphs import FOREIGN, SUPPORTED, model_of, policy_of
from jvm_worker import ROOT
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph import engine_limits
from sb2jvm.graph.engine_limits import refuse_if_too_large_for_java, why_java_engine_cannot_run
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.protobuf import to_model_proto
from sb2jvm.graph.shapes import tensor_shapes
from sb2jvm.verify.numpy_engine import NumpyEngine

ENGINE_SOURCES = ROOT / "java/core/src/main/java/org/sb2jvm/engine"


def policy_and_graph_for(*models):
    policy = policy_of(*(import_onnx_network(model, ["x"], ["y"]) for model in models))
    return policy, lower_policy(policy)


@pytest.fixture(scope="module")
def graph_with_many_operators():
    names = ["Conv", "Conv3d", "attention", "weights on the left", "TopK axis=-1", "sum of all", "Softmax 9", "LSTM"]
    pools = [model for name, model in SUPPORTED.items() if "Pool" in name]
    return policy_and_graph_for(*(SUPPORTED[name] for name in names), *pools)[1].graph


@pytest.mark.parametrize("name", ["MAX_NUMBERS", "MAX_WORK", "MAX_SIZE", "MAX_RANK", "MAX_CHOICES", "MAX_FIELDS"])
def test_each_limit_is_javas(name):
    sources = "".join(path.read_text() for path in ENGINE_SOURCES.glob("*.java"))
    [(number, shift)] = re.findall(rf"static final \w+ {name} = ([\d_]+)L?(?: << (\d+))?;", sources)
    assert getattr(engine_limits, name) == int(number) << int(shift or 0)


def test_shapes_are_those_of_a_run(graph_with_many_operators):
    tensors = NumpyEngine(graph_with_many_operators).run(
        {"obs": np.ones((1, graph_with_many_operators.inputs["obs"]), np.float32)}
    )
    shapes = tensor_shapes(graph_with_many_operators)
    assert shapes == {name: tensors[name].shape for name in shapes}


def test_a_foreign_operator_is_named():
    assert why_java_engine_cannot_run(policy_and_graph_for(FOREIGN["ConvTranspose"])[1].graph) == "uses ConvTranspose"


def count_protobuf_fields(message):
    total = 0
    for field, value in message.ListFields():
        values = list(value) if hasattr(value, "append") else [value]
        total += len(values) + (sum(map(count_protobuf_fields, values)) if field.message_type else 0)
    return total


def test_a_file_with_too_many_fields_is_refused(graph_with_many_operators, monkeypatch):
    fields = count_protobuf_fields(to_model_proto(graph_with_many_operators, {"a": "1", "b": "2"}))
    monkeypatch.setattr(engine_limits, "MAX_FIELDS", fields + 200)
    refuse_if_too_large_for_java(graph_with_many_operators, 2)
    monkeypatch.setattr(engine_limits, "MAX_FIELDS", fields - 1)
    with pytest.raises(Refusal, match="protobuf fields"):
        refuse_if_too_large_for_java(graph_with_many_operators, 2)


def test_weights_past_two_gibibytes_are_refused():
    weights = np.broadcast_to(np.float32(1), (1 << 15, 1 << 14))
    with pytest.raises(Refusal, match="2,147,483,648 bytes"):
        refuse_if_too_large_for_java(Graph(constants={"w": weights}), 0)


def loads_in_java(path):

    try:
        JClass("org.sb2jvm.Policy").load(
            JClass("java.nio.file.Paths").get(path), JClass("org.sb2jvm.Engine").JAVA
        ).close()
    except JClass("org.sb2jvm.PolicyException") as error:
        assert "limit" in str(error)
        return False
    return True


def with_extra_identity_nodes(graph, count):
    """Returns the graph with `count` Identity nodes inserted before its convolution."""
    index, convolution = next((index, node) for index, node in enumerate(graph.nodes) if node.op == "Conv")
    names = [convolution.inputs[0], *(f"repeat{step}" for step in range(count))]
    repeats = [Node("Identity", [before], [after]) for before, after in pairwise(names)]
    moved = Node("Conv", [names[-1], *convolution.inputs[1:]], convolution.outputs, convolution.attributes)
    nodes = [*graph.nodes[:index], *repeats, moved, *graph.nodes[index + 1 :]]
    return Graph(graph.inputs, graph.outputs, nodes, graph.constants)


def test_java_draws_the_line_in_the_same_place(jvm, tmp_path):
    body = (
        "c = Conv<pads=[40,40,40,40]>(x, w) s = Slice(c, start, end, axes) g = Gather<axis=3>(s, i) "
        "m = MatMul(v, g) y = GlobalMaxPool(m)"
    )
    slicing = {"start": [0], "end": [100], "axes": [2], "i": [3, 1, 2]}
    policy, lowered = policy_and_graph_for(model_of([1, 1, 200, 200], body, w=(4, 1, 3, 3), v=(400, 100), **slicing))
    first_beyond = next(
        count
        for count in range(800, 900)
        if why_java_engine_cannot_run(with_extra_identity_nodes(lowered.graph, count))
    )
    assert "numbers for one action" in why_java_engine_cannot_run(
        with_extra_identity_nodes(lowered.graph, first_beyond)
    )
    # Java's limit grows with the file's size. The exporter counts only the weights, so Java allows a little more.
    for count, loads in ((first_beyond - 1, True), (first_beyond + 1, False)):
        path = tmp_path / f"{count}.onnx"
        FORMATS["onnx"].write(
            with_extra_identity_nodes(lowered.graph, count), Manifest.from_policy(policy, lowered, "graph"), path
        )
        assert jvm(loads_in_java, str(path)) == loads


def test_too_much_work_is_named():
    window = {"kernel_shape": [400, 400], "strides": [1, 1], "pads": [0, 0, 0, 0]}
    nodes = [Node("Reshape", ["obs", "shape"], ["image"]), Node("MaxPool", ["image"], ["action"], window)]
    graph = Graph({"obs": 799 * 799}, {}, nodes, {"shape": np.array([-1, 1, 799, 799])})
    assert "takes 25,600,000,000 operations" in why_java_engine_cannot_run(graph)
