"""This module runs an exported graph in NumPy, so that checking an export needs neither a JVM nor ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sb2jvm.graph.model import OPSET, Graph, Node
from sb2jvm.graph.protobuf import pb, to_model_proto
from sb2jvm.policy.arrays import Array

_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)


class NumpyEngine:
    def __init__(self, graph: Graph) -> None:
        self._constants = graph.constants
        self._steps = [(_numpy_function_for_node(node), node.inputs, node.outputs) for node in graph.nodes]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Runs the graph on a batch of inputs, and returns every tensor of the graph by name."""
        tensors: dict[str, Any] = {"": None, **self._constants, **inputs}
        with np.errstate(all="ignore"):
            for function, operands, names in self._steps:
                result = function(*[tensors[name] for name in operands])
                if isinstance(result, list):
                    tensors.update(zip(names, result, strict=False))
                else:
                    tensors[names[0]] = result
        return tensors


def _numpy_function_for_node(node: Node) -> Callable[..., Any]:
    if node.op == "Cast" and node.attributes["to"] == pb.TensorProto.FLOAT:
        return lambda x: x.astype(np.float32)
    if node.op in _OPERATORS:
        return partial(_OPERATORS[node.op], **node.attributes)
    # Other operators use the ONNX importer's evaluator, which is slower and imports the `onnx` package.
    from sb2jvm.graph.importer.calls import NodeCall
    from sb2jvm.graph.importer.evaluation import run_node_on_examples

    proto = to_model_proto(Graph(nodes=[node]), {}).graph.node[0]
    return lambda *operands: run_node_on_examples(NodeCall(proto, OPSET, list(operands)))


def _gemm(a: Array, b: Array, bias: Array) -> Array:
    product: Array = a @ b
    product += bias
    return product


def _conv(x: Array, kernels: Array, bias: Array | None = None, group: int = 1, **window: list[int]) -> Array:
    """Computes a 2-D convolution as one matrix product per image, with a column for each output pixel."""
    top, left, bottom, right = window.get("pads", [0] * 4)
    if top or left or bottom or right:
        x = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    down, across = window.get("strides", [1, 1])
    row_gap, column_gap = window.get("dilations", [1, 1])
    extent = (kernels.shape[2] - 1) * row_gap + 1, (kernels.shape[3] - 1) * column_gap + 1
    patches = sliding_window_view(x, extent, (2, 3))[:, :, ::down, ::across, ::row_gap, ::column_gap]
    weights = kernels.reshape(group, len(kernels) // group, -1)
    result = np.empty((len(x), len(kernels), *patches.shape[2:4]), x.dtype)
    for row, image in enumerate(patches):
        columns = image.transpose(0, 3, 4, 1, 2).reshape(group, weights.shape[2], -1)
        result[row] = (weights @ columns).reshape(result.shape[1:])
    if bias is not None:
        result += bias[:, None, None]
    return result


def _erf(x: Array) -> Array:
    """Computes erf, which NumPy lacks, by formula 7.1.26 of Abramowitz and Stegun. The error is at most 1.5e-7."""
    size = np.abs(x, dtype=np.float64)
    series = np.polyval(_ERF_SERIES, 1 / (1 + 0.3275911 * size))
    return np.asarray(np.sign(x) * (1 - series * np.exp(-size * size)), np.float32)


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.asarray(np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)))


def _softmax(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _slice_tensor(x: Array, starts: Array, ends: Array, axes: Array) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes.tolist(), starts.tolist(), ends.tolist(), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


def _reduce_over_axes(function: Callable[..., Array], x: Array, axes: Sequence[int], keepdims: int = 1) -> Array:
    return function(x, axis=tuple(axes), keepdims=bool(keepdims))


# These functions implement each ONNX operator only as far as docs/format.md allows an export to use it.
_OPERATORS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Min": np.minimum,
    "Max": np.maximum,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Floor": np.floor,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Erf": _erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Clip": lambda x, low, high: x.clip(low, high),
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, x * alpha, x),
    "Elu": _elu,
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: gamma * _elu(x, alpha),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Softmax": _softmax,
    "Greater": np.greater,
    "Equal": np.equal,
    "Where": np.where,
    "ArgMax": lambda x, axis=0, keepdims=1: x.argmax(axis, keepdims=bool(keepdims)),
    "Gemm": _gemm,
    "MatMul": np.matmul,
    "Conv": _conv,
    "ReduceSum": partial(_reduce_over_axes, np.sum),
    "ReduceMean": partial(_reduce_over_axes, np.mean),
    "ReduceMax": partial(_reduce_over_axes, np.max),
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *operands, axis: np.concatenate(operands, axis),
    "Slice": _slice_tensor,
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
}
