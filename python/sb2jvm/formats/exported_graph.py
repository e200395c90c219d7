"""Reads the graph back from an export, so that Python can run it."""

from pathlib import Path

import numpy as np

from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.protobuf import ONNX_TYPES_BY_DTYPE_NAME, pb
from sb2jvm.loading.archives import read_file
from sb2jvm.loading.input_path import InputPath
from sb2jvm.policy.arrays import Array

_DTYPES_BY_ONNX_TYPE: dict[int, str] = {
    code: np.dtype(name).newbyteorder("<").str for name, code in ONNX_TYPES_BY_DTYPE_NAME.items()
}


def read_graph(export: Path, manifest: Manifest) -> Graph | None:
    """Returns the ONNX graph in an exported ONNX file or jar, or None for a SavedModel, which holds no such graph."""
    if export.is_dir():
        return None
    if manifest.java_class:
        jar, stem = InputPath(export).archive, manifest.java_class.replace(".", "/")
        content = jar.read(next(name for name in jar.names if name.startswith(f"{stem}-") and name.endswith(".onnx")))
    else:
        content = read_file(export)
    graph = pb.ModelProto.FromString(content).graph
    return Graph(
        inputs={value.name: _declared_width(value) for value in graph.input},
        outputs={value.name: _declared_width(value) for value in graph.output},
        nodes=[_node_from_proto(node) for node in graph.node],
        constants={tensor.name: _tensor_to_array(tensor) for tensor in graph.initializer},
    )


def _declared_width(value: "pb.ValueInfoProto") -> int:
    return int(value.type.tensor_type.shape.dim[1].dim_value)


def _tensor_to_array(tensor: "pb.TensorProto") -> Array:
    return np.frombuffer(tensor.raw_data, _DTYPES_BY_ONNX_TYPE[tensor.data_type]).reshape(tensor.dims)


def _node_from_proto(node: "pb.NodeProto") -> Node:
    attributes = {attribute.name: _attribute_value(attribute) for attribute in node.attribute}
    return Node(node.op_type, list(node.input), list(node.output), attributes)


def _attribute_value(attribute: "pb.AttributeProto") -> object:
    match attribute.type:
        case pb.AttributeProto.INT:
            return attribute.i
        case pb.AttributeProto.FLOAT:
            return attribute.f
        case pb.AttributeProto.INTS:
            return list(attribute.ints)
    return attribute
