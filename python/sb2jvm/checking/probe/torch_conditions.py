"""Intercepts `bool(tensor)`, so that each branch of a Python `if` in a network can be forced to run."""

import collections
import contextlib
import functools
import io
import linecache
import sys
import threading
from types import CodeType
from typing import Callable, Dict, Iterator, List, NamedTuple, Tuple

import torch
from torch import Tensor

from .patching import patch_attribute
from .torch_flow import file_and_line, frame_that_called_torch

ConditionKey = Tuple[CodeType, int, int]
"""A key identifies a condition by its code object, its bytecode offset, and how often that offset ran before."""

_PYTHON_TYPE_BY_CONVERSION_METHOD = {"item": bool, "is_nonzero": bool, "__int__": int, "__float__": float}


class Condition(NamedTuple):
    key: ConditionKey
    place: str
    truth: Tensor
    """This one-element tensor is 1 if the condition is true for the current input, and 0 otherwise."""
    answer: bool


@contextlib.contextmanager
def forcing_conditions(
    answers: Dict[ConditionKey, bool], varies: Callable[[Tensor], bool]
) -> Iterator[List[Condition]]:
    """Forces each condition in `answers` to the given truth value within the block.

    The yielded list collects the forced conditions, and all others on a tensor for which `varies` is true.
    """
    asked: List[Condition] = []
    reached: Dict[object, int] = collections.Counter()
    thread, original_bool = threading.get_ident(), torch.Tensor.__bool__

    def evaluate_condition(tensor: Tensor) -> bool:
        if threading.get_ident() != thread:
            return bool(original_bool(tensor))
        frame = frame_that_called_torch()
        site = frame.f_code, frame.f_lasti
        key = (*site, reached[site])
        reached[site] += 1
        if key in answers:
            result = answers[key]
        else:
            with getattr(torch._C, "DisableTorchFunction", contextlib.ExitStack)():
                result = bool(original_bool(tensor))
            if not varies(tensor):
                return result
        asked.append(Condition(key, file_and_line(frame), (tensor.reshape(1).float().abs() > 0).float(), result))
        return result

    with contextlib.ExitStack() as undo:
        undo.enter_context(patch_attribute(torch.Tensor, "__bool__", evaluate_condition))
        for name, convert in _PYTHON_TYPE_BY_CONVERSION_METHOD.items():
            undo.enter_context(
                patch_attribute(
                    torch.Tensor, name, _treat_bool_conversion_as_condition(getattr(torch.Tensor, name), convert)
                )
            )
        for owner in (torch, torch.Tensor):
            undo.enter_context(patch_attribute(owner, "equal", _equal_as_condition))
            undo.enter_context(patch_attribute(owner, "allclose", _allclose_as_condition))
        # A branch that real observations never take may print a warning, or wait for a debugger's commands.
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(patch_attribute(sys, "stdin", io.StringIO()))
        yield asked


def _treat_bool_conversion_as_condition(
    original: Callable[[Tensor], object], convert: type
) -> Callable[[Tensor], object]:
    """Wraps a method such as `item`, so that converting a bool tensor, as in `int(x > 0)`, counts as a condition."""

    @functools.wraps(original)
    def convert_tensor(tensor: Tensor) -> object:
        # A constructor such as `torch.FloatTensor` reads its list with the tracer off, which would lose the condition.
        frame = frame_that_called_torch()
        is_in_constructor = "Tensor(" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        is_condition = str(tensor.dtype) == "torch.bool" and not is_in_constructor
        return convert(bool(tensor)) if is_condition else original(tensor)

    return convert_tensor


def _equal_as_condition(first: Tensor, second: Tensor) -> bool:
    return list(map(int, first.shape)) == list(map(int, second.shape)) and not (first != second).any()


def _allclose_as_condition(
    first: Tensor, second: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(torch.isclose(first, second, rtol, atol, equal_nan).all())
