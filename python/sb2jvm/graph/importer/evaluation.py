"""Runs one node on arrays, after checking that its results stay within the limits."""

import math
from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import reference
from sb2jvm.graph.importer.calls import NodeCall, example_value
from sb2jvm.limits import MAX_TENSOR_SIZE, check_size
from sb2jvm.policy.arrays import Array

SUPPORTED_ELEMENT_TYPES = (
    {TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL}
    | {TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64}
    | {TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64}
)
"""The importer can compute with tensors of these element types."""

RANDOM_OPS = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_SUBGRAPH_ATTRIBUTE_TYPES = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
# ONNX cannot always infer these operators' output shapes, but their outputs are hardly larger than their inputs.
_OPS_WITH_BOUNDED_RESULT_SIZE = {
    "Concat",
    "NonZero",
    "Slice",
    "Split",
    "Squeeze",
    "Unsqueeze",
    "Reshape",
    "Unique",
    "Compress",
    "GRU",
}
# Older releases of ONNX infer no shape for GreaterOrEqual and LessOrEqual, so Greater and Less are used for that.
_SHAPE_INFERENCE_SUBSTITUTES = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}
_MAX_SHAPE_INFERENCE_INPUT_SIZE = 1024

NodeFunction: TypeAlias = Callable[[list[Array | None]], list[Array]]
"""This function computes a node's results from its input arrays."""


def run_node_on_examples(call: NodeCall) -> list[Array]:
    """Runs an ONNX node in NumPy on the example values of its operands, and returns its results."""
    value = call.attribute("value") if call.op == "Constant" else None
    if value and value.data_type in SUPPORTED_ELEMENT_TYPES:
        # Constant nodes bypass ONNX's evaluator, which is slow to start, since a traced graph has many of them.
        return [numpy_helper.to_array(value)]
    return make_node_function(call)(_example_inputs(call))


def make_node_function(call: NodeCall) -> NodeFunction:
    """Returns a function that runs the node on arrays with the shapes and types of the call's operands."""
    _refuse_unsupported_operator(call)
    samples = _example_inputs(call)
    # Old releases of torch leave out the casts before a Concat.
    mixes_types = call.op == "Concat" and len({sample.dtype for sample in samples if sample is not None}) > 1
    names = ["" if sample is None else f"in{index}" for index, sample in enumerate(samples)]

    def inputs_by_name(arrays: list[Array | None]) -> dict[str, Array]:
        dtype = np.float32 if mixes_types else None
        return {name: np.asarray(array, dtype) for name, array in zip(names, arrays, strict=True) if name}

    output_names = [f"out{index}" for index in range(len(call.node.output))]
    node = NodeProto(op_type=call.op, attribute=call.node.attribute, input=names, output=output_names)
    types = {name: onnx_type_of(array) for name, array in inputs_by_name(samples).items()}
    dtypes = _infer_result_types(node, call.opset, types, inputs_by_name(samples))
    own = reference.find_numpy_implementation(call)
    evaluator = None if own else _make_reference_evaluator(node, call.opset, types)

    def run_node(arrays: list[Array | None]) -> list[Array]:
        with np.errstate(all="ignore"):
            if evaluator:
                results = cast(list[Array], evaluator.run(None, inputs_by_name(arrays)))
            elif own:
                results = own(NodeCall(call.node, call.opset, list(arrays)))
            return [np.asarray(result, dtype) for result, dtype in zip(results, dtypes, strict=False)]

    return run_node


def onnx_type_of(array: Array) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _example_inputs(call: NodeCall) -> list[Array | None]:
    return [None if operand is None else example_value(operand) for operand in call.inputs]


def _make_reference_evaluator(node: NodeProto, opset: int, types: dict[str, TypeProto]) -> ReferenceEvaluator:
    inputs = [helper.make_value_info(name, kind) for name, kind in types.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    return ReferenceEvaluator(helper.make_graph([node], "node", inputs, outputs), opsets={"": opset})


def _refuse_unsupported_operator(call: NodeCall) -> None:
    if call.op in RANDOM_OPS or (
        call.op == "Dropout" and call.constant_input(2, False) and call.constant_input(1, 0.5)
    ):
        raise Refusal(
            f"The network's result is random, since it uses {call.op}. Export the mean or the logits, "
            "with dropout and other noise switched off."
        )
    if call.node.domain not in ("", "ai.onnx") or not defs.has(call.op):
        name = f"{call.node.domain}.{call.op}".lstrip(".")
        raise Refusal(f"The network uses {name}, which is no standard ONNX operator, so sb2jvm cannot export it.")
    if any(attribute.type in _SUBGRAPH_ATTRIBUTE_TYPES for attribute in call.node.attribute):
        raise call.unsupported_error("a graph of its own")
    if call.op == "BatchNormalization" and not call.attribute("spatial", 1):
        raise call.unsupported_error("statistics for each pixel")
    # ONNX's shape inference divides by the strides and by `num_outputs` in native code, where a zero would crash.
    if min(call.attribute("strides") or [1]) < 1 or call.attribute("num_outputs", 1) < 1:
        raise call.unsupported_error("a stride or a count below 1")


def _infer_result_types(node: NodeProto, opset: int, types: dict[str, TypeProto], feeds: dict[str, Array]) -> list[str]:
    """Returns the dtype of each result of a node. Refuses a result that would be too large, or has no fixed shape."""
    data = {}
    for name, array in feeds.items():
        if array.size <= _MAX_SHAPE_INFERENCE_INPUT_SIZE:
            data[name] = numpy_helper.from_array(array, name)
    schema = defs.get_schema(_SHAPE_INFERENCE_SUBSTITUTES.get(node.op_type, node.op_type), opset)
    opsets = [helper.make_opsetid("", opset)]
    inferred = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
    what = f"The result of a {node.op_type}"
    limit = max([MAX_TENSOR_SIZE, *(each.size for each in feeds.values())])  # Large weights may still be rearranged.
    for name in node.output:
        result = inferred.get(name, TypeProto()).tensor_type
        if result.HasField("shape") and all(each.HasField("dim_value") for each in result.shape.dim):
            check_size(what, math.prod(each.dim_value for each in result.shape.dim), limit, "numbers")
        elif node.op_type in _OPS_WITH_BOUNDED_RESULT_SIZE:
            check_size(what, sum(each.size for each in feeds.values()), limit, "numbers")
        elif name == node.output[0]:
            raise Refusal(f"{what} has no fixed shape, so sb2jvm cannot export the network.")
    kinds = [inferred.get(name, TypeProto()).tensor_type.elem_type or TensorProto.FLOAT for name in node.output]
    if others := set(kinds) - SUPPORTED_ELEMENT_TYPES:
        raise Refusal(f"{what} has the type {TensorProto.DataType.Name(min(others))}, which sb2jvm cannot export.")
    return [helper.tensor_dtype_to_np_dtype(kind).name for kind in kinds]
