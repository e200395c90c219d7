"""The three layouts of a Stable-Baselines 2 file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.loading.arrays import load_npy
from sb2jvm.loading.baselines import Attributes
from sb2jvm.loading.source import Source
from sb2jvm.policy.arrays import Array


@dataclass(eq=False)
class Checkpoint:
    """The model's attributes, and its variables in order of creation. Files from before 2.6 have no names."""

    data: Mapping[str, Any]
    weights: Sequence[Array]
    names: Sequence[str] | None


def load_checkpoint(source: Source) -> Checkpoint:
    if source.kind == "pickle":
        data, weights = source.pickle
        named = isinstance(weights, dict)
        return Checkpoint(
            data, [*map(np.asarray, weights.values() if named else weights)], [*weights] if named else None
        )
    names = json.loads(source.archive.read("parameter_list"))
    arrays = source.archive.inner("parameters", keep_folders=True)
    return Checkpoint(Attributes(source.archive), [load_npy(arrays.read(f"{name}.npy")) for name in names], names)
