"""Reads the ONNX models that ML-Agents 0.20 to 1.1 exports for Unity.

The network is imported up to its mean, deviation and logits. Our own heads replace Unity's masking and sampling.
"""

import re
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import declared_shape, import_onnx_network
from sb2jvm.graph.onnx_file import load_with_external_weights
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.common_layers import layers_per_field
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import LayerList, Reshape, Select, Transpose
from sb2jvm.policy.spaces import Field
from sb2jvm.trainers.mlagents.actions import ActionOutputs, GaussianLayers
from sb2jvm.trainers.mlagents.onnx_outputs import MASK_INPUT_NAME, GraphIndex, find_gaussian, find_logits
from sb2jvm.trainers.mlagents.runs import tensorflow_trainer_error, training_return
from sb2jvm.trainers.mlagents.sensors import Sensors
from sb2jvm.trainers.mlagents.torch_model import TRAINER_NAME

_SENSOR_INPUT_PATTERN = re.compile(r"vector_observation|(obs|visual_observation)_[0-9]+")
_MEMORY_INPUT_NAMES = ("recurrent_in", "memories")


def read_policy(source: InputPath, options: Options) -> Policy:
    model, side_files = load_with_external_weights(source.path, search_subfolders=True)
    _refuse_tensorflow_trainer_model(source.path, model)
    state = _connect_recurrent_state(model)
    graph = GraphIndex(model.graph)
    shapes = _sensor_shapes(source.path, model)
    if options.image_layout == "hwc":
        shapes = {name: (*shape[1:], shape[0]) if len(shape) == 3 else shape for name, shape in shapes.items()}
    # A sensor of size 0 is left out of the exported observation, but the network still needs an empty input for it.
    empty = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items() if not all(shape)}
    shapes = {name: shape for name, shape in shapes.items() if name not in empty}
    sensors = Sensors(shapes, options.image_layout)
    names = {field.offset: name for field, name in zip(sensors.fields, shapes, strict=True)}

    def sensor_transpose_steps(field: Field) -> LayerList:
        shape = field.space.shape
        if len(shape) == 2 and graph.feeds_transpose_node(names[field.offset]):
            # From 0.25 to 0.30, ML-Agents exports a transpose of buffer sensors for Barracuda, which these layers undo.
            return [Reshape(shape[::-1]), Transpose((1, 0))]
        return sensors.flat_image_to_chw_layers(shape) if len(shape) == 3 else []

    continuous, logits = find_gaussian(graph), find_logits(graph)
    outputs = [*logits, continuous.mean, continuous.deviation] if continuous else logits
    network = import_onnx_network(model, list(shapes), outputs, state, fixed=empty)
    branches, gaussian = network.sizes[: len(logits)], None
    if continuous:
        size, start = network.sizes[-1], sum(branches)
        mean, std = Select(range(start, start + size)), Select(range(start + size, start + 2 * size))
        gaussian = GaussianLayers(size, [mean], [std], continuous.squashing)
    actions = ActionOutputs(gaussian, [Select(range(sum(branches)))], branches)
    return Policy(
        TRAINER_NAME,
        "Unity's ONNX model",
        sensors.observation_space,
        actions.action_space,
        layers_per_field(sensors.observation_space, sensor_transpose_steps),
        [network],
        actions.heads,
        [*sensors.summary_notes, *actions.summary_notes],
        side_files,
        training_return=training_return(source.path),
    )


def _refuse_tensorflow_trainer_model(path: Path, model: ModelProto) -> None:
    if model.producer_name == "tf2onnx" or any(output.name == "version_number:0" for output in model.graph.output):
        raise tensorflow_trainer_error(path, "an ONNX model")


def _sensor_shapes(path: Path, model: ModelProto) -> dict[str, Shape]:
    others = {MASK_INPUT_NAME, *_MEMORY_INPUT_NAMES, *(tensor.name for tensor in model.graph.initializer)}
    shapes = {each.name: declared_shape(each)[1:] for each in model.graph.input if each.name not in others}
    if unknown := [
        name for name, shape in shapes.items() if not _SENSOR_INPUT_PATTERN.fullmatch(name) or not 0 < len(shape) < 4
    ]:
        raise Refusal(f"{path} has the input {unknown[0]}, which is no sensor of ML-Agents, so sb2jvm cannot feed it.")
    return shapes


def _connect_recurrent_state(model: ModelProto) -> dict[str, str]:
    """Maps the model's recurrent input, if any, to its next value's tensor. Adds that tensor if the model lacks it."""
    steps = [node for node in model.graph.node if node.op_type == "LSTM"]
    if len(steps) == 1 and not any(output.name == "recurrent_out" for output in model.graph.output):
        # Before 0.25, ML-Agents exported no next memory, so it is built from the LSTM's hidden and cell states.
        model.graph.node.append(helper.make_node("Concat", steps[0].output[1:], ["recurrent_out"], axis=2))
    inputs = (each for each in model.graph.input if each.name in _MEMORY_INPUT_NAMES)
    return {each.name: "recurrent_out" for each in inputs if all(declared_shape(each))}
