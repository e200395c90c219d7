"""Traces torch code into ONNX, for the probes and for a live model or actor alike.

torch has two exporters. The current one needs the package onnxscript, and fails on scripted modules and on some Python.
The older one, built on TorchScript, is deprecated. sb2jvm takes the current one's graph where that serves.
"""

import contextlib
import importlib.util
import inspect
import io
import logging
import sys
import warnings
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence

import torch
import torch.onnx.utils

from .patching import replaced
from .tensors import Tensors
from .torch_guards import guarded
from .torch_substitutes import SUBSTITUTES

_TORCHSCRIPT_OPSETS = range(16, 8, -1)


def arrays(tensors: Any) -> Any:
    return [tensor.detach().cpu().numpy() for tensor in tensors]


def trace(owner: Any, example: Tensors, forward: Callable[[Tensors], Tensors], folder: Path) -> Dict[str, Any]:
    """For a probe: save each exporter's graph, numbered from the preferred one. `owner` has the weights."""
    tracer = Tracer([owner], [owner], example, forward)
    failures = []
    # The current exporter runs last, since it may leave tensors without values in the trainer's objects.
    for rank, exporter in reversed(list(enumerate(tracer.exporters()))):
        try:
            (folder / f"network.{rank}.onnx").write_bytes(exporter())
        except Exception as error:
            failures.append(error)
    if len(failures) == len(tracer.exporters()):
        raise failures[0]
    return tracer.report


class Tracer:
    """What `forward` computes from inputs like the example's.

    `modules` are all that it uses. Each weight that it reads must belong to one of the `owners` or need no gradient,
    and each scripted module that it calls must be among the owners or within them.
    """

    def __init__(
        self,
        modules: Sequence[Any],
        owners: Sequence[Any],
        example: Tensors,
        forward: Callable[[Tensors], Tensors],
        may_drop_memory: bool = False,
    ) -> None:
        with _traceable(), torch.no_grad():
            forward = guarded(example, forward, modules, may_drop_memory)

        class Traced(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.parts = torch.nn.ModuleList(owners)
                self.training = False

            def forward(self, *inputs: Any) -> Any:
                # The copies keep the inputs as they are, for code that normalises in place.
                given = example.with_inputs([tensor.clone() for tensor in inputs])
                return tuple(result.float() for result in forward(given).results())

        self._module = Traced()
        self._scripted = any(isinstance(module, torch.jit.ScriptModule) for module in self._module.modules())
        # The tracer tells inputs apart by identity, and an LSTM's two states may start as one tensor.
        self._inputs = tuple(tensor.detach().clone() for tensor in example.inputs())
        network = forward(example)
        input_names = [f"input_{index}" for index in range(len(self._inputs))]
        result_names = [f"result_{index}" for index in range(len(network.results()))]
        self._names = {"input_names": input_names, "output_names": result_names}
        self.report = network.report("torch", input_names, result_names, arrays(self._inputs))

    def exporters(self) -> List[Callable[[], bytes]]:
        """Those that may work here, the preferred one first. Each gives a serialised ONNX model."""
        if _has_current_exporter() and importlib.util.find_spec("onnxscript") and not self._scripted:
            return [self.by_current_exporter, self.by_torchscript]
        return [self.by_torchscript]

    def by_current_exporter(self) -> bytes:
        with _traceable():
            program = torch.export.export(self._module, self._inputs, strict=False)
            # sb2jvm's importer folds constants by itself.
            exported = torch.onnx.export(program, dynamo=True, optimize=False, verbose=False, **self._names)
        return bytes(exported.model_proto.SerializeToString())

    def by_torchscript(self) -> bytes:
        options = {"dynamo": False} if _has_current_exporter() else {}
        with _traceable(), contextlib.ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                # This last step imports onnx only to add custom operators, which sb2jvm could not run.
                if name.startswith("torch.onnx.") and "_add_onnxscript_fn" in vars(module):
                    patches.enter_context(replaced(module, "_add_onnxscript_fn", lambda model, opsets: model))
            traced = self._module
            if self._scripted:  # The exporter's own tracing fails on a scripted submodule.
                traced = torch.jit.trace(traced, self._inputs, check_trace=False)
            for opset in _TORCHSCRIPT_OPSETS:
                saved = io.BytesIO()
                try:
                    torch.onnx.export(traced, self._inputs, saved, opset_version=opset, **self._names, **options)
                    break
                except ValueError as error:
                    if "Unsupported ONNX opset version" not in str(error):
                        raise
        return saved.getvalue()


def _has_current_exporter() -> bool:
    return "dynamo" in inspect.signature(torch.onnx.export).parameters


@contextlib.contextmanager
def _traceable() -> Iterator[None]:
    """For a while, keep torch quiet and away from what has no ONNX form."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        undo.enter_context(contextlib.redirect_stderr(io.StringIO()))  # A failing exporter prints its graph.
        for owner, name, substitute in SUBSTITUTES:
            undo.enter_context(replaced(owner, name, substitute))
        # A distribution checks its arguments with a Python `if`.
        undo.enter_context(replaced(torch.distributions.Distribution, "_validate_args", False))
        if hasattr(torch.backends, "mha"):
            undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
        yield
