"""Decides whether ONNX Runtime would compute one action of an export clearly faster than the Java engine.

The thresholds and the rule are those of `EngineRule` and `Budget` in the Java library, which makes the choice at load.
"""

import math

from sb2jvm.graph.engine_limits import operations_per_output_element, why_java_engine_cannot_run
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.shapes import tensor_shapes
from sb2jvm.policy.arrays import Shape

PLAIN_KERNEL_BREAK_EVEN_WORK = 1 << 17
"""From this many multiply-adds with reused weights, ONNX Runtime beats the Java engine run with no JVM flags."""
VECTOR_KERNEL_BREAK_EVEN_WORK = 1 << 21
"""From this many multiply-adds with reused weights, ONNX Runtime beats the Java engine even with the Vector API."""
MIN_POSITIONS_SHARING_WEIGHTS = 8
"""A convolution's or matrix product's weights count as reused if they are applied at this many positions or more."""


def is_faster_on_onnx_runtime(graph: Graph, *, vector_api: bool) -> bool:
    """Returns whether the Java library would run this network on ONNX Runtime in place of its own engine."""
    if graph.onnx_runtime_only_operators():
        return False
    shapes = tensor_shapes(graph)
    work = shared_weight_work = 0
    for node in graph.nodes:
        result = shapes[node.outputs[0]]
        node_work = math.prod(result) * operations_per_output_element(node, [shapes[name] for name in node.inputs])
        work += node_work
        if _count_weight_reuses(node, result) >= MIN_POSITIONS_SHARING_WEIGHTS:
            shared_weight_work += node_work
    enough_work = VECTOR_KERNEL_BREAK_EVEN_WORK if vector_api else PLAIN_KERNEL_BREAK_EVEN_WORK
    return shared_weight_work >= enough_work and 2 * shared_weight_work > work and not why_java_engine_cannot_run(graph)


def speed_advice(graph: Graph) -> str:
    """Returns a sentence on how to run the network faster in Java, or "" if the Java engine is fast enough."""
    if not is_faster_on_onnx_runtime(graph, vector_api=False):
        return ""
    advice = "This network runs clearly faster as an ONNX file with org.sb2jvm:sb2jvm-onnxruntime on the class path"
    if is_faster_on_onnx_runtime(graph, vector_api=True):
        return f"{advice}."
    return f"{advice}, or with the JVM flag --add-modules jdk.incubator.vector."


def _count_weight_reuses(node: Node, result: Shape) -> int:
    """Counts the positions at which a node applies the same weights. A convolution with a stride counts as 0."""
    if node.op in ("Gemm", "MatMul"):
        return math.prod(result[:-1])
    if node.op == "Conv" and all(stride == 1 for stride in node.attributes["strides"]):
        return math.prod(result) // result[1]
    return 0
