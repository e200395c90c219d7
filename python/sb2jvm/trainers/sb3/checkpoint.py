"""Loads the parts of a Stable-Baselines3 zip that decide the action."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.baselines import ModelAttributes
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.torch import Tensor, load_torch_member
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.torch_weights import TorchWeights
from sb2jvm.trainers.training_record import ignoring_unreadable_record, mean_return
from sb2jvm.wrappers.files.last_step import LastTrainingStep

TRAINER_NAME = "Stable-Baselines3"

_OPTIMIZER_FILES = ("actor.optimizer.pth", "policy.optimizer.pth")
_VERSION_FILE = "_stable_baselines3_version"


@dataclass(eq=False)
class Checkpoint:
    """Holds a model's attributes, its policy's arguments and weights, and the spaces as the policy sees them."""

    archive: Archive
    data: Mapping[str, Any]
    weights: TorchWeights
    observation_space: spaces.Space
    action_space: spaces.Space
    release: tuple[int, ...]
    """This is the trainer's major and minor version. It is empty for releases before 0.10, which did not save it."""

    @classmethod
    def from_archive(cls, archive: Archive) -> Checkpoint:
        data = ModelAttributes(archive)
        if "model_class" in data:
            raise Refusal(
                f"{archive.name} is a HER model from before Stable-Baselines3 1.1, which did not save the goal "
                "environment's space. Train it again with HerReplayBuffer."
            )
        tensors = load_torch_member(archive, "policy.pth")
        version = archive.read(_VERSION_FILE) if _VERSION_FILE in archive else b""
        return cls(
            archive,
            data,
            without_compile_prefix(tensors),
            read_space(data["observation_space"]),
            read_space(data["action_space"]),
            tuple(map(int, re.findall(rb"\d+", version[:20])[:2])),
        )

    @property
    def policy_kwargs(self) -> Mapping[str, Any]:
        """Returns the saved `policy_kwargs`, or {} if they are no dict, in which case the network must be traced."""
        saved = self.data["policy_kwargs"]
        return saved if isinstance(saved, dict) else {}

    @cached_property
    def last_training_step(self) -> LastTrainingStep:
        return LastTrainingStep.from_attributes(self.data)

    @property
    def training_return(self) -> float | None:
        """Returns the mean return of the last episodes, which the trainer logs as `ep_rew_mean`."""
        with ignoring_unreadable_record():
            return mean_return(episode["r"] for episode in self.data["ep_info_buffer"])
        return None

    @property
    def never_trained(self) -> bool:
        return self.data.get("_n_updates") == 0

    def first_layer_squared_gradients(self) -> list[Array]:
        """Returns Adam's mean squared gradients for the actor's first two tensors, or [] for another optimiser."""
        member = next((name for name in _OPTIMIZER_FILES if name in self.archive), None)
        optimizer = load_torch_member(self.archive, member) if member else None
        match optimizer:
            case {"state": dict(states), "param_groups": [{"params": [*keys]}, *_]}:
                squares = [states.get(key, {}).get("exp_avg_sq") for key in keys[:2]]
                return [square.array() for square in squares if isinstance(square, Tensor)]
        return []


def without_compile_prefix(tensors: Mapping[str, Tensor]) -> TorchWeights:
    """Returns the weights without the prefix that torch.compile adds to names. Compiling changes no result."""
    return TorchWeights({name.replace("_orig_mod.", ""): tensor for name, tensor in tensors.items()})
