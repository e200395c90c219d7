"""Operators that are defined by other operators: a model's own functions, and many of ONNX's newer operators."""

from collections.abc import Mapping
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, defs

from sb2jvm.graph.importer.calls import Call, sample_of
from sb2jvm.graph.importer.evaluation import type_of


def standard_function(call: Call) -> FunctionProto | None:
    """ONNX's own definition of the call's operator, if it has one."""
    if call.node.domain not in ("", "ai.onnx") or not defs.has(call.op, call.opset):
        return None
    schema: Any = defs.get_schema(call.op, call.opset)  # Its type stubs lack the functions.
    if fixed := [version for version in schema.function_opset_versions if version <= call.opset]:
        content = schema.get_function_with_opset_version(max(fixed))
    elif typed := [version for version in schema.context_dependent_function_opset_versions if version <= call.opset]:
        types = [_type_of(call, index).SerializeToString() for index in range(len(call.inputs))]
        node = call.node.SerializeToString()
        content = schema.get_context_dependent_function_with_opset_version(max(typed), node, types)
    else:
        return None
    function = FunctionProto.FromString(content)
    function.attribute_proto.extend(each.default_value for each in schema.attributes.values())
    return function if function.node else None


def body_of(function: FunctionProto, call: Call) -> GraphProto:
    """The function's nodes, with the call's attributes in place, and without the inputs that the call leaves out."""
    attributes = {each.name: each for each in [*function.attribute_proto, *call.node.attribute]}
    absent = {name for index, name in enumerate(function.input) if call.optional(index) is None}
    body = GraphProto(node=function.node)
    for node in body.node:
        _bind(node, attributes, absent)
    return body


def _type_of(call: Call, index: int) -> TypeProto:
    if (operand := call.inputs[index]) is None:
        return TypeProto()
    return type_of(sample_of(operand))


def _bind(node: NodeProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> None:
    node.input[:] = ["" if name in absent else name for name in node.input]
    for attribute in list(node.attribute):
        if not attribute.ref_attr_name:
            for inner in attribute.g.node:
                _bind(inner, attributes, absent)
        elif attribute.ref_attr_name in attributes:
            name = attribute.name
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name
        else:
            node.attribute.remove(attribute)
