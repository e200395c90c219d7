"""VecNormalize's observation statistics, from a pickled wrapper or a bare `RunningMeanStd`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.loading.source import Source
from sb2jvm.policy.arrays import Array

FieldPath: TypeAlias = tuple[str, ...]
Batch: TypeAlias = Mapping[FieldPath, Array]
"""One observation of each environment, as an array for each field."""

_USUAL_NAME = re.compile(r"(?i).*(vec_?norm|obs_rms).*\.(pkl|pickle)")
_MODULES = re.compile(rb"common\.(running_mean_std|vec_env\.vec_normalize)")
_DEFAULT_CLIP, _DEFAULT_EPSILON = 10.0, 1e-8


@dataclass(eq=False)
class Statistics:
    """`moments` has the mean and variance of each normalised field. It is empty if only rewards were normalised."""

    path: Path
    moments: Mapping[FieldPath, tuple[Array, Array]]
    clip: float
    epsilon: float
    observation_space: Any = None
    action_space: Any = None
    """The wrapped environment's pickled spaces, where the file has them."""
    count: float = 0.0
    """How many observations the moments sum up."""
    last_input: Batch = field(default_factory=dict)
    """The observations that the wrapper was given last, which it saves as `old_obs`."""
    training: bool = False
    """Whether the wrapper still counted each observation when it was saved."""
    bare: bool = False
    """Whether the file holds the moments alone, so that `clip` and `epsilon` are only the trainer's defaults."""

    @property
    def blank(self) -> bool:
        """Whether these are the statistics of a new wrapper, which never saw an observation."""
        untouched = all(not mean.any() and (variance == 1).all() for mean, variance in self.moments.values())
        return bool(self.moments) and self.count < 1 and untouched

    def normalized(self, batch: Batch) -> Batch:
        """What the wrapper makes of observations. Fields of another shape than their moments are left out."""
        result = {path: rows for path, rows in batch.items() if path not in self.moments}
        for path, (mean, variance) in self.moments.items():
            if path in batch and batch[path].shape[1:] == mean.shape:
                with np.errstate(all="ignore"):
                    scores = (batch[path] - mean) / np.sqrt(variance + self.epsilon)
                result[path] = np.clip(scores, -self.clip, self.clip)
        return result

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
        return Statistics(
            path,
            {key: (_moment(part, "mean"), _moment(part, "var")) for key, part in running.items()},
            float(fields.get("clip_obs", _DEFAULT_CLIP)),
            float(fields.get("epsilon", _DEFAULT_EPSILON)),
            fields.get("observation_space"),
            fields.get("action_space"),
            max((float(part.fields["count"]) for part in running.values()), default=0.0),
            as_batch(fields.get("old_obs")),
            bool(fields.get("training")),
            bare,
        )


def as_batch(saved: Any) -> Batch:
    """A saved observation of a vectorised environment. It is empty if none was saved."""
    arrays = {path: rows for path, rows in _by_path(saved).items() if isinstance(rows, np.ndarray)}
    return {path: rows for path, rows in arrays.items() if rows.ndim and rows.size and rows.dtype.kind in "biuf"}


def may_hold_statistics(name: str, head: bytes) -> bool:
    """A test that is quick enough for every file in a folder. `head` is the start of the file, if it is a pickle."""
    return b"VecNormalize" in head or b"common.running_mean_std" in head or bool(_USUAL_NAME.fullmatch(name))


def holds_statistics(path: Path) -> bool:
    """Whether a file holds observation statistics in any form, or is named as if it did but is damaged."""
    usual = bool(_USUAL_NAME.fullmatch(path.name))
    source = Source(path)
    try:
        name = source.first_class
        if name == "RunningMeanStd" and "obs_rms" not in path.name:
            # The statistics of returns are single numbers.
            return path.name != "ret_rms.pkl" and np.ndim(source.pickle.fields.get("mean")) > 0
        # Subclasses, and statistics inside a container, count too: to pass over them would export without any.
        holds = source.kind == "pickle" and ("VecNormalize" in name or _MODULES.search(source.head))
        return bool(usual or holds) and not name.endswith("Buffer") and not is_model(source)
    except Refusal:  # Someone else's file in a shared folder.
        return usual


def _by_path(value: Any) -> dict[FieldPath, Any]:
    """For a Dict space, the trainer keeps a dict where it would keep one array or one `RunningMeanStd`."""
    return {(key,): part for key, part in value.items()} if isinstance(value, dict) else {(): value}


def _is_moments(record: PickledObject) -> bool:
    return {"mean", "var", "count"} <= record.fields.keys()


def _moment(record: PickledObject, name: str) -> Array:
    return np.asarray(record.fields[name], np.float64)
