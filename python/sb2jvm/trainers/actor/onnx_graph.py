"""This module finds from an ONNX graph's connections which inputs are recurrent state, and where it adds noise."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from onnx import GraphProto, NodeProto, ValueInfoProto

from sb2jvm.graph.importer.calls import VALUE_PRESERVING_OPS
from sb2jvm.graph.importer.evaluation import RANDOM_OPS
from sb2jvm.graph.importer.interpreter import nodes_and_tensors_needed_by

RECURRENT_OPERATORS = ("LSTM", "GRU", "RNN")
INITIAL_HIDDEN_INPUT_INDEX = 5
"""This is the index of the initial hidden state among a recurrent node's inputs. An LSTM's cell state follows it."""

_RecurrentStateId: TypeAlias = tuple[int, str]
"""This identifies one state of a recurrent node by the node's index in the graph, and by `hidden` or `cell`."""


class RandomSamplingInfo(NamedTuple):
    """This describes how an ONNX graph samples its output at random."""

    operator: str
    sources: list[str]
    """The graph samples from these tensors, such as a mean or logits. The list is empty if they are unclear."""
    later_operators: list[str]
    """These are the operators that the graph applies to the sample afterwards."""


def required_inputs(graph: GraphProto) -> dict[str, ValueInfoProto]:
    """Returns the graph inputs that a caller must feed, without the weights that older files also list as inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return {tensor.name: tensor for tensor in graph.input if tensor.name not in weights}


def next_state_outputs_by_input(graph: GraphProto) -> dict[str, list[str]]:
    """Maps each input that is a recurrent node's initial state to the outputs that hold that state's next value."""
    producers = _nodes_by_output(graph.node)

    def source_tensors_of(name: str, also_through: Sequence[str] = ()) -> set[str]:
        """Returns the tensors whose values reach the named tensor by reshaping, copying or `also_through`."""
        found, pending = set(), [name]
        while pending:
            name = pending.pop()
            if name in found:
                continue
            found.add(name)
            node = producers.get(name)
            if node and node.op_type in ("Concat", *also_through):
                pending += node.input
            elif node and node.op_type in VALUE_PRESERVING_OPS:
                pending += node.input[:1]
        return found

    slots_by_input: defaultdict[str, set[_RecurrentStateId]] = defaultdict(set)
    final_values: dict[str, _RecurrentStateId] = {}
    for place, node in enumerate(graph.node):
        if node.op_type not in RECURRENT_OPERATORS:
            continue
        for memory, first in zip(("hidden", "cell"), node.input[INITIAL_HIDDEN_INPUT_INDEX:], strict=False):
            # Trainers multiply the recurrent state by a flag that is 0 at an episode's start.
            for source in source_tensors_of(first, also_through=["Mul"]):
                slots_by_input[source].add((place, memory))
        for memory, final in zip(("hidden", "cell"), node.output[1:], strict=False):
            if final:
                final_values[final] = place, memory

    output_slots = {}
    for output in graph.output:
        output_slots[output.name] = {
            final_values[source] for source in source_tensors_of(output.name) if source in final_values
        }
    found = {}
    for name in required_inputs(graph):
        outputs = [output for output, slots in output_slots.items() if slots == slots_by_input[name]]
        if slots_by_input[name] and outputs:
            found[name] = outputs
    return found


def find_random_sampling(graph: GraphProto, output: str) -> RandomSamplingInfo | None:
    """Returns how the graph samples the given output at random, or None if that output is deterministic."""
    nodes = nodes_and_tensors_needed_by(graph, [output])[0]
    operator = next((node.op_type for node in nodes if node.op_type in RANDOM_OPS), None)
    if operator is None:
        return None
    observed = set(required_inputs(graph))
    noise: set[str] = set()
    samples: set[str] = set()
    sources, later_operators = [], []
    for node in nodes:
        if not samples.isdisjoint(node.input):
            samples.update(node.output)
            if node.op_type not in VALUE_PRESERVING_OPS:
                later_operators.append(node.op_type)
        elif node.op_type == "Multinomial":
            samples.update(node.output)
            sources.append(_logits_before_log_softmax(nodes, node.input[0]))
        elif node.op_type in RANDOM_OPS:
            noise.update(node.output)
        elif not noise.isdisjoint(node.input):
            # A graph samples by adding noise to a mean or to logits, or by dividing probabilities by noise.
            operands = {"Add": node.input, "Sub": node.input[:1], "Div": node.input[:1]}.get(node.op_type, [])
            plain = [name for name in operands if name in observed]
            if plain:
                samples.update(node.output)
            else:
                noise.update(node.output)
            sources += plain
        elif not observed.isdisjoint(node.input):
            observed.update(node.output)
    return RandomSamplingInfo(operator, sources, list(dict.fromkeys(later_operators)))


def _logits_before_log_softmax(nodes: Sequence[NodeProto], name: str) -> str:
    """Returns the logits behind log(softmax(x)), which torch samples from but which is -inf for unlikely choices."""
    producers = _nodes_by_output(nodes)
    log = producers.get(name)
    if log and log.op_type == "Log":
        softmax = producers.get(log.input[0])
        if softmax and softmax.op_type == "Softmax":
            return softmax.input[0]
    return name


def _nodes_by_output(nodes: Sequence[NodeProto]) -> dict[str, NodeProto]:
    return {output: node for node in nodes for output in node.output}
