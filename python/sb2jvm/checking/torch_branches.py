"""Finds a Python `if` on the observation. A trace keeps only one branch, and a script may miss the other."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sb2jvm.checking.probe.tensors import Tensors
from sb2jvm.errors import Refusal

# Their results say nothing of the values of a finite observation.
_BLIND = {"isnan", "isinf", "isfinite", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_MOST_TRIED = 32


def refuse_branches(example: Tensors, forward: Callable[[Tensors], Tensors]) -> None:
    """Each condition is answered the other way once. That shows it harmless if it raises, as an `assert` does."""

    def run(flipped: int | None) -> tuple[list[Any], list[str]]:
        inputs = [tensor.clone() for tensor in example.inputs()]
        with _Conditions(inputs, flipped) as conditions:
            results = forward(example.with_inputs(inputs)).results()
        return [result.clone() for result in results], conditions.places

    expected, places = run(None)
    for index, place in enumerate(places[:_MOST_TRIED]):
        try:
            results = run(index)[0]
        except (Exception, SystemExit):
            continue
        if len(results) != len(expected) or not all(map(_same, results, expected)):
            raise Refusal(
                f"The network's result depends on a Python condition on the observation, in {place}. A trace would "
                "keep only one of its branches. Compute both, and choose between them with torch.where."
            )


def _same(first: Any, second: Any) -> bool:
    return bool(first.shape == second.shape and torch.allclose(first.float(), second.float(), equal_nan=True))


class _Conditions(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Follows what is computed from the inputs, and notes the `places` where Python asks for the truth of that."""

    def __init__(self, inputs: list[Any], flipped: int | None) -> None:
        super().__init__()
        self.places: list[str] = []
        self._flipped = flipped
        self._derived = {id(tensor): tensor for tensor in inputs}  # Holding them keeps their ids from being reused.

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = function(*arguments, **(keywords or {}))
        name = getattr(function, "__name__", "")
        operands = _tensors([*arguments, *(keywords or {}).values()])
        if name in _BLIND or not any(id(tensor) in self._derived for tensor in operands):
            return result
        if name == "__bool__":
            self.places.append(_place_of_caller())
            return not result if len(self.places) - 1 == self._flipped else result
        if name in ("to", "type_as", "expand_as", "view_as") and id(operands[0]) not in self._derived:
            return result  # These take only the type or the shape of their second operand.
        written = operands[:1] if name == "__setitem__" else _tensors([result])
        self._derived.update({id(tensor): tensor for tensor in written})
        return result


def _tensors(values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(value)
    return found


def _place_of_caller() -> str:
    frame = next(each for each in reversed(traceback.extract_stack(limit=8)) if each.filename != __file__)
    return f"{Path(frame.filename).name}, line {frame.lineno}"
