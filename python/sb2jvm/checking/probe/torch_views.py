"""Makes torch's TorchScript tracer see a write through one view of a tensor in the other views of that memory.

The tracer gives a new value only to the tensor object that was written. So it drops `x[:, 2:][mask] = 0`, and keeps the
old numbers in a slice that was taken before its base changed.
"""

import contextlib
from typing import Any, ContextManager, Dict, List, Sequence, Tuple

import numpy as np
import torch
from torch import Tensor

from .torch_flow import find_tensors, storage_id, version_counter


def updating_views_in_trace() -> ContextManager[object]:
    """Returns a context in which each tensor is brought up to date, before it is read, with writes to its memory."""
    if not (hasattr(Tensor, "untyped_storage") and torch.jit.is_tracing()):  # Calls cannot be observed before torch 2.
        return contextlib.ExitStack()
    updater = _ViewUpdater()

    class InterceptTorchCalls(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: object, arguments: Any = (), keywords: Any = None) -> Any:
            return updater.call(function, arguments, keywords or {})

    return InterceptTorchCalls()


class _ViewUpdater:
    def __init__(self) -> None:
        self._writes: Dict[int, List[Tensor]] = {}
        """This maps a storage to the tensors through which it was written, in order."""
        self._writes_seen: Dict[int, Tuple[Tensor, int]] = {}
        """This maps a tensor's id to the tensor, and to how many of its storage's writes its traced value includes."""

    def call(self, function: Any, arguments: Sequence[Any], keywords: Dict[str, object]) -> object:
        operands = find_tensors([keywords.get("out"), *arguments, *keywords.values()])
        for tensor in operands:
            self._apply_missed_writes(tensor)
        versions = [version_counter(tensor) for tensor in operands]
        result = function(*arguments, **keywords)
        # Views share a version counter, so only the first operand whose version has changed was written.
        written = [tensor for tensor, version in zip(operands, versions) if version_counter(tensor) != version][:1]
        for tensor in written:
            self._writes.setdefault(storage_id(tensor), []).append(tensor)
        for tensor in [*written, *find_tensors([result])]:
            self._mark_up_to_date(tensor)
        return result

    def _mark_up_to_date(self, tensor: Tensor) -> None:
        if storage_id(tensor) in self._writes:
            self._writes_seen[id(tensor)] = tensor, len(self._writes[storage_id(tensor)])

    def _apply_missed_writes(self, tensor: Tensor) -> None:
        seen = self._writes_seen.get(id(tensor), (tensor, 0))[1]
        missed = self._writes.get(storage_id(tensor), [])[seen:]
        if not missed:
            return
        places, updated = _places_in_storage(tensor), tensor
        for written in missed:
            entry_at_place = {place: entry for entry, place in enumerate(_places_in_storage(written).flat)}
            entries = np.reshape([entry_at_place.get(place, -1) for place in places.flat], places.shape)
            if (entries >= 0).any():
                values = written.reshape(-1)[torch.tensor(np.maximum(entries, 0), device=tensor.device)]
                updated = torch.where(torch.tensor(entries >= 0, device=tensor.device), values, updated)
        # An expanded tensor repeats its entries, and torch allows no write to it.
        if updated is not tensor and len(np.unique(places)) == places.size:
            with torch.no_grad():
                tensor.copy_(updated)
        self._mark_up_to_date(tensor)


def _places_in_storage(tensor: Tensor) -> Any:
    """Returns an array of the tensor's shape that holds the index of each entry in the tensor's storage."""
    places = np.array(int(tensor.storage_offset()))
    for size, stride in zip(tensor.shape, tensor.stride()):
        places = places[..., None] + int(stride) * np.arange(int(size))
    return places
