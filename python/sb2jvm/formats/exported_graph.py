"""Reads the graph back from an export, so that Python can run it."""

from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.model import Graph, Node
from sb2jvm.graph.protobuf import pb
from sb2jvm.loading.archives import read_file
from sb2jvm.loading.source import Source
from sb2jvm.policy.arrays import Array

_DTYPES: dict[int, str] = {
    pb.TensorProto.FLOAT: "<f4",
    pb.TensorProto.DOUBLE: "<f8",
    pb.TensorProto.INT32: "<i4",
    pb.TensorProto.INT64: "<i8",
    pb.TensorProto.BOOL: "?",
}


def read_graph(export: Path, manifest: Manifest) -> Graph | None:
    """The graph of an ONNX file or a jar whose manifest was read. A SavedModel holds none, and gives None."""
    if export.is_dir():
        return None
    if manifest.java_class:
        jar, stem = Source(export).archive, manifest.java_class.replace(".", "/")
        content = jar.read(next(name for name in jar.names if name.startswith(f"{stem}-") and name.endswith(".onnx")))
    else:
        content = read_file(export)
    graph = pb.ModelProto.FromString(content).graph
    return Graph(
        inputs={value.name: _width(value) for value in graph.input},
        outputs={value.name: _width(value) for value in graph.output},
        nodes=[_node(node) for node in graph.node],
        constants={tensor.name: _array(tensor) for tensor in graph.initializer},
    )


def _width(value: "pb.ValueInfoProto") -> int:
    return int(value.type.tensor_type.shape.dim[1].dim_value)


def _array(tensor: "pb.TensorProto") -> Array:
    return np.frombuffer(tensor.raw_data, _DTYPES[tensor.data_type]).reshape(tensor.dims)


def _node(node: "pb.NodeProto") -> Node:
    attributes = {attribute.name: _attribute_value(attribute) for attribute in node.attribute}
    return Node(node.op_type, list(node.input), list(node.output), attributes)


def _attribute_value(attribute: "pb.AttributeProto") -> Any:
    match attribute.type:
        case pb.AttributeProto.INT:
            return attribute.i
        case pb.AttributeProto.FLOAT:
            return attribute.f
        case pb.AttributeProto.INTS:
            return list(attribute.ints)
    return attribute
