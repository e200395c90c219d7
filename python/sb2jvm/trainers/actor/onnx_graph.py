"""What an ONNX actor's graph shows by its connections alone: which inputs are memory, and where it adds noise."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from onnx import GraphProto, NodeProto, ValueInfoProto

from sb2jvm.graph.importer.calls import MOVING
from sb2jvm.graph.importer.evaluation import RANDOM
from sb2jvm.graph.importer.interpreter import needed_by

RECURRENT = ("LSTM", "GRU", "RNN")
INITIAL_HIDDEN = 5
"""The place of the first hidden vector among a recurrent node's inputs. An LSTM's first cell follows it."""

_Slot: TypeAlias = tuple[int, str]
"""One memory of a recurrent node: the node's place in the graph, and `hidden` or `cell`."""


class Sampling(NamedTuple):
    """How a graph draws its result."""

    operator: str
    sources: list[str]
    """The tensors that the draw starts from, such as a mean or logits; empty if the graph does not show them."""
    later_operators: list[str]
    """What the graph does to the sample afterwards."""


def inputs_of(graph: GraphProto) -> dict[str, ValueInfoProto]:
    """The inputs that a caller must feed. Older files list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return {tensor.name: tensor for tensor in graph.input if tensor.name not in weights}


def next_values(graph: GraphProto) -> dict[str, list[str]]:
    """For each input that starts a recurrent node, the outputs that hold the same memories of the same nodes."""
    makers = {name: node for node in graph.node for name in node.output}

    def sources(name: str, also_through: Sequence[str] = ()) -> set[str]:
        """The tensors whose numbers reach this one by being moved about."""
        found, pending = set(), [name]
        while pending:
            name = pending.pop()
            if name in found:
                continue
            found.add(name)
            node = makers.get(name)
            if node and node.op_type in ("Concat", *also_through):
                pending += node.input
            elif node and node.op_type in MOVING:
                pending += node.input[:1]
        return found

    started: defaultdict[str, set[_Slot]] = defaultdict(set)
    final_values: dict[str, _Slot] = {}
    for place, node in enumerate(graph.node):
        if node.op_type not in RECURRENT:
            continue
        for memory, first in zip(("hidden", "cell"), node.input[INITIAL_HIDDEN:], strict=False):
            # Trainers multiply the memory by a flag that is 0 at an episode's start.
            for source in sources(first, also_through=["Mul"]):
                started[source].add((place, memory))
        for memory, final in zip(("hidden", "cell"), node.output[1:], strict=False):
            if final:
                final_values[final] = place, memory

    held = {}
    for output in graph.output:
        held[output.name] = {final_values[source] for source in sources(output.name) if source in final_values}
    found = {}
    for name in inputs_of(graph):
        if started[name] and (outputs := [output for output, slots in held.items() if slots == started[name]]):
            found[name] = outputs
    return found


def sampling_in(graph: GraphProto, output: str) -> Sampling | None:
    """How the output is drawn at random; None if it is not."""
    nodes = needed_by(graph, [output])[0]
    operator = next((node.op_type for node in nodes if node.op_type in RANDOM), None)
    if operator is None:
        return None
    observed = set(inputs_of(graph))
    noise: set[str] = set()
    samples: set[str] = set()
    sources, later_operators = [], []
    for node in nodes:
        if not samples.isdisjoint(node.input):
            samples.update(node.output)
            if node.op_type not in MOVING:
                later_operators.append(node.op_type)
        elif node.op_type == "Multinomial":
            samples.update(node.output)
            sources.append(_logits_behind(nodes, node.input[0]))
        elif node.op_type in RANDOM:
            noise.update(node.output)
        elif not noise.isdisjoint(node.input):
            # A mean or logits have their noise added. Probabilities are divided by theirs.
            operands = {"Add": node.input, "Sub": node.input[:1], "Div": node.input[:1]}.get(node.op_type, [])
            plain = [name for name in operands if name in observed]
            (samples if plain else noise).update(node.output)
            sources += plain
        elif not observed.isdisjoint(node.input):
            observed.update(node.output)
    return Sampling(operator, sources, list(dict.fromkeys(later_operators)))


def _logits_behind(nodes: Sequence[NodeProto], name: str) -> str:
    """The logits behind the log of a softmax, which torch draws from, but which is -infinity for unlikely choices."""
    makers = {output: node for node in nodes for output in node.output}
    log = makers.get(name)
    softmax = makers.get(log.input[0]) if log and log.op_type == "Log" else None
    return softmax.input[0] if softmax and softmax.op_type == "Softmax" else name
