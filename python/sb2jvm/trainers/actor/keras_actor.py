"""A Keras model, or a function of one, on TensorFlow in this process."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf

from sb2jvm.errors import Refusal
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.policy.arrays import Array
from sb2jvm.tracing.networks import first_importable
from sb2jvm.tracing.probe import tensorflow_graphs
from sb2jvm.tracing.probe.tensors import Tensors
from sb2jvm.tracing.recording import Traced
from sb2jvm.trainers.actor.functions import Framework, function_network
from sb2jvm.trainers.actor.network import ActorNetwork, Setting


@contextlib.contextmanager
def open_tensorflow(
    kind: str, function: Callable[..., Any], variables: Sequence[Any], state: Sequence[Any], setting: Setting
) -> Iterator[ActorNetwork]:
    """The `variables` get their values back afterwards. Keras keeps a stateful layer's memory and its seeds in some."""
    saved = [np.array(variable) for variable in variables]
    try:
        yield function_network(kind, function, [np.array(part) for part in state], _TensorFlow(), setting)
    finally:
        for variable, values in zip(variables, saved, strict=True):
            if not np.array_equal(variable, values):
                variable.assign(values)


class _TensorFlow(Framework):
    def converters(self) -> Iterator[Callable[[Array], Any]]:
        yield lambda values: tf.constant(values.astype(np.float32) if values.dtype.kind == "f" else values)

    def is_tensor(self, value: object) -> bool:
        return bool(tf.is_tensor(value))

    def array(self, tensor: Any) -> Array:
        return np.array(tensor)

    def random_state_kept(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()  # TensorFlow has no way to read its generator.

    def trace(self, example: Tensors, forward: Callable[[Tensors], Tensors]) -> Traced:
        with scratch_folder() as folder:
            try:
                report = tensorflow_graphs.trace(example, forward, folder)
            except Exception as error:
                raise Refusal(
                    f"TensorFlow cannot trace the actor ({type(error).__name__}: {str(error)[-400:]}). "
                    "Replace that operation with plainer ones that give the same result."
                ) from error
            return first_importable([(folder / "network.pb").read_bytes], report)
