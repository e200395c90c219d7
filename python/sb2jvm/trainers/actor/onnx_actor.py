"""An actor in an ONNX file: which inputs take the observation, and which output is the result."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from sb2jvm.checking.probe_result import Traced
from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import compute_tensor, declared_shape, import_network, interpreter
from sb2jvm.graph.onnx_file import load_model
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.trainers.actor.network import ActorNetwork, Setting
from sb2jvm.verify.numpy_engine import NumpyEngine

_RECURRENT = ("LSTM", "GRU", "RNN")
_INITIAL_STATE = 5


@dataclass(frozen=True)
class Wiring:
    """What the user says of a file's tensors. `joins_dict` lets one input take all the fields of a Dict, in order."""

    state: Mapping[str, str]
    outputs: Sequence[str]
    fixed: Mapping[str, Any]
    joins_dict: bool


@contextlib.contextmanager
def open_onnx(path: Path, wiring: Wiring, setting: Setting) -> Iterator[ActorNetwork]:
    model, side_files = load_model(path)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {tensor.name: tensor for tensor in graph.input if tensor.name not in weights}
    _refuse_unknown("--state", wiring.state, "input", list(inputs))
    _refuse_unknown("--fixed", wiring.fixed, "input", [name for name in inputs if name not in wiring.state])
    _refuse_unknown("--state", wiring.state.values(), "output", [tensor.name for tensor in graph.output])
    outputs = _result_names(model, wiring, inputs)

    needed = interpreter.needed_by(graph, [*outputs, *wiring.state.values()])[1]
    stated = {*wiring.state, *wiring.fixed}
    shapes = {name: declared_shape(tensor) for name, tensor in inputs.items() if name in needed - stated}
    if not shapes:
        raise Refusal(f"The output {outputs[0]!r} of {path} reads no input that could take the observation.")
    batch = _fixed_batch(shapes, setting)
    if batch > 1:
        shapes = {name: shape[1:] for name, shape in shapes.items()}
    readers = _observation_inputs(shapes, setting, wiring)
    fixed = {name: _constant(inputs[name], value) for name, value in wiring.fixed.items()}

    layer = import_network(model, list(readers), outputs, wiring.state, fixed, batch)
    _refuse_lost_memory(model, inputs, outputs, wiring)
    used = [index for fields in readers.values() for field in fields for index in field.indices]
    whole = used == list(range(spaces.flat_size(setting.observation_space)))
    entries = np.array(used)
    engine, first_state = NumpyEngine(layer.graph), np.zeros((1, layer.graph.inputs.get("state", 0)), np.float32)

    def step(observation: Array, state: Array | None) -> tuple[Array, Array | None]:
        """The importer has checked its graph against the file's."""
        row = observation[None, entries].astype(np.float32)
        tensors = engine.run({"obs": row, "state": first_state if state is None else state})
        return tensors["result"][0].astype(np.float64), tensors.get("next_state")

    yield ActorNetwork("ONNX", Traced(layer, None if whole else used, []), step, side_files)


def _refuse_unknown(option: str, stated: Any, role: str, known: Sequence[str]) -> None:
    for name in stated:
        if name not in known:
            raise Refusal(f"{option} names the {role} {name!r:.100}, but the file's are: {', '.join(known)}.")


def _result_names(model: ModelProto, wiring: Wiring, inputs: Mapping[str, ValueInfoProto]) -> list[str]:
    graph = model.graph
    if wiring.outputs:
        inner = {name for node in graph.node for name in node.output}
        unknown = [name for name in wiring.outputs if name not in inner]
        _refuse_unknown("--output-name", unknown, "output", [tensor.name for tensor in graph.output])
        return list(wiring.outputs)
    others = [tensor.name for tensor in graph.output if tensor.name not in wiring.state.values()]
    # An output that only hands an input on, as Godot's `state_outs` does, is no result.
    candidates = [name for name in others if _computes(model, name, inputs)] or others
    if len(candidates) == 1:
        return candidates
    raise Refusal(
        f"The file has the inputs {', '.join(inputs)} and the outputs {', '.join(each.name for each in graph.output)}. "
        "Name each input that is memory, and the output with its next value, with --state IN=OUT. If more than one "
        "output remains, name the actor's result with --output-name NAME."
    )


def _computes(model: ModelProto, output: str, inputs: Mapping[str, ValueInfoProto]) -> bool:
    nodes, tensors = interpreter.needed_by(model.graph, [output])
    return not tensors.isdisjoint(inputs) and any(node.op_type != "Identity" for node in nodes)


def _fixed_batch(shapes: Mapping[str, Shape], setting: Setting) -> int:
    """The count of rows for a file that was traced on several, with no open dimension; else 1."""
    sizes = {field.size for field in setting.fields} | {sum(field.size for field in setting.fields)}
    leading = {shape[0] if len(shape) > 1 else 1 for shape in shapes.values()}
    fits_only_as_rows = all(
        math.prod(shape) not in sizes and math.prod(shape[1:]) in sizes for shape in shapes.values()
    )
    return leading.pop() if len(leading) == 1 and fits_only_as_rows else 1


def _observation_inputs(shapes: Mapping[str, Shape], setting: Setting, wiring: Wiring) -> dict[str, list[spaces.Field]]:
    """The fields of the observation that each input takes."""
    space, fields = setting.observation_space, setting.fields
    by_name = {".".join(field.path): field for field in spaces.fields(space) if field.path}
    sizes = [math.prod(shape) for shape in shapes.values()]
    readers: dict[str, list[spaces.Field]]
    if all(name in by_name for name in shapes) and sizes == [by_name[name].size for name in shapes]:
        readers = {name: [by_name[name]] for name in shapes}
    elif sizes == [sum(field.size for field in fields)]:
        if len(fields) > 1 and isinstance(space, spaces.Dict) and not wiring.joins_dict:
            raise Refusal(
                f"The file has one input for all of {space}, and does not say in which order it takes the fields. If "
                "that is the space's own order, wrap the environment in Gymnasium's FlattenObservation."
            )
        readers = dict.fromkeys(shapes, fields)
    elif isinstance(space, spaces.Tuple) and sizes == [field.size for field in fields]:
        readers = {name: [field] for name, field in zip(shapes, fields, strict=True)}
    elif sorted(sizes) == sorted({field.size for field in fields}) and len(sizes) == len(fields):
        by_size = {field.size: field for field in fields}
        readers = {name: [by_size[size]] for name, size in zip(shapes, sizes, strict=True)}
    else:
        raise _misfit(shapes, space)
    for name, (field, *more) in readers.items():
        if not more:
            _refuse_other_layout(name, shapes[name], field)
    return readers


def _misfit(shapes: Mapping[str, Shape], space: spaces.Space) -> Refusal:
    listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    if len(shapes) == 1:
        advice = "Check the space, and that the environment has all the wrappers that the actor played under."
    elif isinstance(space, spaces.Dict):
        advice = "An input takes the key of its own name. Name memory with --state IN=OUT, and constants with --fixed."
    else:
        advice = "Name each input that is memory with --state IN=OUT, and each constant with --fixed NAME=VALUE."
    return Refusal(f"The actor reads {listed}, which does not fit the observation {space}. {advice}")


def _refuse_other_layout(name: str, shape: Shape, field: spaces.Field) -> None:
    """The same count of numbers in another shape may need a transpose, which nothing here decides."""
    taken, given = ([size for size in each if size != 1] for each in (shape, field.space.shape))
    if len(taken) > 1 and len(given) > 1 and taken != given:
        raise Refusal(
            f"The input {name!r} is shaped {shape}, and the observation {field.space.shape}. If the trainer moves the "
            "axes, as from height, width, channels to channels first, put that step into the actor or into a wrapper."
        )


def _constant(declared: ValueInfoProto, value: Any) -> Array:
    shape, dtype = declared_shape(declared), _type_of(declared)
    try:
        values = np.asarray(value, np.float64)
        return (np.full(shape, values.item()) if values.size == 1 else values.reshape(shape)).astype(dtype)
    except (TypeError, ValueError) as error:
        raise Refusal(
            f"--fixed gives {value!r:.100} for {declared.name!r}, which takes one number, or {math.prod(shape)}."
        ) from error


def _type_of(declared: ValueInfoProto) -> Any:
    return helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)


def _refuse_lost_memory(
    model: ModelProto, inputs: Mapping[str, ValueInfoProto], outputs: Sequence[str], wiring: Wiring
) -> None:
    """A module that keeps its memory in a buffer converts to a recurrent layer of one step with a constant start."""
    graph = model.graph

    def value_of(name: str, filling: int) -> Array:
        feed = {key: np.full(declared_shape(tensor), filling, _type_of(tensor)) for key, tensor in inputs.items()}
        return compute_tensor(model, feed, name)

    for node in interpreter.needed_by(graph, outputs)[0]:
        if node.op_type not in _RECURRENT:
            continue
        start = node.input[_INITIAL_STATE] if len(node.input) > _INITIAL_STATE else ""
        if start and not interpreter.needed_by(graph, [start])[1].isdisjoint([*wiring.state, *wiring.fixed]):
            continue
        constant_start = not start or np.array_equal(value_of(start, 0), value_of(start, 1))
        if constant_start and len(value_of(node.input[0], 0)) == 1:
            raise Refusal(
                f"The file's {node.op_type} starts afresh at each step, so the actor has lost its memory. That happens "
                "when a module keeps its state in a buffer. Export it again with the state as inputs and outputs, or "
                "pass the torch module itself to sb2jvm.export_actor."
            )
