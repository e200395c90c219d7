"""Applies one operator at a time: folds it if its operands are constant, and else lowers it by its rule."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx import helper

from sb2jvm.errors import Refusal, described_error
from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.importer.calls import Call, Operand, Value, is_wide, sample_of
from sb2jvm.graph.importer.evaluation import evaluate
from sb2jvm.graph.model import OPSET
from sb2jvm.limits import MAX_NETWORK_SIZE, MAX_NETWORK_STEPS, check_size
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Shape

Outcome: TypeAlias = Tensor | Operand
"""One result of a rule: a tensor that it added to the graph, or an operand that other rules made."""
Rule: TypeAlias = Callable[["Translator", Call, list[Array]], Outcome | list[Outcome]]
"""A rule lowers one call. It gets the samples of the results, and may give each result in any shape of its size."""

FOREIGN = "*"
"""The name under which the rule for all other operators is registered."""

_RULES: dict[str, Rule] = {}
_Rule = TypeVar("_Rule", bound=Rule)


def rule(*ops: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def has_rule(op: str) -> bool:
    return op in _RULES


class Translator:
    """Builds the imported graph. Another thread sets `abandoned` when the import has run out of time."""

    def __init__(self, abandoned: threading.Event) -> None:
        self.builder = Builder()
        self.products: dict[str, tuple[Operand, Array]] = {}
        """The operands behind each product with constant weights, so that a bias can join it."""
        self.last_of_ties_first = False
        """Whether TopK breaks ties against ONNX's rule, to show where their order matters."""
        self._abandoned = abandoned
        self._steps = self._numbers = 0

    def count(self, numbers: int) -> None:
        """Count one step against the limits."""
        self._steps, self._numbers = self._steps + 1, self._numbers + numbers
        check_size("For one row, the network", self._steps, MAX_NETWORK_STEPS, "steps or more")
        check_size("For one row, the network", self._numbers, MAX_NETWORK_SIZE, "numbers or more")
        if self._abandoned.is_set():
            raise Refusal("The import was abandoned.")

    def apply_node(self, call: Call) -> list[Operand]:
        """Apply a node of the foreign network itself, as opposed to one that a rule adds."""
        return self.apply(call)

    def apply(self, call: Call) -> list[Operand]:
        try:
            samples = evaluate(call)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(
                f"The network's {call.op} does not run on one row ({described_error(error)}). "
                "The file is damaged, or the network needs a batch of a fixed size."
            ) from error
        sources = [sample_of(operand) for operand in call.operands[:1]]
        # A view, such as a large layer's transposed weights, takes no memory.
        fresh = [sample for sample in samples if not any(np.may_share_memory(sample, each) for each in sources)]
        self.count(sum(sample.size for sample in fresh))
        if not call.varies or call.op in ("Shape", "Size") or not any(sample.size for sample in samples):
            return list(samples)
        outcomes = self.lower(call, samples)
        return [_operand(call, outcome, sample) for outcome, sample in zip(outcomes, samples, strict=False)]

    def lower(self, call: Call, samples: list[Array]) -> list[Outcome]:
        outcome = _RULES.get(call.op, _RULES[FOREIGN])(self, call, samples)
        return outcome if isinstance(outcome, list) else [outcome]

    def op(self, op: str, *operands: Operand | float | Sequence[int], **attributes: Any) -> Operand:
        """Apply an operator of our opset. A bare number takes the other operands' type, and a list is of int64."""
        dtype = next(sample_of(each).dtype for each in reversed(operands) if isinstance(each, Value | np.ndarray))
        inputs: list[Operand | None] = []
        for operand in operands:
            if isinstance(operand, Value | np.ndarray):
                inputs.append(operand)
            else:
                inputs.append(np.asarray(operand, np.int64 if isinstance(operand, Sequence) else dtype))
        return self.apply(Call(helper.make_node(op, [], ["result"], **attributes), OPSET, inputs))[0]

    def rows(self, operand: Operand, shape: Shape) -> Tensor:
        """The operand for each row of the batch, in this shape."""
        if isinstance(operand, Value):
            return self.builder.reshape(operand.tensor, shape)
        return self.builder.reshape(lower_layer(layers.Constant(operand), self.builder, Tensor("", ())), shape)

    def broadcast(self, operand: Operand, shape: Shape) -> Tensor:
        """The operand in this shape, for an operator that broadcasts. A constant then needs no batch."""
        if isinstance(operand, Value):
            return self.rows(operand, shape)
        return Tensor(self.builder.floats(operand.reshape(shape), infinite=True), shape)

    def stacked(self, operand: Operand, shape: Shape) -> Tensor:
        """The operand as one stack of items of this shape, for an operator that has a batch of its own."""
        size = math.prod(operand.shape)
        if size == math.prod(shape):
            return self.rows(operand, shape)
        source = operand.tensor if isinstance(operand, Value) else self.rows(operand, (size,))
        return self.builder.node("Reshape", source, self.builder.ints([-1, *shape]), shape=shape)

    def unstacked(self, stack: Tensor, sample: Array) -> Tensor:
        """Undoes `stacked`: the result has one row for each row of the batch again."""
        return stack if stack.size == sample.size else self.builder.reshape(stack, (sample.size,))


def squeezed(shape: Shape, keep: Sequence[int] = ()) -> list[int]:
    """The axes that a lowered tensor needs: those longer than 1, and those that the operator works along."""
    return [axis for axis, size in enumerate(shape) if size != 1 or axis in keep]


def sizes(shape: Shape, axes: Sequence[int]) -> Shape:
    """The shape that these axes alone make up."""
    return tuple(shape[axis] for axis in axes) or (1,)


def _operand(call: Call, outcome: Outcome, sample: Array) -> Operand:
    """A rule's result as an operand of later nodes. What may be NaN or rounded in the call's operands stays so."""
    if isinstance(outcome, np.ndarray):
        return sample
    sources = [operand for operand in call.inputs if isinstance(operand, Value)]
    result = Value(outcome.tensor if isinstance(outcome, Value) else outcome, sample)
    result.may_be_nan = sample.dtype.kind == "f" and any(source.may_be_nan for source in sources)
    result.rounded = is_wide(sample.dtype) and any(source.rounded for source in sources)
    if isinstance(outcome, Value) and outcome.shape == sample.shape:
        result.repeated_axes = outcome.repeated_axes
    return result
