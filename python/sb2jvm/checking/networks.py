"""Converts the graph that a framework's exporter traced into a layer of the policy description."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from sb2jvm.checking.frozen_graph import frozen_graph_to_onnx
from sb2jvm.checking.plan import consecutive_index_ranges
from sb2jvm.checking.player import WHY_A_TRACE_MAY_DIFFER
from sb2jvm.checking.probe_result import ProbeResult, TracedNetwork
from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import declared_shape, import_onnx_network
from sb2jvm.graph.importer.interpreter import nodes_and_tensors_needed_by


def import_probe_network(result: ProbeResult) -> TracedNetwork:
    return import_from_first_working_exporter(
        [partial(bytes, graph) for graph in result.graphs], result.report["network"]
    )


def import_from_first_working_exporter(
    exporters: Iterable[Callable[[], bytes]], names: Mapping[str, Any]
) -> TracedNetwork:
    """Returns the first exporter's network that every Java engine can run, or else the first that imports at all.

    `names` is the result of `NetworkTensors.report`, which names the graph's inputs and outputs.
    """
    foreign: list[TracedNetwork] = []
    refusals: list[Refusal] = []
    for exporter in exporters:
        try:
            traced = _import_graph(exporter(), names)
        except Refusal as refusal:
            refusals.append(refusal)
            continue
        if not traced.layer.graph.onnx_runtime_only_operators():
            return traced
        foreign.append(traced)
    if foreign:
        return foreign[0]
    raise refusals[-1]


def _import_graph(graph: bytes, names: Mapping[str, Any]) -> TracedNetwork:
    inputs = [*names["values"]]
    results = names["outputs"] + [following for _, following, _ in names["state"]]
    frozen = names["framework"] == "tensorflow"
    model = frozen_graph_to_onnx(graph, inputs, results) if frozen else ModelProto.FromString(graph)

    # Inputs that the network never reads are dropped, so that Java need not supply them.
    present = nodes_and_tensors_needed_by(model.graph, results)[1]
    places = zip(
        names["observation"],
        consecutive_index_ranges(len(names["values"][name]) for name in names["observation"]),
        strict=True,
    )
    observation = {name: span for name, span in places if name in present}
    previous = {role: name for role, name in names["previous"].items() if name in present}
    state = dict(_make_state_start_at_zero(model, *memory) for memory in names["state"] if memory[0] in present)
    read = [*observation, *previous.values()]
    if not read:
        raise Refusal(f"The traced network ignores the observation. {WHY_A_TRACE_MAY_DIFFER}")
    sample = np.concatenate([names["values"][name] for name in read])
    layer = import_onnx_network(model, read, names["outputs"], state, probes=sample)
    casts = [node for node in model.graph.node if node.op_type == "Cast"]
    layer.computes_in_float64 = any(helper.get_node_attr_value(node, "to") == TensorProto.DOUBLE for node in casts)
    layer.compared_numbers = tuple(names.get("compared_numbers", ()))
    whole = len(observation) == len(names["observation"])
    return TracedNetwork(layer, None if whole else [*itertools.chain(*observation.values())], [*previous])


def _make_state_start_at_zero(model: ModelProto, name: str, following: str, initial: Any) -> tuple[str, str]:
    """Rewrites a recurrent state as its offset from its initial value, since an export's state starts at zero.

    Returns the names of the state's input and output in the rewritten model.
    """
    if not np.any(initial):
        return name, following
    graph = model.graph
    declared = next(tensor for tensor in graph.input if tensor.name == name)
    distance, start, next_distance = (f"{name}/{role}" for role in ("distance", "start", "next_distance"))
    values = np.reshape(initial, declared_shape(declared)).astype(np.float32)
    declared.name = distance
    graph.initializer.append(numpy_helper.from_array(values, start))
    graph.node.insert(0, helper.make_node("Add", [distance, start], [name]))
    graph.node.append(helper.make_node("Sub", [following, start], [next_distance]))
    return distance, next_distance
