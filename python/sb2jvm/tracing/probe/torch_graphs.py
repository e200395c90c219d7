"""Traces torch code into an ONNX file."""

import inspect
import sys
from pathlib import Path
from typing import Any, Callable, Dict

import numpy as np
import torch
import torch.onnx.utils

from .tensors import Tensors

_OPSETS = range(16, 8, -1)


def arrays(tensors: Any) -> Any:
    return [tensor.detach().numpy() for tensor in tensors]


def trace(owner: Any, example: Tensors, forward: Callable[[Tensors], Tensors], folder: Path) -> Dict[str, Any]:
    """Save what `forward` computes from inputs like the example's. `owner` is the module that has the weights."""

    class Traced(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.owner = owner

        def forward(self, *inputs: Any) -> Any:
            return tuple(result.float() for result in forward(example.with_inputs(inputs)).results())

    _prepare()
    # The tracer tells inputs apart by identity, and an LSTM's two states may start as one tensor.
    inputs = tuple(tensor.detach().clone() for tensor in example.inputs())
    network = forward(example)
    input_names = [f"input_{index}" for index in range(len(inputs))]
    result_names = [f"result_{index}" for index in range(len(network.results()))]
    options: Dict[str, Any] = {"input_names": input_names, "output_names": result_names}
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        options["dynamo"] = False  # The newer exporter needs packages that training does not.
    for opset in _OPSETS:
        try:
            torch.onnx.export(Traced(), inputs, str(folder / "network.onnx"), opset_version=opset, **options)
            break
        except ValueError as error:
            if "Unsupported ONNX opset version" not in str(error):
                raise
    return network.report("torch", input_names, result_names, arrays(inputs))


def _broadcast(*tensors: Any) -> Any:
    shape = np.broadcast(0, *(np.empty([int(size) for size in tensor.shape]) for tensor in tensors)).shape
    return [tensor.expand(shape) for tensor in tensors]


def _rms_norm(x: Any, shape: Any, weight: Any = None, eps: Any = None) -> Any:
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    scaled = x / (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).sqrt()
    return scaled if weight is None else scaled * weight


def _prepare() -> None:
    for name, module in list(sys.modules.items()):
        # This last step imports onnx only to add custom operators, which sb2jvm could not run.
        if name.startswith("torch.onnx.") and "_add_onnxscript_fn" in vars(module):
            vars(module)["_add_onnxscript_fn"] = lambda model, opsets: model
    # The exporter lacks these two, the first only in old releases. Every Normal distribution calls it.
    torch.broadcast_tensors, torch.rms_norm = _broadcast, _rms_norm
    if hasattr(torch.backends, "mha"):
        torch.backends.mha.set_fastpath_enabled(False)  # The fused attention has no ONNX form.
