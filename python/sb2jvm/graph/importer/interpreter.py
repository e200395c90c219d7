"""Walks a foreign graph: only the nodes that are needed, with its branches taken and its loops unrolled."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, numpy_helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer.calls import Call, Operand, Value
from sb2jvm.graph.importer.translator import Translator


class Scope(dict[str, Operand]):
    def __missing__(self, name: str) -> Operand:
        raise Refusal(f"The network needs the tensor {name!r}, and sb2jvm has no value for it.")


def run(
    translator: Translator, graph: GraphProto, opset: int, given: Mapping[str, Operand], outputs: Sequence[str]
) -> list[Operand]:
    """`given` holds the graph's inputs, and all that it sees of the graphs around it."""
    translator.count(0)
    scope = Scope(given)
    nodes, needed = needed_by(graph, outputs)
    for tensor in graph.initializer:
        if tensor.name in needed and tensor.name not in given:
            scope[tensor.name] = numpy_helper.to_array(tensor)
    for node in nodes:
        call = Call(node, opset, [scope[name] if name else None for name in node.input])
        control = {"If": _branch, "Loop": _loop, "Scan": _scan}.get(call.op)
        scope.update(
            zip(node.output, control(translator, call, scope) if control else translator.apply(call), strict=False)
        )
    return [scope[name] for name in outputs]


def needed_by(graph: GraphProto, outputs: Sequence[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes and the tensors that these outputs depend on."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            needed.update(_reads(node))
            nodes.append(node)
    return nodes[::-1], needed


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def _branch(translator: Translator, call: Call, scope: Scope) -> list[Operand]:
    graph = call.attribute("then_branch" if _holds(call, call.x) else "else_branch")
    return run(translator, graph, call.opset, scope, [output.name for output in graph.output])


def _loop(translator: Translator, call: Call, scope: Scope) -> list[Operand]:
    body = call.attribute("body")
    inputs, outputs = [each.name for each in body.input], [each.name for each in body.output]
    most, condition = np.asarray(call.constant(0, np.inf)).item(), call.optional(1)
    carried = [operand for operand in call.inputs[2:] if operand is not None]
    turns: list[list[Operand]] = []
    while len(turns) < most and (condition is None or _holds(call, condition)):
        given = dict(zip(inputs, [np.asarray(len(turns), np.int64), np.asarray(True), *carried], strict=True))
        again, *results = run(translator, body, call.opset, ChainMap(given, scope), outputs)
        condition = None if condition is None else again
        carried = results[: len(carried)]
        turns.append(results[len(carried) :])
    return [*carried, *_stacked(translator, turns)]


def _scan(translator: Translator, call: Call, scope: Scope) -> list[Operand]:
    if any(each.name.startswith("scan_") and any(each.ints) for each in call.node.attribute):
        raise call.unsupported("other axes or directions than the default")
    body, count = call.attribute("body"), len(call.operands) - call.attribute("num_scan_inputs")
    inputs, outputs = [each.name for each in body.input], [each.name for each in body.output]
    carried, sequences = call.operands[:count], call.operands[count:]
    turns: list[list[Operand]] = []
    for turn in range(sequences[0].shape[0]):
        items = [translator.op("Gather", sequence, np.asarray(turn, np.int64)) for sequence in sequences]
        given = dict(zip(inputs, [*carried, *items], strict=True))
        results = run(translator, body, call.opset, ChainMap(given, scope), outputs)
        carried = results[:count]
        turns.append(results[count:])
    return [*carried, *_stacked(translator, turns)]


def _stacked(translator: Translator, turns: list[list[Operand]]) -> list[Operand]:
    """Each result of a loop's body, for all turns."""
    columns = ([translator.op("Unsqueeze", result, [0]) for result in column] for column in zip(*turns, strict=True))
    return [translator.op("Concat", *column, axis=0) for column in columns]


def _holds(call: Call, condition: Operand) -> bool:
    if isinstance(condition, Value):
        raise call.unsupported("a condition that depends on the observation")
    return bool(condition.item())
