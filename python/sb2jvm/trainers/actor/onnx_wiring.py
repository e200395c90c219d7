"""This module decides the role of each input and output of an ONNX actor, from the user's options and the graph."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from onnx import ValueInfoProto

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.graph.importer import compute_tensor, declared_shape
from sb2jvm.graph.importer.foreign_model import declared_type, is_dynamic_dimension
from sb2jvm.graph.importer.interpreter import nodes_and_tensors_needed_by
from sb2jvm.graph.onnx_file import load_with_external_weights
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.trainers.actor import onnx_graph

_MAX_LISTED_TENSORS = 40


@dataclass(frozen=True)
class TensorRoles:
    """This holds the roles that the user gave an ONNX file's tensors: recurrent state, results and constants."""

    state: Mapping[str, str]
    outputs: Sequence[str]
    fixed: Mapping[str, ArrayLike]
    may_concatenate_dict: bool
    """This is true if one ONNX input may take all the fields of a Dict observation, concatenated in order."""


class MissingOption(NamedTuple):
    """This is an option that the user must still give, with a placeholder value and a text on what it must state."""

    option: Option
    reason: str


class OnnxActorFile:
    """This is an ONNX file with its tensors' roles. While options are missing, `results` lists every candidate."""

    def __init__(self, path: Path, wiring: TensorRoles) -> None:
        self.path, self.stated_roles = path, wiring
        self.model, self.side_files = load_with_external_weights(path)
        graph = self.model.graph
        self.inputs = onnx_graph.required_inputs(graph)
        self._outputs = {tensor.name: tensor for tensor in graph.output}
        self._check_stated_tensor_names()
        memory = {**self._detect_recurrent_state(), **wiring.state}
        self.results = list(wiring.outputs) or self._candidate_result_outputs(memory)
        self.state = self._state_needed_by_results(memory)
        needed = nodes_and_tensors_needed_by(graph, [*self.results, *self.state.values()])[1]
        unassigned = needed - {*self.state, *wiring.fixed}
        self.observation_inputs = {name: tensor for name, tensor in self.inputs.items() if name in unassigned}
        if not self.observation_inputs:
            raise Refusal(f"The output {self.results[0]!r} of {path} reads no input that could take the observation.")
        self.missing_options = self._find_missing_options()

    def describe_tensors(self) -> list[str]:
        """Returns a line of text for each ONNX input and output, with its type, its shape and any known role."""
        lines = []
        for name, tensor in list(self.inputs.items())[:_MAX_LISTED_TENSORS]:
            role = f"  memory, from {self.state[name]:.100}" if name in self.state else ""
            if name not in {*self.observation_inputs, *self.state, *self.stated_roles.fixed}:
                role = "  not needed"
            lines.append(f"input  {name:.100} {declared_type(tensor)} {_format_declared_shape(tensor)}{role}")
        for name, tensor in list(self._outputs.items())[:_MAX_LISTED_TENSORS]:
            if tensor.type.tensor_type.HasField("shape"):
                shape = _format_declared_shape(tensor)
            else:
                shape = str(list(self.output_shape(name) or ["?"]))
            lines.append(f"output {name:.100} {shape}")
        return lines

    def output_shape(self, name: str) -> Shape | None:
        """Returns a tensor's shape for one observation, or None if the model cannot compute the tensor."""
        with suppress(Refusal):
            return tuple(self._compute_with_filled_inputs(name, 0).shape)
        return None

    def fixed_input_values(self) -> dict[str, Array]:
        return {name: _fixed_input_array(self.inputs[name], value) for name, value in self.stated_roles.fixed.items()}

    def refuse_lost_recurrent_state(self) -> None:
        """Refuses a recurrent node whose state is lost between calls, or whose state the graph leaves unclear."""
        graph = self.model.graph
        for node in nodes_and_tensors_needed_by(graph, self.results)[0]:
            if node.op_type not in onnx_graph.RECURRENT_OPERATORS:
                continue
            initial_states = node.input[onnx_graph.INITIAL_HIDDEN_INPUT_INDEX :]
            start = initial_states[0] if initial_states else ""
            starts_from = nodes_and_tensors_needed_by(graph, [start])[1]
            if not starts_from.isdisjoint([*self.stated_roles.state, *self.stated_roles.fixed]):
                continue
            steps = len(self._compute_with_filled_inputs(node.input[0], 0))
            if not starts_from.isdisjoint(self.state):
                if steps > 1:
                    raise Refusal(
                        Message(
                            "The file's {op_type} reads {steps} steps at once, so its memory may or may not pass to "
                            "the next call. If it does, name it with {--state IN=OUT}. If each call starts from zeros, "
                            "give those with {--fixed NAME=VALUE}.",
                            op_type=node.op_type,
                            steps=steps,
                        )
                    )
            elif steps == 1 and (not start or self._tensor_ignores_inputs(start)):
                raise Refusal(
                    f"The file's {node.op_type} starts afresh at each step, so the actor has lost its memory. That "
                    "happens when a module keeps its state in a buffer. Export it again with the state as inputs and "
                    "outputs, as docs/onnx-actors.md shows."
                )

    def _tensor_ignores_inputs(self, name: str) -> bool:
        return np.array_equal(self._compute_with_filled_inputs(name, 0), self._compute_with_filled_inputs(name, 1))

    def _compute_with_filled_inputs(self, name: str, filling: int) -> Array:
        """Computes a tensor's value when every input of the graph is filled with the number `filling`."""
        feed = {key: np.full(declared_shape(each), filling, declared_type(each)) for key, each in self.inputs.items()}
        return compute_tensor(self.model, feed, name)

    def _check_stated_tensor_names(self) -> None:
        wiring, outputs = self.stated_roles, list(self._outputs)
        _refuse_unknown_tensors(Option("state"), wiring.state, "input", list(self.inputs))
        stateless_inputs = [name for name in self.inputs if name not in wiring.state]
        _refuse_unknown_tensors(Option("fixed"), wiring.fixed, "input", stateless_inputs)
        _refuse_unknown_tensors(Option("state"), wiring.state.values(), "output", outputs)
        inner = {name for node in self.model.graph.node for name in node.output}
        not_inner = [name for name in wiring.outputs if name not in inner]
        _refuse_unknown_tensors(Option("output_name"), not_inner, "output", outputs)

    def _detect_recurrent_state(self) -> dict[str, str]:
        """Maps each input that the graph shows to be recurrent state to the output that holds its next value."""
        memory = {}
        for name, outputs in onnx_graph.next_state_outputs_by_input(self.model.graph).items():
            size = math.prod(declared_shape(self.inputs[name]))
            fitting = [output for output in outputs if math.prod(self.output_shape(output) or [0]) == size]
            stated = self.stated_roles.state.get(name)
            if fitting and stated and stated not in fitting:
                raise Refusal(
                    Message(
                        "{--state} feeds the input {name!r} from {stated!r}, but the file's recurrent node gives that "
                        "input's next value as {fitting!r}. Leave {--state} out for it, and the graph decides.",
                        name=name,
                        stated=stated,
                        fitting=fitting[0],
                    )
                )
            if fitting and name not in self.stated_roles.fixed:
                memory[name] = fitting[0]
        return memory

    def _state_needed_by_results(self, memory: Mapping[str, str]) -> dict[str, str]:
        """Maps each state input that affects the action, now or later, to its output. A critic's state is left out."""
        carried: dict[str, str] = {}
        while True:
            needed = nodes_and_tensors_needed_by(self.model.graph, [*self.results, *carried.values()])[1]
            wanted = {
                name: output for name, output in memory.items() if name in needed or name in self.stated_roles.state
            }
            if wanted == carried:
                return carried
            carried = wanted

    def _candidate_result_outputs(self, memory: Mapping[str, str]) -> list[str]:
        """Returns the outputs that may be the actor's result, preferring those computed from an input."""
        others = [name for name in self._outputs if name not in memory.values()] or list(self._outputs)
        computed = []
        for name in others:
            nodes, tensors = nodes_and_tensors_needed_by(self.model.graph, [name])
            if not tensors.isdisjoint(self.inputs) and any(node.op_type != "Identity" for node in nodes):
                computed.append(name)
        return computed or others

    def _find_missing_options(self) -> list[MissingOption]:
        reasons = []
        is_ambiguous = not self.stated_roles.outputs and len(self.results) > 1
        if is_ambiguous:
            listed = ", ".join(f"{name:.100}" for name in self.results[:_MAX_LISTED_TENSORS])
            reasons.append(f"which output is the actor's result: {listed}. Repeat it for an action in several parts.")
        reasons += filter(None, map(self._advice_on_random_output, self.results[:_MAX_LISTED_TENSORS]))
        questions = []
        if reasons:
            questions.append(MissingOption(Option("output_name", "NAME"), Message("\n    ").join(reasons)))
        pairs = self._input_output_pairs_of_equal_shape() if is_ambiguous else []
        if pairs:
            reason = Message(
                "each input that is memory, with the output that holds its next value. These have the same shape: "
                "{pairs}. Give an input that is constant with {--fixed NAME=VALUE} instead.",
                pairs=", ".join(pairs[:_MAX_LISTED_TENSORS]),
            )
            questions.append(MissingOption(Option("state", "IN=OUT"), reason))
        return questions

    def _advice_on_random_output(self, result: str) -> str:
        sampling = onnx_graph.find_random_sampling(self.model.graph, result)
        if sampling is None:
            return ""
        cause = f"The tensor {result!r:.100} is random, since the file uses {sampling.operator}."
        if not sampling.sources:
            return f"{cause} Export the actor again so that it gives the mean or the logits."
        advice = f"{cause} Take the inner tensor that it is drawn from: {', '.join(map(repr, sampling.sources)):.400}."
        if sampling.later_operators:
            later = ", ".join(sampling.later_operators)
            advice += Message(
                " The file then applies {later}, and the word for {--returns} must stand for that.", later=later
            )
        return advice

    def _input_output_pairs_of_equal_shape(self) -> list[str]:
        """Returns `input=output` pairs of equal shape, which may be the state of a recurrent cell that was unrolled."""
        if len(self.observation_inputs) == 1:
            return []
        shapes = {name: self.output_shape(name) for name in self.results[:_MAX_LISTED_TENSORS]}
        pairs = []
        for name, tensor in self.observation_inputs.items():
            pairs += [f"{name}={output}" for output, shape in shapes.items() if shape == declared_shape(tensor)]
        return pairs


def _format_declared_shape(tensor: ValueInfoProto) -> str:
    sizes = []
    for dimension in tensor.type.tensor_type.shape.dim:
        sizes.append(
            f"{dimension.dim_param or '?':.40}" if is_dynamic_dimension(dimension) else str(dimension.dim_value)
        )
    return f"[{', '.join(sizes)}]"


def _refuse_unknown_tensors(option: Option, stated: Iterable[str], role: str, known: Sequence[str]) -> None:
    for name in stated:
        if name not in known:
            problem = f" names the {role} {name!r:.100}, but the file's are: {', '.join(known):.1000}."
            raise Refusal(Message.from_parts(option, problem))


def _fixed_input_array(declared: ValueInfoProto, value: ArrayLike) -> Array:
    shape = declared_shape(declared)
    try:
        values = np.asarray(value, np.float64)
        values = np.full(shape, values.item()) if values.size == 1 else values.reshape(shape)
    except (TypeError, ValueError) as error:
        raise Refusal(
            Message(
                "{--fixed} gives {value!r:.100} for {name!r}, which takes one number, or {size}.",
                value=value,
                name=declared.name,
                size=math.prod(shape),
            )
        ) from error
    return values.astype(declared_type(declared))
