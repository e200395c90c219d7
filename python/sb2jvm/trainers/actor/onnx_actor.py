"""This module imports an ONNX actor as a layer of the export, and runs the original file to check that layer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.errors import Refusal, format_missing_options
from sb2jvm.graph.importer import ImportableOnnxModel, convert_to_checked_layer, declared_shape
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.network import ActorContext, ActorNetwork
from sb2jvm.trainers.actor.onnx_inputs import fields_by_input, fix_dynamic_dimensions, fixed_batch_size
from sb2jvm.trainers.actor.onnx_wiring import OnnxActorFile, TensorRoles


def open_onnx_actor(
    path: Path, wiring: TensorRoles, context: ActorContext
) -> contextlib.AbstractContextManager[ActorNetwork]:
    file = OnnxActorFile(path, wiring)
    if file.missing_options:
        tensors = "".join(f"\n  {line}" for line in file.describe_tensors())
        asked = format_missing_options({question.option: question.reason for question in file.missing_options})
        raise Refusal(f"{path} has these tensors:{tensors}\nState what is missing:" + asked)
    return open_onnx_actor_file(file, context)


@contextlib.contextmanager
def open_onnx_actor_file(file: OnnxActorFile, context: ActorContext) -> Iterator[ActorNetwork]:
    """Yields the network of an ONNX actor. The roles of all the file's tensors must already be known."""
    fix_dynamic_dimensions(file.observation_inputs, file.inputs.values(), context)
    shapes = {name: declared_shape(tensor) for name, tensor in file.observation_inputs.items()}
    batch = fixed_batch_size(shapes, context)
    if batch > 1:
        shapes = {name: shape[1:] for name, shape in shapes.items()}
    readers = fields_by_input(shapes, context, file.stated_roles.may_concatenate_dict)
    original = ImportableOnnxModel(
        file.model, list(readers), file.results, file.state, file.fixed_input_values(), batch
    )
    layer = convert_to_checked_layer(original)
    file.refuse_lost_recurrent_state()

    used: list[int] = []
    for fields in readers.values():
        for field in fields:
            used += field.indices
    uses_all = used == list(range(spaces.flat_size(context.observation_space)))
    entries, result_size = np.array(used), sum(layer.sizes)

    def run_original_file(observation: Array, memory: Array | None) -> tuple[Array, Array]:
        memory = np.zeros(original.state_size) if memory is None else memory
        computed = original.run_original(np.concatenate([observation[entries], memory])).astype(np.float64)
        return computed[:result_size], computed[result_size:]

    yield ActorNetwork("ONNX", TracedNetwork(layer, None if uses_all else used, []), run_original_file, file.side_files)
