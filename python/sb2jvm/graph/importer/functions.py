"""Expands operators that are defined by other operators: a model's own functions, and many newer ONNX operators."""

from collections.abc import Mapping
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, defs

from sb2jvm.graph.importer.calls import NodeCall, example_value
from sb2jvm.graph.importer.evaluation import onnx_type_of


def find_standard_function_body(call: NodeCall) -> FunctionProto | None:
    """Returns ONNX's definition of the node's operator in terms of simpler operators, or None if it has none."""
    if call.node.domain not in ("", "ai.onnx") or not defs.has(call.op, call.opset):
        return None
    schema: Any = defs.get_schema(call.op, call.opset)  # ONNX's type stubs omit a schema's function methods.
    fixed = [version for version in schema.function_opset_versions if version <= call.opset]
    typed = [version for version in schema.context_dependent_function_opset_versions if version <= call.opset]
    if fixed:
        content = schema.get_function_with_opset_version(max(fixed))
    elif typed:
        types = [_onnx_type_of_input(call, index).SerializeToString() for index in range(len(call.inputs))]
        node = call.node.SerializeToString()
        content = schema.get_context_dependent_function_with_opset_version(max(typed), node, types)
    else:
        return None
    function = FunctionProto.FromString(content)
    function.attribute_proto.extend(each.default_value for each in schema.attributes.values())
    return function if function.node else None


def instantiate_function(function: FunctionProto, call: NodeCall) -> GraphProto:
    """Returns an ONNX function's nodes, with the caller's attributes filled in and its omitted inputs removed."""
    attributes = {each.name: each for each in [*function.attribute_proto, *call.node.attribute]}
    absent = {name for index, name in enumerate(function.input) if call.optional_input(index) is None}
    body = GraphProto(node=function.node)
    for node in body.node:
        _substitute_attributes(node, attributes, absent)
    return body


def _onnx_type_of_input(call: NodeCall, index: int) -> TypeProto:
    if (operand := call.inputs[index]) is None:
        return TypeProto()
    return onnx_type_of(example_value(operand))


def _substitute_attributes(node: NodeProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> None:
    node.input[:] = ["" if name in absent else name for name in node.input]
    for attribute in list(node.attribute):
        if not attribute.ref_attr_name:
            for inner in attribute.g.node:
                _substitute_attributes(inner, attributes, absent)
        elif attribute.ref_attr_name in attributes:
            name = attribute.name
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name
        else:
            node.attribute.remove(attribute)
