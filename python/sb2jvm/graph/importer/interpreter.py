"""Walks the nodes that an ONNX graph's outputs need. It resolves branches, unrolls loops and inlines functions."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, numpy_helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import sequences
from sb2jvm.graph.importer.calls import DynamicTensor, NodeCall, Operand
from sb2jvm.graph.importer.functions import find_standard_function_body, instantiate_function
from sb2jvm.graph.importer.translator import Translator, has_rule

_OLDEST_OPSET = 7
"""From this opset on, operators broadcast as NumPy does."""


def run_model(
    translator: Translator, model: ModelProto, inputs: Mapping[str, Operand], outputs: Sequence[str]
) -> list[Operand]:
    opset = _default_domain_opset(model, 0)
    if opset < _OLDEST_OPSET:
        raise Refusal(f"The network has opset {opset}, and sb2jvm reads {_OLDEST_OPSET} and later.")
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    return _GraphInterpreter(translator, opset, functions).run_graph(model.graph, inputs, outputs)


def _default_domain_opset(owner: ModelProto | FunctionProto, default: int) -> int:
    return next((each.version for each in owner.opset_import if each.domain in ("", "ai.onnx")), default)


class TensorScope(ChainMap[str, Operand]):
    """Looks up a tensor by name in a subgraph, and then in the graphs that enclose the subgraph."""

    def __missing__(self, name: str) -> Operand:
        raise Refusal(f"The network needs the tensor {name!r}, and sb2jvm has no value for it.")


@dataclass
class _GraphInterpreter:
    """Passes each node of an ONNX graph to the translator. `functions` holds the functions that the model defines."""

    translator: Translator
    opset: int
    functions: Mapping[tuple[str, str, str], FunctionProto]

    def run_graph(
        self,
        graph: GraphProto,
        inputs: Mapping[str, Operand],
        outputs: Sequence[str],
        around: TensorScope | None = None,
    ) -> list[Operand]:
        self.translator.count_against_limits(0)
        scope = (TensorScope() if around is None else around).new_child(dict(inputs))
        nodes, needed = nodes_and_tensors_needed_by(graph, outputs)
        for tensor in graph.initializer:
            if tensor.name in needed and tensor.name not in inputs:
                scope[tensor.name] = numpy_helper.to_array(tensor)
        tested_for_nan = {name for node in nodes if node.op_type == "IsNaN" for name in node.input}
        for node in nodes:
            for name in tested_for_nan.intersection(node.input):
                if isinstance(value := scope[name], DynamicTensor):
                    scope[name] = replace(value, may_be_nan=True)
            call = NodeCall(node, self.opset, [scope[name] if name else None for name in node.input])
            scope.update(zip(node.output, self._run_node(call, scope), strict=False))
        return [scope[name] for name in outputs]

    def _run_node(self, call: NodeCall, scope: TensorScope) -> list[Operand]:
        if function := self.functions.get((call.node.domain, call.op, call.node.overload)):
            return self._inline_function(function, call)
        control_flow = {"If": self._run_if_node, "Loop": self._unroll_loop, "Scan": self._unroll_scan}
        if call.op in control_flow:
            return control_flow[call.op](call, scope)
        if on_sequence := sequences.SEQUENCE_OP_HANDLERS.get(call.op):
            return [on_sequence(self.translator, call)]
        if any(isinstance(operand, tuple) for operand in call.inputs):
            raise call.unsupported_error("a sequence")
        if call.has_dynamic_input and not has_rule(call.op) and (function := find_standard_function_body(call)):
            return self._inline_function(function, call)
        return self.translator.convert_original_node(call)

    def _inline_function(self, function: FunctionProto, call: NodeCall) -> list[Operand]:
        opset = _default_domain_opset(function, self.opset)
        given = zip(function.input, call.inputs, strict=False)
        inputs = {name: operand for name, operand in given if operand is not None}
        wanted = {inner: outer for inner, outer in zip(function.output, call.node.output, strict=False) if outer}
        results = replace(self, opset=opset).run_graph(instantiate_function(function, call), inputs, list(wanted))
        by_name = dict(zip(wanted.values(), results, strict=True))
        return [by_name.get(name, np.zeros(0)) for name in call.node.output]

    def _run_subgraph(self, graph: GraphProto, inputs: Sequence[Operand], scope: TensorScope) -> list[Operand]:
        named = dict(zip((each.name for each in graph.input), inputs, strict=True))
        return self.run_graph(graph, named, [each.name for each in graph.output], scope)

    def _run_if_node(self, call: NodeCall, scope: TensorScope) -> list[Operand]:
        return self._run_subgraph(
            call.attribute("then_branch" if _evaluate_constant_condition(call, call.first_operand) else "else_branch"),
            [],
            scope,
        )

    def _unroll_loop(self, call: NodeCall, scope: TensorScope) -> list[Operand]:
        most_turns, condition = np.asarray(call.constant_input(0, np.inf)).item(), call.optional_input(1)
        carried = [operand for operand in call.inputs[2:] if operand is not None]
        turns: list[list[Operand]] = []
        while len(turns) < most_turns and (condition is None or _evaluate_constant_condition(call, condition)):
            inputs = [np.asarray(len(turns), np.int64), np.asarray(True), *carried]
            again, *results = self._run_subgraph(call.attribute("body"), inputs, scope)
            condition = None if condition is None else again
            carried = results[: len(carried)]
            turns.append(results[len(carried) :])
        return [*carried, *self._stack_iteration_results(turns)]

    def _unroll_scan(self, call: NodeCall, scope: TensorScope) -> list[Operand]:
        if self.opset < 9:
            raise call.unsupported_error(f"the batches of opset {self.opset}")
        if any(each.name.startswith("scan_") and any(each.ints) for each in call.node.attribute):
            raise call.unsupported_error("other axes or directions than the default")
        count = len(call.operands) - call.attribute("num_scan_inputs")
        carried, scanned = call.operands[:count], call.operands[count:]
        turns: list[list[Operand]] = []
        for turn in range(scanned[0].shape[0]):
            items = [self.translator.apply_operator("Gather", tensor, np.asarray(turn, np.int64)) for tensor in scanned]
            results = self._run_subgraph(call.attribute("body"), [*carried, *items], scope)
            carried = results[:count]
            turns.append(results[count:])
        return [*carried, *self._stack_iteration_results(turns)]

    def _stack_iteration_results(self, turns: list[list[Operand]]) -> list[Operand]:
        """Stacks each result of a loop's body over all iterations, along a new first axis."""
        op = self.translator.apply_operator
        columns = zip(*turns, strict=True)
        return [op("Concat", *(op("Unsqueeze", result, [0]) for result in column), axis=0) for column in columns]


def nodes_and_tensors_needed_by(graph: GraphProto, outputs: Sequence[str]) -> tuple[list[NodeProto], set[str]]:
    """Returns the nodes, and the names of the tensors, that these outputs depend on."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            needed.update(_tensor_names_read_by(node))
            nodes.append(node)
    return nodes[::-1], needed


def _tensor_names_read_by(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _tensor_names_read_by(inner)


def _evaluate_constant_condition(call: NodeCall, condition: Operand) -> bool:
    if isinstance(condition, DynamicTensor):
        raise call.unsupported_error("a condition that depends on the observation")
    return bool(condition.item())
