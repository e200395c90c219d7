"""Loads a Stable-Baselines 2 file in any of its three layouts: a zip, or a pickle with named or unnamed weights."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb2jvm.loading.arrays import load_npy
from sb2jvm.loading.baselines import ModelAttributes
from sb2jvm.loading.input_path import InputPath
from sb2jvm.policy.arrays import Array


@dataclass(eq=False)
class Checkpoint:
    """Holds a model's attributes, and its variables in order of creation. Files from before 2.6 do not name them."""

    data: Mapping[str, Any]
    weights: Sequence[Array]
    names: Sequence[str] | None


def load_checkpoint(source: InputPath) -> Checkpoint:
    if source.kind == "pickle":
        data, weights = source.unpickled_value
        if isinstance(weights, dict):
            return Checkpoint(data, [np.asarray(each) for each in weights.values()], list(weights))
        return Checkpoint(data, [np.asarray(each) for each in weights], None)
    names = json.loads(source.archive.read("parameter_list"))
    arrays = source.archive.open_inner_zip("parameters", keep_folders=True)
    return Checkpoint(ModelAttributes(source.archive), [load_npy(arrays.read(f"{name}.npy")) for name in names], names)
