"""Handles ONNX's lists of tensors, which torch writes for `unbind` and `split`, as Python tuples during the import."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.graph.importer.calls import NodeCall, Operand
from sb2jvm.graph.importer.translator import Translator

TensorSequence: TypeAlias = tuple[Operand, ...]


def _sequence_operand(call: NodeCall) -> TensorSequence:
    items: object = call.first_operand
    if not isinstance(items, tuple):
        raise call.unsupported_error("a tensor in place of a sequence")
    return items


def _split_to_sequence(translator: Translator, call: NodeCall) -> TensorSequence:
    axis = call.axis_attribute(0)
    length, split = call.first_operand.shape[axis], call.constant_input(1, np.asarray(1))
    ends = np.cumsum(split).tolist() if split.ndim else range(int(split), length + int(split), int(split))
    parts = [
        translator.apply_operator("Slice", call.first_operand, [start], [end], [axis])
        for start, end in pairwise([0, *ends])
    ]
    if call.optional_input(1) is None and not call.attribute("keepdims", 1):
        return tuple(translator.apply_operator("Squeeze", part, [axis]) for part in parts)
    return tuple(parts)


def _insert_into_sequence(translator: Translator, call: NodeCall) -> TensorSequence:
    items = _sequence_operand(call)
    position = np.asarray(call.constant_input(2, len(items))).item()
    return (*items[:position], call.operands[1], *items[position:])


def _concat_from_sequence(translator: Translator, call: NodeCall) -> Operand:
    items, axis = _sequence_operand(call), call.attribute("axis")
    if call.attribute("new_axis"):
        items = tuple(translator.apply_operator("Unsqueeze", item, [axis]) for item in items)
    return translator.apply_operator("Concat", *items, axis=axis)


SEQUENCE_OP_HANDLERS: dict[str, Callable[[Translator, NodeCall], Any]] = {
    "SequenceEmpty": lambda translator, call: (),
    "SequenceConstruct": lambda translator, call: tuple(call.operands),
    "SequenceLength": lambda translator, call: np.asarray(len(_sequence_operand(call)), np.int64),
    "SequenceAt": lambda translator, call: _sequence_operand(call)[call.constant_input(1).item()],
    "SequenceInsert": _insert_into_sequence,
    "SplitToSequence": _split_to_sequence,
    "ConcatFromSequence": _concat_from_sequence,
}
