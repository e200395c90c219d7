"""Converts ONNX nodes one at a time. A node with constant operands is folded, and any other goes to its rule."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx import helper

from sb2jvm.errors import Refusal, describe_error
from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand, example_value, is_wider_than_float32
from sb2jvm.graph.importer.evaluation import run_node_on_examples
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.model import OPSET
from sb2jvm.limits import MAX_NETWORK_SIZE, MAX_NETWORK_STEPS, check_size
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Shape

RuleResult: TypeAlias = Tensor | Operand
"""A conversion rule returns either a tensor that it added to the graph, or an operand that other rules made."""
ConversionRule: TypeAlias = Callable[["Translator", NodeCall, list[Array]], RuleResult | list[RuleResult]]
"""A rule converts one ONNX node. It gets example values of the results, and may return each in any shape."""

FALLBACK_RULE_KEY = "*"
"""The fallback rule, for operators that have no rule of their own, is registered under this name."""

_RULES: dict[str, ConversionRule] = {}
_RuleT = TypeVar("_RuleT", bound=ConversionRule)


def rule_for(*ops: str) -> Callable[[_RuleT], _RuleT]:
    def register(function: _RuleT) -> _RuleT:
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
        """This holds the input and the weights of each matrix product, so that a later bias can be fused into it."""
        self.last_of_ties_first = False
        """If this is true, TopK orders equal numbers against ONNX's rule, to show whether their order matters."""
        self._abandoned = abandoned
        self._steps = self._numbers = 0

    def count_against_limits(self, numbers: int) -> None:
        """Counts one operation and the numbers that it made, and refuses a network that is too large or too slow."""
        self._steps, self._numbers = self._steps + 1, self._numbers + numbers
        check_size("For one row, the network", self._steps, MAX_NETWORK_STEPS, "steps or more")
        check_size("For one row, the network", self._numbers, MAX_NETWORK_SIZE, "numbers or more")
        if self._abandoned.is_set():
            raise Refusal("The import was abandoned.")

    def convert_original_node(self, call: NodeCall) -> list[Operand]:
        """Converts a node of the original network, as opposed to a helper node that a conversion rule adds."""
        return self.constant_fold_or_convert(call)

    def constant_fold_or_convert(self, call: NodeCall) -> list[Operand]:
        try:
            samples = run_node_on_examples(call)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(
                f"The network's {call.op} does not run on one row ({describe_error(error)}). "
                "The file is damaged, or the network needs a batch of a fixed size."
            ) from error
        source = example_value(call.first_operand) if call.operands else np.zeros(0)
        # A view, such as a large layer's transposed weights, takes no memory.
        self.count_against_limits(sum(sample.size for sample in samples if not np.may_share_memory(sample, source)))
        if not call.has_dynamic_input or call.op in ("Shape", "Size") or not any(sample.size for sample in samples):
            return list(samples)
        outcomes = self.convert_dynamic_node(call, samples)
        return [_result_as_operand(call, outcome, sample) for outcome, sample in zip(outcomes, samples, strict=False)]

    def convert_dynamic_node(self, call: NodeCall, samples: list[Array]) -> list[RuleResult]:
        outcome = _RULES.get(call.op, _RULES[FALLBACK_RULE_KEY])(self, call, samples)
        return outcome if isinstance(outcome, list) else [outcome]

    def apply_operator(self, op: str, *operands: Operand | float | Sequence[int], **attributes: Any) -> Operand:
        """Applies an ONNX operator by name. A bare number takes the other operands' type, and a list is int64."""
        dtype = next(
            example_value(each).dtype for each in reversed(operands) if isinstance(each, DynamicTensor | np.ndarray)
        )
        inputs: list[Operand | None] = []
        for operand in operands:
            if isinstance(operand, DynamicTensor | np.ndarray):
                inputs.append(operand)
            else:
                inputs.append(np.asarray(operand, np.int64 if isinstance(operand, Sequence) else dtype))
        return self.constant_fold_or_convert(
            NodeCall(helper.make_node(op, [], ["result"], **attributes), OPSET, inputs)
        )[0]

    def as_batched_tensor(self, operand: Operand, shape: Shape) -> Tensor:
        """Returns the operand as a graph tensor with a batch dimension, and with this shape for each row."""
        if isinstance(operand, DynamicTensor):
            return self.builder.reshape(operand.tensor, shape)
        return self.builder.reshape(lower_layer(layers.Constant(operand), self.builder, Tensor("", ())), shape)

    def as_broadcast_operand(self, operand: Operand, shape: Shape) -> Tensor:
        """Returns the operand in this shape for a broadcasting operator, so a constant gets no batch dimension."""
        if isinstance(operand, DynamicTensor):
            return self.as_batched_tensor(operand, shape)
        return Tensor(self.builder.add_float_constant(operand.reshape(shape), infinite=True), shape)

    def merge_into_batch(self, operand: Operand, shape: Shape) -> Tensor:
        """Reshapes the operand to `(-1, *shape)`, which merges the network's own batch with the export's batch."""
        size = math.prod(operand.shape)
        if size == math.prod(shape):
            return self.as_batched_tensor(operand, shape)
        source = operand.tensor if isinstance(operand, DynamicTensor) else self.as_batched_tensor(operand, (size,))
        return self.builder.node("Reshape", source, self.builder.add_int_constant([-1, *shape]), shape=shape)

    def split_from_batch(self, stack: Tensor, sample: Array) -> Tensor:
        """Undoes `merge_into_batch`, so that the result again has one row for each row of the export's batch."""
        return stack if stack.size == sample.size else self.builder.reshape(stack, (sample.size,))


def non_singleton_axes(shape: Shape, keep: Sequence[int] = ()) -> list[int]:
    """Returns the axes that a converted tensor keeps: those longer than 1, and those listed in `keep`."""
    return [axis for axis, size in enumerate(shape) if size != 1 or axis in keep]


def shape_of_axes(shape: Shape, axes: Sequence[int]) -> Shape:
    """Returns the shape that has only the given axes, or `(1,)` if no axis is given."""
    return tuple(shape[axis] for axis in axes) or (1,)


def _result_as_operand(call: NodeCall, outcome: RuleResult, sample: Array) -> Operand:
    """Wraps a rule's result as an operand, which inherits from the node's inputs whether it may be NaN or rounded."""
    if isinstance(outcome, np.ndarray):
        return sample
    sources = [operand for operand in call.inputs if isinstance(operand, DynamicTensor)]
    result = DynamicTensor(outcome.tensor if isinstance(outcome, DynamicTensor) else outcome, sample)
    result.may_be_nan = sample.dtype.kind == "f" and any(source.may_be_nan for source in sources)
    result.rounded = is_wider_than_float32(sample.dtype) and any(source.rounded for source in sources)
    if isinstance(outcome, DynamicTensor) and outcome.shape == sample.shape:
        result.repeated_axes = outcome.repeated_axes
    return result
