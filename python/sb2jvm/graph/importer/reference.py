"""Implements in NumPy the operators that ONNX's reference evaluator gets wrong in some releases, or runs slowly."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer.calls import NodeCall
from sb2jvm.graph.importer.resampling import axis_interpolations, is_interpolating_resize, is_resize, resize_keeps_shape
from sb2jvm.graph.importer.windows import inputs_by_kernel_position, window_axes
from sb2jvm.policy.arrays import Array


def softmax_axes(call: NodeCall) -> tuple[int, ...]:
    """Returns the axes that a Softmax or LogSoftmax normalises. Before opset 13, these are all from `axis` on."""
    return tuple(range(call.axis_attribute(1), call.input_rank)) if call.opset < 13 else (call.axis_attribute(-1),)


def time_step_order(call: NodeCall, direction: int) -> range:
    """Returns the time steps in the order in which one direction of a recurrent layer reads them."""
    steps = range(call.first_operand.shape[0])
    is_backwards = direction == 1 or call.attribute("direction") == "reverse"
    return steps[::-1] if is_backwards else steps


def _compute_softmax(call: NodeCall) -> list[Array]:
    axes = softmax_axes(call)
    shifted = call.constant_input(0) - call.constant_input(0).max(axes, keepdims=True)
    total = np.exp(shifted).sum(axes, keepdims=True)
    return [np.exp(shifted) / total if call.op == "Softmax" else shifted - np.log(total)]


def _compute_batch_normalization(call: NodeCall) -> list[Array]:
    if call.attribute("training_mode") or any(call.node.output[1:]):
        raise Refusal(
            "The network uses BatchNormalization with the statistics of the batch, as in training, which sb2jvm cannot "
            "export. Put that layer in evaluation mode."
        )
    gain, bias, mean, variance = (call.constant_input(index) for index in range(1, 5))
    x = np.moveaxis(call.constant_input(0), 1, -1)
    return [np.moveaxis((x - mean) / np.sqrt(variance + call.attribute("epsilon", 1e-5)) * gain + bias, -1, 1)]


def _compute_conv(call: NodeCall) -> list[Array]:
    x, kernel, axes, groups = (
        call.constant_input(0),
        call.constant_input(1),
        window_axes(call),
        call.attribute("group", 1),
    )
    grouped = kernel.reshape(groups, -1, *kernel.shape[1:])
    total = np.zeros(1, x.dtype)
    for position, seen in inputs_by_kernel_position(x, axes, 0, 0):
        total = total + grouped[(..., *position)] @ seen.reshape(len(x), groups, kernel.shape[1], -1)
    total = total.reshape(len(x), len(kernel), -1) + np.reshape(call.constant_input(2, 0), (-1, 1)).astype(x.dtype)
    return [total.reshape(len(x), len(kernel), *(axis.window_count for axis in axes))]


def _compute_max_pool(call: NodeCall) -> list[Array]:
    return [
        reduce(
            np.maximum,
            (
                seen
                for _, seen in inputs_by_kernel_position(call.constant_input(0), window_axes(call), -np.inf, -np.inf)
            ),
        )
    ]


def _compute_average_pool(call: NodeCall) -> list[Array]:
    def window_sums(x: Array, padding: float) -> Array:
        return reduce(np.add, (seen for _, seen in inputs_by_kernel_position(x, window_axes(call), padding, 0)))

    x = call.constant_input(0)
    return [window_sums(x, 0) / window_sums(np.ones_like(x), call.attribute("count_include_pad", 0))]


def _compute_global_max_pool(call: NodeCall) -> list[Array]:
    return [call.constant_input(0).max(tuple(range(2, call.input_rank)), keepdims=True)]


def _compute_one_hot(call: NodeCall) -> list[Array]:
    indices, depth, values = (
        call.constant_input(0).astype(np.int64),
        int(call.constant_input(1).item()),
        call.constant_input(2),
    )
    hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(depth)
    return [np.moveaxis(np.where(hot, values[1], values[0]), -1, call.attribute("axis", -1))]


def _compute_gather(call: NodeCall) -> list[Array]:
    return [call.constant_input(0).take(call.constant_input(1), call.axis_attribute(0))]


def _compute_gather_elements(call: NodeCall) -> list[Array]:
    places = list(np.indices(call.constant_input(1).shape, sparse=True))
    places[call.axis_attribute(0)] = call.constant_input(1)
    return [call.constant_input(0)[tuple(places)]]


def _compute_top_k(call: NodeCall) -> list[Array]:
    x, axis, count = call.constant_input(0), call.axis_attribute(-1), np.asarray(call.attribute_or_input("k", 1)).item()
    scores = np.where(np.isnan(x), np.inf, x.astype(np.float64))
    if call.attribute("largest", 1):
        scores = -scores
    best = np.argsort(scores, axis, kind="stable").take(np.arange(count), axis)
    return [np.take_along_axis(x, best, axis), best]


def _compute_softplus(call: NodeCall) -> list[Array]:
    return [np.logaddexp(call.constant_input(0), 0)]


def _compute_sign(call: NodeCall) -> list[Array]:
    """Computes the sign of each number. The sign of NaN is 0, as in torch."""
    return [np.nan_to_num(np.sign(call.constant_input(0)))]


def _compute_lstm(call: NodeCall) -> list[Array]:
    x, weights, recurrence = (call.constant_input(index) for index in range(3))
    directions, gates, units = recurrence.shape
    bias = call.constant_input(3, np.zeros((directions, 2 * gates), x.dtype)).reshape(directions, 2, gates).sum(1)
    hidden, cell = (call.constant_input(i, np.zeros((directions, x.shape[1], units), x.dtype)).copy() for i in (5, 6))
    sequence = np.zeros((len(x), *hidden.shape), x.dtype)
    for direction in range(directions):
        for time in time_step_order(call, direction):
            total = x[time] @ weights[direction].T + hidden[direction] @ recurrence[direction].T + bias[direction]
            input_gate, output_gate, forget_gate = np.split(1 / (1 + np.exp(-total[:, : 3 * units])), 3, axis=1)
            cell[direction] = forget_gate * cell[direction] + input_gate * np.tanh(total[:, 3 * units :])
            sequence[time, direction] = hidden[direction] = output_gate * np.tanh(cell[direction])
    return [sequence, hidden, cell]


def _compute_interpolating_resize(call: NodeCall) -> list[Array]:
    x = call.constant_input(0)
    for axis, sources, weights in axis_interpolations(call):
        x = sum(x.take(pixels, axis) * shares for pixels, shares in zip(sources, weights, strict=True))
    return [x]


def find_numpy_implementation(call: NodeCall) -> Callable[[NodeCall], list[Array]] | None:
    """Returns this module's NumPy function for the node, or None if ONNX's reference evaluator should run the node."""
    if is_resize(call) and resize_keeps_shape(call):
        return lambda call: [call.constant_input(0)]
    return _compute_interpolating_resize if is_interpolating_resize(call) else _OPERATORS.get(call.op)


_OPERATORS: dict[str, Callable[[NodeCall], list[Array]]] = {
    "Softmax": _compute_softmax,
    "LogSoftmax": _compute_softmax,
    "BatchNormalization": _compute_batch_normalization,
    "Conv": _compute_conv,
    "MaxPool": _compute_max_pool,
    "AveragePool": _compute_average_pool,
    "GlobalMaxPool": _compute_global_max_pool,
    "OneHot": _compute_one_hot,
    "Gather": _compute_gather,
    "GatherElements": _compute_gather_elements,
    "TopK": _compute_top_k,
    "Softplus": _compute_softplus,
    "Sign": _compute_sign,
    "LSTM": _compute_lstm,
}
