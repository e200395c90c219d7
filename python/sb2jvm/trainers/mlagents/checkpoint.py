"""Finds the actor's weights in an ML-Agents `.pt` file, wherever each release keeps them."""

import re
from collections.abc import Mapping
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.torch import load_torch
from sb2jvm.trainers.torch_weights import TorchWeights

_ALGORITHM_BY_OPTIMIZER_KEY = {"Optimizer:adam": "POCA", "Optimizer:entropy_optimizer": "SAC"}
_FEATURES_NEEDING_THE_ONNX_FILE = {
    r"\.(rsa|self_ent_encoder)\.": "a buffer sensor's attention",
    r"\.hypernet\.": "goal conditioning",
}
_NON_ACTOR_WEIGHTS_PATTERN = r"critic\.|value_heads\.|(version_number|is_continuous_int|\w+_vector)(_deprecated)?$"
_GLOBAL_STEP_KEY = "_GlobalSteps__global_step"
_USE_ONNX_ADVICE = "Export the .onnx file that ML-Agents saved with it instead."


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._source = InputPath(path)
        self._modules = load_torch(self._source)
        if not isinstance(self._modules, Mapping) or not isinstance(self._modules.get("Policy"), Mapping):
            raise Refusal(
                f"{path} is a torch file, but has no `Policy` as ML-Agents' checkpoints do. Bare weights do not "
                "define a policy: pass the checkpoint as the trainer saved it (from Stable-Baselines3, the zip)."
            )
        self.actor = TorchWeights(self._modules["Policy"])
        self.algorithm = next(
            (name for key, name in _ALGORITHM_BY_OPTIMIZER_KEY.items() if key in self._modules), "PPO"
        )
        for pattern, feature in _FEATURES_NEEDING_THE_ONNX_FILE.items():
            for name in self.actor.tensor_names:
                if re.search(pattern, name):
                    raise Refusal(
                        f"{path} uses {feature} ({name}), which sb2jvm does not read from a .pt. {_USE_ONNX_ADVICE}"
                    )
        if not self.hidden_layers or not (self.gaussian_weights or self.discrete_branches):
            self.refuse_unused_weights()
            raise Refusal(f"{path} holds no actor. {_USE_ONNX_ADVICE}")

    @property
    def training_step_count(self) -> int | None:
        """Returns the number of training steps, or None if the checkpoint does not record it."""
        counter = TorchWeights(self._modules.get("global_step", {}))
        return int(counter.take_array(_GLOBAL_STEP_KEY).item()) if _GLOBAL_STEP_KEY in counter else None

    @property
    def is_from_0_22_or_later(self) -> bool:
        """Returns whether ML-Agents 0.22 or later saved the file. Such a release counts its steps in integers."""
        steps = TorchWeights(self._modules.get("global_step", {}))
        return bool(self.actor.submodule("action_model")) or steps.take_array(_GLOBAL_STEP_KEY).dtype.kind == "i"

    @property
    def is_from_0_26_or_later(self) -> bool:
        return bool(self.actor.submodule("network_body", "_body_endoder"))  # ML-Agents misspells "encoder" in this key.

    @property
    def is_from_torch_2_1_or_later(self) -> bool:
        return self._source.has_archive_members("byteorder")

    @property
    def hidden_layers(self) -> list[TorchWeights]:
        encoder = "_body_endoder" if self.is_from_0_26_or_later else "linear_encoder"
        return self.actor.submodule("network_body", encoder, "seq_layers").numbered_submodules()

    @property
    def gaussian_weights(self) -> TorchWeights:
        """Returns the continuous action distribution's weights, which ML-Agents before 0.23 calls `distribution`."""
        single = self.actor.submodule("distribution")
        return single if single.submodule("mu") else self.actor.submodule("action_model", "_continuous_distribution")

    @property
    def discrete_branches(self) -> list[TorchWeights]:
        distribution = self.actor.submodule("distribution") or self.actor.submodule(
            "action_model", "_discrete_distribution"
        )
        return distribution.submodule("branches").numbered_submodules()

    def refuse_unused_weights(self) -> None:
        # Since ML-Agents 0.25, the checkpoint holds every sensor's tensors under two names.
        twins = r"|network_body\.processors\." if self.actor.submodule("network_body", "observation_encoder") else ""
        if unused := self.actor.unused_tensor_names(_NON_ACTOR_WEIGHTS_PATTERN + twins):
            listed = ", ".join(unused[:5]) + (", ..." if unused[5:] else "")
            raise Refusal(
                f"{self.path} has weights that sb2jvm cannot place in a stock actor: {listed}. {_USE_ONNX_ADVICE}"
            )
