"""Refuses a traced `topk` whose result depends on the order of equal numbers.

ONNX's TopK puts the first of equal numbers first. torch's `topk` promises no order, and on a CPU has another.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer.calls import Call, sample_of
from sb2jvm.graph.importer.evaluation import Operator
from sb2jvm.graph.importer.foreign_model import ForeignModel
from sb2jvm.policy.arrays import Array

_ROWS_OF_EACH_RANGE = 12
_RANGES = ((0, 1), (-1, 1), (0, 3), (-4, 4))


def refuse_open_ties(network: ForeignModel) -> None:
    """Runs the network with ties broken both ways, on rows of small whole numbers, in which ties are common."""
    steps = list(network.program.steps)
    places = [index for index, step in enumerate(steps) if _is_top_k(step.call)]
    if not places:
        return
    for index in places:
        step = steps[index]
        steps[index] = step._replace(operator=partial(_last_of_ties_first, step.operator, step.call.axis(-1)))
    for row in _rows_with_ties(network.width + network.memory):
        if not np.allclose(network.compute(row), network.compute(row, steps), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise Refusal(
                "The network's result depends on which of several equal numbers `topk` takes first, and torch has no "
                "rule for that. Sort in its place, which keeps equal numbers in order: for `x.topk(k).indices`, write "
                "`x.argsort(dim=-1, descending=True)[..., :k]`. Where numbers tie, that may change the trained actions."
            )


def _is_top_k(call: Call) -> bool:
    """torch's `sort` becomes a TopK of the whole axis, and on a CPU it keeps equal numbers in order."""
    if call.op != "TopK":
        return False
    count = int(np.asarray(call.parameter("k", 1)).item())
    return count < int(sample_of(call.x).shape[call.axis(-1)])


def _last_of_ties_first(top_k: Operator, axis: int, operands: list[Array | None]) -> list[Array]:
    flipped = np.flip(np.asarray(operands[0]), axis)
    values, indices = top_k([flipped, *operands[1:]])
    return [values, flipped.shape[axis] - 1 - indices]


def _rows_with_ties(width: int) -> Iterator[Array]:
    random = np.random.default_rng(0)
    for low, high in _RANGES:
        yield from random.integers(low, high + 1, (_ROWS_OF_EACH_RANGE, width)).astype(np.float32)
