"""Keeps the precision of a wide observation: one whose type, such as float64 or int64, has more digits than float32.

Java splits each such number into its nearest float32 and the rest, its *low part*, which is the input `obs_low`. This
module carries the low parts through the steps that only move numbers, up to a step that needs them.
"""

from dataclasses import replace

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.model import Node

OBS_LOW = "obs_low"

_MOVING = ("Slice", "Gather", "Reshape", "Transpose")
_BOUNDING = ("Clip", "Min", "Max")


def low_part(builder: Builder, x: Tensor) -> Tensor | None:
    """The trainer's exact value minus the float32 `x`. It is None unless `x` comes from wide observation entries."""
    parts = _LowParts(builder)
    return Tensor(parts.of(x.name), x.shape) if parts.is_wide(x.name) else None


class _LowParts:
    """Repeats on the low parts each operator that only moves numbers or drops their fractions."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._producers = {name: node for node in builder.graph.nodes for name in node.outputs}
        self._slots = {slot.name: (slot, following) for slot, following in builder.memories()}
        self._made = dict(builder.low_parts)

    def is_wide(self, name: str) -> bool:
        pending, seen = [name], set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            if name in self._builder.low_parts:
                return True
            if (entries := self._observation_entries(name)) is None:
                pending += self._sources(name)
            elif self._builder.wide_entries[entries].any():
                return True
        return False

    def _observation_entries(self, name: str) -> slice | None:
        """The entries of the observation that a tensor holds, or None if it is no slice of the observation."""
        if name == "obs":
            return slice(None)
        node = self._producers.get(name)
        if node and node.op == "Slice" and node.inputs[0] == "obs":
            start, stop = (self._builder.graph.constants[limit].item() for limit in node.inputs[1:3])
            return slice(start, stop)
        return None

    def _sources(self, name: str) -> list[str]:
        """The tensors whose low parts pass into this one."""
        if name in self._slots:
            return [self._slots[name][1].name]
        match self._producers.get(name):
            case Node(op, [x, *_]) if op in (*_MOVING, "Abs", "Floor", *_BOUNDING):
                return [x]
            case Node("Concat", parts) | Node("Where", [_, *parts]):
                return parts
            case Node("Mul", [sign, x]) if sign in self._producers and self._producers[sign].op == "Sign":
                return [x]
        return []

    def of(self, name: str) -> str:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def _make(self, name: str) -> str:
        if not self.is_wide(name):
            return self._zeros_like(name)
        if name == "obs":
            return self._input()
        if name in self._slots:
            slot, following = self._slots[name]
            low_slot = self._builder.recall(slot.size)
            self._made[name] = low_slot.name  # The slot may be part of its own next value.
            self._builder.remember(low_slot, Tensor(self.of(following.name), following.shape))
            return low_slot.name
        node = self._producers[name]
        x = node.inputs[0]
        if node.op == "Abs":
            return self._add("Mul", self._add("Sign", x), self.of(x))
        if node.op == "Floor":  # A low part is too small to carry a number with a fraction past a whole one.
            return self._add(
                "Where", self._add("Equal", name, x), self._add("Floor", self.of(x)), self._builder.floats(0)
            )
        if node.op in _BOUNDING:  # The low part may not carry the result past a bound either.
            low = self._add("Where", self._add("Equal", name, x), self.of(x), self._builder.floats(0))
            bounding_ops = ("Max", "Min") if node.op == "Clip" else (node.op,)
            for op, bound in zip(bounding_ops, node.inputs[1:], strict=True):
                low = self._add(op, low, self._add("Sub", bound, name))
            return low
        sources = self._sources(name)
        return self._append(replace(node, inputs=[self.of(each) if each in sources else each for each in node.inputs]))

    def _input(self) -> str:
        """Declare and read `obs_low`. Its default is one row of zeros, so it is broadcast to the batch."""
        builder, wide = self._builder, self._builder.wide_entries
        builder.input(OBS_LOW, wide.size)
        builder.graph.constants[OBS_LOW] = np.zeros((1, wide.size), np.float32)
        rows = self._add("Add", self._zeros_like("obs"), OBS_LOW)
        return builder.arithmetic("Mul", Tensor(rows, wide.shape), wide.astype(np.float32)).name

    def _zeros_like(self, name: str) -> str:
        """Make zeros in a tensor's shape. Its sign is multiplied by 0, since an infinity times 0 would give NaN."""
        return self._add("Mul", self._add("Sign", name), self._builder.floats(0))

    def _add(self, op: str, *inputs: str) -> str:
        return self._append(Node(op, list(inputs), []))

    def _append(self, node: Node) -> str:
        nodes = self._builder.graph.nodes
        nodes.append(replace(node, outputs=[f"t{len(nodes)}"]))
        return nodes[-1].outputs[0]
