"""A Keras model in this process. It is traced as a function of the framework that Keras runs on."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.trainers.actor.network import ActorNetwork, Setting


def is_keras_model(actor: object) -> bool:
    return any(base.__module__.startswith(("keras.", "tf_keras.")) for base in type(actor).__mro__)


@contextlib.contextmanager
def open_keras(model: Any, state: Sequence[Any], setting: Setting) -> Iterator[ActorNetwork]:
    def function(observation: Any, *memory: Any) -> Any:
        return model([observation, *memory] if memory else observation, training=False)

    backend = _backend(model)
    if backend == "torch":
        from sb2jvm.trainers.actor.torch_actor import open_torch as open_function
    elif backend == "tensorflow":
        from sb2jvm.trainers.actor.tensorflow_actor import open_tensorflow as open_function
    else:
        raise Refusal(
            f"Keras runs on {backend} here, and sb2jvm traces it on TensorFlow or torch. Save the model, and load it "
            "in a process with KERAS_BACKEND=tensorflow or KERAS_BACKEND=torch."
        )
    with (
        _values_kept([*model.variables, *_memories(model)]),
        open_function("Keras", function, state, setting) as network,
    ):
        yield network


def _backend(model: Any) -> str:
    if any(base.__module__.startswith("tf_keras.") for base in type(model).__mro__):
        return "tensorflow"
    return str(sys.modules["keras"].backend.backend())


def _memories(layer: Any) -> list[Any]:
    """The variables of stateful recurrent layers, which a model does not list among its own."""
    memories: list[Any] = []
    if getattr(layer, "stateful", False):
        memories += getattr(layer, "states", None) or []
    for inner in getattr(layer, "layers", ()):
        memories += _memories(inner)
    return memories


@contextlib.contextmanager
def _values_kept(variables: Sequence[Any]) -> Iterator[None]:
    """Gives the variables their values back at the end."""
    saved = [variable.numpy().copy() for variable in variables]
    try:
        yield
    finally:
        for variable, values in zip(variables, saved, strict=True):
            if not np.array_equal(variable.numpy(), values):
                variable.assign(values)
