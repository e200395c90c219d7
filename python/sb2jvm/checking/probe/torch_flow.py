"""Follows what a network computes from its inputs, and notes where such a value leaves torch for Python."""

import contextlib
import functools
import os
import sys
import threading
from types import FrameType
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set

import numpy as np
import torch

from .patching import replaced

INPUT = "input"
"""The label of a tensor that depends on the observation or the given state."""
EARLIER = "earlier"
"""The label of a tensor that depends on one that an earlier call made or changed."""
_RANDOM = "random"
_RAGGED = "ragged"  # The tensor's shape depends on values.

# These say nothing of a tensor's values. Any other function that gives Python something but tensors lets values out.
_SHAPE_READS = {"shape", "size", "numel", "nelement", "__len__"}
_OTHER_READS = {"dim", "ndim", "ndimension", "dtype", "device", "get_device", "layout", "type", "result_type", "names"}
_OTHER_READS |= {"requires_grad", "grad_fn", "stride", "storage_offset", "element_size", "data_ptr", "_version"}
_OTHER_READS |= {"__repr__", "__format__", "__hash__", "__dir__"}
# These take only a shape or a type from their first operand, or from the others.
_LIKE_FIRST = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full", "new_empty"}
_LIKE_FIRST |= {"new_tensor", "new"}
_LIKE_OTHERS = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_FROM_NUMBERS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_SELECTIONS = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")

_EXITS = ("item", "tolist", "numpy", "__float__", "__int__", "__index__")
_LIBRARIES = ("torch", "numpy", "ray", "stable_baselines3", "sb3_contrib")
_HERE = os.path.dirname(__file__)


def calling_frame() -> FrameType:
    """The innermost frame outside the probe and outside torch's dispatch of methods."""
    frame = sys._getframe(1)
    while frame.f_back and (
        os.path.dirname(frame.f_code.co_filename) == _HERE
        or frame.f_globals.get("__name__") in ("torch.overrides", "torch._tensor", "torch.tensor")
    ):
        frame = frame.f_back
    return frame


def place_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"


class Flow:
    """Labels tensors by what they depend on, over several calls of a network.

    The attributes tell of the last call. A label belongs to a tensor's storage, so that its views share it.
    """

    def __init__(self) -> None:
        self.exits: List[str] = []
        """Where a labelled value left torch."""
        self.operations: List[Any] = []
        """Two calls with equal lists computed the same."""
        self.single_steps: Dict[int, Optional[str]] = {}
        """For each recurrent layer, its kind if it made one step from a constant state, and else None."""
        self._labels: Dict[int, Set[str]] = {}
        self._written: Set[int] = set()
        self._numbers: Dict[int, int] = {}
        self._held: List[Any] = []  # Holding the tensors keeps their addresses from being reused.
        self._calls = 0

    @contextlib.contextmanager
    def following(self, inputs: Sequence[Any]) -> Iterator[None]:
        self._calls += 1
        self.exits, self.operations, self.single_steps, self._numbers = [], [], {}, {}
        self._labels.update({storage: {EARLIER} for storage in self._written})
        flow = self

        class Mode(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
                return flow._call(function, arguments, keywords or {})

        for tensor in inputs:
            self._made(tensor, {INPUT})
        with Mode():
            yield

    def labels_of(self, tensor: Any) -> Set[str]:
        with torch._C.DisableTorchFunction():
            storage = _storage(tensor)
            if storage not in self._labels:
                # A new tensor of unknown origin may come from TorchScript, whose operations are not seen here.
                self._labels[storage] = {INPUT} if self._calls > 1 and not _is_from_numpy(tensor) else set()
                self._held.append(tensor)
        return self._labels[storage]

    def varies(self, tensor: Any) -> bool:
        """Printing a tensor asks many conditions of it, and none of those reaches the network's result."""
        return calling_frame().f_globals.get("__name__") != "torch._tensor_str" and bool(self.labels_of(tensor))

    def describe(self, value: Any) -> Any:
        """An operand, in a form that is equal for the same operand of another call."""
        if isinstance(value, torch.Tensor):
            return "tensor", self._numbers.get(id(value), id(value))
        if isinstance(value, (list, tuple)):
            return [self.describe(part) for part in value]
        return value.tobytes() if isinstance(value, np.ndarray) else repr(value)

    def _call(self, function: Any, arguments: Sequence[Any], keywords: Dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", name)
        given = [*arguments, *keywords.values()]
        operands = _tensors(given)
        sources = operands[1:] if name in _LIKE_FIRST else operands[:1] if name in _LIKE_OTHERS else operands
        labels = {label for tensor in sources for label in self.labels_of(tensor)}
        versions, generator = [_version(tensor) for tensor in operands], _generator_state()
        result = function(*arguments, **keywords)
        if "rand" in name or generator != _generator_state():
            labels.add(_RANDOM)
        results = _tensors([result])
        changed = [tensor for tensor, version in zip(operands, versions) if _version(tensor) != version]

        if labels and _lets_values_out(name, given, result, labels):
            self.exits.append(place_of(calling_frame()))
        if labels and _selects(name, operands, results):
            labels.add(_RAGGED)
        if name.replace("_cell", "") in _RECURRENT:
            self._note_recurrent(name, arguments)
        if results or changed:
            self.operations.append([name, list(keywords), self.describe(given)])
        for tensor in changed:
            self._made(tensor, labels)
        shared = {_storage(tensor) for tensor in operands}
        for tensor in results:
            if _storage(tensor) in shared:
                self._number(tensor)
                self.labels_of(tensor)
            else:
                self._made(tensor, labels)
        return result

    def _made(self, tensor: Any, labels: Set[str]) -> None:
        self._labels[_storage(tensor)] = set(labels)
        self._written.add(_storage(tensor))
        self._number(tensor)

    def _number(self, tensor: Any) -> None:
        self._numbers.setdefault(id(tensor), len(self._numbers))
        self._held.append(tensor)

    def _note_recurrent(self, name: str, arguments: Sequence[Any]) -> None:
        """The arguments are the input, the state and the weights; a layer's last says whether the batch comes first."""
        sequence, state, weights = arguments[:3]
        if not name.endswith("_cell") and isinstance(arguments[3], (list, tuple)):
            return  # The sequence is packed, so it is a sequence within the observation.
        steps = 1 if name.endswith("_cell") else sequence.shape[int(arguments[-1])]
        is_carried = any(INPUT in self.labels_of(tensor) for tensor in _tensors([state]))
        layer = _storage(_tensors([weights])[0])
        is_single = steps == 1 and not is_carried and layer not in self.single_steps
        self.single_steps[layer] = name.partition("_")[0].upper() if is_single else None


class CoarseFlow(Flow):
    """torch before 2.0 cannot show its calls, so each tensor that the user's code asks about counts as varying."""

    @contextlib.contextmanager
    def following(self, inputs: Sequence[Any]) -> Iterator[None]:
        self.exits, self.operations, thread = [], [object()], threading.get_ident()

        def watched(original: Any) -> Any:
            @functools.wraps(original)
            def method(tensor: Any, *arguments: Any) -> Any:
                if threading.get_ident() == thread and self.labels_of(tensor):
                    self.exits.append(place_of(calling_frame()))
                return original(tensor, *arguments)

            return method

        with contextlib.ExitStack() as undo:
            for name in _EXITS:
                undo.enter_context(replaced(torch.Tensor, name, watched(getattr(torch.Tensor, name))))
            yield

    def labels_of(self, tensor: Any) -> Set[str]:
        package = calling_frame().f_globals.get("__name__", "").partition(".")[0]
        return set() if package in _LIBRARIES else {INPUT}


def new_flow() -> Flow:
    return Flow() if hasattr(torch.Tensor, "untyped_storage") else CoarseFlow()


def _lets_values_out(name: str, given: Sequence[Any], result: Any, labels: Set[str]) -> bool:
    if name in _SHAPE_READS or name == "unbind":
        return _RAGGED in labels
    if name in _FROM_NUMBERS:  # These read the tensors in a list as Python's numbers.
        return any(isinstance(value, (list, tuple)) and _tensors(value) for value in given)
    if name in _OTHER_READS or (name.startswith(("is_", "_is_")) and name != "is_nonzero"):
        return False
    return result is not None and not _tensors([result])


def _selects(name: str, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    """Whether the count of the results' entries depends on values."""
    if name == "__getitem__":
        return any(index.dtype == torch.bool for index in operands[1:])
    return name in _SELECTIONS or (name == "where" and len(operands) == 1 and results[0].dim() == 1)


def _generator_state() -> bytes:
    return bytes(torch.get_rng_state().numpy())


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def _is_from_numpy(tensor: Any) -> bool:
    """NumPy's memory cannot be resized. torch 2.1 does not tell."""
    storage = tensor.untyped_storage() if tensor.layout == torch.strided else None
    return storage is not None and hasattr(storage, "resizable") and not storage.resizable()


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _tensors(values: Any) -> List[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors(value)
        elif isinstance(value, slice):
            found += _tensors([value.start, value.stop])
    return found
