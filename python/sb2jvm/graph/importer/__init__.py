"""Brings a foreign ONNX network (a trace, an actor's file or Unity's model) into the operator set as one layer.

The network is run for a single row. Every shape is then a number, and whatever does not depend on the row folds to a
constant. Each remaining operator is lowered with a new batch dimension in front, so rows cannot affect one another,
whatever the network did with its own batch.

Importing this package imports `onnx`, which is slow, so only the routes that need it may do so.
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
from sb2jvm.graph.importer.checking import check, random_rows
from sb2jvm.graph.importer.foreign_model import ForeignModel, declared_shape
from sb2jvm.graph.importer.interpreter import run_model
from sb2jvm.graph.importer.torch_traces import restore_log_sigmoids
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.policy.arrays import Array

__all__ = ["ForeignModel", "compute_tensor", "declared_shape", "import_model", "import_network"]

_Result = TypeVar("_Result")


def compute_tensor(model: ModelProto, inputs: Mapping[str, Array], name: str) -> Array:
    """What one tensor of the model holds for these inputs. The model must hold all its weights."""
    abandoned = threading.Event()
    results = _within_time_limit(lambda: run_model(Translator(abandoned), model, inputs, [name]), abandoned)
    return np.asarray(results[0])


def import_network(
    model: ModelProto,
    inputs: Sequence[str],
    outputs: Sequence[str],
    state: Mapping[str, str] | None = None,
    fixed: Mapping[str, Array] | None = None,
    batch: int = 1,
    probes: Array | None = None,
) -> Imported:
    """Imports a network that a trainer ran in its own framework. `ForeignModel` explains the arguments."""
    stands_for_torch = model.producer_name == "pytorch"
    if stands_for_torch:
        restore_log_sigmoids(model.graph)
    network = ForeignModel(model, inputs, outputs, state or {}, fixed or {}, batch)
    return import_model(network, probes, stands_for_torch)


def import_model(network: ForeignModel, probes: Array | None = None, stands_for_torch: bool = False) -> Imported:
    """The network as a layer from its flat inputs to its flat outputs.

    The layer is checked against the network on `probes`, which are flat rows of inputs, or else on random rows.
    `stands_for_torch` says that torch's results count, and not those that ONNX defines.
    """

    def work() -> Imported:
        rows = random_rows(network, probes)
        layer = network.lower(rows[0])
        network.record(rows[0])
        check(network, layer, rows)
        if stands_for_torch and network.has_top_k:
            layer.with_ties_reversed = network.lower(rows[0], last_of_ties_first=True)
        return layer

    return _within_time_limit(work, network.abandoned)


def _within_time_limit(work: Callable[[], _Result], abandoned: threading.Event) -> _Result:
    """One operator can take any time and cannot be interrupted, so the work runs on a thread of its own."""
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        if not wait([outcome], limits.MAX_IMPORT_SECONDS).done:
            raise Refusal(f"The network takes over {limits.MAX_IMPORT_SECONDS} s to import. No policy needs that long.")
    finally:
        abandoned.set()
    return outcome.result()
