"""Where a trace of torch code means something else than its ONNX operators say."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx import GraphProto, helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer.evaluation import Operator
from sb2jvm.graph.importer.foreign_model import ForeignModel
from sb2jvm.policy.arrays import Array

_ROWS_OF_EACH_RANGE = 12
_RANGES = ((0, 1), (-1, 1), (0, 3), (-4, 4))


def restore_log_sigmoids(graph: GraphProto) -> None:
    """torch writes `logsigmoid(x)` as the log of a sigmoid, which is -infinity below -104. It is `-softplus(-x)`."""
    sigmoid_inputs = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if node.op_type == "Log" and node.input[0] in sigmoid_inputs:
            x = sigmoid_inputs[node.input[0]]
            negated, softplus = f"{node.output[0]}/negated", f"{node.output[0]}/softplus"
            node.op_type, node.input[0] = "Neg", softplus
            graph.node.insert(place, helper.make_node("Softplus", [negated], [softplus]))
            graph.node.insert(place, helper.make_node("Neg", [x], [negated]))


def refuse_open_ties(network: ForeignModel) -> None:
    """Refuses a `topk` or `sort` whose order of equal numbers matters. ONNX takes the first; torch promises nothing.

    The network runs with ties broken both ways, on rows of small whole numbers, in which ties are common.
    """
    steps = list(network.program.steps)
    places = [index for index, step in enumerate(steps) if step.call.op == "TopK"]
    if not places:
        return
    for index in places:
        step = steps[index]
        steps[index] = step._replace(operator=partial(_last_of_ties_first, step.operator, step.call.axis(-1)))
    for row in _rows_with_ties(network.width + network.memory):
        if not np.allclose(network.compute(row), network.compute(row, steps), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise Refusal(
                "The network's result depends on which of several equal numbers `topk` or `sort` takes first, and "
                "torch has no rule for that. Sort with stable=True: for `x.topk(k).indices`, write "
                "`x.argsort(dim=-1, descending=True, stable=True)[..., :k]`. Only where numbers tie can that change an "
                "action."
            )


def _last_of_ties_first(top_k: Operator, axis: int, operands: list[Array | None]) -> list[Array]:
    flipped = np.flip(np.asarray(operands[0]), axis)
    values, indices = top_k([flipped, *operands[1:]])
    return [values, flipped.shape[axis] - 1 - indices]


def _rows_with_ties(width: int) -> Iterator[Array]:
    random = np.random.default_rng(0)
    for low, high in _RANGES:
        yield from random.integers(low, high + 1, (_ROWS_OF_EACH_RANGE, width)).astype(np.float32)
