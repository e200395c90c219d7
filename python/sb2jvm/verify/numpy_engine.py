"""Runs an exported graph in NumPy, so that an export can be checked with neither a JVM nor ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.graph.model import OPSET, Graph, Node
from sb2jvm.graph.protobuf import pb, to_model
from sb2jvm.policy.arrays import Array

_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)


class NumpyEngine:
    def __init__(self, graph: Graph) -> None:
        self._constants = graph.constants
        self._steps = [(_function_for(node), node.inputs, node.outputs) for node in graph.nodes]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every tensor of the graph, by name, for a batch of inputs."""
        tensors: dict[str, Any] = {"": None, **self._constants, **inputs}
        with np.errstate(all="ignore"):
            for function, operands, names in self._steps:
                result = function(*[tensors[name] for name in operands])
                if isinstance(result, list):
                    tensors.update(zip(names, result, strict=False))
                else:
                    tensors[names[0]] = result
        return tensors


def _function_for(node: Node) -> Callable[..., Any]:
    if node.op == "Cast" and node.attributes["to"] == pb.TensorProto.FLOAT:
        return lambda x: x.astype(np.float32)
    if node.op in _OPERATORS:
        return partial(_OPERATORS[node.op], **node.attributes)
    # The importer evaluates any operator, but it is slower for each call, and it imports the `onnx` package.
    from sb2jvm.graph.importer.calls import Call
    from sb2jvm.graph.importer.evaluation import evaluate

    proto = to_model(Graph(nodes=[node]), {}).graph.node[0]
    return lambda *operands: evaluate(Call(proto, OPSET, list(operands)))


def _gemm(a: Array, b: Array, bias: Array) -> Array:
    product: Array = a @ b
    product += bias
    return product


def _erf(x: Array) -> Array:
    """Formula 7.1.26 of Abramowitz and Stegun, which is right to 1.5e-7. NumPy has no erf."""
    size = np.abs(x, dtype=np.float64)
    series = np.polyval(_ERF_SERIES, 1 / (1 + 0.3275911 * size))
    return np.asarray(np.sign(x) * (1 - series * np.exp(-size * size)), np.float32)


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.asarray(np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)))


def _softmax(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _slice(x: Array, starts: Array, ends: Array, axes: Array) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes.tolist(), starts.tolist(), ends.tolist(), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


def _reduce(function: Callable[..., Array], x: Array, axes: Sequence[int], keepdims: int = 1) -> Array:
    return function(x, axis=tuple(axes), keepdims=bool(keepdims))


# Each within the limits that docs/format.md gives.
_OPERATORS: dict[str, Callable[..., Any]] = {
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
    "ReduceSum": partial(_reduce, np.sum),
    "ReduceMean": partial(_reduce, np.mean),
    "ReduceMax": partial(_reduce, np.max),
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *operands, axis: np.concatenate(operands, axis),
    "Slice": _slice,
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
}
