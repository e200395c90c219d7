"""VecNormalize's observation statistics, from a pickled wrapper or a bare `RunningMeanStd`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.records import Record
from sb2jvm.loading.source import Source
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.zoo import ZooConfig

_USUAL_NAME = re.compile(r"(?i).*(vec_?norm|obs_rms).*\.(pkl|pickle)")
_MODULES = re.compile(rb"common\.(running_mean_std|vec_env\.vec_normalize)")


@dataclass(eq=False)
class Statistics:
    """`moments` has the mean and variance of each normalised field by its path; it is empty with `norm_obs` off."""

    path: Path
    moments: Mapping[tuple[str, ...], tuple[Array, Array]]
    clip: float
    epsilon: float
    observation_space: Any = None
    """The wrapped environment's pickled space, where the file has it."""


def load_statistics(path: Path, config: ZooConfig | None) -> Statistics:
    """`config` has VecNormalize's arguments, which a bare `RunningMeanStd` does not hold."""
    source = Source(path)
    record = source.pickle if source.kind == "pickle" else None
    if not isinstance(record, Record) or not (_is_moments(record) or "clip_obs" in record.fields):
        raise source.mistake("holds no VecNormalize statistics as `VecNormalize.save` writes them")
    if not record.path.startswith(("stable_baselines.", "stable_baselines3.")):
        raise Refusal(f"{path} holds a {record!r}, and only that class's code says how it normalises.")
    fields = {**((config and config.normalize) or {}), "obs_rms": record} if _is_moments(record) else record.fields
    with reading(path):
        moments = fields["obs_rms"] if fields.get("norm_obs", True) else {}
        by_path = {(key,): part for key, part in moments.items()} if isinstance(moments, dict) else {(): moments}
        return Statistics(
            path,
            {key: (_moment(part, "mean"), _moment(part, "var")) for key, part in by_path.items()},
            float(fields.get("clip_obs", 10.0)),
            float(fields.get("epsilon", 1e-8)),
            fields.get("observation_space"),
        )


def is_candidate(path: Path) -> bool:
    """Whether a file holds observation statistics in any form, or is named as if it did but is damaged."""
    usual = bool(_USUAL_NAME.fullmatch(path.name))
    source = Source(path)
    try:
        name = source.first_class
    except Refusal:  # Someone else's file in a shared folder.
        return usual
    if name == "RunningMeanStd":
        # The statistics of returns are single numbers.
        return path.name != "ret_rms.pkl" and ("obs_rms" in path.name or np.ndim(source.pickle.fields.get("mean")) > 0)
    # Subclasses, and statistics inside a container, count too: to pass over them would export without any.
    holds = source.kind == "pickle" and ("VecNormalize" in name or _MODULES.search(source.head))
    return bool(usual or holds) and not is_model(source)


def _is_moments(record: Record) -> bool:
    return {"mean", "var", "count"} <= record.fields.keys()


def _moment(record: Record, name: str) -> Array:
    return np.asarray(record.fields[name], np.float64)
