"""Loads VecNormalize's observation statistics, from a pickled wrapper or a bare `RunningMeanStd`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.loading.baselines import is_sb2_or_sb3_model
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array

FieldPath: TypeAlias = tuple[str, ...]
ObservationsByField: TypeAlias = Mapping[FieldPath, Array]
"""This type holds one observation from each parallel environment, as one array for each observation field."""

STATISTICS_FILE_NAME_PATTERN = re.compile(r"(?i).*(vec_?norm|obs_rms).*\.(pkl|pickle)")
_NORMALIZER_MODULE_PATTERN = re.compile(rb"common\.(running_mean_std|vec_env\.vec_normalize)")
_DEFAULT_CLIP, _DEFAULT_EPSILON = 10.0, 1e-8


@dataclass(eq=False)
class Statistics:
    path: Path
    moments: Mapping[FieldPath, tuple[Array, Array]]
    """This holds the mean and variance of each normalised field. It is empty if only rewards were normalised."""
    clip: float
    epsilon: float
    observation_space: PickledObject | None = None
    action_space: PickledObject | None = None
    """These are the wrapped environment's pickled spaces, if the file has them."""
    count: float = 0.0
    """This is the number of observations from which the mean and variance were computed."""
    last_input: ObservationsByField = field(default_factory=dict)
    """These are the last raw observations that VecNormalize received, which it saves as `old_obs`."""
    training: bool = False
    """This is true if VecNormalize was still updating its statistics when it was saved."""
    steps: int = 0
    """This is the number of steps that VecNormalize counted: its observations without those from resets."""
    resets: int = 0
    """This is the number of resets that VecNormalize counted, or 0 if the file does not show it."""
    saved_at: float = 0.0
    """This is the time when the statistics file was last written, in Unix seconds."""
    bare: bool = False
    """This is true if the file holds only a mean and variance, so `clip` and `epsilon` are the trainer's defaults."""

    @property
    def is_blank(self) -> bool:
        """Returns whether these are the initial statistics of a VecNormalize that never saw an observation."""
        untouched = all(not mean.any() and (variance == 1).all() for mean, variance in self.moments.values())
        return bool(self.moments) and self.count < 1 and untouched

    def normalize(self, batch: ObservationsByField) -> ObservationsByField:
        """Normalises observations as VecNormalize does. A field whose shape differs from its mean's is left out."""
        result = {path: rows for path, rows in batch.items() if path not in self.moments}
        for path, (mean, variance) in self.moments.items():
            if path in batch and batch[path].shape[1:] == mean.shape:
                with np.errstate(all="ignore"):
                    scores = (batch[path] - mean) / np.sqrt(variance + self.epsilon)
                result[path] = np.clip(scores, -self.clip, self.clip)
        return result

    def before_last_update(self) -> Statistics:
        """Undoes the last update. A model that a callback saved got its last input from these earlier statistics."""
        moments = {}
        for path, (mean, variance) in self.moments.items():
            rows = self.last_input.get(path)
            if rows is None or rows.shape[1:] != mean.shape or self.count <= len(rows):
                return self
            share = len(rows) / self.count
            with np.errstate(all="ignore"):
                earlier = (mean - share * rows.mean(0).astype(np.float64)) / (1 - share)
                spread = variance - (rows.var(0) * len(rows)).astype(np.float64) / self.count
                moments[path] = earlier, spread / (1 - share) - share * (rows.mean(0) - earlier) ** 2
        return replace(self, moments=moments)

    def describe_shape_mismatch(self, space: spaces.Space, raw: ObservationsByField) -> str:
        """Returns why the statistics fit the shape of neither the model's input nor one frame, or "" if they fit."""
        inputs = {each.path: each for each in spaces.fields(space)}
        examples = {path: mean for path, (mean, _) in self.moments.items()}
        if not examples:
            examples = {path: rows[0] for path, rows in self.last_input.items()}
        for path, example in examples.items():
            if path not in inputs:
                return f"their fields are not those of {space}"
            stacks = inputs[path].size % max(example.size, 1) == 0 and example.ndim == len(inputs[path].space.shape)
            if not stacks or (path in raw and raw[path][0].size != example.size):
                return f"shaped {example.shape}, but the model takes {inputs[path].space.shape}"
        return ""

    def may_have_action_space(self, action_space: spaces.Space) -> bool:
        """Returns whether the environment that VecNormalize wrapped may have had this action space."""
        try:
            return str(read_space(self.action_space)) == str(action_space)
        except (Refusal, LookupError, ValueError):
            return True

    def normalizes_like(self, other: Statistics) -> bool:
        """Returns whether both sets of statistics normalise alike, as copies of one file do."""
        if not self.moments and not other.moments:
            return True
        if (self.moments.keys(), self.clip, self.epsilon) != (other.moments.keys(), other.clip, other.epsilon):
            return False
        return all(np.array_equal(self.moments[path], other.moments[path]) for path in self.moments)


def load_statistics(path: Path) -> Statistics:
    source = InputPath(path)
    pickled = source.unpickled_value if source.kind == "pickle" else None
    if not isinstance(pickled, PickledObject) or not (_is_running_mean_std(pickled) or "clip_obs" in pickled.fields):
        raise source.wrong_file_refusal("holds no VecNormalize statistics as `VecNormalize.save` writes them")
    if not pickled.path.startswith(("stable_baselines.", "stable_baselines3.")):
        raise Refusal(f"{path} holds a {pickled!r}, and only that class's code says how it normalises.")
    bare = _is_running_mean_std(pickled)
    fields: Mapping[str, Any] = {"obs_rms": pickled} if bare else pickled.fields
    with refusing_corrupt_file(path):
        running = _by_field_path(fields["obs_rms"]) if fields.get("norm_obs", True) else {}
        count = max((float(part.fields["count"]) for part in running.values()), default=0.0)
        last_input = observations_by_field(fields.get("old_obs"))
        environments = max(map(len, last_input.values()), default=1)
        # A step adds to both the observation count and the return count. A reset adds to one, which varies by release.
        observations = round(count)
        returns = round(float(fields["ret_rms"].fields["count"])) if "ret_rms" in fields else 0
        steps, resets = max(observations - environments, 0), 0
        if returns > observations / 2:
            steps = min(observations or returns, returns)
            resets = abs(observations - returns) // environments if running else 1
        return Statistics(
            path,
            moments={key: (_float64_field(part, "mean"), _float64_field(part, "var")) for key, part in running.items()},
            clip=float(fields.get("clip_obs", _DEFAULT_CLIP)),
            epsilon=float(fields.get("epsilon", _DEFAULT_EPSILON)),
            observation_space=fields.get("observation_space"),
            action_space=fields.get("action_space"),
            count=count,
            last_input=last_input,
            training=bool(fields.get("training")),
            steps=steps,
            resets=resets,
            saved_at=path.stat().st_mtime,
            bare=bare,
        )


def observations_by_field(saved: object) -> ObservationsByField:
    """Returns a vector environment's saved observation as one array per field, or {} if none was saved."""
    arrays = {path: rows for path, rows in _by_field_path(saved).items() if isinstance(rows, np.ndarray)}
    return {path: rows for path, rows in arrays.items() if rows.ndim and rows.size and rows.dtype.kind in "biuf"}


def holds_statistics(path: Path) -> bool:
    """Returns whether a file holds observation statistics in any form, or is named as if it did but is damaged."""
    usual = bool(STATISTICS_FILE_NAME_PATTERN.fullmatch(path.name))
    source = InputPath(path)
    try:
        name = source.pickled_class_name
        if name == "RunningMeanStd" and "obs_rms" not in path.name:
            # A RunningMeanStd with a scalar mean tracks returns, not observations.
            return path.name != "ret_rms.pkl" and np.ndim(source.unpickled_value.fields.get("mean")) > 0
        # Subclasses and statistics inside a container count too, since ignoring them would silently skip normalising.
        holds = source.kind == "pickle" and (
            "VecNormalize" in name or _NORMALIZER_MODULE_PATTERN.search(source.first_bytes)
        )
        return bool(usual or holds) and not name.endswith("Buffer") and not is_sb2_or_sb3_model(source)
    except Refusal:  # The file is damaged, or belongs to another user of a shared folder.
        return usual


def _by_field_path(value: Any) -> dict[FieldPath, Any]:
    """Maps each observation field's path to its value. For a Dict space the trainer saves a dict of values."""
    return {(key,): part for key, part in value.items()} if isinstance(value, dict) else {(): value}


def _is_running_mean_std(pickled: PickledObject) -> bool:
    return {"mean", "var", "count"} <= pickled.fields.keys()


def _float64_field(pickled: PickledObject, name: str) -> Array:
    return np.asarray(pickled.fields[name], np.float64)
