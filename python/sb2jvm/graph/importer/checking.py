"""Checks an imported graph against the network that it came from."""

import numpy as np
from onnx import checker

from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.importer.foreign_model import ImportableOnnxModel
from sb2jvm.graph.importer.interpreter import run_model
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.graph.model import OPSET
from sb2jvm.graph.protobuf import to_model_proto
from sb2jvm.policy.arrays import Array

_TEST_ROW_COUNT = 3
_TOLERANCE = 1e-4
# Outputs above this size are masked logits, and are ignored when the tolerance is scaled to the outputs.
_MASKED_LOGIT_MAGNITUDE = 1e6


def make_test_inputs(network: ImportableOnnxModel, probes: Array | None) -> Array:
    """Returns test inputs with recurrent state. The first random row lies in 0..1, as images and masks do."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(_TEST_ROW_COUNT, network.input_size + network.state_size))
    rows[0] = random.random(rows.shape[1])
    rows = np.where(network.integer_input_mask, rows > 0.5, rows).astype(np.float32)
    if probes is not None:
        rows[:, : network.input_size] = np.resize(probes, (_TEST_ROW_COUNT, network.input_size))
    return rows


def check_against_original(network: ImportableOnnxModel, layer: Imported, rows: Array) -> None:
    """Raises a refusal unless the imported graph gives the original's results, for one row and for a batch."""
    expected = np.array([network.run_original(row) for row in rows])
    scale = np.abs(expected).max(initial=1, where=np.abs(expected) < _MASKED_LOGIT_MAGNITUDE)
    model = to_model_proto(layer.graph, {})

    def matches_original(count: int) -> bool:
        feed = {"obs": rows[:count, : network.input_size], "state": rows[:count, network.input_size :]}
        results = run_model(Translator(network.abandoned), model, feed, list(layer.graph.outputs))
        actual = np.hstack([np.asarray(result) for result in results])
        return actual.shape == expected[:count].shape and np.allclose(
            actual, expected[:count], rtol=_TOLERANCE, atol=_TOLERANCE * scale, equal_nan=True
        )

    foreign = layer.graph.onnx_runtime_only_operators()
    cause = "In sb2jvm's float32 operators the network gives other results than the original, so it is not exported."
    if foreign:
        cause = f"The network uses {foreign} in a way that sb2jvm cannot export for a batch at opset {OPSET}."
    try:
        checker.check_model(model)
        if matches_original(1) and matches_original(len(rows)):
            return
    except (checker.ValidationError, Refusal):
        if not foreign:
            raise
    raise Refusal(cause)
