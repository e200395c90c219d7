"""Holds what an RLlib checkpoint says about one policy, in the same form for every checkpoint layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import LayerList
from sb2jvm.policy.spaces import Space
from sb2jvm.trainers.rllib.releases import RayReleaseRange

Config: TypeAlias = Mapping[str, Any]
ClipOrRescaleStep: TypeAlias = Literal["clip", "rescale"]

SAMPLER_SETTING_KEYS = ("normalize_actions", "clip_actions")
"""Without connectors, the sampler takes these settings from the trainer, whatever a policy's own settings say."""


@dataclass
class FilterStatistics:
    """Holds the running statistics and settings of RLlib's MeanStdFilter. `origin` says where they were saved."""

    count: int
    mean: Array
    squared_deviation_sum: Array
    demean: bool
    destd: bool
    clip: float | None
    origin: str


@dataclass
class ConnectorEffects:
    """Summarises what a checkpoint's connectors do. Saved connectors take precedence over the saved config."""

    flatten: bool = False
    action_steps: Sequence[ClipOrRescaleStep] = ()
    reward: LayerList = ()
    previous_action: bool = False
    previous_reward: bool = False


@dataclass
class SavedPolicy:
    """Holds one policy's saved data, with None for what is missing. `policy_class` may be an RLModule's class."""

    release: RayReleaseRange
    weights: Mapping[str, Any] | Sequence[Array]
    config: Config | None
    policy_class: object = None
    observation_space: Space | None = None
    action_space: Space | None = None
    filter: FilterStatistics | None = None
    connectors: ConnectorEffects | None = None
    new_stack: bool = False
    file: Path = Path()
    """This is the file that holds the policy's weights."""
    policy: str = ""
    overrides: Config = field(default_factory=dict)
    """These are the policy's own settings, which RLlib saves even when it does not save the trainer's."""
    agent: str | None = None
    """If several agents share the RLModule, this is the agent whose spaces and filter are exported."""
    notes: list[str] = field(default_factory=list)
    side_files: list[Path] = field(default_factory=list)
    training_return: float | None = None
    algorithm_class: object = None
    """This is the class of the Algorithm that trained an RLModule. Only a whole checkpoint records it."""
    built_from: list[object] = field(default_factory=list)
    """RLlib needs these pickled values, besides the policy's class and config, to build the network."""

    def has_weight_matching(self, pattern: str) -> bool:
        return isinstance(self.weights, dict) and any(re.search(pattern, str(name)) for name in self.weights)

    @property
    def is_torch(self) -> bool:
        return isinstance(self.weights, Mapping) and any(name.endswith(".weight") for name in self.weights)


def mismatched_params_file_error(finding: str) -> Refusal:
    return Refusal(f"{finding}. Check that params.json and params.pkl belong to this checkpoint.")


def missing_weights_error(policy: str, path: Path) -> Refusal:
    return Refusal(
        f"The checkpoint lists the policy {policy}, but {path}, which holds its weights, is missing. "
        "Copy the whole checkpoint again."
    )


def unsupported_feature_error(what: str) -> Refusal:
    """Returns the error for an unsupported RLlib feature, which no option or further file would fix."""
    return Refusal(
        f"{what} is not supported, so these files cannot be exported. For a torch policy, restore it in Ray and pass "
        "a function that gives its action to sb2jvm.export_actor."
    )


def settings_of(value: Any) -> Config:
    """Returns the settings in a dict, or in the attributes of a pickled config object."""
    if isinstance(value, PickledObject):
        return value.fields
    return value or {}


def to_python_types(value: Any, depth: int = 2) -> Any:
    """Converts settings to Python's types. Tune's searches give NumPy values, whose bools params.json holds as text."""
    if isinstance(value, dict) and depth:
        return {key: to_python_types(each, depth - 1) for key, each in value.items() if key != "env_config"}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str) and value in ("True", "False"):
        return value == "True"
    return value


def merge_configs(base: Config, overrides: Config) -> Config:
    """Returns the base settings with the overrides, merged at every depth as RLlib's merge_dicts does."""
    result = {**base, **overrides}
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merge_configs(base[key], value)
    return result
