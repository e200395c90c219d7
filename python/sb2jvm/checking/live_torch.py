"""Calls and traces torch code in the user's own process, and leaves that process as it was."""

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from sb2jvm.checking.failures import explained
from sb2jvm.checking.probe.tensors import Tensors
from sb2jvm.checking.probe.torch_graphs import Tracer
from sb2jvm.checking.probe.user_code import Unusable
from sb2jvm.checking.probe_result import Traced
from sb2jvm.errors import Refusal, described_error


@contextlib.contextmanager
def evaluating(*modules: Any) -> Iterator["EvalMode"]:
    """Within the block, these modules and every other that this thread calls are in evaluation mode.

    Afterwards each has the mode, attributes, weights and buffers that it had, and so have the random generators.
    """
    thread = threading.get_ident()
    with contextlib.ExitStack() as undo:
        eval_mode = EvalMode(undo)

        def before_call(module: Any, inputs: Any) -> None:
            if threading.get_ident() == thread and not eval_mode.tracing:
                eval_mode.add(module)

        undo.enter_context(random_state_kept())
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        if torch.cuda.is_initialized():
            undo.enter_context(_full_precision_on_gpu())
        for module in modules:
            eval_mode.add(module)
        undo.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(before_call))
        yield eval_mode


class EvalMode:
    """The modules that `evaluating` has met."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.tracing = False
        self._undo = undo
        self._modules: dict[int, Any] = {}
        self._tensors: dict[int, Any] = {}

    @property
    def tensors(self) -> list[Any]:
        """The weights and buffers of the modules, and the other tensors that they hold."""
        return list(self._tensors.values())

    def add(self, root: Any) -> None:
        if id(root) in self._modules:
            return
        new = [module for module in root.modules() if id(module) not in self._modules]
        with_own_train = [module for module in new if _has_own_train(module) and module.training]
        for module in new:
            self._modules[id(module)] = module
            self._keep(module)
            _make_eager_and_evaluating(module)
        for module in with_own_train:
            self._undo.callback(module.train, True)
            module.training = True
            module.eval()

    def keep_values(self, tensor: Any) -> None:
        """Undo, at the end, whatever is written into this tensor."""
        if id(tensor) not in self._tensors and not torch.nn.parameter.is_lazy(tensor):
            self._tensors[id(tensor)] = tensor
            self._undo.callback(_restore_values, tensor, tensor.detach().clone())

    def trace(
        self,
        example: Tensors,
        forward: Callable[[Tensors], Tensors],
        quick: bool = False,
        may_drop_memory: bool = False,
    ) -> Traced:
        """What `forward` computes from inputs like the example's.

        The current exporter takes a second or two for any network, and the older one a few hundredths for a small one.
        `quick` tries the older one first, for a caller that holds up training.
        `torch_guards` explains `may_drop_memory`.
        """
        # This imports the `onnx` package, which the check of a stock network does without.
        from sb2jvm.checking.networks import first_importable

        with _WeightFinder() as finder:
            forward(example.with_inputs([tensor.clone() for tensor in example.inputs()]))
        scripted = [module for module in self._modules.values() if isinstance(module, torch.jit.ScriptModule)]
        inner = {id(part) for module in scripted for part in module.modules() if part is not module}
        with contextlib.ExitStack() as undo:
            # An exporter takes a weight that belongs to no module of its own only as a constant, without a gradient.
            for weight in [*finder.weights, *self.tensors]:
                if weight.requires_grad and weight.is_leaf and not weight.is_inference():
                    undo.callback(weight.requires_grad_, True)
                    weight.requires_grad_(False)
            self.tracing = True
            undo.callback(setattr, self, "tracing", False)
            # A frozen module has no mode, and no weights but constants. torch fails to trace it as a submodule.
            outermost = [module for module in scripted if id(module) not in inner and hasattr(module, "training")]
            try:
                tracer = Tracer(list(self._modules.values()), outermost, example, forward, may_drop_memory)
            except Unusable as error:
                raise explained(error.pieces()) from error
            exporters = [self._refusing(exporter) for exporter in tracer.exporters()]
            return first_importable(exporters[::-1] if quick else exporters, tracer.report)

    def _refusing(self, exporter: Callable[[], bytes]) -> Callable[[], bytes]:
        def export() -> bytes:
            # The current exporter leaves tensors without values in the attributes that the code sets.
            with self._attributes_kept():
                try:
                    return exporter()
                except Exception as error:
                    raise Refusal(
                        f"torch cannot trace the network ({described_error(error)}). "
                        "Replace that operation with plainer ones that give the same result."
                    ) from error

        return export

    @contextlib.contextmanager
    def _attributes_kept(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for module in self._modules.values():
                undo.callback(_restore_attributes, module, _attributes(module))
            yield

    def _keep(self, module: Any) -> None:
        if hasattr(module, "training"):  # A frozen TorchScript module has no mode.
            self._undo.callback(setattr, module, "training", module.training)
        self._undo.callback(_restore_attributes, module, _attributes(module))
        loose = [value for value in vars(module).values() if isinstance(value, torch.Tensor)]
        for tensor in [*module.parameters(recurse=False), *module.buffers(recurse=False), *loose]:
            self.keep_values(tensor)


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Put the global generators of torch, NumPy and Python back afterwards."""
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
    """A GPU may multiply with 10 bits of each number (TF32), which no export would match."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    settings: list[tuple[Any, str, object]]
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
    """Collects the tensors with a gradient that torch's functions are given, whoever holds them."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Any] = []

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        for argument in [*arguments, *(keywords or {}).values()]:
            parts = argument if isinstance(argument, list | tuple) else [argument]
            self.weights += [part for part in parts if isinstance(part, torch.Tensor) and part.requires_grad]
        return function(*arguments, **(keywords or {}))


def _make_eager_and_evaluating(module: Any) -> None:
    if hasattr(module, "training"):
        module.training = False
    if "_orig_mod" in module._modules:  # What `torch.compile` returns.
        vars(module)["forward"] = module._orig_mod.__call__
    vars(module).pop("_compiled_call_impl", None)


def _has_own_train(module: Any) -> bool:
    """The user's `train` or `eval` may do more than set a flag, such as switch off noise or merge weights."""
    methods = (getattr(type(module), name, None) for name in ("train", "eval"))
    return any(not getattr(method, "__module__", "torch").startswith("torch") for method in methods)


def _attributes(module: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    return dict(vars(module)), dict(module.named_buffers(recurse=False))


def _restore_attributes(module: Any, saved: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, buffers = saved
    for name in vars(module).keys() - attributes.keys():
        del vars(module)[name]
    vars(module).update(attributes)
    for name, buffer in buffers.items():
        module._buffers[name] = buffer


def _restore_values(tensor: Any, values: Any) -> None:
    if not torch.equal(tensor, values):
        # Writing through `data` spares the version counter, which a backward pass under way would check.
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values)
