"""Checks a graph against the Java library's limits, so that a file which Java would reject is never written.

The constants and the rules are those of `Budget`, `Shapes`, `Reduction` and `ProtoReader` in `org.sb2jvm.engine`.
"""

import math

from sb2jvm.errors import Refusal
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.shapes import CONV_AND_POOL_OPS, padded_shape, tensor_shapes
from sb2jvm.policy.arrays import Shape

MAX_NUMBERS = 1 << 26
"""For one action, the operators may read and write this many numbers, plus one for each byte of the file."""
MAX_WORK = 1 << 34
"""For one action, matrix products, convolutions and pools may take this many multiplications and comparisons."""
MAX_SIZE = 1 << 28
MAX_RANK = 16
MAX_CHOICES = 1 << 24
"""An ArgMax may read at most this many numbers."""
MAX_FIELDS = 1_000_000
"""An ONNX file may have at most this many protobuf fields."""

_MAX_WEIGHT_BYTES = (1 << 31) - (1 << 26)
"""A protobuf message and a Java array both hold at most 2 GiB. This limit leaves room for nodes and metadata."""
_PROTOBUF_FIELD_OVERHEAD = 200


def refuse_if_too_large_for_java(graph: Graph, metadata_keys: int) -> None:
    """Raises a refusal if the graph's file would have too many bytes or protobuf fields for Java to load."""
    advice = "No export is possible; use a smaller network, or an observation with fewer fields."
    if (size := _count_weight_bytes(graph)) > _MAX_WEIGHT_BYTES:
        raise Refusal(f"The weights take {size:,} bytes, and one file holds {_MAX_WEIGHT_BYTES:,}. {advice}")
    fields = _PROTOBUF_FIELD_OVERHEAD + 3 * metadata_keys + sum(map(_count_protobuf_fields, graph.nodes))
    fields += sum(4 + value.ndim for value in graph.constants.values())
    if fields > MAX_FIELDS:
        raise Refusal(
            f"The file would have {len(graph.nodes):,} operators and {metadata_keys:,} keys of metadata, in "
            f"{fields:,} protobuf fields, and Java reads {MAX_FIELDS:,}. {advice}"
        )


def why_java_engine_cannot_run(graph: Graph) -> str:
    """Returns why the Java engine cannot run the graph, as words that follow "The network", or "" if it can."""
    if foreign := graph.onnx_runtime_only_operators():
        return f"uses {foreign}"
    shapes = tensor_shapes(graph)
    numbers = work = choices = 0
    for node in graph.nodes:
        operands, result = [shapes[name] for name in node.inputs], shapes[node.outputs[0]]
        numbers += math.prod(result) + sum(map(math.prod, _shapes_read_by(node, operands, result)))
        work += math.prod(result) * operations_per_output_element(node, operands)
        if node.op == "ArgMax":
            choices = max(choices, math.prod(operands[0]))
    measures = [
        ("reads and writes {} numbers for one action", numbers, MAX_NUMBERS + _count_weight_bytes(graph)),
        ("takes {} operations for one action", work, MAX_WORK),
        ("has a tensor of {} numbers", max(map(math.prod, shapes.values())), MAX_SIZE),
        ("has a tensor of {} dimensions", max(map(len, shapes.values())), MAX_RANK),
        ("picks among {} choices", choices, MAX_CHOICES),
    ]
    for words, amount, limit in measures:
        if amount > limit:
            return f"{words.format(f'{amount:,}')} (the Java engine's limit is {limit:,})"
    return ""


def _count_weight_bytes(graph: Graph) -> int:
    return sum(value.nbytes for value in graph.constants.values())


def _count_protobuf_fields(node: Node) -> int:
    """Counts a node's protobuf fields. The node and each attribute take one each for itself, its name and its type."""
    count = 3 + len(node.inputs) + len(node.outputs)
    for value in node.attributes.values():
        count += 3 + (len(value) if isinstance(value, list) else 1)
    return count


def _shapes_read_by(node: Node, operands: list[Shape], result: Shape) -> list[Shape]:
    """Returns the shapes of the data that the Java engine reads to compute this node."""
    if node.op in ("Slice", "Gather"):
        return operands[1:]
    if node.op == "Conv":
        return [padded_shape(node, operands[0]), *operands[1:]]
    if node.op == "MatMul":
        return [(*result[:-2], *each[-2:]) for each in operands]
    return operands


def operations_per_output_element(node: Node, operands: list[Shape]) -> int:
    """Returns how many multiplications or comparisons the node takes for each number of its result."""
    if node.op in ("Gemm", "MatMul"):
        return operands[0][-1]
    if node.op == "Conv":
        return math.prod(operands[1][1:])
    if node.op in CONV_AND_POOL_OPS:
        return math.prod(node.attributes["kernel_shape"])
    return 0
