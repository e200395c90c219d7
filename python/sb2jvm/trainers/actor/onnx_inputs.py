"""This module matches the fields of the observation to the inputs of an ONNX actor."""

import math
from collections.abc import Iterable, Mapping, Sequence

from onnx import ValueInfoProto

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.graph.importer import declared_shape
from sb2jvm.graph.importer.foreign_model import is_dynamic_dimension
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.trainers.actor.network import ActorContext


def unbatched_shape(tensor: ValueInfoProto) -> Shape | None:
    """Returns an ONNX input's shape without the batch dimension, or None if the file leaves that shape dynamic."""
    dimensions = list(tensor.type.tensor_type.shape.dim)
    if len(dimensions) > 1 and (is_dynamic_dimension(dimensions[0]) or dimensions[0].dim_value == 1):
        dimensions = dimensions[1:]
    if not dimensions or any(map(is_dynamic_dimension, dimensions)):
        return None
    return declared_shape(tensor)[-len(dimensions) :]


def match_inputs_to_fields(
    names: Sequence[str], fields: Sequence[spaces.Field], space: spaces.Space
) -> dict[str, spaces.Field]:
    """Matches ONNX inputs to observation fields by name or position. Returns an empty dict if neither fits."""
    by_name = {".".join(field.path): field for field in fields if field.path}
    if all(name in by_name for name in names):
        return {name: by_name[name] for name in names}
    if len(names) == len(fields) and (len(fields) == 1 or isinstance(space, spaces.Tuple)):
        return dict(zip(names, fields, strict=True))
    return {}


def fix_dynamic_dimensions(
    readers: Mapping[str, ValueInfoProto], others: Iterable[ValueInfoProto], context: ActorContext
) -> None:
    """Sets each dynamic non-batch dimension of the inputs, such as a count of moves, to the observation's size."""
    named_sizes = {}
    for name, field in match_inputs_to_fields(
        list(readers), context.observation_fields_without_mask, context.observation_space
    ).items():
        shape, dimensions = field.space.shape, list(readers[name].type.tensor_type.shape.dim)
        if math.prod(declared_shape(readers[name])) == field.size or not 0 < len(shape) <= len(dimensions):
            continue
        aligned = list(zip(dimensions[-len(shape) :], shape, strict=True))
        if all(is_dynamic_dimension(dimension) or dimension.dim_value == size for dimension, size in aligned):
            for dimension, size in aligned:
                if dimension.dim_param:
                    named_sizes[dimension.dim_param] = size
                dimension.dim_value = size
    for tensor in others:
        for dimension in tensor.type.tensor_type.shape.dim:
            if dimension.dim_param in named_sizes:
                dimension.dim_value = named_sizes[dimension.dim_param]


def fixed_batch_size(shapes: Mapping[str, Shape], context: ActorContext) -> int:
    """Returns the batch size of an ONNX file that was traced with a fixed batch of several rows, and otherwise 1."""
    sizes = {field.size for field in context.observation_fields_without_mask} | {
        sum(field.size for field in context.observation_fields_without_mask)
    }
    leading = {shape[0] if len(shape) > 1 else 1 for shape in shapes.values()}
    fits_only_as_rows = all(
        math.prod(shape) not in sizes and math.prod(shape[1:]) in sizes for shape in shapes.values()
    )
    return leading.pop() if len(leading) == 1 and fits_only_as_rows else 1


def fields_by_input(
    shapes: Mapping[str, Shape], context: ActorContext, may_concatenate_dict: bool
) -> dict[str, list[spaces.Field]]:
    """Returns the observation fields that each ONNX input takes. Raises `Refusal` if the match is unclear."""
    space, fields = context.observation_space, context.observation_fields_without_mask
    by_name = {".".join(field.path): field for field in spaces.fields(space) if field.path}
    sizes = [math.prod(shape) for shape in shapes.values()]
    readers: dict[str, list[spaces.Field]]
    if all(name in by_name for name in shapes) and sizes == [by_name[name].size for name in shapes]:
        readers = {name: [by_name[name]] for name in shapes}
    elif sizes == [sum(field.size for field in fields)]:
        if len(fields) > 1 and isinstance(space, spaces.Dict) and not may_concatenate_dict:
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
        raise _input_mismatch_refusal(shapes, space)
    for name, (field, *more) in readers.items():
        if not more:
            _refuse_transposed_input(name, shapes[name], field)
    return readers


def _input_mismatch_refusal(shapes: Mapping[str, Shape], space: spaces.Space) -> Refusal:
    listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    if len(shapes) == 1:
        advice = Message(
            "Check the space, and that the environment has all the wrappers that the actor played under. "
            "On the command line, {flag} stands for VecFrameStack.",
            flag=Option("frame_stack").flag,
        )
    elif isinstance(space, spaces.Dict):
        advice = Message(
            "An input takes the key of its own name. Name memory with {--state IN=OUT}, and constants with {--fixed}."
        )
    else:
        advice = Message(
            "Name each input that is memory with {--state IN=OUT}, and each constant with {--fixed NAME=VALUE}."
        )
    return Refusal(f"The actor reads {listed}, which does not fit the observation {space}. " + advice)


def _refuse_transposed_input(name: str, shape: Shape, field: spaces.Field) -> None:
    """Refuses an ONNX input with the observation field's size but another shape, since it may need a transpose."""
    taken = [size for size in shape if size != 1]
    given = [size for size in field.space.shape if size != 1]
    if len(taken) > 1 and len(given) > 1 and taken != given:
        raise Refusal(
            Message(
                "The input {name!r} is shaped {shape}, and the observation {given}. If the trainer moves the axes, put "
                "that step into the actor or into a wrapper. On the command line, {flag} moves an image's channels "
                "from last to first.",
                name=name,
                shape=shape,
                given=field.space.shape,
                flag=Option("image_layout").flag,
            )
        )
