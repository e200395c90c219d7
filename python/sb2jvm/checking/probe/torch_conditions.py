"""Answers the conditions that Python code asks of tensors, so that each branch of a network can be run."""

import collections
import contextlib
import functools
import io
import sys
import threading
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Tuple

import torch

from .patching import replaced
from .torch_flow import calling_frame, place_of

Key = Tuple[Any, int, int]
"""A condition is known by its function, its instruction, and how often that was reached before."""

_CONVERSIONS = {"item": bool, "is_nonzero": bool, "__int__": int, "__float__": float}


class Condition(NamedTuple):
    key: Key
    place: str
    truth: Any
    """A tensor of one entry: 1 where the condition holds, and else 0."""
    answer: bool


@contextlib.contextmanager
def answering(answers: Dict[Key, bool], varies: Callable[[Any], bool]) -> Iterator[List[Condition]]:
    """The conditions in `answers` get those answers. The yielded list gains them, and others that vary."""
    asked: List[Condition] = []
    reached: Dict[Any, int] = collections.Counter()
    thread, true_answer = threading.get_ident(), torch.Tensor.__bool__

    def answer(tensor: Any) -> bool:
        if threading.get_ident() != thread:
            return bool(true_answer(tensor))
        frame = calling_frame()
        site = frame.f_code, frame.f_lasti
        key = (*site, reached[site])
        reached[site] += 1
        if key in answers:
            result = answers[key]
        else:
            with getattr(torch._C, "DisableTorchFunction", contextlib.ExitStack)():
                result = bool(true_answer(tensor))
            if not varies(tensor):
                return result
        asked.append(Condition(key, place_of(frame), (tensor.reshape(1).float().abs() > 0).float(), result))
        return result

    with contextlib.ExitStack() as undo:
        undo.enter_context(replaced(torch.Tensor, "__bool__", answer))
        for name, convert in _CONVERSIONS.items():
            undo.enter_context(replaced(torch.Tensor, name, _as_condition(getattr(torch.Tensor, name), convert)))
        for owner in (torch, torch.Tensor):
            undo.enter_context(replaced(owner, "equal", _equal))
            undo.enter_context(replaced(owner, "allclose", _allclose))
        # A branch that real observations never take may print a warning, or wait for a debugger's commands.
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(replaced(sys, "stdin", io.StringIO()))
        yield asked


def _as_condition(original: Any, convert: Callable[[bool], Any]) -> Any:
    """Making a Python number of a truth value, as `int(x > 0)` does, is a condition too."""

    @functools.wraps(original)
    def method(tensor: Any) -> Any:
        return convert(bool(tensor)) if str(tensor.dtype) == "torch.bool" else original(tensor)

    return method


def _equal(first: Any, second: Any) -> bool:
    return list(map(int, first.shape)) == list(map(int, second.shape)) and not (first != second).any()


def _allclose(first: Any, second: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(torch.isclose(first, second, rtol, atol, equal_nan).all())
