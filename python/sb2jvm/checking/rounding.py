"""Estimates how far rounding can change a network's result, since each engine adds up sums in its own order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sb2jvm.graph.lowering import PolicyGraph
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action

_MATRIX_PRODUCT_OPS = ("Gemm", "MatMul", "Conv")
_SUMMING_OPS = (*_MATRIX_PRODUCT_OPS, "ReduceSum", "ReduceMean", "AveragePool")
# This relative change is about two units in the last place of a float32.
_RELATIVE_PERTURBATION = 2.0**-22


class DiscreteChoice(NamedTuple):
    """Names a tensor of the graph whose argmax or signs decide a discrete choice."""

    scores: str
    axis: int | None
    """This is the axis of the argmax, or None if the sign of each entry decides."""
    follows_product: bool


def near_ties(scores: Array, axis: int | None, with_equal: bool = True) -> Array:
    """Returns, for each row, whether rounding could change the argmax along `axis`, or a sign if `axis` is None.

    Exactly equal scores count only with `with_equal`. Scores that come from no matrix product are exactly equal in the
    trainer too, so rounding cannot separate them.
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


def find_discrete_choices(graph: Graph) -> list[DiscreteChoice]:
    after_products: set[str] = set()
    signs: dict[str, str] = {}
    choices = []
    for node in graph.nodes:
        follows_product = node.op in _MATRIX_PRODUCT_OPS or not after_products.isdisjoint(node.inputs)
        if follows_product:
            after_products.update(node.outputs)
        if node.op == "Sign":
            signs[node.outputs[0]] = node.inputs[0]
        elif node.op == "ArgMax":
            choices.append(DiscreteChoice(node.inputs[0], node.attributes["axis"], follows_product))
        elif node.op == "Relu" and node.inputs[0] in signs:
            choices.append(DiscreteChoice(signs[node.inputs[0]], None, follows_product))
    return choices


def with_perturbed_sums(lowered: PolicyGraph, seed: int) -> Graph:
    """Returns the graph with each of the network's sums randomly changed in its last digits.

    The preprocessing before the network is not perturbed. The trainer computes it in float64, so a rounding error there
    is a fault of the export.
    """
    graph, random = lowered.graph, np.random.default_rng(seed)
    steps = replace(graph, outputs={lowered.network_input: 0}).without_unused_nodes().nodes
    made_by_steps = {name for node in steps for name in node.outputs}
    constants, nodes = dict(graph.constants), []
    for node in graph.nodes:
        if node.op not in _SUMMING_OPS or node.outputs[0] in made_by_steps:
            nodes.append(node)
        elif node.op in _MATRIX_PRODUCT_OPS and node.inputs[1] in constants:
            weights = constants[node.inputs[1]]
            constants[node.inputs[1]] = weights + weights * _RELATIVE_PERTURBATION * random.standard_normal(
                weights.shape, np.float32
            )
            nodes.append(node)
        else:
            exact, factor = f"{node.outputs[0]}/exact", f"{node.outputs[0]}/factor"
            constants[factor] = np.array(1 + _RELATIVE_PERTURBATION * random.choice([-1, 1]), np.float32)
            nodes += [replace(node, outputs=[exact]), Node("Mul", [exact, factor], node.outputs)]
    return replace(graph, nodes=nodes, constants=constants)
