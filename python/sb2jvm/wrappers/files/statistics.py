"""VecNormalize's observation statistics, from a pickled wrapper or a bare `RunningMeanStd`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.source import Source
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array

FieldPath: TypeAlias = tuple[str, ...]
Batch: TypeAlias = Mapping[FieldPath, Array]
"""One observation of each environment, as an array for each field."""

USUAL_NAME = re.compile(r"(?i).*(vec_?norm|obs_rms).*\.(pkl|pickle)")
_MODULES = re.compile(rb"common\.(running_mean_std|vec_env\.vec_normalize)")
_DEFAULT_CLIP, _DEFAULT_EPSILON = 10.0, 1e-8


@dataclass(eq=False)
class Statistics:
    path: Path
    moments: Mapping[FieldPath, tuple[Array, Array]]
    """The mean and variance of each normalised field. There are none if only rewards were normalised."""
    clip: float
    epsilon: float
    observation_space: PickledObject | None = None
    action_space: PickledObject | None = None
    """The wrapped environment's pickled spaces, where the file has them."""
    count: float = 0.0
    """How many observations the moments sum up."""
    last_input: Batch = field(default_factory=dict)
    """The observations that the wrapper was given last, which it saves as `old_obs`."""
    training: bool = False
    """Whether the wrapper still counted each observation when it was saved."""
    steps: int = 0
    """How many steps the wrapper counted. They are its observations without those of resets."""
    resets: int = 0
    """How many resets the wrapper counted, or 0 if the file does not show that."""
    saved_at: float = 0.0
    """When the file was last written, in Unix seconds."""
    bare: bool = False
    """Whether the file holds the moments alone, so that `clip` and `epsilon` are only the trainer's defaults."""

    @property
    def blank(self) -> bool:
        """Whether these are the statistics of a new wrapper, which never saw an observation."""
        untouched = all(not mean.any() and (variance == 1).all() for mean, variance in self.moments.values())
        return bool(self.moments) and self.count < 1 and untouched

    def normalized(self, batch: Batch) -> Batch:
        """The observations as the wrapper normalises them. Fields of another shape than their moments are left out."""
        result = {path: rows for path, rows in batch.items() if path not in self.moments}
        for path, (mean, variance) in self.moments.items():
            if path in batch and batch[path].shape[1:] == mean.shape:
                with np.errstate(all="ignore"):
                    scores = (batch[path] - mean) / np.sqrt(variance + self.epsilon)
                result[path] = np.clip(scores, -self.clip, self.clip)
        return result

    def one_step_earlier(self) -> Statistics:
        """Undoes `RunningMeanStd.update` for the last observations, which a callback's model has not yet taken in."""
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

    def misfit(self, space: spaces.Space, raw: Batch) -> str:
        """Why these are not the statistics of a model's input, or of one frame of it; empty if they may be."""
        inputs = {each.path: each for each in spaces.fields(space)}
        examples = {path: mean for path, (mean, _) in self.moments.items()}
        for path, example in (examples or {path: rows[0] for path, rows in self.last_input.items()}).items():
            if path not in inputs:
                return f"their fields are not those of {space}"
            stacks = inputs[path].size % max(example.size, 1) == 0 and example.ndim == len(inputs[path].space.shape)
            if not stacks or (path in raw and raw[path][0].size != example.size):
                return f"shaped {example.shape}, but the model takes {inputs[path].space.shape}"
        return ""

    def may_act_in(self, action_space: spaces.Space) -> bool:
        """Whether the wrapped environment may have had this action space."""
        try:
            return str(read_space(self.action_space)) == str(action_space)
        except (Refusal, LookupError, ValueError):
            return True

    def acts_like(self, other: Statistics) -> bool:
        """Whether both normalise alike, as copies of one file do."""
        if not self.moments and not other.moments:
            return True
        if (self.moments.keys(), self.clip, self.epsilon) != (other.moments.keys(), other.clip, other.epsilon):
            return False
        return all(np.array_equal(self.moments[path], other.moments[path]) for path in self.moments)


def load_statistics(path: Path) -> Statistics:
    source = Source(path)
    record = source.pickle if source.kind == "pickle" else None
    if not isinstance(record, PickledObject) or not (_is_moments(record) or "clip_obs" in record.fields):
        raise source.mistake("holds no VecNormalize statistics as `VecNormalize.save` writes them")
    if not record.path.startswith(("stable_baselines.", "stable_baselines3.")):
        raise Refusal(f"{path} holds a {record!r}, and only that class's code says how it normalises.")
    bare = _is_moments(record)
    fields: Mapping[str, Any] = {"obs_rms": record} if bare else record.fields
    with reading(path):
        running = _by_path(fields["obs_rms"]) if fields.get("norm_obs", True) else {}
        count = max((float(part.fields["count"]) for part in running.values()), default=0.0)
        last_input = as_batch(fields.get("old_obs"))
        environments = max(map(len, last_input.values()), default=1)
        # Each step adds to the counts of observations and of returns. A reset adds to one, which differs by release.
        observations = round(count)
        returns = round(float(fields["ret_rms"].fields["count"])) if "ret_rms" in fields else 0
        steps, resets = max(observations - environments, 0), 0
        if returns > observations / 2:
            steps = min(observations or returns, returns)
            resets = abs(observations - returns) // environments if running else 1
        return Statistics(
            path,
            {key: (_moment(part, "mean"), _moment(part, "var")) for key, part in running.items()},
            float(fields.get("clip_obs", _DEFAULT_CLIP)),
            float(fields.get("epsilon", _DEFAULT_EPSILON)),
            fields.get("observation_space"),
            fields.get("action_space"),
            count,
            last_input,
            bool(fields.get("training")),
            steps,
            resets,
            path.stat().st_mtime,
            bare,
        )


def as_batch(saved: Any) -> Batch:
    """A saved observation of a vector environment, by field. The result is empty if none was saved."""
    arrays = {path: rows for path, rows in _by_path(saved).items() if isinstance(rows, np.ndarray)}
    return {path: rows for path, rows in arrays.items() if rows.ndim and rows.size and rows.dtype.kind in "biuf"}


def holds_statistics(path: Path) -> bool:
    """Whether a file holds observation statistics in any form, or is named as if it did but is damaged."""
    usual = bool(USUAL_NAME.fullmatch(path.name))
    source = Source(path)
    try:
        name = source.first_class
        if name == "RunningMeanStd" and "obs_rms" not in path.name:
            # The statistics of returns are single numbers.
            return path.name != "ret_rms.pkl" and np.ndim(source.pickle.fields.get("mean")) > 0
        # Subclasses, and statistics inside a container, count too: to pass over them would export without any.
        holds = source.kind == "pickle" and ("VecNormalize" in name or _MODULES.search(source.head))
        return bool(usual or holds) and not name.endswith("Buffer") and not is_model(source)
    except Refusal:  # The file is damaged, or is someone else's in a shared folder.
        return usual


def _by_path(value: Any) -> dict[FieldPath, Any]:
    """An array or a `RunningMeanStd` for each field. The trainer keeps a dict of them for a Dict space."""
    return {(key,): part for key, part in value.items()} if isinstance(value, dict) else {(): value}


def _is_moments(record: PickledObject) -> bool:
    return {"mean", "var", "count"} <= record.fields.keys()


def _moment(record: PickledObject, name: str) -> Array:
    return np.asarray(record.fields[name], np.float64)
