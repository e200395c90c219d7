"""Calls and traces torch code in the user's own process, and afterwards restores everything that this changed."""

import contextlib
import enum
import importlib.util
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from sb2jvm.checking.failures import refusal_for_known_failure
from sb2jvm.checking.probe.tensors import NetworkTensors
from sb2jvm.checking.probe.torch_graphs import Tracer
from sb2jvm.checking.probe.user_code import KnownFailure
from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.errors import Refusal, describe_error


@contextlib.contextmanager
def in_eval_mode(*modules: Module, includes_called_modules: bool = False) -> Iterator["EvalMode"]:
    """Puts the given modules in evaluation mode, and on request any other that this thread calls within the block.

    A trainer switches only its own policy, so a module outside that, such as one in a plain list, acts in its own mode.
    On exit, each module's mode, attributes, weights and buffers are restored, as are the global random generators.
    """
    thread = threading.get_ident()
    with contextlib.ExitStack() as undo:
        eval_mode = EvalMode(undo)

        def add_called_module(module: Module, inputs: object) -> None:
            if threading.get_ident() == thread and not eval_mode.tracing:
                eval_mode.add_module(module, keeps_mode=not includes_called_modules)

        undo.enter_context(preserving_random_state())
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        if torch.cuda.is_initialized():
            undo.enter_context(_full_precision_on_gpu())
        for module in modules:
            eval_mode.add_module(module)
        undo.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(add_called_module))
        yield eval_mode


class EvalMode:
    """Keeps torch modules in evaluation mode until an `in_eval_mode` block ends, and traces code that uses them."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.tracing = False
        self._undo = undo
        self._modules: dict[int, Module] = {}
        self._tensors: dict[int, Tensor] = {}
        self._attributes_before_calls: dict[int, dict[str, object]] = {}

    @property
    def tensors(self) -> list[Tensor]:
        """Returns the weights, buffers and other tensors of all the modules that were put in evaluation mode."""
        return list(self._tensors.values())

    def add_module(self, root: Module, keeps_mode: bool = False) -> None:
        if id(root) in self._modules:
            return
        new = [module for module in root.modules() if id(module) not in self._modules]
        with_own_train = [module for module in new if _overrides_train_or_eval(module) and module.training]
        for module in new:
            self._modules[id(module)] = module
            self._save_module_state(module)
            _skip_compilation(module)
            if hasattr(module, "training") and not keeps_mode:
                module.training = False
        for module in [] if keeps_mode else with_own_train:
            self._undo.callback(module.train, True)
            module.training = True
            module.eval()
        for module in new:
            self._attributes_before_calls[id(module)] = dict(vars(module))

    def save_values_for_restoring(self, tensor: Tensor) -> None:
        """Saves the tensor's values, so that they are restored when the `in_eval_mode` block ends."""
        if id(tensor) not in self._tensors and not torch.nn.parameter.is_lazy(tensor):
            self._tensors[id(tensor)] = tensor
            self._undo.callback(_restore_tensor_values, tensor, tensor.detach().clone())

    def trace(
        self,
        example: NetworkTensors,
        forward: Callable[[NetworkTensors], NetworkTensors],
        quick: bool = False,
        may_drop_memory: bool = False,
    ) -> TracedNetwork:
        """Traces `forward` on the example inputs, and returns the imported network.

        torch's dynamo exporter takes a second or two for any network, and its TorchScript exporter a few hundredths for
        a small one. `quick` tries TorchScript first, for a caller that holds up training. `may_drop_memory` refuses a
        recurrent layer whose state `forward` does not pass on.
        """
        # The import is late because it loads the `onnx` package, which the check of a built-in network does not need.
        from sb2jvm.checking.networks import import_from_first_working_exporter

        with _WeightFinder() as finder:
            forward(example.with_inputs([tensor.clone() for tensor in example.inputs()]))
        for module in self._modules.values():
            _undo_attribute_assignments(module, self._attributes_before_calls[id(module)])
        scripted = [module for module in self._modules.values() if isinstance(module, torch.jit.ScriptModule)]
        inner = {id(part) for module in scripted for part in module.modules() if part is not module}
        with contextlib.ExitStack() as undo:
            # torch's exporters accept a weight from outside the traced module only if the weight needs no gradient.
            for weight in [*finder.weights, *self.tensors]:
                if weight.requires_grad and weight.is_leaf and not weight.is_inference():
                    undo.callback(weight.requires_grad_, True)
                    weight.requires_grad_(False)
            self.tracing = True
            undo.callback(setattr, self, "tracing", False)
            # torch cannot trace a frozen TorchScript module, which lacks `training`, as a submodule.
            outermost = [module for module in scripted if id(module) not in inner and hasattr(module, "training")]
            try:
                tracer = Tracer(list(self._modules.values()), outermost, example, forward, may_drop_memory)
            except KnownFailure as error:
                raise refusal_for_known_failure(error.message_pieces()) from error
            exporters = [self._wrap_exporter_errors_as_refusal(exporter) for exporter in tracer.exporters()]
            return import_from_first_working_exporter(exporters[::-1] if quick else exporters, tracer.report)

    def _wrap_exporter_errors_as_refusal(self, exporter: Callable[[], bytes]) -> Callable[[], bytes]:
        def export_or_refuse() -> bytes:
            # The dynamo exporter leaves fake tensors in any attribute that the user's `forward` sets.
            with self._restoring_attributes():
                try:
                    return exporter()
                except Exception as error:
                    raise _trace_failure_refusal(error) from error

        return export_or_refuse

    @contextlib.contextmanager
    def _restoring_attributes(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for module in self._modules.values():
                undo.callback(_restore_attributes, module, _snapshot_module_attributes(module))
            yield

    def _save_module_state(self, module: Module) -> None:
        if hasattr(module, "training"):  # A frozen TorchScript module has no `training` flag.
            self._undo.callback(setattr, module, "training", module.training)
        self._undo.callback(_restore_attributes, module, _snapshot_module_attributes(module))
        loose = [value for value in vars(module).values() if isinstance(value, torch.Tensor)]
        for tensor in [*module.parameters(recurse=False), *module.buffers(recurse=False), *loose]:
            self.save_values_for_restoring(tensor)


def _trace_failure_refusal(error: BaseException) -> Refusal:
    while error.__cause__:  # The dynamo exporter wraps the true cause in a report of its own steps.
        error = error.__cause__
    advice = "Replace that operation with plainer ones that give the same result."
    if not importlib.util.find_spec("onnxscript"):
        advice += " With a recent torch, installing onnxscript adds an exporter that knows other operations."
    return Refusal(f"torch cannot trace the network ({describe_error(error)}). {advice}")


@contextlib.contextmanager
def preserving_random_state() -> Iterator[None]:
    """Restores the global random generators of torch, NumPy and Python when the block ends."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def _full_precision_on_gpu() -> Iterator[None]:
    """Switches off TF32 within the block. With TF32 a GPU multiplies with 10-bit precision, unlike any export."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    settings: list[tuple[object, str, object]]
    if hasattr(matmul, "fp32_precision"):
        settings = [(each, "fp32_precision", "ieee") for each in (matmul, cudnn.conv, cudnn.rnn)]
    else:
        settings = [(each, "allow_tf32", False) for each in (matmul, cudnn)]
    with contextlib.ExitStack() as undo:
        for owner, name, value in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


class _WeightFinder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Collects every tensor that needs a gradient and is passed to a torch function, even from outside a module."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Tensor] = []

    def __torch_function__(self, function: Any, types: object, arguments: Any = (), keywords: Any = None) -> Any:
        for argument in [*arguments, *(keywords or {}).values()]:
            parts = argument if isinstance(argument, list | tuple) else [argument]
            self.weights += [part for part in parts if isinstance(part, torch.Tensor) and part.requires_grad]
        return function(*arguments, **(keywords or {}))


def _skip_compilation(module: Module) -> None:
    if "_orig_mod" in module._modules:  # `torch.compile` keeps the original module in `_orig_mod`.
        vars(module)["forward"] = module._orig_mod.__call__
    vars(module).pop("_compiled_call_impl", None)


def _overrides_train_or_eval(module: Module) -> bool:
    """Returns whether the user overrides `train` or `eval`, which may then switch off noise or merge weights."""
    methods = (getattr(type(module), name, None) for name in ("train", "eval"))
    return any(not getattr(method, "__module__", "torch").startswith("torch") for method in methods)


def _snapshot_module_attributes(module: Module) -> tuple[dict[str, object], dict[str, Tensor]]:
    return dict(vars(module)), dict(module.named_buffers(recurse=False))


def _restore_attributes(module: Module, saved: tuple[dict[str, object], dict[str, Tensor]]) -> None:
    attributes, buffers = saved
    for name in vars(module).keys() - attributes.keys():
        del vars(module)[name]
    vars(module).update(attributes)
    for name, buffer in buffers.items():
        module._buffers[name] = buffer


def _undo_attribute_assignments(module: Module, earlier: dict[str, object]) -> None:
    """Resets the tensors, numbers and strings that calls have assigned, so that the trace sees a first call's work."""
    for name, value in list(vars(module).items()):
        if isinstance(value, Tensor | np.ndarray | float | int | str | enum.Enum):
            del vars(module)[name]
            if name in earlier:
                vars(module)[name] = earlier[name]


def _restore_tensor_values(tensor: Tensor, values: Tensor) -> None:
    if not torch.equal(tensor, values):
        # Writing through `data` leaves the tensor's version counter alone, which a pending backward pass would check.
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values)
