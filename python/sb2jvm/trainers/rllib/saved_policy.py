"""What the files hold about one policy, in the same form for every generation of checkpoint."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.pickled_objects import PickledObject
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Chain
from sb2jvm.policy.spaces import Space
from sb2jvm.trainers.rllib.releases import Release

Config: TypeAlias = Mapping[str, Any]
ActionStep: TypeAlias = Literal["clip", "rescale"]

SAMPLER_KEYS = ("normalize_actions", "clip_actions")
"""Without connectors, the sampler takes these settings from the trainer, whatever a policy's own settings say."""


@dataclass
class Filter:
    """A MeanStdFilter. `squares` is the sum of squared differences from the mean."""

    count: int
    mean: Array
    squares: Array
    demean: bool
    destd: bool
    clip: float | None
    origin: str


@dataclass
class Connectors:
    """What the saved connectors do. Where a checkpoint has connectors, they outrank its config."""

    flatten: bool = False
    action_steps: Sequence[ActionStep] = ()
    reward: Chain = ()
    previous_action: bool = False
    previous_reward: bool = False


@dataclass
class SavedPolicy:
    """One policy's files. None marks what they do not hold. `maker` is the class of the Policy or the RLModule."""

    release: Release
    weights: Mapping[str, Any] | Sequence[Array]
    config: Config | None
    maker: Any = None
    observation_space: Space | None = None
    action_space: Space | None = None
    filter: Filter | None = None
    connectors: Connectors | None = None
    new_stack: bool = False
    file: Path = Path()
    """The file that holds the weights."""
    policy: str = ""
    overrides: Config = field(default_factory=dict)
    """The policy's own settings, which are saved even where the trainer's are not."""
    agent: str | None = None
    """The agent whose spaces and filter are taken for an RLModule that several agents share."""
    notes: list[str] = field(default_factory=list)
    side_files: list[Path] = field(default_factory=list)
    training_return: float | None = None
    algorithm_class: Any = None
    """The class of the Algorithm that trained an RLModule, where the whole checkpoint is there."""
    built_from: list[Any] = field(default_factory=list)
    """Pickled values, beside `maker` and `config`, that the real trainer needs in order to build the network."""

    def has_weight(self, pattern: str) -> bool:
        return isinstance(self.weights, dict) and any(re.search(pattern, str(name)) for name in self.weights)

    @property
    def is_torch(self) -> bool:
        return isinstance(self.weights, Mapping) and any(name.endswith(".weight") for name in self.weights)


def foreign_settings(finding: str) -> Refusal:
    return Refusal(f"{finding}. Check that params.json and params.pkl belong to this checkpoint.")


def missing_weights(policy: str, path: Path) -> Refusal:
    return Refusal(
        f"The checkpoint lists the policy {policy}, but {path}, which holds its weights, is missing. "
        "Copy the whole checkpoint again."
    )


def unsupported(what: str) -> Refusal:
    """The refusal for something that no option and no further file would cure."""
    return Refusal(
        f"{what} is not supported, so these files cannot be exported. For a torch policy, restore it in Ray and pass "
        "a function that gives its action to sb2jvm.export_actor."
    )


def settings_of(value: Any) -> Config:
    """A dict as it is, or the attributes of a config object."""
    if isinstance(value, PickledObject):
        return value.fields
    return value or {}


def plain(value: Any, depth: int = 2) -> Any:
    """Settings in Python's own types. Tune's searches give NumPy values, and params.json holds such a bool as text."""
    if isinstance(value, dict) and depth:
        return {key: plain(each, depth - 1) for key, each in value.items() if key != "env_config"}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str) and value in ("True", "False"):
        return value == "True"
    return value


def merged(base: Config, overrides: Config) -> Config:
    """The base settings with the overrides, merged at every depth as RLlib's merge_dicts does."""
    nested = {
        key: merged(base[key], value)
        for key, value in overrides.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **overrides, **nested}
