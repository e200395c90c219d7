"""Works out the bounds of traced numbers, and how exactly float32 keeps them, from the steps that made them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.vectors import TracedVector
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import (
    Activation,
    Affine,
    BinaryOperation,
    Clip,
    ElementwiseFunction,
    Layer,
    Normalize,
    Select,
    Truncate,
)


@dataclass(eq=False)
class ElementwiseHistory:
    """Describes a traced array as some `entries` of an earlier vector, and the elementwise `steps` applied since."""

    vector: TracedVector
    entries: Array
    steps: list[Layer]

    @classmethod
    def trace_back(cls, vector: TracedVector, entries: Array) -> "ElementwiseHistory":
        """Follows a vector's entries back to the input, or to the latest step that is not elementwise."""
        steps: list[Layer] = []
        while vector.parent and vector.bounds is None and (vector.input_indices_of(entries) < 0).any():
            match vector.steps:
                case [Select(indices)]:
                    entries = np.asarray(indices)[entries]
                case [Affine() | Normalize() | Clip() as step]:
                    steps.insert(0, _restrict_step_to_entries(step, vector.size, entries))
                case [Truncate(None) | Activation(ElementwiseFunction.FLOOR) as step]:
                    steps.insert(0, step)
                case _:
                    break
            vector = vector.parent
        return cls(vector, entries, steps)

    @property
    def starts_at_input(self) -> bool:
        return bool((self.vector.input_indices_of(self.entries) >= 0).all())

    @property
    def comes_from_observation(self) -> bool:
        """Returns whether the values come from an observation, and not an action.

        The two are told apart by their input vector: only an observation's has bounds.
        """
        return self.vector.ancestry()[0].bounds is not None

    def bounds(self) -> tuple[Array, Array]:
        vector, entries = self.vector, self.entries
        if vector.bounds is None and self.starts_at_input:
            vector, entries = vector.ancestry()[0], vector.input_indices_of(entries)
        if vector.bounds:
            ends = np.array(vector.bounds, np.float64)[:, entries]
        else:
            operators = [step.operator for step in vector.steps if isinstance(step, BinaryOperation)]
            is_truth = "Greater" in operators or "Equal" in operators
            ends = np.outer((0, 1) if is_truth else (-np.inf, np.inf), np.ones(len(entries)))
        with np.errstate(all="ignore"):
            for step in self.steps:
                ends = np.sort(np.nan_to_num(_apply_step(step, ends), posinf=np.inf, neginf=-np.inf), axis=0)
        return ends[0], ends[1]

    def largest_magnitude(self) -> Array:
        return np.asarray(np.abs(self.bounds()).max(axis=0))

    def scale_and_shift(self) -> tuple[Array, Array] | None:
        """Returns the scale and shift that turn the input into these values, or None after any other operation."""
        scale, shift = np.ones(len(self.entries)), np.zeros(len(self.entries))
        for step in self.steps:
            if not isinstance(step, Affine | Normalize):
                return None
            scale = scale * step.scale if isinstance(step, Affine) else scale / step.std
            shift = _apply_step(step, shift)
        return (scale, shift) if self.starts_at_input and scale.all() else None

    @property
    def rounds_alike_in_float32(self) -> bool:
        """Returns whether float32 and float64 agree on which round inputs give a whole number."""
        return self.starts_at_input and all(map(_step_rounds_alike_in_float32, self.steps))


def is_whole(numbers: Any) -> bool:
    return bool(np.all(np.mod(numbers, 1) == 0))


def _step_rounds_alike_in_float32(step: Layer) -> bool:
    if isinstance(step, Affine):
        is_power_of_two = np.all(np.abs(np.frexp(step.scale)[0]) == 0.5)
        return bool(is_power_of_two) and is_whole(step.shift * 2)
    return not isinstance(step, Normalize) or (is_whole(step.mean * 2) and is_whole(step.std))


def _restrict_step_to_entries(step: Any, size: int, entries: Array) -> Any:
    names = [each.name for each in fields(step) if each.name != "measured"]
    return replace(step, **{name: np.broadcast_to(getattr(step, name), size)[entries] for name in names})


def _apply_step(step: Layer, x: Array) -> Any:
    match step:
        case Affine(scale, shift):
            return x * scale + shift
        case Normalize(mean, std):
            return (x - mean) / std
        case Clip(low, high):
            return np.clip(x, low, high)
    return np.trunc(x) if isinstance(step, Truncate) else np.floor(x)
