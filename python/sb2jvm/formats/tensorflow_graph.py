"""Translates the graph to TensorFlow, operator by operator."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from sb2jvm.errors import Message, Refusal
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Array

Tensor: TypeAlias = Any

_REWRITTEN = ("Add", "Sub", "Mul", "Div", "Pow", "ArgMax")
"""The operators that TensorFlow's optimiser would rewrite, so that the last bit and with it the action may change.

The optimiser multiplies by a divisor's reciprocal, and regroups sums and products. It also moves an ArgMax in front of
a monotonic function, whose rounding may have tied two scores.
"""


def serialize(graph: Graph) -> bytes:
    """The content of `saved_model.pb`. The weights are constants in it."""
    if foreign := graph.foreign_operators():
        raise Refusal(
            Message("The network uses {foreign}, which only ONNX Runtime runs. Use {--format onnx}.", foreign=foreign)
        )
    with tf.Graph().as_default():
        inputs = {name: _placeholder(name, width, graph.constants.get(name)) for name, width in graph.inputs.items()}
        values = {**graph.constants, **inputs}
        for node in graph.nodes:
            values[node.outputs[0]] = _translate(node, values)
        outputs = {name: tf.ensure_shape(values[name], [None, width], name) for name, width in graph.outputs.items()}
        # Without default attributes, an older TensorFlow loads what a newer one wrote.
        meta_graph = tf.compat.v1.train.export_meta_graph(strip_default_attrs=True)
    meta_graph.meta_info_def.tags.append("serve")
    # A signature needs all of its inputs, so the default one leaves out those that a caller may omit.
    required = {name: tensor for name, tensor in inputs.items() if name not in graph.constants}
    _declare(meta_graph.signature_def["serving_default"], required, outputs)
    if len(required) < len(inputs):
        _declare(meta_graph.signature_def["wide"], inputs, outputs)
    model = saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    return bytes(model.SerializeToString(deterministic=True))


def _placeholder(name: str, width: int, default: Array | None) -> Tensor:
    if default is None:
        return tf.compat.v1.placeholder(tf.float32, [None, width], name)
    return tf.compat.v1.placeholder_with_default(default, [None, width], name)


def _declare(signature: Any, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
    signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
    for declared, tensors in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for name, tensor in tensors.items():
            declared[name].name, declared[name].dtype = tensor.name, tensor.dtype.as_datatype_enum
            declared[name].tensor_shape.CopyFrom(tensor.shape.as_proto())


def _translate(node: Node, values: dict[str, Tensor]) -> Tensor:
    operands = [values[name] for name in node.inputs]
    if node.op in _REWRITTEN:
        operands = [_opaque(operand) for operand in operands]
    return _OPERATORS[node.op](*operands, **node.attributes)


def _opaque(x: Tensor) -> Tensor:
    """The same numbers, behind a node that TensorFlow's optimiser neither removes nor looks through."""
    if isinstance(x, np.ndarray):
        return tf.raw_ops.GuaranteeConst(input=x)
    return tf.ensure_shape(x, x.shape)


def _elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return tf.nn.elu(x) if alpha == 1 else tf.where(x > 0, x, alpha * tf.nn.elu(x))


def _selu(x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * _elu(x, alpha)


def _arg_max(x: Tensor, axis: int = 0, keepdims: int = 1) -> Tensor:
    best = tf.argmax(x, axis)
    return tf.expand_dims(best, axis) if keepdims else best


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keepdims=1: reduce(x, list(axes), bool(keepdims))


def _slice(x: Tensor, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Tensor:
    ranges = [slice(None)] * len(x.shape)
    for start, end, axis in zip(starts, ends, range(len(starts)) if axes is None else axes, strict=True):
        ranges[axis] = slice(int(start), min(int(end), 2**31 - 1))
    return x[tuple(ranges)]


def _gather(x: Tensor, indices: Array, axis: int = 0) -> Tensor:
    if indices.min() < 0:  # Unlike ONNX, TensorFlow does not count negative indices from the end.
        indices = np.where(indices < 0, indices + x.shape[axis], indices)
    return tf.gather(x, indices, axis=axis)


def _padded_nhwc(x: Tensor, pads: list[int], value: float = 0) -> Tensor:
    """Pad an image and move its channels last, where TensorFlow's CPU kernels need them."""
    x = tf.transpose(x, [0, 2, 3, 1])
    if not any(pads):
        return x
    return tf.pad(x, [[0, 0], pads[0::2], pads[1::2], [0, 0]], constant_values=value)


def _nchw(x: Tensor) -> Tensor:
    return tf.transpose(x, [0, 3, 1, 2])


def _conv(x: Tensor, kernel: Array, bias: Array | None = None, *, group: int = 1, **window: Any) -> Tensor:
    x = _padded_nhwc(x, window.get("pads", []))
    groups = zip(tf.split(x, group, 3) if group > 1 else [x], np.split(kernel, group), strict=True)
    strides, dilations = window.get("strides", 1), window.get("dilations", 1)
    parts = [
        tf.nn.conv2d(part, weights.transpose(2, 3, 1, 0), strides, "VALID", dilations=dilations)
        for part, weights in groups
    ]
    result = tf.concat(parts, 3)
    return _nchw(result if bias is None else tf.nn.bias_add(result, bias))


def _max_pool(x: Tensor, kernel_shape: list[int], **window: Any) -> Tensor:
    x = _padded_nhwc(x, window.get("pads", []), -np.inf)
    return _nchw(tf.nn.max_pool2d(x, kernel_shape, window.get("strides", 1), "VALID"))


def _average_pool(x: Tensor, kernel_shape: list[int], count_include_pad: int = 0, **window: Any) -> Tensor:
    def average(of: Tensor) -> Tensor:
        padded = _padded_nhwc(of, window.get("pads", []))
        return _nchw(tf.nn.avg_pool2d(padded, kernel_shape, window.get("strides", 1), "VALID"))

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
    "Elu": _elu,
    "Selu": _selu,
    "Softplus": tf.nn.softplus,
    "Softsign": tf.nn.softsign,
    "Softmax": tf.nn.softmax,
    "Greater": tf.greater,
    "Equal": tf.equal,
    "Where": tf.where,
    "ArgMax": _arg_max,
    "Cast": lambda x, to: tf.cast(x, tf.float32),
    "Gemm": lambda x, weight, bias: tf.nn.bias_add(tf.matmul(x, weight), bias),
    "MatMul": tf.matmul,
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "ReduceSum": _reduction(tf.reduce_sum),
    "ReduceMean": _reduction(tf.reduce_mean),
    "ReduceMax": _reduction(tf.reduce_max),
    "Reshape": tf.reshape,
    "Transpose": tf.transpose,
    "Concat": lambda *parts, axis: tf.concat(parts, axis),
    "Slice": _slice,
    "Gather": _gather,
}
