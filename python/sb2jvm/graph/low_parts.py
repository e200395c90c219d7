"""Carries `obs_low`, the digits that float32 loses of a wide observation, along the steps that only move them."""

from dataclasses import replace

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.model import Node

OBS_LOW = "obs_low"

_MOVING = ("Slice", "Gather", "Reshape", "Transpose")
_BOUNDING = ("Clip", "Min", "Max")


def low_part(builder: Builder, x: Tensor) -> Tensor | None:
    """What `x` lacks of the trainer's value; None unless it is made of wide entries of the observation."""
    parts = _LowParts(builder)
    return Tensor(parts.of(x.name), x.shape) if parts.is_wide(x.name) else None


class _LowParts:
    """Repeats on the low parts each operator that only moves numbers or drops their fractions."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._makers = {name: node for node in builder.graph.nodes for name in node.outputs}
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
        """Which stretch of the observation a tensor is, if it is one."""
        if name == "obs":
            return slice(None)
        node = self._makers.get(name)
        if node and node.op == "Slice" and node.inputs[0] == "obs":
            start, stop = (self._builder.graph.constants[limit].item() for limit in node.inputs[1:3])
            return slice(start, stop)
        return None

    def _sources(self, name: str) -> list[str]:
        """The tensors whose low parts pass into this one."""
        if name in self._slots:
            return [self._slots[name][1].name]
        match self._makers.get(name):
            case Node(op, [x, *_]) if op in (*_MOVING, "Abs", "Floor", *_BOUNDING):
                return [x]
            case Node("Concat", parts) | Node("Where", [_, *parts]):
                return parts
            case Node("Mul", [sign, x]) if sign in self._makers and self._makers[sign].op == "Sign":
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
            self._made[name] = low_slot.name  # The next value is made of this one.
            self._builder.remember(low_slot, Tensor(self.of(following.name), following.shape))
            return low_slot.name
        node = self._makers[name]
        x = node.inputs[0]
        if node.op == "Abs":
            return self._add("Mul", self._add("Sign", x), self.of(x))
        if node.op == "Floor":  # A low part is too small to carry a number with a fraction past a whole one.
            return self._add(
                "Where", self._add("Equal", name, x), self._add("Floor", self.of(x)), self._builder.floats(0)
            )
        if node.op in _BOUNDING:  # The low part may not carry the result past a bound either.
            low = self._add("Where", self._add("Equal", name, x), self.of(x), self._builder.floats(0))
            for op, bound in zip(("Max", "Min") if node.op == "Clip" else (node.op,), node.inputs[1:], strict=True):
                low = self._add(op, low, self._add("Sub", bound, name))
            return low
        sources = self._sources(name)
        return self._append(replace(node, inputs=[self.of(each) if each in sources else each for each in node.inputs]))

    def _input(self) -> str:
        """The input is one row of zeros by default, so it first gets the batch's length."""
        builder, wide = self._builder, self._builder.wide_entries
        builder.input(OBS_LOW, wide.size)
        builder.graph.constants[OBS_LOW] = np.zeros((1, wide.size), np.float32)
        rows = self._add("Add", self._zeros_like("obs"), OBS_LOW)
        return builder.arithmetic("Mul", Tensor(rows, wide.shape), wide.astype(np.float32)).name

    def _zeros_like(self, name: str) -> str:
        """Taking the sign first keeps an infinity from giving NaN."""
        return self._add("Mul", self._add("Sign", name), self._builder.floats(0))

    def _add(self, op: str, *inputs: str) -> str:
        return self._append(Node(op, list(inputs), []))

    def _append(self, node: Node) -> str:
        nodes = self._builder.graph.nodes
        nodes.append(replace(node, outputs=[f"t{len(nodes)}"]))
        return nodes[-1].outputs[0]
