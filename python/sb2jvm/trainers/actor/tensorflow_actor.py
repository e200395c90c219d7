"""A function of TensorFlow's tensors, in this process."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf

from sb2jvm.checking.networks import first_importable
from sb2jvm.checking.probe import tensorflow_graphs
from sb2jvm.checking.probe.tensors import Tensors
from sb2jvm.checking.probe_result import Traced
from sb2jvm.errors import Refusal
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.functions import Framework, function_network
from sb2jvm.trainers.actor.network import ActorNetwork, Setting


@contextlib.contextmanager
def open_tensorflow(
    kind: str, actor: Callable[..., Any], state: Sequence[Any], setting: Setting
) -> Iterator[ActorNetwork]:
    yield function_network(kind, actor, [np.array(part) for part in state], _TensorFlow(), setting)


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
