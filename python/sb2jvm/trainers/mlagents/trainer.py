"""Opens ML-Agents' `.pt` and `.onnx` files. Both fully define their network, so neither needs tracing."""

import re
from dataclasses import dataclass

from sb2jvm.errors import Refusal
from sb2jvm.graph.onnx_file import read_without_external_weights
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.torch import is_torch_file
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import UNSEEN_WRAPPER_MISMATCH_CAUSE, OpenedPolicy, Trainer
from sb2jvm.trainers.mlagents import torch_model
from sb2jvm.trainers.mlagents.runs import TENSORFLOW_FILE_GLOBS, tensorflow_trainer_error
from sb2jvm.trainers.mlagents.torch_model import TRAINER_NAME

_RUN_FOLDER_FILE_GLOBS = ("configuration.yaml", *TENSORFLOW_FILE_GLOBS)
_CHECKPOINT_FILE_GLOBS = ("*.pt", "*/checkpoint.pt")
_PICKLED_POLICY_KEY_BYTES = b"\x06\0\0\0Policy"  # Pickle writes the dict key "Policy" after its length, 6.
_ACTION_OUTPUT_NAMES = ("action", "continuous_actions", "discrete_actions")
_BARRACUDA_HEADER_PATTERN = re.compile(rb"[\x01-\x20]\0{7}")
_FROZEN_GRAPH_HEADER_PATTERN = re.compile(rb"\n.{1,4}\n", re.DOTALL)


@dataclass
class _TorchCheckpoint(OpenedPolicy):
    source: InputPath
    options: Options

    def stock_policy(self) -> Policy:
        return torch_model.read_policy(self.source, self.options)


@dataclass
class _UnityOnnxModel(OpenedPolicy):
    source: InputPath
    options: Options

    def stock_policy(self) -> Policy:
        from sb2jvm.trainers.mlagents import onnx_model  # This module imports `onnx`, which is slow.

        return onnx_model.read_policy(self.source, self.options)


def _is_checkpoint(source: InputPath, options: Options) -> bool:
    if is_torch_file(source):
        pickled = source.archive.read("data.pkl") if source.has_archive_members("data.pkl") else source.first_bytes
        return _PICKLED_POLICY_KEY_BYTES in pickled
    if source.kind != "folder":
        return bool(_describe_tensorflow_file(source))
    files = (file for pattern in _CHECKPOINT_FILE_GLOBS for file in source.path.glob(pattern) if file.is_file())
    return source.is_folder_with_any_glob(_RUN_FOLDER_FILE_GLOBS) or any(
        _is_checkpoint_or_damaged(InputPath(file), options) for file in files
    )


def _is_checkpoint_or_damaged(file: InputPath, options: Options) -> bool:
    """Returns whether a `.pt` file is ML-Agents' or is damaged. A damaged one counts, so that opening it says why."""
    try:
        return _is_checkpoint(file, options) or not is_torch_file(file)
    except Refusal:
        return True


def _open_checkpoint(source: InputPath, options: Options) -> OpenedPolicy:
    if kind := _describe_tensorflow_file(source):
        raise tensorflow_trainer_error(source.path, kind)
    return _TorchCheckpoint(source, options)


def _describe_tensorflow_file(source: InputPath) -> str:
    """Describes which kind of file from ML-Agents' TensorFlow trainer this is, or returns "" for any other file."""
    if source.kind is not None or not re.search(rb"vector_observation|visual_observation_0", source.first_bytes):
        return ""
    if _BARRACUDA_HEADER_PATTERN.match(source.first_bytes):
        return "a Barracuda model (.nn)"
    return (
        "a frozen graph (.pb), the source of a Barracuda model,"
        if _FROZEN_GRAPH_HEADER_PATTERN.match(source.first_bytes)
        else ""
    )


def _is_unity_onnx_model(source: InputPath, options: Options) -> bool:
    """Returns whether an ONNX file has ML-Agents' version and action outputs. tf2onnx may add `:0` to their names."""
    if source.kind != "onnx" or options.output_name:
        return False
    graph = read_without_external_weights(source.path).graph
    outputs = {output.name.removesuffix(":0") for output in graph.output}
    # Other trainers copy these output names to run in Unity, but only ML-Agents always samples continuous actions.
    if "continuous_actions" in outputs and not any(node.op_type.startswith("Random") for node in graph.node):
        return False
    return "version_number" in outputs and not outputs.isdisjoint(_ACTION_OUTPUT_NAMES)


_MISMATCH_CAUSES = (
    f"{UNSEEN_WRAPPER_MISMATCH_CAUSE}, or the sensors are in another order than `sb2jvm inspect` shows.",
    "The rows hold sampled actions: record with deterministic inference.",
)

ML_AGENTS_TRAINER = Trainer(
    TRAINER_NAME,
    frozenset({"policy", "sensor_shapes", "image_layout"}),
    _is_checkpoint,
    _open_checkpoint,
    _MISMATCH_CAUSES,
)
ML_AGENTS_ONNX_TRAINER = Trainer(
    TRAINER_NAME, frozenset({"image_layout"}), _is_unity_onnx_model, _UnityOnnxModel, _MISMATCH_CAUSES
)
