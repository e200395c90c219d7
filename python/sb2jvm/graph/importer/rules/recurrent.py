"""Converts LSTM, GRU and RNN nodes by unrolling them over their sequence, which in a policy is usually one step."""

import numpy as np

from sb2jvm.graph.importer.calls import NodeCall, Operand
from sb2jvm.graph.importer.reference import time_step_order
from sb2jvm.graph.importer.translator import RuleResult, Translator, rule_for
from sb2jvm.policy.arrays import Array

_DEFAULT_ACTIVATIONS_BY_OP = {"LSTM": [b"sigmoid", b"tanh", b"tanh"], "GRU": [b"sigmoid", b"tanh"], "RNN": [b"tanh"]}


class _RecurrentCell:
    """Computes time steps for one direction of a recurrent node. Its state is the hidden vector and an LSTM's cell."""

    def __init__(self, translator: Translator, call: NodeCall, direction: int) -> None:
        self._op, self._call = translator.apply_operator, call
        self._input, self._hidden = call.constant_input(1)[direction].T, call.constant_input(2)[direction].T
        self._units, gates = self._hidden.shape
        biases = call.constant_input(3, np.zeros((direction + 1, 2 * gates), self._input.dtype))
        self._input_bias, self._hidden_bias = np.split(biases[direction], 2)

    def step(self, x: Operand, state: list[Operand]) -> list[Operand]:
        if self._call.op == "RNN":
            return [self._op("Tanh", self._gate_preactivations(x, *state))]
        return self._lstm_step(x, *state) if self._call.op == "LSTM" else self._gru_step(x, *state)

    def _gate_preactivations(self, x: Operand, hidden: Operand) -> Operand:
        joined, weight = self._op("Concat", x, hidden, axis=1), np.vstack([self._input, self._hidden])
        return self._op("Gemm", joined, weight, self._input_bias + self._hidden_bias)

    def _lstm_step(self, x: Operand, hidden: Operand, cell: Operand) -> list[Operand]:
        op, total = self._op, self._gate_preactivations(x, hidden)
        input_gate, output_gate, forget_gate = (op("Sigmoid", self._slice_gate(total, index)) for index in range(3))
        cell = op("Add", op("Mul", forget_gate, cell), op("Mul", input_gate, op("Tanh", self._slice_gate(total, 3))))
        return [op("Mul", output_gate, op("Tanh", cell)), cell]

    def _gru_step(self, x: Operand, hidden: Operand) -> list[Operand]:
        op, split = self._op, 2 * self._units
        from_input = op("Gemm", x, self._input, self._input_bias)
        from_hidden = op("Gemm", hidden, self._hidden[:, :split], self._hidden_bias[:split])
        update, reset = (
            op("Sigmoid", op("Add", self._slice_gate(from_input, index), self._slice_gate(from_hidden, index)))
            for index in (0, 1)
        )
        weights = self._hidden[:, split:], self._hidden_bias[split:]
        if self._call.attribute("linear_before_reset"):
            recalled = op("Mul", reset, op("Gemm", hidden, *weights))
        else:
            recalled = op("Gemm", op("Mul", reset, hidden), *weights)
        candidate = op("Tanh", op("Add", self._slice_gate(from_input, 2), recalled))
        return [op("Add", candidate, op("Mul", update, op("Sub", hidden, candidate)))]

    def _slice_gate(self, total: Operand, index: int) -> Operand:
        return self._op("Slice", total, [index * self._units], [(index + 1) * self._units], [1])


@rule_for("LSTM", "GRU", "RNN")
def _import_recurrent_layer(translator: Translator, call: NodeCall, results: list[Array]) -> list[RuleResult]:
    _refuse_unsupported_rnn_options(call)
    directions, rows, units = results[0].shape[1:]
    zeros = np.zeros((directions, rows, units), results[0].dtype)
    initial = [call.optional_input(5), call.optional_input(6)] if call.op == "LSTM" else [call.optional_input(5)]
    outputs, finals = {}, []
    for direction in range(directions):
        cell = _RecurrentCell(translator, call, direction)
        state = [
            translator.apply_operator("Gather", zeros if each is None else each, np.asarray(direction))
            for each in initial
        ]
        for time in time_step_order(call, direction):
            state = cell.step(translator.apply_operator("Gather", call.first_operand, np.asarray(time)), state)
            outputs[time, direction] = state[0]
        finals.append(state)
    columns = [[outputs[key] for key in sorted(outputs)], *zip(*finals, strict=True)]
    return [translator.apply_operator("Concat", *column, axis=0) for column in columns]


def _refuse_unsupported_rnn_options(call: NodeCall) -> None:
    usual = _DEFAULT_ACTIVATIONS_BY_OP[call.op]
    activations = [name.lower() for name in call.attribute("activations", usual)]
    variants = {
        "other activations than sigmoid and tanh": activations not in (usual, usual * 2),
        "sequences of different lengths": np.any(
            call.constant_input(4, call.first_operand.shape[0]) != call.first_operand.shape[0]
        ),
        "peepholes": np.any(call.constant_input(7, 0)),
        **{f"the attribute {name}": call.attribute(name) for name in ("clip", "input_forget", "layout")},
    }
    for detail, used in variants.items():
        if used:
            raise call.unsupported_error(detail)
