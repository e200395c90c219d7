"""What the Java side will load, so that an export learns it before the file is written.

The constants and the rules are those of `Budget`, `Shapes`, `Reduction` and `ProtoReader` in `org.sb2jvm.engine`.
"""

import math

from sb2jvm.errors import Refusal
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.shapes import WINDOWED, padded_shape, tensor_shapes
from sb2jvm.policy.arrays import Shape

MAX_NUMBERS = 1 << 26
"""Numbers that the operators read and write for one row, besides one for each byte of the file."""
MAX_WORK = 1 << 34
"""Multiplications and comparisons in products and pools, for one row."""
MAX_SIZE = 1 << 28
MAX_RANK = 16
MAX_CHOICES = 1 << 24
"""Numbers that an ArgMax reads."""
MAX_FIELDS = 1_000_000
"""Protobuf fields in the file."""

_MOST_WEIGHT_BYTES = (1 << 31) - (1 << 26)
"""Protobuf and a Java array both end at 2 GiB. The rest is for the nodes and the metadata."""
_FIELDS_BESIDE_THE_GRAPH = 200


def refuse_unloadable(graph: Graph, metadata_keys: int) -> None:
    """Refuse a graph whose file no engine would open."""
    advice = "No export is possible; use a smaller network, or an observation with fewer fields."
    if (size := _weight_bytes(graph)) > _MOST_WEIGHT_BYTES:
        raise Refusal(f"The weights take {size:,} bytes, and one file holds {_MOST_WEIGHT_BYTES:,}. {advice}")
    fields = _FIELDS_BESIDE_THE_GRAPH + 3 * metadata_keys + sum(map(_node_fields, graph.nodes))
    fields += sum(4 + value.ndim for value in graph.constants.values())
    if fields > MAX_FIELDS:
        raise Refusal(
            f"The file would have {len(graph.nodes):,} operators and {metadata_keys:,} keys of metadata, in "
            f"{fields:,} protobuf fields, and Java reads {MAX_FIELDS:,}. {advice}"
        )


def beyond_java_engine(graph: Graph) -> str:
    """Why the Java engine cannot run the graph, in words that follow "The network"; empty if it can."""
    if foreign := graph.foreign_operators():
        return f"uses {foreign}"
    shapes = tensor_shapes(graph)
    numbers = work = choices = 0
    for node in graph.nodes:
        operands, result = [shapes[name] for name in node.inputs], shapes[node.outputs[0]]
        numbers += math.prod(result) + sum(map(math.prod, _as_read(node, operands, result)))
        work += math.prod(result) * work_for_each(node, operands)
        if node.op == "ArgMax":
            choices = max(choices, math.prod(operands[0]))
    measures = [
        ("reads and writes {} numbers for one action", numbers, MAX_NUMBERS + _weight_bytes(graph)),
        ("takes {} operations for one action", work, MAX_WORK),
        ("has a tensor of {} numbers", max(map(math.prod, shapes.values())), MAX_SIZE),
        ("has a tensor of {} dimensions", max(map(len, shapes.values())), MAX_RANK),
        ("picks among {} choices", choices, MAX_CHOICES),
    ]
    for words, amount, limit in measures:
        if amount > limit:
            return f"{words.format(f'{amount:,}')} (the Java engine's limit is {limit:,})"
    return ""


def _weight_bytes(graph: Graph) -> int:
    return sum(value.nbytes for value in graph.constants.values())


def _node_fields(node: Node) -> int:
    """A node and an attribute are each one field, with a name and a type inside."""
    values = (len(value) if isinstance(value, list) else 1 for value in node.attributes.values())
    return 3 + len(node.inputs) + len(node.outputs) + sum(3 + count for count in values)


def _as_read(node: Node, operands: list[Shape], result: Shape) -> list[Shape]:
    """The shapes of what the engine reads for this node."""
    if node.op in ("Slice", "Gather"):
        return operands[1:]
    if node.op == "Conv":
        return [padded_shape(node, operands[0]), *operands[1:]]
    if node.op == "MatMul":
        return [(*result[:-2], *each[-2:]) for each in operands]
    return operands


def work_for_each(node: Node, operands: list[Shape]) -> int:
    """The operations behind each number of the result."""
    if node.op in ("Gemm", "MatMul"):
        return operands[0][-1]
    if node.op == "Conv":
        return math.prod(operands[1][1:])
    return math.prod(node.attributes["kernel_shape"]) if node.op in WINDOWED else 0
