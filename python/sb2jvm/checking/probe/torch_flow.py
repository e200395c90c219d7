"""Tracks which tensors depend on a network's inputs, and records where such a tensor becomes a Python value."""

import contextlib
import functools
import os
import sys
import threading
from types import FrameType
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Set

import numpy as np
import torch
from torch import Tensor

from .patching import patch_attribute

FROM_INPUT_LABEL = "input"
"""This label marks a tensor that depends on the observation or on the recurrent state that was passed in."""
FROM_EARLIER_CALL_LABEL = "earlier"
"""This label marks a tensor that depends on one that an earlier call of the network created or changed."""
_RANDOM_LABEL = "random"
_VARIABLE_SHAPE_LABEL = "ragged"  # This label marks a tensor whose shape depends on values, such as `x[x > 0]`.

# These functions read only a tensor's metadata. Any other function that returns no tensor reveals its values.
_CALLS_THAT_READ_SHAPE = {"shape", "size", "numel", "nelement", "__len__"}
_CALLS_THAT_READ_METADATA = {
    "dim",
    "ndim",
    "ndimension",
    "dtype",
    "device",
    "get_device",
    "layout",
    "type",
    "result_type",
    "names",
}
_CALLS_THAT_READ_METADATA |= {
    "requires_grad",
    "grad_fn",
    "stride",
    "storage_offset",
    "element_size",
    "data_ptr",
    "_version",
}
_CALLS_THAT_READ_METADATA |= {"__repr__", "__format__", "__hash__", "__dir__"}
# The next two sets name functions that use only the shape or type of their first tensor, or of their later tensors.
_CALLS_IGNORING_FIRST_TENSORS_VALUES = {
    "zeros_like",
    "ones_like",
    "full_like",
    "empty_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_empty",
}
_CALLS_IGNORING_FIRST_TENSORS_VALUES |= {"new_tensor", "new"}
_CALLS_IGNORING_LATER_TENSORS_VALUES = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_TENSOR_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_CALLS_WITH_VALUE_DEPENDENT_SHAPE = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}
_COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le"}
_RECURRENT_FUNCTIONS = ("lstm", "gru", "rnn_tanh", "rnn_relu")

_TENSOR_TO_PYTHON_METHODS = ("item", "tolist", "numpy", "__float__", "__int__", "__index__")
_LIBRARY_PACKAGES = ("torch", "numpy", "ray", "stable_baselines3", "sb3_contrib")
_PROBE_FOLDER = os.path.dirname(__file__)


def frame_that_called_torch() -> FrameType:
    """Returns the innermost stack frame that belongs neither to this folder nor to torch's dispatch of methods."""
    frame = sys._getframe(1)
    while frame.f_back and (
        os.path.dirname(frame.f_code.co_filename) == _PROBE_FOLDER
        or frame.f_globals.get("__name__") in ("torch.overrides", "torch._tensor", "torch.tensor")
    ):
        frame = frame.f_back
    return frame


def file_and_line(frame: FrameType) -> str:
    """Returns the place of the frame, or of the code that called into torch if the frame is torch's own."""
    while frame.f_back and (
        frame.f_globals.get("__name__", "").startswith("torch.")
        or os.path.dirname(frame.f_code.co_filename) == _PROBE_FOLDER
    ):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"


class DependencyTracker:
    """Labels each tensor with what it depends on, across several calls of a network.

    Most public attributes describe the latest call. A label belongs to a tensor's storage, so views share the label.
    """

    def __init__(self) -> None:
        self.python_conversions: List[str] = []
        """This lists each file and line where a varying tensor was converted to a Python or NumPy value."""
        self.operations: List[object] = []
        """This lists the torch calls and their operands. Two runs with equal lists computed the same function."""
        self.stateless_recurrent_layers: Dict[int, Optional[str]] = {}
        """This maps each recurrent layer to its kind if it ran one step from a constant state, and else to None."""
        self.compared_numbers: Set[float] = set()
        """This holds each number that any call so far compared with a varying tensor."""
        self._labels: Dict[int, Set[str]] = {}
        self._written: Set[int] = set()
        self._serial_numbers: Dict[int, int] = {}
        self._kept_alive: List[Tensor] = []  # Keeping the tensors alive stops their addresses from being reused.
        self._calls = 0

    @contextlib.contextmanager
    def tracking_call(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        self._calls += 1
        self.python_conversions, self.operations, self.stateless_recurrent_layers, self._serial_numbers = [], [], {}, {}
        self._labels.update({storage: {FROM_EARLIER_CALL_LABEL} for storage in self._written})
        flow = self

        class InterceptTorchCalls(torch.overrides.TorchFunctionMode):
            def __torch_function__(
                self, function: Any, types: object, arguments: Any = (), keywords: Any = None
            ) -> Any:
                return flow._call_and_propagate_labels(function, arguments, keywords or {})

        for tensor in inputs:
            self._label_written_tensor(tensor, {FROM_INPUT_LABEL})
        with InterceptTorchCalls():
            yield

    def treat_caches_as_constants(self) -> None:
        """Forgets that the calls so far wrote those tensors that depend on no input, such as a lazily built table."""
        self._written = {storage for storage in self._written if self._labels[storage]}

    def labels_of(self, tensor: Tensor) -> Set[str]:
        with torch._C.DisableTorchFunction():
            storage = storage_id(tensor)
            if storage not in self._labels:
                # A tensor of unknown origin may come from TorchScript, whose operations cannot be observed.
                self._labels[storage] = {FROM_INPUT_LABEL} if self._calls > 1 and not _is_from_numpy(tensor) else set()
                self._kept_alive.append(tensor)
        return self._labels[storage]

    def varies_between_steps(self, tensor: Tensor) -> bool:
        """Returns whether the tensor can change between steps, but false while torch is printing a tensor."""
        return frame_that_called_torch().f_globals.get("__name__") != "torch._tensor_str" and bool(
            self.labels_of(tensor)
        )

    def describe_operand(self, value: object) -> object:
        """Returns a description of an operand that compares equal to that of the same operand in another run."""
        if isinstance(value, torch.Tensor):
            return "tensor", self._serial_numbers.get(id(value), id(value))
        if isinstance(value, (list, tuple)):
            return [self.describe_operand(part) for part in value]
        return value.tobytes() if isinstance(value, np.ndarray) else repr(value)

    def _call_and_propagate_labels(
        self, function: Any, arguments: Sequence[Any], keywords: Dict[str, object]
    ) -> object:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", name)
        given = [*arguments, *keywords.values()]
        operands = find_tensors(given)
        sources = operands
        if name in _CALLS_IGNORING_FIRST_TENSORS_VALUES:
            sources = operands[1:]
        elif name in _CALLS_IGNORING_LATER_TENSORS_VALUES:
            sources = operands[:1]
        labels: Set[str] = set().union(*map(self.labels_of, sources))
        versions, generator = [version_counter(tensor) for tensor in operands], _torch_random_state()
        result = function(*arguments, **keywords)
        if "rand" in name or generator != _torch_random_state():
            labels.add(_RANDOM_LABEL)
        results = find_tensors([result])
        changed = [tensor for tensor, version in zip(operands, versions) if version_counter(tensor) != version]

        if labels and _converts_values_to_python(name, given, result, labels):
            self.python_conversions.append(file_and_line(frame_that_called_torch()))
        if labels and _has_value_dependent_shape(name, operands, results):
            labels.add(_VARIABLE_SHAPE_LABEL)
        if labels and name.strip("_") in _COMPARISONS:
            self.compared_numbers.update(float(value) for value in given if isinstance(value, (int, float)))
        if name.replace("_cell", "") in _RECURRENT_FUNCTIONS:
            self._record_recurrent_call(name, arguments)
        if results or changed:
            self.operations.append([name, list(keywords), self.describe_operand(given)])
        for tensor in changed:
            self._label_written_tensor(tensor, labels)
        shared = {storage_id(tensor) for tensor in operands}
        for tensor in results:
            if storage_id(tensor) in shared:
                self._assign_serial_number(tensor)
                self.labels_of(tensor)
            else:
                self._label_written_tensor(tensor, labels)
        return result

    def _label_written_tensor(self, tensor: Tensor, labels: Set[str]) -> None:
        self._labels[storage_id(tensor)] = set(labels)
        self._written.add(storage_id(tensor))
        self._assign_serial_number(tensor)

    def _assign_serial_number(self, tensor: Tensor) -> None:
        self._serial_numbers.setdefault(id(tensor), len(self._serial_numbers))
        self._kept_alive.append(tensor)

    def _record_recurrent_call(self, name: str, arguments: Sequence[Any]) -> None:
        """Records whether a recurrent layer ran a single step from a constant state, which suggests lost memory.

        torch passes the input, the state and the weights first. A layer's last argument is `batch_first`.
        """
        sequence, state, weights = arguments[:3]
        if not name.endswith("_cell") and isinstance(arguments[3], (list, tuple)):
            return  # A packed sequence lies within one observation, so the layer needs no memory.
        steps = 1 if name.endswith("_cell") else sequence.shape[int(arguments[-1])]
        is_carried = any(FROM_INPUT_LABEL in self.labels_of(tensor) for tensor in find_tensors([state]))
        layer = storage_id(find_tensors([weights])[0])
        is_single = steps == 1 and not is_carried and layer not in self.stateless_recurrent_layers
        self.stateless_recurrent_layers[layer] = name.partition("_")[0].upper() if is_single else None


class LegacyTorchTracker(DependencyTracker):
    """Serves torch before 2.0, whose calls cannot be observed, by treating every tensor in user code as varying."""

    @contextlib.contextmanager
    def tracking_call(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        self.python_conversions, self.operations, thread = [], [object()], threading.get_ident()

        def recording_conversion(original: Callable[..., object]) -> Callable[..., object]:
            @functools.wraps(original)
            def record_and_convert(tensor: Tensor, *arguments: object) -> object:
                if threading.get_ident() == thread and self.labels_of(tensor):
                    self.python_conversions.append(file_and_line(frame_that_called_torch()))
                return original(tensor, *arguments)

            return record_and_convert

        with contextlib.ExitStack() as undo:
            for name in _TENSOR_TO_PYTHON_METHODS:
                undo.enter_context(
                    patch_attribute(torch.Tensor, name, recording_conversion(getattr(torch.Tensor, name)))
                )
            yield

    def labels_of(self, tensor: Tensor) -> Set[str]:
        package = frame_that_called_torch().f_globals.get("__name__", "").partition(".")[0]
        return set() if package in _LIBRARY_PACKAGES else {FROM_INPUT_LABEL}


def new_dependency_tracker() -> DependencyTracker:
    return DependencyTracker() if hasattr(torch.Tensor, "untyped_storage") else LegacyTorchTracker()


def _converts_values_to_python(name: str, given: Sequence[object], result: object, labels: Set[str]) -> bool:
    if name in _CALLS_THAT_READ_SHAPE or name == "unbind":
        return _VARIABLE_SHAPE_LABEL in labels
    if name in _TENSOR_CONSTRUCTORS:  # `torch.tensor([a, b])` reads the tensors in the list as Python numbers.
        return any(isinstance(value, (list, tuple)) and find_tensors(value) for value in given)
    if name in _CALLS_THAT_READ_METADATA or (name.startswith(("is_", "_is_")) and name != "is_nonzero"):
        return False
    return result is not None and not find_tensors([result])


def _has_value_dependent_shape(name: str, operands: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
    """Returns whether the size of the call's result depends on tensor values, as with a boolean index."""
    if name == "__getitem__":
        return any(index.dtype == torch.bool for index in operands[1:])
    return name in _CALLS_WITH_VALUE_DEPENDENT_SHAPE or (
        name == "where" and len(operands) == 1 and results[0].dim() == 1
    )


def _torch_random_state() -> bytes:
    return bytes(torch.get_rng_state().numpy())


def storage_id(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def _is_from_numpy(tensor: Tensor) -> bool:
    """Returns whether the tensor uses NumPy's memory, which is not resizable. Under torch 2.1 this is always false."""
    storage = tensor.untyped_storage() if tensor.layout == torch.strided else None
    return storage is not None and hasattr(storage, "resizable") and not storage.resizable()


def version_counter(tensor: Tensor) -> int:
    """Returns how often the tensor was changed in place. torch does not count for inference tensors."""
    is_inference = hasattr(tensor, "is_inference") and tensor.is_inference()
    return 0 if is_inference else int(tensor._version)


def find_tensors(values: Sequence[object]) -> List[Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += find_tensors(value)
        elif isinstance(value, slice):
            found += find_tensors([value.start, value.stop])
    return found
