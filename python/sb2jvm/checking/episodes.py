"""Draws the usual observations on which an export is checked. The same arguments give the same episodes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from sb2jvm.formats.normalizer import training_statistics
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

Moments: TypeAlias = Mapping[tuple[str, ...], tuple[Array, Array]]
"""The flat mean and deviation of the observation's fields, where a normaliser kept them."""

# The first episodes are short, so that the few rows stored in an export include a reset.
_EPISODES = (5, 3, 1, 24, 17, 12, 20, 9, 14, 7, 16)
_MOST_NUMBERS = 1 << 22
_SPREADS = (0.1, 0.3, 1, 1, 3)
_SHARE_NEAR_MEAN = 0.8
_DEVIATIONS_IN_FLOAT32 = 1e4
# Wider bounds say little of the values that usually occur. The edge cases cover their whole range.
_WIDEST = 256
_MASK_NAME = re.compile(r"(?i)mask|legal|valid|avail")


@dataclass(eq=False)
class EpisodePlan:
    """What is known of the observations that a policy gets."""

    space: spaces.Space
    heads: Sequence[range] = ()
    """Where the scores of each discrete choice lie among the network's outputs."""
    moments: Moments = field(default_factory=dict)
    mask_path: tuple[str, ...] | None = None
    """The field that the user named as the mask of the allowed choices."""
    real_observations: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Flat observations that the model holds from its training."""

    def is_mask(self, field: spaces.Field) -> bool:
        low, high = spaces.bounds(field.space)
        named_like_one = bool(field.path and _MASK_NAME.search(field.path[-1]))
        return field.path == self.mask_path or bool(named_like_one and (low <= 0).all() and (high >= 1).all())


def moments_of(policy: Policy) -> Moments:
    """A policy's normaliser shows where its observations lay. Far from there, a test would meet only the clip."""
    mean, deviation = training_statistics(policy)
    known = [each for each in spaces.fields(policy.observation_space) if np.isfinite(mean[each.indices]).all()]
    return {each.path: (mean[each.indices], deviation[each.indices]) for each in known}


def draw_test_episodes(plan: EpisodePlan, most_rows: int | None = None) -> dict[str, Array]:
    """Observations in episodes. A space of very large observations gets fewer."""
    starts = episode_starts(_EPISODES)
    affordable = max(_MOST_NUMBERS // spaces.flat_size(plan.space), sum(_EPISODES[:3]))
    return usual_rows(plan, starts[:affordable][:most_rows], np.random.default_rng(0))


def episode_starts(lengths: Sequence[int]) -> Array:
    return np.concatenate([np.arange(length) == 0 for length in lengths])


def usual_rows(plan: EpisodePlan, starts: Array, random: np.random.Generator) -> dict[str, Array]:
    """Masks and rewards are always drawn, since only the trainer knows whether it reads them."""
    count, head_sizes = len(starts), [len(head) for head in plan.heads]
    columns = []
    for each in spaces.fields(plan.space):
        if plan.is_mask(each):
            columns.append(_masks(head_sizes if sum(head_sizes) == each.size else [each.size], count, random))
        else:
            values = fitted(each.space, _usual_values(each, plan.moments, count, random))
            columns.append(values if _needs_digits(each, plan.moments) else values.astype(np.float32))
    return {
        "obs": np.hstack(columns),
        "episode_start": starts,
        "mask": _masks(head_sizes or [1], count, random),
        "prev_reward": np.where(starts, 0, random.uniform(-2, 2, count)).astype(np.float32),
    }


def fitted(leaf: spaces.Leaf, values: Array) -> Array:
    """The nearest values that the space holds, as float64. Whole numbers are rounded down."""
    low, high = (bound.astype(np.float64) for bound in spaces.bounds(leaf))
    if not holds_fractions(leaf):
        return np.asarray(np.clip(np.floor(values), low, high))
    assert isinstance(leaf, spaces.Box)
    largest = float(np.finfo(leaf.dtype).max)
    return np.asarray(values.clip(low, high).clip(-largest, largest).astype(leaf.dtype), np.float64)


def holds_fractions(leaf: spaces.Leaf) -> bool:
    return isinstance(leaf, spaces.Box) and "float" in leaf.dtype


def _usual_values(field: spaces.Field, moments: Moments, count: int, random: np.random.Generator) -> Array:
    low, high = (bound.astype(np.float64) for bound in spaces.bounds(field.space))
    shape = count, field.size
    whole = not holds_fractions(field.space)
    narrow = (high / 2 - low / 2 <= _WIDEST / 2) | (not isinstance(field.space, spaces.Box))
    end = high + 1 if whole else high  # Whole numbers are rounded down afterwards.
    values = random.uniform(np.where(narrow, low, 0), np.where(narrow, end, 0), shape)
    if not narrow.all():
        noise = _noise(shape, random)
        inward_noise = np.select([low >= 0, high <= 0], [abs(noise), -abs(noise)], noise)
        values = np.where(narrow, values, np.clip(0, low, high) + inward_noise)
    if field.path in moments:
        mean, deviation = moments[field.path]
        near_mean = mean + deviation * _noise(shape, random)
        values = np.where(random.random((count, 1)) < _SHARE_NEAR_MEAN, near_mean, values)
    elif field.path and len(field.space.shape) == 1 and (low == 0).all() and (high == 1).all() and not whole:
        values[::2] = _masks([field.size], count, random)[::2]  # It may be a mask under another name.
    return np.asarray(values)


def _noise(shape: tuple[int, int], random: np.random.Generator) -> Array:
    """Each row has a spread of its own."""
    return np.asarray(random.normal(size=shape) * random.choice(_SPREADS, (shape[0], 1)))


def _needs_digits(field: spaces.Field, moments: Moments) -> bool:
    """Whether the field is wider than float32, and varies so little that rounding would hide much of that."""
    if field.path not in moments or not spaces.wide_entries(field.space).any():
        return False
    mean, deviation = moments[field.path]
    return bool((np.abs(mean) > _DEVIATIONS_IN_FLOAT32 * deviation).any())


def _masks(sizes: list[int], count: int, random: np.random.Generator) -> Array:
    """Each head allows at least one choice."""
    draws = [random.random((count, size)) for size in sizes]
    return np.hstack([(draw > 0.4) | (draw == draw.max(axis=1, keepdims=True)) for draw in draws], dtype=np.float32)
