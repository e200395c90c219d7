"""Translates the graph to TensorFlow, operator by operator."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

from sb2jvm.errors import Message, Refusal
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Array

Tensor: TypeAlias = tf.Tensor

_OPS_TO_HIDE_FROM_OPTIMIZER = ("Add", "Sub", "Mul", "Div", "Pow", "ArgMax")
"""TensorFlow's optimiser would rewrite these operators, which may change the last bit and with it the action.

The optimiser multiplies by a divisor's reciprocal, and regroups sums and products. It also moves an ArgMax in front of
a monotonic function, whose rounding may have tied two scores.
"""


def serialize_saved_model(graph: Graph) -> bytes:
    """Returns the content of `saved_model.pb` for the graph, with the weights as constants."""
    if foreign := graph.onnx_runtime_only_operators():
        raise Refusal(
            Message("The network uses {foreign}, which only ONNX Runtime runs. Use {--format onnx}.", foreign=foreign)
        )
    with tf.Graph().as_default():
        inputs = {
            name: _input_placeholder(name, width, graph.constants.get(name)) for name, width in graph.inputs.items()
        }
        values = {**graph.constants, **inputs}
        for node in graph.nodes:
            values[node.outputs[0]] = _translate_node(node, values)
        outputs = {name: tf.ensure_shape(values[name], [None, width], name) for name, width in graph.outputs.items()}
        # Default attributes are stripped, so that an older TensorFlow can load what a newer one wrote.
        meta_graph = tf.compat.v1.train.export_meta_graph(strip_default_attrs=True)
    meta_graph.meta_info_def.tags.append("serve")
    # A TensorFlow signature needs all of its inputs, so the default signature leaves out the optional inputs.
    required = {name: tensor for name, tensor in inputs.items() if name not in graph.constants}
    _fill_signature(meta_graph.signature_def["serving_default"], required, outputs)
    if len(required) < len(inputs):
        _fill_signature(meta_graph.signature_def["wide"], inputs, outputs)
    model = saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    return bytes(model.SerializeToString(deterministic=True))


def _input_placeholder(name: str, width: int, default: Array | None) -> Tensor:
    if default is None:
        return tf.compat.v1.placeholder(tf.float32, [None, width], name)
    return tf.compat.v1.placeholder_with_default(default, [None, width], name)


def _fill_signature(proto: meta_graph_pb2.SignatureDef, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
    proto.method_name = tf.saved_model.PREDICT_METHOD_NAME
    for declared, tensors in ((proto.inputs, inputs), (proto.outputs, outputs)):
        for name, tensor in tensors.items():
            declared[name].name, declared[name].dtype = tensor.name, tensor.dtype.as_datatype_enum
            declared[name].tensor_shape.CopyFrom(tensor.shape.as_proto())


def _translate_node(node: Node, values: dict[str, Tensor]) -> Tensor:
    operands = [values[name] for name in node.inputs]
    if node.op in _OPS_TO_HIDE_FROM_OPTIMIZER:
        operands = [_hide_from_optimizer(operand) for operand in operands]
    return _OPERATORS[node.op](*operands, **node.attributes)


def _hide_from_optimizer(x: Tensor) -> Tensor:
    """Wraps the tensor in a no-op node that TensorFlow's optimiser neither removes nor looks through."""
    if isinstance(x, np.ndarray):
        return tf.raw_ops.GuaranteeConst(input=x)
    return tf.ensure_shape(x, x.shape)


def _translate_elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return tf.nn.elu(x) if alpha == 1 else tf.where(x > 0, x, alpha * tf.nn.elu(x))


def _translate_selu(x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * _translate_elu(x, alpha)


def _translate_arg_max(x: Tensor, axis: int = 0, keepdims: int = 1) -> Tensor:
    best = tf.argmax(x, axis)
    return tf.expand_dims(best, axis) if keepdims else best


def _make_reduction_translator(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keepdims=1: reduce(x, list(axes), bool(keepdims))


def _translate_slice(
    x: Tensor, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Tensor:
    ranges = [slice(None)] * len(x.shape)
    for start, end, axis in zip(starts, ends, range(len(starts)) if axes is None else axes, strict=True):
        ranges[axis] = slice(int(start), min(int(end), 2**31 - 1))
    return x[tuple(ranges)]


def _translate_gather(x: Tensor, indices: Array, axis: int = 0) -> Tensor:
    if indices.min() < 0:  # Unlike ONNX, TensorFlow does not count negative indices from the end.
        indices = np.where(indices < 0, indices + x.shape[axis], indices)
    return tf.gather(x, indices, axis=axis)


def _pad_and_move_channels_last(x: Tensor, pads: list[int], value: float = 0) -> Tensor:
    """Pads an image and moves its channels last, where TensorFlow's CPU kernels need them."""
    x = tf.transpose(x, [0, 2, 3, 1])
    if not any(pads):
        return x
    return tf.pad(x, [[0, 0], pads[0::2], pads[1::2], [0, 0]], constant_values=value)


def _move_channels_first(x: Tensor) -> Tensor:
    return tf.transpose(x, [0, 3, 1, 2])


def _translate_conv(
    x: Tensor, kernel: Array, bias: Array | None = None, *, group: int = 1, **window: list[int]
) -> Tensor:
    x = _pad_and_move_channels_last(x, window.get("pads", []))
    groups = zip(tf.split(x, group, 3) if group > 1 else [x], np.split(kernel, group), strict=True)
    strides, dilations = window.get("strides", 1), window.get("dilations", 1)
    parts = [
        tf.nn.conv2d(part, weights.transpose(2, 3, 1, 0), strides, "VALID", dilations=dilations)
        for part, weights in groups
    ]
    result = tf.concat(parts, 3)
    return _move_channels_first(result if bias is None else tf.nn.bias_add(result, bias))


def _translate_max_pool(x: Tensor, kernel_shape: list[int], **window: list[int]) -> Tensor:
    x = _pad_and_move_channels_last(x, window.get("pads", []), -np.inf)
    return _move_channels_first(tf.nn.max_pool2d(x, kernel_shape, window.get("strides", 1), "VALID"))


def _translate_average_pool(
    x: Tensor, kernel_shape: list[int], count_include_pad: int = 0, **window: list[int]
) -> Tensor:
    def average(of: Tensor) -> Tensor:
        padded = _pad_and_move_channels_last(of, window.get("pads", []))
        return _move_channels_first(tf.nn.avg_pool2d(padded, kernel_shape, window.get("strides", 1), "VALID"))

    return average(x) if count_include_pad else average(x) / average(tf.ones_like(x))


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": tf.add,
    "Sub": tf.subtract,
    "Mul": tf.multiply,
    "Div": tf.realdiv,
    "Min": tf.minimum,
    "Max": tf.maximum,
    "Pow": tf.pow,
    "Neg": tf.negative,
    "Abs": tf.abs,
    "Sign": tf.sign,
    "Floor": tf.floor,
    "Exp": tf.exp,
    "Log": tf.math.log,
    "Sqrt": tf.sqrt,
    "Erf": tf.math.erf,
    "Sin": tf.sin,
    "Cos": tf.cos,
    "Clip": tf.clip_by_value,
    "Identity": tf.identity,
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "Relu": tf.nn.relu,
    "LeakyRelu": lambda x, alpha=0.01: tf.nn.leaky_relu(x, alpha),
    "Elu": _translate_elu,
    "Selu": _translate_selu,
    "Softplus": tf.nn.softplus,
    "Softsign": tf.nn.softsign,
    "Softmax": tf.nn.softmax,
    "Greater": tf.greater,
    "Equal": tf.equal,
    "Where": tf.where,
    "ArgMax": _translate_arg_max,
    "Cast": lambda x, to: tf.cast(x, tf.float32),
    "Gemm": lambda x, weight, bias: tf.nn.bias_add(tf.matmul(x, weight), bias),
    "MatMul": tf.matmul,
    "Conv": _translate_conv,
    "MaxPool": _translate_max_pool,
    "AveragePool": _translate_average_pool,
    "ReduceSum": _make_reduction_translator(tf.reduce_sum),
    "ReduceMean": _make_reduction_translator(tf.reduce_mean),
    "ReduceMax": _make_reduction_translator(tf.reduce_max),
    "Reshape": tf.reshape,
    "Transpose": tf.transpose,
    "Concat": lambda *parts, axis: tf.concat(parts, axis),
    "Slice": _translate_slice,
    "Gather": _translate_gather,
}
