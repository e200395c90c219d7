"""The parts of a Stable-Baselines3 zip that decide the action."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sb2jvm.errors import Refusal
from sb2jvm.limits import check_size
from sb2jvm.loading.archives import Archive
from sb2jvm.loading.baselines import Attributes
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.torch import load_torch
from sb2jvm.policy import spaces
from sb2jvm.trainers.torch_weights import TorchWeights

TRAINER = "Stable-Baselines3"

_MAX_TENSORS = 5000
_VERSION = "_stable_baselines3_version"


@dataclass(eq=False)
class Checkpoint:
    """The model's attributes, its policy's keyword arguments and weights, and the spaces as the policy sees them."""

    data: Mapping[str, Any]
    arguments: Mapping[str, Any]
    weights: TorchWeights
    observation_space: spaces.Space
    action_space: spaces.Space
    release: tuple[int, ...]
    """Major and minor; empty before 0.10, which did not save it."""

    @classmethod
    def of(cls, archive: Archive) -> Checkpoint:
        data = Attributes(archive)
        if "model_class" in data:
            raise Refusal(
                f"{archive.name} is a HER model from before Stable-Baselines3 1.1, which did not save the goal "
                "environment's space. Train it again with HerReplayBuffer."
            )
        tensors = load_torch(archive.read("policy.pth"), f"policy.pth in {archive.name}")
        check_size(archive.name, len(tensors), _MAX_TENSORS, "tensors")
        version = archive.read(_VERSION) if _VERSION in archive else b""
        return cls(
            data,
            dict(data["policy_kwargs"]),
            # torch.compile wraps a module without changing what it computes.
            TorchWeights({name.replace("_orig_mod.", ""): tensor for name, tensor in tensors.items()}),
            read_space(data["observation_space"]),
            read_space(data["action_space"]),
            tuple(map(int, re.findall(rb"\d+", version[:20])[:2])),
        )
