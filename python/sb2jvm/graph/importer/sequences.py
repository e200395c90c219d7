"""Lists of tensors, which torch writes for `unbind`, `split` and a list that a loop fills.

The importer knows every length, so a list exists only while it walks the graph.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.graph.importer.calls import Call, Operand
from sb2jvm.graph.importer.translator import Translator

Items: TypeAlias = tuple[Operand, ...]


def _items(call: Call) -> Items:
    items: Any = call.x
    if not isinstance(items, tuple):
        raise call.unsupported("a tensor in place of a sequence")
    return items


def _split(translator: Translator, call: Call) -> Items:
    axis = call.axis(0)
    length, split = call.x.shape[axis], call.constant(1, np.asarray(1))
    ends = np.cumsum(split).tolist() if split.ndim else range(int(split), length + int(split), int(split))
    parts = [
        translator.op("Slice", call.x, [start], [end], [axis]) for start, end in zip([0, *ends], ends, strict=False)
    ]
    if call.optional(1) is None and not call.attribute("keepdims", 1):
        return tuple(translator.op("Squeeze", part, [axis]) for part in parts)
    return tuple(parts)


def _insert(translator: Translator, call: Call) -> Items:
    items = _items(call)
    position = np.asarray(call.constant(2, len(items))).item()
    return (*items[:position], call.operands[1], *items[position:])


def _join(translator: Translator, call: Call) -> Operand:
    items, axis = _items(call), call.attribute("axis")
    if call.attribute("new_axis"):
        items = tuple(translator.op("Unsqueeze", item, [axis]) for item in items)
    return translator.op("Concat", *items, axis=axis)


OPERATORS: dict[str, Callable[[Translator, Call], Any]] = {
    "SequenceEmpty": lambda translator, call: (),
    "SequenceConstruct": lambda translator, call: tuple(call.operands),
    "SequenceLength": lambda translator, call: np.asarray(len(_items(call)), np.int64),
    "SequenceAt": lambda translator, call: _items(call)[call.constant(1).item()],
    "SequenceInsert": _insert,
    "SplitToSequence": _split,
    "ConcatFromSequence": _join,
}
