"""Tells an export whether ONNX Runtime would run its single calls clearly faster than the Java engine.

The thresholds and the rule are those of `EngineRule` and `Budget` in the Java library, which makes the choice at load.
"""

import math

from sb2jvm.graph.engine_limits import beyond_java_engine, work_for_each
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.shapes import tensor_shapes
from sb2jvm.policy.arrays import Shape

PLAIN_WORK = 1 << 17
"""From this many multiply-adds with shared weights, ONNX Runtime is faster than the Java engine with no JVM flags."""
VECTOR_WORK = 1 << 21
"""From this many, ONNX Runtime is also faster than the Java engine with the Vector API."""
MANY_POSITIONS = 8
"""A product's weights count as shared if it applies them at this many positions or more."""


def is_faster_on_onnx_runtime(graph: Graph, *, vector_api: bool) -> bool:
    """Whether the Java library would move this whole network from its own engine to ONNX Runtime."""
    if graph.foreign_operators():
        return False
    shapes = tensor_shapes(graph)
    work = shared_weight_work = 0
    for node in graph.nodes:
        result = shapes[node.outputs[0]]
        node_work = math.prod(result) * work_for_each(node, [shapes[name] for name in node.inputs])
        work += node_work
        if _positions(node, result) >= MANY_POSITIONS:
            shared_weight_work += node_work
    enough_work = VECTOR_WORK if vector_api else PLAIN_WORK
    return shared_weight_work >= enough_work and 2 * shared_weight_work > work and not beyond_java_engine(graph)


def speed_advice(graph: Graph) -> str:
    """A sentence on how to run the network faster in Java, or nothing if the Java engine suits it."""
    if not is_faster_on_onnx_runtime(graph, vector_api=False):
        return ""
    advice = "This network runs clearly faster as an ONNX file with org.sb2jvm:sb2jvm-onnxruntime on the class path"
    if is_faster_on_onnx_runtime(graph, vector_api=True):
        return f"{advice}."
    return f"{advice}, or with the JVM flag --add-modules jdk.incubator.vector."


def _positions(node: Node, result: Shape) -> int:
    """The number of places at which a product applies its weights. A convolution with a stride does not count."""
    if node.op in ("Gemm", "MatMul"):
        return math.prod(result[:-1])
    if node.op == "Conv" and all(stride == 1 for stride in node.attributes["strides"]):
        return math.prod(result) // result[1]
    return 0
