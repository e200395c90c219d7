"""Keeps the precision of observations whose type, such as float64 or int64, has more digits than float32.

Java splits each such number into the nearest float32 and the rounding error. That error is called the *low part*, and
is the graph's input `obs_low`. This module carries the errors through the steps that only move numbers, up to a step
that needs the full precision.
"""

from dataclasses import replace

import numpy as np

from sb2jvm.graph.builder import Builder, Tensor
from sb2jvm.graph.model import Node

OBSERVATION_LOW_BITS_INPUT = "obs_low"

_REARRANGING_OPS = ("Slice", "Gather", "Reshape", "Transpose")
_CLIPPING_OPS = ("Clip", "Min", "Max")


def float32_rounding_error(builder: Builder, x: Tensor) -> Tensor | None:
    """Returns the trainer's exact value minus the float32 `x`, or None unless `x` lost digits of the observation."""
    parts = _RoundingErrorBuilder(builder)
    return Tensor(parts.error_of(x.name), x.shape) if parts.has_rounding_error(x.name) else None


class _RoundingErrorBuilder:
    """Builds the tensors of float32 rounding errors, by following each operator that moves, clips or floors numbers."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._producers = {name: node for node in builder.graph.nodes for name in node.outputs}
        self._slots = {slot.name: (slot, following) for slot, following in builder.state_updates()}
        self._made = dict(builder.rounding_errors)

    def has_rounding_error(self, name: str) -> bool:
        pending, seen = [name], set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            if name in self._builder.rounding_errors:
                return True
            if (entries := self._observation_slice_of(name)) is None:
                pending += self._error_sources(name)
            elif self._builder.wide_entries[entries].any():
                return True
        return False

    def _observation_slice_of(self, name: str) -> slice | None:
        """Returns the range of the observation that a tensor holds, or None if it is no slice of the observation."""
        if name == "obs":
            return slice(None)
        node = self._producers.get(name)
        if node and node.op == "Slice" and node.inputs[0] == "obs":
            start, stop = (self._builder.graph.constants[limit].item() for limit in node.inputs[1:3])
            return slice(start, stop)
        return None

    def _error_sources(self, name: str) -> list[str]:
        """Returns the names of the tensors whose float32 rounding errors carry over into the named tensor."""
        if name in self._slots:
            return [self._slots[name][1].name]
        match self._producers.get(name):
            case Node(op, [x, *_]) if op in (*_REARRANGING_OPS, "Abs", "Floor", *_CLIPPING_OPS):
                return [x]
            case Node("Concat", parts) | Node("Where", [_, *parts]):
                return parts
            case Node("Mul", [sign, x]) if sign in self._producers and self._producers[sign].op == "Sign":
                return [x]
        return []

    def error_of(self, name: str) -> str:
        if name not in self._made:
            self._made[name] = self._build_error_tensor(name)
        return self._made[name]

    def _build_error_tensor(self, name: str) -> str:
        if not self.has_rounding_error(name):
            return self._zeros_like(name)
        if name == "obs":
            return self._read_obs_low_input()
        if name in self._slots:
            slot, following = self._slots[name]
            low_slot = self._builder.reserve_state(slot.size)
            # A slice of the state may feed its own next value, so it is registered first to end the recursion.
            self._made[name] = low_slot.name
            self._builder.set_next_state(low_slot, Tensor(self.error_of(following.name), following.shape))
            return low_slot.name
        node = self._producers[name]
        x = node.inputs[0]
        if node.op == "Abs":
            return self._add_op("Mul", self._add_op("Sign", x), self.error_of(x))
        # A rounding error cannot move a fraction past an integer, so it changes a floor only where x is whole.
        if node.op == "Floor":
            return self._add_op(
                "Where",
                self._add_op("Equal", name, x),
                self._add_op("Floor", self.error_of(x)),
                self._builder.add_float_constant(0),
            )
        if node.op in _CLIPPING_OPS:  # Adding the rounding error must not move a clipped value past its bounds.
            low = self._add_op(
                "Where", self._add_op("Equal", name, x), self.error_of(x), self._builder.add_float_constant(0)
            )
            bounding_ops = ("Max", "Min") if node.op == "Clip" else (node.op,)
            for op, bound in zip(bounding_ops, node.inputs[1:], strict=True):
                low = self._add_op(op, low, self._add_op("Sub", bound, name))
            return low
        sources = self._error_sources(name)
        return self._append_node(
            replace(node, inputs=[self.error_of(each) if each in sources else each for each in node.inputs])
        )

    def _read_obs_low_input(self) -> str:
        """Declares and reads the input of rounding errors. Its default, one row of zeros, is broadcast to the batch."""
        builder, wide = self._builder, self._builder.wide_entries
        builder.declare_input(OBSERVATION_LOW_BITS_INPUT, wide.size)
        builder.graph.constants[OBSERVATION_LOW_BITS_INPUT] = np.zeros((1, wide.size), np.float32)
        rows = self._add_op("Add", self._zeros_like("obs"), OBSERVATION_LOW_BITS_INPUT)
        return builder.apply_with_constant("Mul", Tensor(rows, wide.shape), wide.astype(np.float32)).name

    def _zeros_like(self, name: str) -> str:
        """Returns zeros in a tensor's shape, as its sign times 0, since an infinity times 0 would give NaN."""
        return self._add_op("Mul", self._add_op("Sign", name), self._builder.add_float_constant(0))

    def _add_op(self, op: str, *inputs: str) -> str:
        return self._append_node(Node(op, list(inputs), []))

    def _append_node(self, node: Node) -> str:
        nodes = self._builder.graph.nodes
        nodes.append(replace(node, outputs=[f"t{len(nodes)}"]))
        return nodes[-1].outputs[0]
