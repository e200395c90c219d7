"""Loads ONNX's protobuf classes, and converts a graph to an ONNX `ModelProto`.

Importing the `onnx` package takes longer than all the rest of an export, so its generated module is loaded alone.
"""

import importlib.util
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from sb2jvm.graph.model import IR_VERSION, OPSET, Graph
from sb2jvm.policy.arrays import Array
from sb2jvm.version import __version__

_PROTOBUF_MODULE_NAME = "onnx.onnx_ml_pb2"


class _ReuseModuleImportHook:
    """This import hook makes a later `import onnx` reuse the generated protobuf module that sb2jvm has loaded.

    Under protobuf 3, running that module again would make a second set of classes, which `isinstance` tells apart. An
    entry in `sys.modules` would not do, since the package would then lack the module as an attribute.
    """

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return (
            ModuleSpec(name, cast(Any, self), origin=self._module.__file__) if name == _PROTOBUF_MODULE_NAME else None
        )

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        """Does nothing, since the generated protobuf module has already been executed."""


def _load_onnx_protobuf_module() -> ModuleType:
    if _PROTOBUF_MODULE_NAME in sys.modules:
        return sys.modules[_PROTOBUF_MODULE_NAME]
    package = importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(_PROTOBUF_MODULE_NAME, package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ModuleNotFoundError("No module named 'onnx'")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.meta_path.insert(0, _ReuseModuleImportHook(module))
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:
    pb = _load_onnx_protobuf_module()

__all__ = ["ONNX_TYPES_BY_DTYPE_NAME", "pb", "to_model_proto"]

ONNX_TYPES_BY_DTYPE_NAME = {
    "float32": pb.TensorProto.FLOAT,
    "float64": pb.TensorProto.DOUBLE,
    "int32": pb.TensorProto.INT32,
    "int64": pb.TensorProto.INT64,
    "bool": pb.TensorProto.BOOL,
}


def to_model_proto(graph: Graph, metadata: Mapping[str, str]) -> "pb.ModelProto":
    model = pb.ModelProto(ir_version=IR_VERSION, producer_name="sb2jvm", producer_version=__version__)
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = "policy"
    for declared, widths in ((model.graph.input, graph.inputs), (model.graph.output, graph.outputs)):
        for name, width in widths.items():
            tensor_type = declared.add(name=name).type.tensor_type
            tensor_type.elem_type = pb.TensorProto.FLOAT
            tensor_type.shape.dim.add(dim_param="batch")
            tensor_type.shape.dim.add(dim_value=width)
    for node in graph.nodes:
        attributes = [_to_attribute_proto(name, value) for name, value in node.attributes.items()]
        # Nodes need names: ONNX Runtime names fused nodes after the originals, and rejects two of the same name.
        name = f"{node.op}_{len(model.graph.node)}"
        model.graph.node.add(name=name, op_type=node.op, input=node.inputs, output=node.outputs, attribute=attributes)
    for name, value in graph.constants.items():
        model.graph.initializer.add(
            name=name,
            dims=value.shape,
            data_type=ONNX_TYPES_BY_DTYPE_NAME[value.dtype.name],
            raw_data=_little_endian_bytes(value),
        )
    for key, text in metadata.items():
        model.metadata_props.add(key=key, value=text)
    return model


def _little_endian_bytes(value: Array) -> bytes:
    return value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()


def _to_attribute_proto(name: str, value: Any) -> "pb.AttributeProto":
    if isinstance(value, pb.AttributeProto):
        return value
    if isinstance(value, str):
        return pb.AttributeProto(name=name, type=pb.AttributeProto.STRING, s=value.encode())
    if isinstance(value, float):
        return pb.AttributeProto(name=name, type=pb.AttributeProto.FLOAT, f=value)
    if not isinstance(value, list):
        return pb.AttributeProto(name=name, type=pb.AttributeProto.INT, i=value)
    if any(isinstance(item, float) for item in value):
        return pb.AttributeProto(name=name, type=pb.AttributeProto.FLOATS, floats=value)
    return pb.AttributeProto(name=name, type=pb.AttributeProto.INTS, ints=value)
