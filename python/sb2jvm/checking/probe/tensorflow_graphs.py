"""Reads a network out of a TensorFlow session, or out of eager code."""

import re
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
import tensorflow as tf

from .episodes import TestEpisodes
from .tensors import Tensors

_V1 = tf.compat.v1 if hasattr(tf.compat, "v1") else tf


def watch(session: Any, network: Tensors, episodes: TestEpisodes) -> Dict[str, Any]:
    """Note the network's outputs whenever the trainer feeds it. The result fills with what was fed, by name."""
    run, fed = session.run, {}

    def watched(fetches: Any, feed_dict: Any = None, **keywords: Any) -> Any:
        if not any(tensor is network.observation[0] for tensor in feed_dict or ()):
            return run(fetches, feed_dict, **keywords)
        fed.update({tensor.op.name: value for tensor, value in feed_dict.items() if hasattr(tensor, "op")})
        result, episodes.outputs = run([fetches, list(network.outputs)], feed_dict, **keywords)
        return result

    session.run = watched
    return fed


def freeze(session: Any, network: Tensors, fed: Dict[str, Any], fixed: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    """Save the network with its weights. `fed` comes from `watch`, and `fixed` gives other placeholders a value."""
    ends = [tensor.op.name for tensor in network.results()]
    graph = _V1.graph_util.convert_variables_to_constants(session, session.graph.as_graph_def(), ends)
    values = [fed.get(tensor.op.name, np.zeros(one_row(tensor))) for tensor in network.inputs()]
    return _save(graph, network, values, fixed, folder)


def trace(example: Tensors, forward: Callable[[Tensors], Tensors], folder: Path) -> Dict[str, Any]:
    """Save what eager code computes from inputs like the example's."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = []

    def function(*inputs: Any) -> Any:
        _take_any_name(_V1.get_default_graph())
        traced.append(forward(example.with_inputs(inputs)))
        return traced[-1].results()

    signature = [tf.TensorSpec(each.shape, each.dtype) for each in example.inputs()]
    concrete = tf.function(function, signature, autograph=False).get_concrete_function()
    # tf2onnx knows the loops of Keras only in this form.
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    network = traced[-1].with_inputs(frozen.inputs).with_results(frozen.outputs)
    return _save(frozen.graph.as_graph_def(), network, [each.numpy() for each in example.inputs()], {}, folder)


def _take_any_name(graph: Any) -> None:
    """Keras lets a model be named "my actor", and names a scope after it, which a graph would refuse."""
    open_scope = graph.name_scope
    graph.name_scope = lambda name: open_scope(name and re.sub(r"^[^A-Za-z0-9]|[^A-Za-z0-9_./-]", ".", name))


def one_row(tensor: Any) -> List[int]:
    return [size or 1 for size in tensor.shape.as_list()]


def _save(graph: Any, network: Tensors, values: List[Any], fixed: Dict[str, Any], folder: Path) -> Dict[str, Any]:
    shapes = {tensor.op.name: _fixed_shape(tensor, value) for tensor, value in zip(network.inputs(), values)}
    for node in graph.node:
        node.device = ""
        if node.name in shapes:
            _redefine(node, "Placeholder").attr["shape"].shape.CopyFrom(tf.TensorShape(shapes[node.name]).as_proto())
        elif node.name in fixed:
            value = _V1.make_tensor_proto(fixed[node.name], node.attr["dtype"].type)
            _redefine(node, "Const").attr["value"].tensor.CopyFrom(value)
    needed = [tensor.op.name for tensor in network.results()]
    (folder / "network.pb").write_bytes(_V1.graph_util.extract_sub_graph(graph, needed).SerializeToString())
    input_names, result_names = ([each.name for each in group] for group in (network.inputs(), network.results()))
    return network.report("tensorflow", input_names, result_names, values)


def _fixed_shape(tensor: Any, value: Any) -> List[int]:
    """A size that the graph leaves open, such as the length of attention's memory, is that of the value."""
    shape = one_row(tensor)
    return [shape[0], *np.shape(value)[1:]] if shape and np.ndim(value) == len(shape) else shape


def _redefine(node: Any, operator: str) -> Any:
    node.op = operator
    del node.input[:]
    for key in set(node.attr) - {"dtype"}:
        del node.attr[key]
    return node
