"""Opens ML-Agents' two kinds of file. Both define their network, so neither is ever traced."""

from dataclasses import dataclass

from sb2jvm.loading.source import Source
from sb2jvm.loading.torch import is_torch_file
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import Opened, Trainer
from sb2jvm.trainers.mlagents import torch_model
from sb2jvm.trainers.mlagents.torch_model import TRAINER

_RUN_FILES = ("configuration.yaml", "*.pt", "*/checkpoint.pt")


@dataclass
class _TorchCheckpoint(Opened):
    source: Source
    options: Options

    def stock_policy(self) -> Policy:
        return torch_model.read(self.source, self.options)


@dataclass
class _UnityModel(Opened):
    source: Source
    options: Options

    def stock_policy(self) -> Policy:
        from sb2jvm.trainers.mlagents import onnx_model  # It imports the `onnx` package, which is slow.

        return onnx_model.read(self.source, self.options)


def _is_torch_checkpoint(source: Source, options: Options) -> bool:
    return is_torch_file(source) or source.is_folder_with(_RUN_FILES)


ML_AGENTS = Trainer(
    TRAINER, frozenset({"policy", "sensor_shapes", "image_layout"}), _is_torch_checkpoint, _TorchCheckpoint
)
ML_AGENTS_ONNX = Trainer(TRAINER, frozenset({"image_layout"}), lambda source, _: source.kind == "onnx", _UnityModel)
