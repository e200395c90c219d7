"""Infers the shape of every tensor in a graph that the Java engine can run, for a batch of one row."""

import math

import numpy as np

from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy.arrays import Shape

_BROADCASTING_OPS = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Greater", "Equal", "Where"}
CONV_AND_POOL_OPS = {"Conv", "MaxPool", "AveragePool"}


def tensor_shapes(graph: Graph) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {name: value.shape for name, value in graph.constants.items()}
    shapes.update({name: (1, width) for name, width in graph.inputs.items()})
    for node in graph.nodes:
        shapes[node.outputs[0]] = _result_shape(graph, node, [shapes[name] for name in node.inputs])
    return shapes


def padded_shape(node: Node, image: Shape) -> Shape:
    """Returns the shape of a convolution's or a pool's input after padding."""
    top, left, bottom, right = node.attributes["pads"]
    return (*image[:2], top + image[2] + bottom, left + image[3] + right)


def _result_shape(graph: Graph, node: Node, operands: list[Shape]) -> Shape:
    x, attributes = operands[0], node.attributes

    def constant_input(index: int) -> list[int]:
        return list(graph.constants[node.inputs[index]].tolist())

    match node.op:
        case op if op in _BROADCASTING_OPS:
            return np.broadcast_shapes(*operands)
        case "Gemm" | "MatMul":
            return (*np.broadcast_shapes(x[:-2], operands[1][:-2]), x[-2], operands[1][-1])
        case op if op in CONV_AND_POOL_OPS:
            channels = operands[1][0] if op == "Conv" else x[1]
            return (x[0], channels, *_output_height_and_width(node, x))
        case "ReduceSum":
            return _shape_after_reduction(node, x, constant_input(1))
        case "ReduceMean" | "ReduceMax":
            return _shape_after_reduction(node, x, attributes["axes"])
        case "ArgMax":
            return _shape_after_reduction(node, x, [attributes["axis"]])
        case "Reshape":
            free = math.prod(x) // abs(math.prod(constant_input(1)))
            return tuple(free if size == -1 else size for size in constant_input(1))
        case "Transpose":
            return tuple(x[axis] for axis in attributes["perm"])
        case "Concat":
            return with_axis_replaced(x, attributes["axis"], sum(part[attributes["axis"]] for part in operands))
        case "Slice":
            for start, end, axis in zip(constant_input(1), constant_input(2), constant_input(3), strict=True):
                x = with_axis_replaced(x, axis, len(range(x[axis])[start:end]))
            return x
        case "Gather":
            return with_axis_replaced(x, attributes["axis"], *operands[1])
    return x


def _output_height_and_width(node: Node, image: Shape) -> list[int]:
    """Returns the height and the width of a convolution's or a pool's result."""
    attributes = node.attributes
    windows = attributes["kernel_shape"], attributes.get("dilations", [1, 1]), attributes["strides"]
    axes = zip(padded_shape(node, image)[2:], *windows, strict=True)
    return [(size - 1 - (kernel - 1) * dilation) // stride + 1 for size, kernel, dilation, stride in axes]


def _shape_after_reduction(node: Node, x: Shape, axes: list[int]) -> Shape:
    kept = [1] if node.attributes.get("keepdims", 1) else []
    for axis in sorted((axis % len(x) for axis in axes), reverse=True):
        x = with_axis_replaced(x, axis, *kept)
    return x


def with_axis_replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
