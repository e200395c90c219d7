"""Tells what rounding can do to a network, whose sums each engine and trainer adds up in its own order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sb2jvm.graph.lowering import Lowered
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action

_PRODUCTS = ("Gemm", "MatMul", "Conv")
_SUMS = (*_PRODUCTS, "ReduceSum", "ReduceMean", "AveragePool")
# This is two steps of a float32's last digit.
_NUDGE = 2.0**-22


class GraphChoice(NamedTuple):
    """A tensor of scores that decides a discrete choice."""

    scores: str
    axis: int | None
    """The axis along which the best score wins, or None where each score's sign decides."""
    follows_product: bool


def near_ties(scores: Array, axis: int | None, with_equal: bool = True) -> Array:
    """For each row, whether rounding could change the best score along the axis; or a score's sign, for None.

    Scores that no product made are equal for the trainer too, so `with_equal` is false for those.
    """
    if axis is None:
        second, best = scores, np.zeros(1)
    elif scores.shape[axis] < 2:
        return np.zeros(len(scores), bool)
    else:
        ranked = np.sort(scores, axis)
        second, best = ranked.take(-2, axis), ranked.take(-1, axis)
    tied = same_action.near_tie(second, best) & (with_equal | (second != best))
    return np.asarray(tied.reshape(len(scores), -1).any(axis=1))


def choices_of(graph: Graph) -> list[GraphChoice]:
    after_products: set[str] = set()
    signs: dict[str, str] = {}
    choices = []
    for node in graph.nodes:
        if follows_product := node.op in _PRODUCTS or not after_products.isdisjoint(node.inputs):
            after_products.update(node.outputs)
        if node.op == "Sign":
            signs[node.outputs[0]] = node.inputs[0]
        elif node.op == "ArgMax":
            choices.append(GraphChoice(node.inputs[0], node.attributes["axis"], follows_product))
        elif node.op == "Relu" and node.inputs[0] in signs:
            choices.append(GraphChoice(signs[node.inputs[0]], None, follows_product))
    return choices


def rounded_otherwise(lowered: Lowered, seed: int) -> Graph:
    """The graph with each of the network's sums changed in its last digits.

    The steps before the network stay as they are. The trainer computes those in float64, so their rounding is a fault.
    """
    graph, random = lowered.graph, np.random.default_rng(seed)
    steps = replace(graph, outputs={lowered.network_input: 0}).pruned().nodes
    made_by_steps = {name for node in steps for name in node.outputs}
    constants, nodes = dict(graph.constants), []
    for node in graph.nodes:
        if node.op not in _SUMS or node.outputs[0] in made_by_steps:
            nodes.append(node)
        elif node.op in _PRODUCTS and node.inputs[1] in constants:
            weights = constants[node.inputs[1]]
            constants[node.inputs[1]] = weights + weights * _NUDGE * random.standard_normal(weights.shape, np.float32)
            nodes.append(node)
        else:
            exact, factor = f"{node.outputs[0]}/exact", f"{node.outputs[0]}/factor"
            constants[factor] = np.array(1 + _NUDGE * random.choice([-1, 1]), np.float32)
            nodes += [replace(node, outputs=[exact]), Node("Mul", [exact, factor], node.outputs)]
    return replace(graph, nodes=nodes, constants=constants)
