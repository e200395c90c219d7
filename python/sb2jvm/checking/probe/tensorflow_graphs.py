"""Saves a network as a frozen TensorFlow graph, either from a session or by tracing eager code."""

import re
from pathlib import Path
from typing import Any, Callable, Dict, List, Mapping

import numpy as np
import tensorflow as tf

from .episodes import TestEpisodes
from .tensors import NetworkTensors

_TF1_API = tf.compat.v1 if hasattr(tf.compat, "v1") else tf


def record_session_runs(
    session: "tf.compat.v1.Session", network: NetworkTensors, episodes: TestEpisodes
) -> Dict[str, Any]:
    """Patches the session to record the network's outputs at each run. Returns a dict of the latest fed values."""
    run, fed = session.run, {}

    def run_and_record(fetches: object, feed_dict: Any = None, **keywords: object) -> object:
        if not any(tensor is network.observation[0] for tensor in feed_dict or ()):
            return run(fetches, feed_dict, **keywords)
        fed.update({tensor.op.name: value for tensor, value in feed_dict.items() if hasattr(tensor, "op")})
        result, episodes.outputs = run([fetches, list(network.outputs)], feed_dict, **keywords)
        return result

    session.run = run_and_record
    return fed


def save_frozen_graph(
    session: "tf.compat.v1.Session",
    network: NetworkTensors,
    fed: Dict[str, Any],
    fixed: Mapping[str, object],
    folder: Path,
) -> Dict[str, Any]:
    """Saves the session's network with its weights as constants, and returns the names of its inputs and outputs.

    `fed` holds the values that the trainer last fed, and `fixed` gives constant values to other placeholders.
    """
    ends = [tensor.op.name for tensor in network.results()]
    graph = _TF1_API.graph_util.convert_variables_to_constants(session, session.graph.as_graph_def(), ends)
    values = [fed.get(tensor.op.name, np.zeros(shape_with_batch_of_one(tensor))) for tensor in network.inputs()]
    return _save_graph(graph, network, values, fixed, folder)


def trace(example: NetworkTensors, forward: Callable[[NetworkTensors], NetworkTensors], folder: Path) -> Dict[str, Any]:
    """Traces eager code on the example inputs, saves the frozen graph, and returns its input and output names."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = []

    def run_forward(*inputs: tf.Tensor) -> List[tf.Tensor]:
        _sanitize_scope_names(_TF1_API.get_default_graph())
        traced.append(forward(example.with_inputs(inputs)))
        return traced[-1].results()

    signature = [tf.TensorSpec(each.shape, each.dtype) for each in example.inputs()]
    concrete = tf.function(run_forward, signature, autograph=False).get_concrete_function()
    # tf2onnx recognises Keras's recurrent loops only if their control flow is not lowered.
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    network = traced[-1].with_inputs(frozen.inputs).with_results(frozen.outputs)
    return _save_graph(frozen.graph.as_graph_def(), network, [each.numpy() for each in example.inputs()], {}, folder)


def _sanitize_scope_names(graph: tf.Graph) -> None:
    """Makes the graph accept any scope name, since Keras names a scope after a model, even one like "my actor"."""
    open_scope = graph.name_scope
    graph.name_scope = lambda name: open_scope(name and re.sub(r"^[^A-Za-z0-9]|[^A-Za-z0-9_./-]", ".", name))


def shape_with_batch_of_one(tensor: tf.Tensor) -> List[int]:
    return [size or 1 for size in tensor.shape.as_list()]


def _save_graph(
    graph: Any, network: NetworkTensors, values: List[Any], fixed: Mapping[str, object], folder: Path
) -> Dict[str, Any]:
    shapes = {
        tensor.op.name: _static_shape_for_one_row(tensor, value) for tensor, value in zip(network.inputs(), values)
    }
    for node in graph.node:
        node.device = ""
        if node.name in shapes:
            _replace_operator(node, "Placeholder").attr["shape"].shape.CopyFrom(
                tf.TensorShape(shapes[node.name]).as_proto()
            )
        elif node.name in fixed:
            value = _TF1_API.make_tensor_proto(fixed[node.name], node.attr["dtype"].type)
            _replace_operator(node, "Const").attr["value"].tensor.CopyFrom(value)
    needed = [tensor.op.name for tensor in network.results()]
    (folder / "network.pb").write_bytes(_TF1_API.graph_util.extract_sub_graph(graph, needed).SerializeToString())
    input_names, result_names = ([each.name for each in group] for group in (network.inputs(), network.results()))
    return network.report("tensorflow", input_names, result_names, values)


def _static_shape_for_one_row(tensor: tf.Tensor, value: Any) -> List[int]:
    """Returns the tensor's shape for one row. Open sizes, such as attention's memory length, come from `value`."""
    shape = shape_with_batch_of_one(tensor)
    return [shape[0], *np.shape(value)[1:]] if shape and np.ndim(value) == len(shape) else shape


def _replace_operator(node: Any, operator: str) -> Any:
    node.op = operator
    del node.input[:]
    for key in set(node.attr) - {"dtype"}:
        del node.attr[key]
    return node
