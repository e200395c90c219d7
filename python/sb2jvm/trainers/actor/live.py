"""This module chooses how to open the actor given to `export_actor`, and imports only the framework that it uses."""

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike

from sb2jvm.errors import Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.trainers.actor.keras_actor import is_keras_model, open_keras_actor
from sb2jvm.trainers.actor.network import ActorContext, ActorNetwork
from sb2jvm.trainers.actor.other_files import refusal_with_loading_advice

ActorOpener: TypeAlias = Callable[[ActorContext], AbstractContextManager[ActorNetwork]]


def choose_actor_opener(
    actor: object, state: object, output: str | Sequence[str] | None, fixed: Mapping[str, ArrayLike] | None
) -> ActorOpener:
    if isinstance(actor, str | os.PathLike):
        return _onnx_file_opener(Path(actor), state, output, fixed)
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
        return functools.partial(open_keras_actor, actor, state)
    if "torch" in sys.modules:
        from sb2jvm.trainers.actor.torch_actor import open_torch_actor

        return functools.partial(open_torch_actor, "torch", actor, state)
    if "tensorflow" in sys.modules:
        from sb2jvm.trainers.actor.tensorflow_actor import open_tensorflow_actor

        return functools.partial(open_tensorflow_actor, "TensorFlow", actor, state)
    raise Refusal(
        "The actor is a function, but neither torch nor TensorFlow is loaded. Convert any other network to ONNX, "
        "one of JAX with jax2onnx, and pass that file's path."
    )


def _onnx_file_opener(
    path: Path, state: object, output: str | Sequence[str] | None, fixed: Mapping[str, ArrayLike] | None
) -> ActorOpener:
    source = InputPath(path)
    if source.kind != "onnx":
        raise refusal_with_loading_advice(source) or source.wrong_file_refusal(
            "is not an ONNX file. Load the actor and pass it, or give a trainer's checkpoint to sb2jvm.export"
        )
    if not isinstance(state, Mapping | None):
        raise Refusal('For an ONNX file, `state` maps each input that is memory to an output, as in {"h": "next_h"}.')
    from sb2jvm.trainers.actor.onnx_actor import open_onnx_actor
    from sb2jvm.trainers.actor.onnx_wiring import TensorRoles

    outputs = [output] if isinstance(output, str) else list(output or ())
    roles = TensorRoles(state or {}, outputs, fixed or {}, may_concatenate_dict=False)
    return functools.partial(open_onnx_actor, path, roles)
