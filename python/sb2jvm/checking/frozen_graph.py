"""Converts a frozen TensorFlow graph to ONNX. This step needs TensorFlow and tf2onnx in sb2jvm's own interpreter."""

import logging
from collections.abc import Sequence

from onnx import ModelProto

from sb2jvm import extras
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.graph.model import OPSET


def frozen_graph_to_onnx(content: bytes, inputs: Sequence[str], outputs: Sequence[str]) -> ModelProto:
    """Returns the frozen graph as an ONNX model with the same tensor names, without inputs that the graph lacks."""
    for module in ("tensorflow", "tf2onnx"):
        extras.require_installed(module, "tracing", "Tracing a TensorFlow network")
    for name in ("tensorflow", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    import tensorflow as tf
    import tf2onnx

    graph = tf.compat.v1.GraphDef.FromString(content)
    operators = {node.name: node.op for node in graph.node}
    if any("PyFunc" in operator for operator in operators.values()):
        raise Refusal("The network calls Python through py_func, which no graph can hold. Write that in TensorFlow.")
    present = [name for name in inputs if name.partition(":")[0] in operators]
    if unfed := {name for name, op in operators.items() if op == "Placeholder" and f"{name}:0" not in present}:
        raise Refusal(f"The network reads {min(unfed)}, which is neither the observation nor its own state.")
    try:
        model: ModelProto = tf2onnx.convert.from_graph_def(graph, None, present, list(outputs), OPSET)[0]
    except Exception as error:
        raise Refusal(
            f"tf2onnx cannot convert the network ({describe_error(error)}). "
            "Replace that operation with plainer ones that give the same result."
        ) from error
    return model
