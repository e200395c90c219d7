"""The parts of a Stable-Baselines3 zip that decide the action."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.baselines import Attributes
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.torch import Tensor, load_torch_member
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.torch_weights import TorchWeights
from sb2jvm.trainers.training_record import mean_return, skipping_damage
from sb2jvm.wrappers.files.last_step import LastStep

TRAINER = "Stable-Baselines3"

_OPTIMIZERS = ("actor.optimizer.pth", "policy.optimizer.pth")
_VERSION = "_stable_baselines3_version"


@dataclass(eq=False)
class Checkpoint:
    """The model's attributes, its policy's keyword arguments and weights, and the spaces as the policy sees them."""

    archive: Archive
    data: Mapping[str, Any]
    weights: TorchWeights
    observation_space: spaces.Space
    action_space: spaces.Space
    release: tuple[int, ...]
    """The major and minor version of the trainer. It is empty before 0.10, which did not save it."""

    @classmethod
    def of(cls, archive: Archive) -> Checkpoint:
        data = Attributes(archive)
        if "model_class" in data:
            raise Refusal(
                f"{archive.name} is a HER model from before Stable-Baselines3 1.1, which did not save the goal "
                "environment's space. Train it again with HerReplayBuffer."
            )
        tensors = load_torch_member(archive, "policy.pth")
        version = archive.read(_VERSION) if _VERSION in archive else b""
        return cls(
            archive,
            data,
            uncompiled(tensors),
            read_space(data["observation_space"]),
            read_space(data["action_space"]),
            tuple(map(int, re.findall(rb"\d+", version[:20])[:2])),
        )

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The saved `policy_kwargs`. Where those are no dict, only a trace can export the network."""
        saved = self.data["policy_kwargs"]
        return saved if isinstance(saved, dict) else {}

    @cached_property
    def last_step(self) -> LastStep:
        return LastStep.of(self.data)

    @property
    def training_return(self) -> float | None:
        """The mean return of the last episodes, which the trainer logs as `ep_rew_mean`."""
        with skipping_damage():
            return mean_return(episode["r"] for episode in self.data["ep_info_buffer"])
        return None

    @property
    def never_trained(self) -> bool:
        return self.data.get("_n_updates") == 0

    def first_squared_gradients(self) -> list[Array]:
        """Adam's mean squared gradients for the acting network's first two tensors; none with another optimiser."""
        member = next((name for name in _OPTIMIZERS if name in self.archive), None)
        match load_torch_member(self.archive, member) if member else None:
            case {"state": dict(states), "param_groups": [{"params": [*keys]}, *_]}:
                squares = [states.get(key, {}).get("exp_avg_sq") for key in keys[:2]]
                return [square.array() for square in squares if isinstance(square, Tensor)]
        return []


def uncompiled(tensors: Mapping[str, Tensor]) -> TorchWeights:
    """The weights under their usual names. torch.compile wraps a module without changing what it computes."""
    return TorchWeights({name.replace("_orig_mod.", ""): tensor for name, tensor in tensors.items()})
