"""An actor in an ONNX file, as a layer for the export and as a function that runs the file itself."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sb2jvm.checking.probe_result import Traced
from sb2jvm.errors import Refusal, fact_lines
from sb2jvm.graph.importer import ForeignModel, declared_shape, import_model
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.trainers.actor.network import ActorNetwork, Setting
from sb2jvm.trainers.actor.onnx_inputs import close_open_dimensions, fields_by_input, fixed_batch
from sb2jvm.trainers.actor.onnx_wiring import ActorFile, Wiring

__all__ = ["Wiring", "open_file", "open_onnx"]


def open_onnx(path: Path, wiring: Wiring, setting: Setting) -> contextlib.AbstractContextManager[ActorNetwork]:
    file = ActorFile(path, wiring)
    if file.questions:
        tensors = "".join(f"\n  {line}" for line in file.tensor_lines())
        asked = fact_lines({question.option: question.reason for question in file.questions})
        raise Refusal(f"{path} has these tensors:{tensors}\nState what is missing:" + asked)
    return open_file(file, setting)


@contextlib.contextmanager
def open_file(file: ActorFile, setting: Setting) -> Iterator[ActorNetwork]:
    """The file must leave no question open."""
    close_open_dimensions(file.observation_inputs, file.inputs.values(), setting)
    shapes = {name: declared_shape(tensor) for name, tensor in file.observation_inputs.items()}
    batch = fixed_batch(shapes, setting)
    if batch > 1:
        shapes = {name: shape[1:] for name, shape in shapes.items()}
    readers = fields_by_input(shapes, setting, file.wiring.joins_dict)
    original = ForeignModel(file.model, list(readers), file.results, file.state, file.fixed_values(), batch)
    layer = import_model(original)
    file.refuse_lost_memory()

    used = [index for fields in readers.values() for field in fields for index in field.indices]
    uses_all = used == list(range(spaces.flat_size(setting.observation_space)))
    entries, result_size = np.array(used), sum(layer.sizes)

    def step(observation: Array, memory: Array | None) -> tuple[Array, Array]:
        memory = np.zeros(original.memory) if memory is None else memory
        computed = original.compute(np.concatenate([observation[entries], memory])).astype(np.float64)
        return computed[:result_size], computed[result_size:]

    yield ActorNetwork("ONNX", Traced(layer, None if uses_all else used, []), step, file.side_files)
