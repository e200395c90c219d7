"""This module traces an actor that is a Python function of TensorFlow tensors."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np
import tensorflow as tf

from sb2jvm.checking.networks import import_from_first_working_exporter
from sb2jvm.checking.probe import tensorflow_graphs
from sb2jvm.checking.probe.tensors import NetworkTensors
from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.errors import Refusal
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.functions import TensorOps, trace_function_actor
from sb2jvm.trainers.actor.network import ActorContext, ActorFunction, ActorNetwork


@contextlib.contextmanager
def open_tensorflow_actor(
    kind: str, actor: ActorFunction, state: Sequence[object], context: ActorContext
) -> Iterator[ActorNetwork]:
    yield trace_function_actor(kind, actor, [np.array(part) for part in state], _TensorFlowTensorOps(), context)


class _TensorFlowTensorOps(TensorOps):
    def tensor_converters(self) -> Iterator[Callable[[Array], object]]:
        yield lambda values: tf.constant(values.astype(np.float32) if values.dtype.kind == "f" else values)

    def is_tensor(self, value: object) -> bool:
        return bool(tf.is_tensor(value))

    def to_numpy(self, tensor: object) -> Array:
        return np.array(tensor)

    def preserving_random_state(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()  # TensorFlow's global random state cannot be read, so it cannot be restored.

    def trace(self, example: NetworkTensors, forward: Callable[[NetworkTensors], NetworkTensors]) -> TracedNetwork:
        with scratch_folder() as folder:
            try:
                report = tensorflow_graphs.trace(example, forward, folder)
            except Exception as error:
                raise Refusal(
                    f"TensorFlow cannot trace the actor ({type(error).__name__}: {str(error)[-400:]}). "
                    "Replace that operation with plainer ones that give the same result."
                ) from error
            return import_from_first_working_exporter([(folder / "network.pb").read_bytes], report)
