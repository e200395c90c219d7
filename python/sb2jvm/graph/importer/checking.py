"""Checks an imported graph against the network that it came from."""

import numpy as np
from onnx import checker

from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.importer.foreign_model import ForeignModel
from sb2jvm.graph.importer.interpreter import run_model
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.graph.model import OPSET
from sb2jvm.graph.protobuf import to_model
from sb2jvm.policy.arrays import Array

_ROWS = 3
_TOLERANCE = 1e-4
# Larger numbers stand for a masked choice, and say nothing of the scale of the others.
_LARGEST_SCALE = 1e6


def random_rows(network: ForeignModel, probes: Array | None) -> Array:
    """Rows of inputs and memory to check on. The first lies from 0 to 1, as images and masks do."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(_ROWS, network.width + network.memory))
    rows[0] = random.random(rows.shape[1])
    rows = np.where(network.whole_numbers, rows > 0.5, rows).astype(np.float32)
    if probes is not None:
        rows[:, : network.width] = np.resize(probes, (_ROWS, network.width))
    return rows


def check(network: ForeignModel, layer: Imported, rows: Array) -> None:
    """The graph must give the network's result for each row, alone and in a batch."""
    expected = np.array([network.compute(row) for row in rows])
    scale = np.abs(expected).max(initial=1, where=np.abs(expected) < _LARGEST_SCALE)
    model = to_model(layer.graph, {})

    def agrees(count: int) -> bool:
        feed = {"obs": rows[:count, : network.width], "state": rows[:count, network.width :]}
        results = run_model(Translator(network.abandoned), model, feed, list(layer.graph.outputs))
        actual = np.hstack([np.asarray(result) for result in results])
        return actual.shape == expected[:count].shape and np.allclose(
            actual, expected[:count], rtol=_TOLERANCE, atol=_TOLERANCE * scale, equal_nan=True
        )

    foreign = layer.graph.foreign_operators()
    cause = "In sb2jvm's float32 operators the network gives other results than the original, so it is not exported."
    if foreign:
        cause = f"The network uses {foreign} in a way that sb2jvm cannot export for a batch at opset {OPSET}."
    try:
        checker.check_model(model)
        if agrees(1) and agrees(len(rows)):
            return
    except (checker.ValidationError, Refusal):
        if not foreign:
            raise
    raise Refusal(cause)
