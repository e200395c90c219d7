"""What is known of traced numbers from the steps that made them: their bounds, and how exact float32 keeps them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.terms import Term
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Activation, Affine, Clip, Combine, Function, Layer, Normalize, Select, Truncate


@dataclass(eq=False)
class History:
    """Some `entries` of a term, and the elementwise `steps` that were applied to them since."""

    term: Term
    entries: Array
    steps: list[Layer]

    @classmethod
    def of(cls, term: Term, entries: Array) -> "History":
        """Goes back as far as the input, or else as far as the steps work entry by entry."""
        steps: list[Layer] = []
        while term.parent and term.bounds is None and (term.origins_of(entries) < 0).any():
            match term.chain:
                case [Select(indices)]:
                    entries = np.asarray(indices)[entries]
                case [Affine() | Normalize() | Clip() as step]:
                    steps.insert(0, _for_entries(step, term.size, entries))
                case [Truncate(None) | Activation(Function.FLOOR) as step]:
                    steps.insert(0, step)
                case _:
                    break
            term = term.parent
        return cls(term, entries, steps)

    @property
    def starts_at_input(self) -> bool:
        return bool((self.term.origins_of(self.entries) >= 0).all())

    @property
    def is_of_observation(self) -> bool:
        """Only an observation's input states bounds. An action holds a network's results, which are never round."""
        return self.term.lineage()[0].bounds is not None

    def bounds(self) -> tuple[Array, Array]:
        term, entries = self.term, self.entries
        if term.bounds is None and self.starts_at_input:
            term, entries = term.lineage()[0], term.origins_of(entries)
        if term.bounds:
            ends = np.array(term.bounds, np.float64)[:, entries]
        else:
            is_truth = any(
                isinstance(layer, Combine) and layer.operator in ("Greater", "Equal") for layer in term.chain
            )
            ends = np.outer((0, 1) if is_truth else (-np.inf, np.inf), np.ones(len(entries)))
        with np.errstate(all="ignore"):
            for step in self.steps:
                ends = np.sort(np.nan_to_num(_applied(step, ends), posinf=np.inf, neginf=-np.inf), axis=0)
        return ends[0], ends[1]

    def largest(self) -> Array:
        return np.asarray(np.abs(self.bounds()).max(axis=0))

    def line(self) -> tuple[Array, Array] | None:
        """The scale and the shift that lead here from the input, if nothing else was done."""
        scale, shift = np.ones(len(self.entries)), np.zeros(len(self.entries))
        for step in self.steps:
            if not isinstance(step, Affine | Normalize):
                return None
            scale = scale * step.scale if isinstance(step, Affine) else scale / step.std
            shift = _applied(step, shift)
        return (scale, shift) if self.starts_at_input and scale.all() else None

    @property
    def keeps_whole_numbers(self) -> bool:
        """Whether float32 gives a whole number for just those round inputs for which float64 does."""
        return self.starts_at_input and all(map(_keeps_whole_numbers, self.steps))


def is_whole(numbers: Any) -> bool:
    return bool(np.all(np.mod(numbers, 1) == 0))


def _keeps_whole_numbers(step: Layer) -> bool:
    if isinstance(step, Affine):
        is_power_of_two = np.all(np.abs(np.frexp(step.scale)[0]) == 0.5)
        return bool(is_power_of_two) and is_whole(step.shift * 2)
    return not isinstance(step, Normalize) or (is_whole(step.mean * 2) and is_whole(step.std))


def _for_entries(step: Any, size: int, entries: Array) -> Any:
    names = [each.name for each in fields(step) if each.name != "measured"]
    return replace(step, **{name: np.broadcast_to(getattr(step, name), size)[entries] for name in names})


def _applied(step: Layer, x: Array) -> Any:
    match step:
        case Affine(scale, shift):
            return x * scale + shift
        case Normalize(mean, std):
            return (x - mean) / std
        case Clip(low, high):
            return np.clip(x, low, high)
    return np.trunc(x) if isinstance(step, Truncate) else np.floor(x)
