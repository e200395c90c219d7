"""Chooses how to open the actor that `export_actor` was given. A framework is imported only if the actor uses it."""

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.loading.source import Source
from sb2jvm.trainers.actor.keras_actor import is_keras_model, open_keras
from sb2jvm.trainers.actor.network import ActorNetwork, Setting
from sb2jvm.trainers.actor.other_files import other_trainers_file

Opener: TypeAlias = Callable[[Setting], AbstractContextManager[ActorNetwork]]


def opener_for(actor: Any, state: Any, output: str | Sequence[str] | None, fixed: Mapping[str, Any] | None) -> Opener:
    if isinstance(actor, str | os.PathLike):
        return _onnx_file(Path(actor), state, output, fixed)
    if isinstance(actor, Mapping) and not callable(actor):
        raise Refusal("The actor is a dict, such as a state_dict. Load the weights into your network, and pass that.")
    if not callable(actor):
        raise Refusal(
            f"The actor is a {type(actor).__name__}, which cannot be called. Pass a torch module or function, a Keras "
            "model, or the path of an ONNX file. A Stable-Baselines3 model or an RLlib algorithm goes to sb2jvm.export."
        )
    if output is not None or fixed is not None:
        raise Refusal(
            "`output` and `fixed` name tensors of an ONNX file. For code, pass a function that returns only the "
            "result, such as `lambda obs: model(obs)[0]`."
        )
    if isinstance(state, Mapping | str):
        raise Refusal("For code, `state` holds the first value of each state tensor, as in `state=[h, c]`.")
    if state is None:
        state = []
    elif not isinstance(state, tuple | list):
        state = [state]
    if is_keras_model(actor):
        return functools.partial(open_keras, actor, state)
    if "torch" in sys.modules:
        from sb2jvm.trainers.actor.torch_actor import open_torch

        return functools.partial(open_torch, "torch", actor, state)
    if "tensorflow" in sys.modules:
        from sb2jvm.trainers.actor.tensorflow_actor import open_tensorflow

        return functools.partial(open_tensorflow, "TensorFlow", actor, state)
    raise Refusal(
        "The actor is a function, but neither torch nor TensorFlow is loaded. Convert any other network to ONNX, "
        "one of JAX with jax2onnx, and pass that file's path."
    )


def _onnx_file(path: Path, state: Any, output: str | Sequence[str] | None, fixed: Mapping[str, Any] | None) -> Opener:
    source = Source(path)
    if source.kind != "onnx":
        raise other_trainers_file(source) or source.mistake(
            "is not an ONNX file. Load the actor and pass it, or give a trainer's checkpoint to sb2jvm.export"
        )
    if not isinstance(state, Mapping | None):
        raise Refusal('For an ONNX file, `state` maps each input that is memory to an output, as in {"h": "next_h"}.')
    from sb2jvm.trainers.actor.onnx_actor import Wiring, open_onnx

    outputs = [output] if isinstance(output, str) else list(output or ())
    return functools.partial(open_onnx, path, Wiring(state or {}, outputs, fixed or {}, joins_dict=False))
