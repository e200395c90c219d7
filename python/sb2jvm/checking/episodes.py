"""Generates the typical observations on which an export is checked. The same arguments give the same episodes."""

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

MeanAndStdByField: TypeAlias = Mapping[tuple[str, ...], tuple[Array, Array]]
"""This maps each observation field's path to the flat mean and standard deviation that a normaliser recorded."""

# The first episodes are short, so that the few rows stored in an export include a reset.
_EPISODE_LENGTHS = (5, 3, 1, 24, 17, 12, 20, 9, 14, 7, 16)
_MAX_GENERATED_NUMBERS = 1 << 22
_NOISE_SCALES = (0.1, 0.3, 1, 1, 3)
_SHARE_DRAWN_NEAR_TRAINING_MEAN = 0.8
_MAX_MEAN_TO_STD_RATIO_IN_FLOAT32 = 1e4
# Bounds wider than this say little about typical values, so only the edge cases cover their whole range.
_WIDEST_UNIFORM_RANGE = 256
_MASK_FIELD_NAME_PATTERN = re.compile(r"(?i)mask|legal|valid|avail")


@dataclass(eq=False)
class EpisodePlan:
    """Holds what is known about a policy's observations, which guides the generation of test episodes."""

    space: spaces.Space
    heads: Sequence[range] = ()
    """Each range gives the positions of one discrete action's logits among the network's outputs."""
    moments: MeanAndStdByField = field(default_factory=dict)
    mask_path: tuple[str, ...] | None = None
    """This is the path of the observation field that the user named as the action mask."""
    real_observations: Array = field(default_factory=lambda: np.empty((0, 0)))
    """These are flat observations from training, which the model still holds in its buffers."""
    imitates_real_observations: bool = False
    """If this is true, each entry of a typical observation is drawn from that entry's values in training."""

    def is_mask_field(self, field: spaces.Field) -> bool:
        """Returns whether the field seems to hold only 0 and 1. A name like `available_stock` does not show that."""
        if field.path == self.mask_path:
            return True
        low, high = spaces.bounds(field.space)
        if not (
            field.path and _MASK_FIELD_NAME_PATTERN.search(field.path[-1]) and (low <= 0).all() and (high >= 1).all()
        ):
            return False
        return "mask" in field.path[-1].lower() or bool((high == 1).all()) or self.may_be_action_mask(field)

    def may_be_action_mask(self, field: spaces.Field) -> bool:
        sizes = [len(head) for head in self.heads]
        return field.path == self.mask_path or field.size in (*sizes, sum(sizes))


def normalizer_mean_and_std(policy: Policy) -> MeanAndStdByField:
    """Returns the mean and deviation from the policy's normaliser. Test values far from those would all be clipped."""
    mean, deviation = training_statistics(policy)
    known = [each for each in spaces.fields(policy.observation_space) if np.isfinite(mean[each.indices]).all()]
    return {each.path: (mean[each.indices], deviation[each.indices]) for each in known}


def draw_test_episodes(plan: EpisodePlan, most_rows: int | None = None) -> dict[str, Array]:
    """Returns episodes of typical observations. Fewer rows are drawn if each observation is very large."""
    starts = episode_start_flags(_EPISODE_LENGTHS)
    affordable = max(_MAX_GENERATED_NUMBERS // spaces.flat_size(plan.space), sum(_EPISODE_LENGTHS[:3]))
    return draw_usual_rows(plan, starts[:affordable][:most_rows], np.random.default_rng(0))


def episode_start_flags(lengths: Sequence[int]) -> Array:
    return np.concatenate([np.arange(length) == 0 for length in lengths])


def draw_usual_rows(plan: EpisodePlan, starts: Array, random: np.random.Generator) -> dict[str, Array]:
    """Returns typical observations, with action masks and previous rewards in case the policy reads those."""
    count, head_sizes = len(starts), [len(head) for head in plan.heads]
    columns = []
    for each in spaces.fields(plan.space):
        if plan.is_mask_field(each):
            columns.append(
                _draw_action_masks(head_sizes if sum(head_sizes) == each.size else [each.size], count, random)
            )
        elif plan.imitates_real_observations:
            real = plan.real_observations[:, each.indices]
            sampled = np.take_along_axis(real, random.integers(len(real), size=(count, each.size)), axis=0)
            columns.append(fit_to_space(each.space, sampled))
        else:
            values = fit_to_space(each.space, _draw_usual_values(each, plan.moments, count, random))
            columns.append(values if _needs_float64(each, plan.moments) else values.astype(np.float32))
    return {
        "obs": np.hstack(columns),
        "episode_start": starts,
        "mask": _draw_action_masks(head_sizes or [1], count, random),
        "prev_reward": np.where(starts, 0, random.uniform(-2, 2, count)).astype(np.float32),
    }


def fit_to_space(leaf: spaces.LeafSpace, values: Array) -> Array:
    """Returns the nearest values that the space contains, as float64. Values for an integer space are rounded down."""
    low, high = (bound.astype(np.float64) for bound in spaces.bounds(leaf))
    if not is_float_space(leaf):
        return np.asarray(np.clip(np.floor(values), low, high))
    assert isinstance(leaf, spaces.Box)
    largest = float(np.finfo(leaf.dtype).max)
    return np.asarray(values.clip(low, high).clip(-largest, largest).astype(leaf.dtype), np.float64)


def is_float_space(leaf: spaces.LeafSpace) -> bool:
    return isinstance(leaf, spaces.Box) and "float" in leaf.dtype


def _draw_usual_values(
    field: spaces.Field, moments: MeanAndStdByField, count: int, random: np.random.Generator
) -> Array:
    low, high = (bound.astype(np.float64) for bound in spaces.bounds(field.space))
    shape = count, field.size
    whole = not is_float_space(field.space)
    narrow = (high / 2 - low / 2 <= _WIDEST_UNIFORM_RANGE / 2) | (not isinstance(field.space, spaces.Box))
    end = high + 1 if whole else high  # The added 1 lets integers reach `high`, since they are rounded down.
    values = random.uniform(np.where(narrow, low, 0), np.where(narrow, end, 0), shape)
    if not narrow.all():
        noise = _draw_noise(shape, random)
        inward_noise = np.select([low >= 0, high <= 0], [abs(noise), -abs(noise)], noise)
        values = np.where(narrow, values, np.clip(0, low, high) + inward_noise)
    if field.path in moments:
        mean, deviation = moments[field.path]
        near_mean = mean + deviation * _draw_noise(shape, random)
        values = np.where(random.random((count, 1)) < _SHARE_DRAWN_NEAR_TRAINING_MEAN, near_mean, values)
    elif field.path and len(field.space.shape) == 1 and (low == 0).all() and (high == 1).all() and not whole:
        values[::2] = _draw_action_masks([field.size], count, random)[
            ::2
        ]  # A field between 0 and 1 may be an action mask.
    return np.asarray(values)


def _draw_noise(shape: tuple[int, int], random: np.random.Generator) -> Array:
    """Returns Gaussian noise whose standard deviation differs from row to row."""
    return np.asarray(random.normal(size=shape) * random.choice(_NOISE_SCALES, (shape[0], 1)))


def _needs_float64(field: spaces.Field, moments: MeanAndStdByField) -> bool:
    """Returns whether a field is wider than float32 and varies so little that float32 would hide the variation."""
    if field.path not in moments or not spaces.entries_wider_than_float32(field.space).any():
        return False
    mean, deviation = moments[field.path]
    return bool((np.abs(mean) > _MAX_MEAN_TO_STD_RATIO_IN_FLOAT32 * deviation).any())


def _draw_action_masks(sizes: list[int], count: int, random: np.random.Generator) -> Array:
    """Returns random action masks, in which each discrete action has at least one allowed choice."""
    draws = [random.random((count, size)) for size in sizes]
    return np.hstack([(draw > 0.4) | (draw == draw.max(axis=1, keepdims=True)) for draw in draws], dtype=np.float32)
