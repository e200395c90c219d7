"""Imports an ONNX network (a trace, an actor's file or Unity's model) as one layer of supported operators.

The network is run for a single row, which is one flat input without a batch. Every shape is then known, and whatever
does not depend on the input folds to a constant. Each remaining operator is rebuilt with a new batch dimension in
front, so rows cannot affect one another, whatever the network did with its own batch.

Importing this package imports `onnx`, which is slow, so only the code that needs the importer may import it.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

import numpy as np
from onnx import ModelProto

from sb2jvm import limits
from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.importer import rules  # noqa: F401  (The rules register themselves.)
from sb2jvm.graph.importer.checking import check_against_original, make_test_inputs
from sb2jvm.graph.importer.foreign_model import ImportableOnnxModel, declared_shape
from sb2jvm.graph.importer.interpreter import run_model
from sb2jvm.graph.importer.torch_traces import rewrite_amplified_sigmoid_with_exp, rewrite_log_sigmoid_as_softplus
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.policy.arrays import Array

__all__ = ["ImportableOnnxModel", "compute_tensor", "convert_to_checked_layer", "declared_shape", "import_onnx_network"]

_ResultT = TypeVar("_ResultT")


def compute_tensor(model: ModelProto, inputs: Mapping[str, Array], name: str) -> Array:
    """Returns the value of one named tensor of an ONNX model for these inputs. The model must hold all its weights."""
    abandoned = threading.Event()
    results = _run_with_time_limit(lambda: run_model(Translator(abandoned), model, inputs, [name]), abandoned)
    return np.asarray(results[0])


def import_onnx_network(
    model: ModelProto,
    inputs: Sequence[str],
    outputs: Sequence[str],
    state: Mapping[str, str] | None = None,
    fixed: Mapping[str, Array] | None = None,
    batch: int = 1,
    probes: Array | None = None,
) -> Imported:
    """Imports a trainer's ONNX network as one layer. `ImportableOnnxModel` explains the arguments."""
    stands_for_torch = model.producer_name == "pytorch"
    if stands_for_torch:
        rewrite_log_sigmoid_as_softplus(model.graph)
    rewrite_amplified_sigmoid_with_exp(model.graph)
    network = ImportableOnnxModel(model, inputs, outputs, state or {}, fixed or {}, batch)
    return convert_to_checked_layer(network, probes, stands_for_torch)


def convert_to_checked_layer(
    network: ImportableOnnxModel, probes: Array | None = None, stands_for_torch: bool = False
) -> Imported:
    """Converts an ONNX network to a layer from its flat inputs to its flat outputs.

    The layer is checked against the network on `probes`, which are flat rows of inputs, or else on random rows.
    `stands_for_torch` says that the network was traced from torch, whose results count where ONNX's definitions differ.
    """

    def convert_and_check() -> Imported:
        rows = make_test_inputs(network, probes)
        layer = network.to_layer(rows[0])
        network.record_nodes_for_replay(rows[0])
        check_against_original(network, layer, rows)
        if stands_for_torch and network.has_top_k:
            layer.with_ties_reversed = network.to_layer(rows[0], last_of_ties_first=True)
        return layer

    return _run_with_time_limit(convert_and_check, network.abandoned)


def _run_with_time_limit(convert_and_check: Callable[[], _ResultT], abandoned: threading.Event) -> _ResultT:
    """Runs the function with a time limit, on its own thread, since a slow operator cannot be interrupted."""
    outcome: Future[_ResultT] = Future()

    def run_and_store_outcome() -> None:
        try:
            outcome.set_result(convert_and_check())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run_and_store_outcome, daemon=True).start()
    try:
        if not wait([outcome], limits.MAX_IMPORT_SECONDS).done:
            raise Refusal(f"The network takes over {limits.MAX_IMPORT_SECONDS} s to import. No policy needs that long.")
    finally:
        abandoned.set()
    return outcome.result()
