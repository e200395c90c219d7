"""NumPy for the operators that releases of ONNX's reference evaluator get wrong, or run in Python loops."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from sb2jvm.graph.importer.calls import Call
from sb2jvm.graph.importer.resampling import blends, is_blending, is_resize, keeps_size
from sb2jvm.graph.importer.windows import taps, window
from sb2jvm.policy.arrays import Array


def softmax_axes(call: Call) -> tuple[int, ...]:
    """Before opset 13, Softmax and LogSoftmax spread over all dimensions from their axis on."""
    return tuple(range(call.axis(1), call.rank)) if call.opset < 13 else (call.axis(-1),)


def time_steps(call: Call, direction: int) -> range:
    """The order in which one direction of a recurrent layer reads its sequence."""
    steps = range(call.x.shape[0])
    is_backwards = direction == 1 or call.attribute("direction") == "reverse"
    return steps[::-1] if is_backwards else steps


def _softmax(call: Call) -> list[Array]:
    axes = softmax_axes(call)
    shifted = call.constant(0) - call.constant(0).max(axes, keepdims=True)
    total = np.exp(shifted).sum(axes, keepdims=True)
    return [np.exp(shifted) / total if call.op == "Softmax" else shifted - np.log(total)]


def _batch_normalization(call: Call) -> list[Array]:
    if call.attribute("training_mode") or any(call.node.output[1:]):
        raise call.unsupported("the statistics of the batch, as in training")
    gain, bias, mean, variance = (call.constant(index) for index in range(1, 5))
    x = np.moveaxis(call.constant(0), 1, -1)
    return [np.moveaxis((x - mean) / np.sqrt(variance + call.attribute("epsilon", 1e-5)) * gain + bias, -1, 1)]


def _conv(call: Call) -> list[Array]:
    x, kernel, axes, groups = call.constant(0), call.constant(1), window(call), call.attribute("group", 1)
    grouped = kernel.reshape(groups, -1, *kernel.shape[1:])
    total = np.zeros(1, x.dtype)
    for position, seen in taps(x, axes, 0, 0):
        total = total + grouped[(..., *position)] @ seen.reshape(len(x), groups, kernel.shape[1], -1)
    total = total.reshape(len(x), len(kernel), -1) + np.reshape(call.constant(2, 0), (-1, 1)).astype(x.dtype)
    return [total.reshape(len(x), len(kernel), *(axis.places for axis in axes))]


def _max_pool(call: Call) -> list[Array]:
    return [reduce(np.maximum, (seen for _, seen in taps(call.constant(0), window(call), -np.inf, -np.inf)))]


def _average_pool(call: Call) -> list[Array]:
    def total(x: Array, padding: float) -> Array:
        return reduce(np.add, (seen for _, seen in taps(x, window(call), padding, 0)))

    x = call.constant(0)
    return [total(x, 0) / total(np.ones_like(x), call.attribute("count_include_pad", 0))]


def _global_max_pool(call: Call) -> list[Array]:
    return [call.constant(0).max(tuple(range(2, call.rank)), keepdims=True)]


def _one_hot(call: Call) -> list[Array]:
    indices, depth, values = call.constant(0).astype(np.int64), int(call.constant(1).item()), call.constant(2)
    hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(depth)
    return [np.moveaxis(np.where(hot, values[1], values[0]), -1, call.attribute("axis", -1))]


def _gather(call: Call) -> list[Array]:
    return [call.constant(0).take(call.constant(1), call.axis(0))]


def _gather_elements(call: Call) -> list[Array]:
    places = list(np.indices(call.constant(1).shape, sparse=True))
    places[call.axis(0)] = call.constant(1)
    return [call.constant(0)[tuple(places)]]


def _top_k(call: Call) -> list[Array]:
    x, axis, count = call.constant(0), call.axis(-1), np.asarray(call.parameter("k", 1)).item()
    scores = np.where(np.isnan(x), np.inf, x.astype(np.float64))
    if call.attribute("largest", 1):
        scores = -scores
    best = np.argsort(scores, axis, kind="stable").take(np.arange(count), axis)
    return [np.take_along_axis(x, best, axis), best]


def _softplus(call: Call) -> list[Array]:
    return [np.logaddexp(call.constant(0), 0)]


def _sign(call: Call) -> list[Array]:
    """The sign of NaN is 0, as in torch."""
    return [np.nan_to_num(np.sign(call.constant(0)))]


def _lstm(call: Call) -> list[Array]:
    x, weights, recurrence = (call.constant(index) for index in range(3))
    directions, gates, units = recurrence.shape
    bias = call.constant(3, np.zeros((directions, 2 * gates), x.dtype)).reshape(directions, 2, gates).sum(1)
    hidden, cell = (call.constant(i, np.zeros((directions, x.shape[1], units), x.dtype)).copy() for i in (5, 6))
    sequence = np.zeros((len(x), *hidden.shape), x.dtype)
    for direction in range(directions):
        for time in time_steps(call, direction):
            total = x[time] @ weights[direction].T + hidden[direction] @ recurrence[direction].T + bias[direction]
            input_gate, output_gate, forget_gate = np.split(1 / (1 + np.exp(-total[:, : 3 * units])), 3, axis=1)
            cell[direction] = forget_gate * cell[direction] + input_gate * np.tanh(total[:, 3 * units :])
            sequence[time, direction] = hidden[direction] = output_gate * np.tanh(cell[direction])
    return [sequence, hidden, cell]


def _blending_resize(call: Call) -> list[Array]:
    x = call.constant(0)
    for axis, sources, weights in blends(call):
        x = sum(x.take(pixels, axis) * shares for pixels, shares in zip(sources, weights, strict=True))
    return [x]


def own_operator(call: Call) -> Callable[[Call], list[Array]] | None:
    """The function that runs the call here; None if ONNX's reference evaluator runs it."""
    if is_resize(call) and keeps_size(call):
        return lambda call: [call.constant(0)]
    return _blending_resize if is_blending(call) else _OPERATORS.get(call.op)


_OPERATORS: dict[str, Callable[[Call], list[Array]]] = {
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "BatchNormalization": _batch_normalization,
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalMaxPool": _global_max_pool,
    "OneHot": _one_hot,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "TopK": _top_k,
    "Softplus": _softplus,
    "Sign": _sign,
    "LSTM": _lstm,
}
