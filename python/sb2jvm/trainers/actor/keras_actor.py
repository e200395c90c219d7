"""This module traces a live Keras model as a function of its backend, torch or TensorFlow."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.trainers.actor.network import ActorContext, ActorNetwork


def is_keras_model(actor: object) -> bool:
    return any(base.__module__.startswith(("keras.", "tf_keras.")) for base in type(actor).__mro__)


@contextlib.contextmanager
def open_keras_actor(model: Any, state: Sequence[object], context: ActorContext) -> Iterator[ActorNetwork]:
    def call_model(observation: object, *memory: object) -> object:
        return model([observation, *memory] if memory else observation, training=False)

    backend = _keras_backend_name(model)
    if backend == "torch":
        from sb2jvm.trainers.actor.torch_actor import open_torch_actor as open_function
    elif backend == "tensorflow":
        from sb2jvm.trainers.actor.tensorflow_actor import open_tensorflow_actor as open_function
    else:
        raise Refusal(
            f"Keras runs on {backend} here, and sb2jvm traces it on TensorFlow or torch. Save the model, and load it "
            "in a process with KERAS_BACKEND=tensorflow or KERAS_BACKEND=torch."
        )
    with (
        _restoring_variables_on_exit([*model.variables, *_recurrent_state_variables(model)]),
        open_function("Keras", call_model, state, context) as network,
    ):
        yield network


def _keras_backend_name(model: object) -> str:
    if any(base.__module__.startswith("tf_keras.") for base in type(model).__mro__):
        return "tensorflow"
    return str(sys.modules["keras"].backend.backend())


def _recurrent_state_variables(layer: object) -> list[object]:
    """Returns the state variables of stateful recurrent layers, which a Keras model omits from its `variables`."""
    memories: list[object] = []
    if getattr(layer, "stateful", False):
        memories += getattr(layer, "states", None) or []
    for inner in getattr(layer, "layers", ()):
        memories += _recurrent_state_variables(inner)
    return memories


@contextlib.contextmanager
def _restoring_variables_on_exit(variables: Sequence[Any]) -> Iterator[None]:
    """Restores the values of the Keras variables when the block ends."""
    saved = [variable.numpy().copy() for variable in variables]
    try:
        yield
    finally:
        for variable, values in zip(variables, saved, strict=True):
            if not np.array_equal(variable.numpy(), values):
                variable.assign(values)
