"""This module recognises torch and Keras files, which only their own framework can load, and explains what to do."""

import re
from typing import NamedTuple

from sb2jvm.errors import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.torch import is_torch_file

_EXPORT_CALL_EXAMPLE = 'sb2jvm.export_actor(actor, env, "policy.onnx", returns=WORD)'
_SAVED_MODULE_PATTERN = re.compile(rb"_parameters.{1,200}_buffers", re.DOTALL)


class ActorFileFormat(NamedTuple):
    """This describes a kind of actor file, with the Python lines that load the file at `{path}` as `actor`."""

    description: str
    loading: tuple[str, ...]
    remark: str = ""


_TORCHSCRIPT_FORMAT = ActorFileFormat(
    "a TorchScript file, which holds code",
    ("import sb2jvm, torch", 'actor = torch.jit.load({path}, map_location="cpu")'),
    "For one that keeps its memory in buffers, see docs/onnx-actors.md.",
)
_TORCH_MODULE_FORMAT = ActorFileFormat(
    "a whole torch module, which needs the code of its class",
    ("import sb2jvm, torch", 'actor = torch.load({path}, map_location="cpu", weights_only=False)'),
    "Loading it runs code from the file.",
)
_STATE_DICT_FORMAT = ActorFileFormat(
    "a torch file of weights, such as a state_dict, and no checkpoint that shows its network",
    ("import sb2jvm, torch", "actor = YourNetwork()", 'actor.load_state_dict(torch.load({path}, map_location="cpu"))'),
    "If the weights lie under a key, load that entry. From Stable-Baselines3, pass the model's whole zip instead.",
)
_KERAS_MODEL_FORMAT = ActorFileFormat(
    "a Keras model", ("import keras, sb2jvm", "actor = keras.models.load_model({path}, compile=False)")
)
_KERAS_WEIGHTS_FORMAT = ActorFileFormat(
    "an HDF5 file, such as a Keras model's weights without its layers",
    ("import sb2jvm", "actor = build_your_model()", "actor.load_weights({path})"),
)


def detect_actor_file_format(source: InputPath) -> ActorFileFormat | None:
    """Returns the kind of torch or Keras file that the content shows, or None for any other file."""
    names = source.archive.names if source.kind == "zip" else []
    if "constants.pkl" in names:
        return _TORCHSCRIPT_FORMAT
    if is_torch_file(source):
        pickled = source.archive.read("data.pkl") if names else source.first_bytes
        return _TORCH_MODULE_FORMAT if _SAVED_MODULE_PATTERN.search(pickled) else _STATE_DICT_FORMAT
    if "model.weights.h5" in names:
        return _KERAS_MODEL_FORMAT
    if source.first_bytes.startswith(b"\x89HDF"):
        return _KERAS_MODEL_FORMAT if b"model_config" in source.first_bytes else _KERAS_WEIGHTS_FORMAT
    return None


def refusal_with_loading_advice(source: InputPath) -> Refusal | None:
    """Returns a refusal that explains how to load a torch, Keras or SBX file for `export_actor`, or else None."""
    if kind := detect_actor_file_format(source):
        lines = [line.format(path=repr(str(source.path))) for line in kind.loading]
        program = "".join(f"\n    {line}" for line in [*lines, _EXPORT_CALL_EXAMPLE])
        return Refusal(
            f"{source.path} is {kind.description}. Export it from Python:{program}\n"
            "`env` is the environment with its wrappers, or a pair of spaces such as "
            '("Box(-inf,inf,(4,))", "Discrete(2)"). WORD says what the actor gives: "action", "unclipped", "unit", '
            f'"tanh", "logits" or "values". docs/actors.md explains both. {kind.remark}'.rstrip()
        )
    if (
        source.kind == "zip"
        and source.has_archive_members("data")
        and b'"__module__": "sbx.' in source.archive.read("data")
    ):
        return Refusal(
            f"{source.path} is from SBX, whose networks are JAX code. Load it, convert its actor with jax2onnx, and "
            "call sb2jvm.export_actor. docs/actors.md shows the lines."
        )
    return None
