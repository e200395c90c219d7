"""Traces torch code into ONNX, under `--python` and for a live model or actor alike.

torch has two exporters. The dynamo exporter needs the package onnxscript, and fails on scripted modules and on some
Python code. The TorchScript exporter is deprecated. sb2jvm prefers the dynamo exporter's graph if that is usable.
"""

import contextlib
import importlib.util
import inspect
import io
import logging
import sys
import warnings
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple

import torch
import torch.onnx.utils
from torch import Tensor
from torch.nn import Module

from .patching import patch_attribute
from .tensors import NetworkTensors
from .torch_guards import make_safe_to_trace
from .torch_substitutes import SUBSTITUTES, encoder_forward_like_fast_path
from .torch_views import updating_views_in_trace

_TORCHSCRIPT_OPSETS = range(16, 8, -1)


def tensors_to_numpy(tensors: Sequence[Tensor]) -> List[Any]:
    return [tensor.detach().cpu().numpy() for tensor in tensors]


def trace(
    owner: Module, example: NetworkTensors, forward: Callable[[NetworkTensors], NetworkTensors], folder: Path
) -> Dict[str, Any]:
    """Saves each exporter's ONNX graph in the folder, numbered by preference. `owner` holds the weights."""
    tracer = Tracer([owner], [owner], example, forward)
    failures = []
    # The dynamo exporter runs last, since it may leave fake tensors in the trainer's objects.
    for rank, exporter in reversed(list(enumerate(tracer.exporters()))):
        try:
            (folder / f"network.{rank}.onnx").write_bytes(exporter())
        except Exception as error:
            failures.append(error)
    if len(failures) == len(tracer.exporters()):
        raise failures[0]
    return tracer.report


class Tracer:
    """Checks that `forward` can be traced faithfully, and exports it to ONNX on the example inputs.

    `modules` lists every module that `forward` uses. Each weight that `forward` reads must belong to one of the
    `owners` or need no gradient, and each scripted module that it calls must be among the owners or within them.
    """

    def __init__(
        self,
        modules: Sequence[Module],
        owners: Sequence[Module],
        example: NetworkTensors,
        forward: Callable[[NetworkTensors], NetworkTensors],
        may_drop_memory: bool = False,
    ) -> None:
        with _patched_for_tracing(), torch.no_grad():
            forward, compared_numbers = make_safe_to_trace(example, forward, modules, may_drop_memory)

        class ForwardAsModule(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.parts = torch.nn.ModuleList(owners)
                self.training = False

            def forward(self, *inputs: Tensor) -> Tuple[Tensor, ...]:
                # The inputs are cloned because the user's code may normalise them in place.
                given = example.with_inputs([tensor.clone() for tensor in inputs])
                with updating_views_in_trace():
                    return tuple(result.float() for result in forward(given).results())

        self._module = ForwardAsModule()
        self._scripted = any(isinstance(module, torch.jit.ScriptModule) for module in self._module.modules())
        # Each input is cloned because torch tells inputs apart by identity, and an LSTM's two states may be one tensor.
        self._inputs = tuple(tensor.detach().clone() for tensor in example.inputs())
        network = forward(example)
        input_names = [f"input_{index}" for index in range(len(self._inputs))]
        result_names = [f"result_{index}" for index in range(len(network.results()))]
        self._names = {"input_names": input_names, "output_names": result_names}
        self.report = network.report("torch", input_names, result_names, tensors_to_numpy(self._inputs))
        self.report["compared_numbers"] = compared_numbers

    def exporters(self) -> List[Callable[[], bytes]]:
        """Returns the exporters that may work, the preferred one first. Each returns a serialised ONNX model."""
        if _has_dynamo_exporter() and importlib.util.find_spec("onnxscript") and not self._scripted:
            return [self.export_with_dynamo, self.export_with_torchscript]
        return [self.export_with_torchscript]

    def export_with_dynamo(self) -> bytes:
        with _patched_for_tracing():
            program = torch.export.export(self._module, self._inputs, strict=False)
            # torch's optimiser is not needed, since sb2jvm's importer folds constants.
            exported = torch.onnx.export(program, dynamo=True, optimize=False, verbose=False, **self._names)
        return bytes(exported.model_proto.SerializeToString())

    def export_with_torchscript(self) -> bytes:
        options = {"dynamo": False} if _has_dynamo_exporter() else {}
        with _patched_for_tracing(), contextlib.ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                # torch's `_add_onnxscript_fn` needs the onnx package only to add custom operators, which sb2jvm cannot
                # run.
                if name.startswith("torch.onnx.") and "_add_onnxscript_fn" in vars(module):
                    patches.enter_context(patch_attribute(module, "_add_onnxscript_fn", lambda model, opsets: model))
            traced = self._module
            if self._scripted:  # The ONNX exporter cannot itself trace a module with a scripted submodule.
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


def _has_dynamo_exporter() -> bool:
    return "dynamo" in inspect.signature(torch.onnx.export).parameters


@contextlib.contextmanager
def _patched_for_tracing() -> Iterator[None]:
    """Silences torch within the block, and replaces the torch functions that would not export to ONNX correctly."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        undo.enter_context(contextlib.redirect_stderr(io.StringIO()))  # A failing exporter prints its whole graph.
        undo.enter_context(patch_attribute(torch._C, "_jit_onnx_log", lambda *parts: None))
        for owner, name, substitute in SUBSTITUTES:
            undo.enter_context(patch_attribute(owner, name, substitute))
        # A torch distribution validates its arguments with a Python `if`, which a trace cannot record.
        undo.enter_context(patch_attribute(torch.distributions.Distribution, "_validate_args", False))
        if hasattr(torch.backends, "mha") and torch.backends.mha.get_fastpath_enabled():
            undo.callback(torch.backends.mha.set_fastpath_enabled, True)
            torch.backends.mha.set_fastpath_enabled(False)
            undo.enter_context(patch_attribute(torch.nn.TransformerEncoder, "forward", encoder_forward_like_fast_path))
        yield
