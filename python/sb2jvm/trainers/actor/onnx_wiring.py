"""Gives each input and output of an ONNX actor its role, from the user's options and from the graph."""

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
from sb2jvm.graph.importer.foreign_model import declared_type, is_open
from sb2jvm.graph.importer.interpreter import needed_by
from sb2jvm.graph.onnx_file import load_model
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.trainers.actor.onnx_graph import INITIAL_HIDDEN, RECURRENT, inputs_of, next_values, sampling_in

_MOST_LISTED = 40


@dataclass(frozen=True)
class Wiring:
    """What the user says of a file's tensors."""

    state: Mapping[str, str]
    outputs: Sequence[str]
    fixed: Mapping[str, ArrayLike]
    joins_dict: bool
    """Whether one input may take all the fields of a Dict, in their order."""


class Question(NamedTuple):
    """An option that the user must still give, with a placeholder as its value, and what it is to state."""

    option: Option
    reason: str


class ActorFile:
    """An ONNX file with the roles of its tensors. While there are `questions`, `results` holds every candidate."""

    def __init__(self, path: Path, wiring: Wiring) -> None:
        self.path, self.wiring = path, wiring
        self.model, self.side_files = load_model(path)
        graph = self.model.graph
        self.inputs = inputs_of(graph)
        self._outputs = {tensor.name: tensor for tensor in graph.output}
        self._refuse_unknown_names()
        memory = {**self._memory_in_graph(), **wiring.state}
        self.results = list(wiring.outputs) or self._candidates(memory)
        self.state = self._carried(memory)
        needed = needed_by(graph, [*self.results, *self.state.values()])[1]
        unassigned = needed - {*self.state, *wiring.fixed}
        self.observation_inputs = {name: tensor for name, tensor in self.inputs.items() if name in unassigned}
        if not self.observation_inputs:
            raise Refusal(f"The output {self.results[0]!r} of {path} reads no input that could take the observation.")
        self.questions = self._questions()

    def tensor_lines(self) -> list[str]:
        """A line for each input and output, with its type, its shape and any role that is known."""
        lines = []
        for name, tensor in list(self.inputs.items())[:_MOST_LISTED]:
            role = f"  memory, from {self.state[name]:.100}" if name in self.state else ""
            if name not in {*self.observation_inputs, *self.state, *self.wiring.fixed}:
                role = "  not needed"
            lines.append(f"input  {name:.100} {declared_type(tensor)} {_written_shape(tensor)}{role}")
        for name, tensor in list(self._outputs.items())[:_MOST_LISTED]:
            has_shape = tensor.type.tensor_type.HasField("shape")
            shape = _written_shape(tensor) if has_shape else list(self.output_shape(name) or ["?"])
            lines.append(f"output {name:.100} {shape}")
        return lines

    def output_shape(self, name: str) -> Shape | None:
        """A tensor's shape for one row, if the model can compute it."""
        with suppress(Refusal):
            return tuple(self._value_of(name, 0).shape)
        return None

    def fixed_values(self) -> dict[str, Array]:
        return {name: _constant(self.inputs[name], value) for name, value in self.wiring.fixed.items()}

    def refuse_lost_memory(self) -> None:
        """Refuses a recurrent node that never remembers, and one whose memory the graph alone does not decide."""
        graph = self.model.graph
        for node in needed_by(graph, self.results)[0]:
            if node.op_type not in RECURRENT:
                continue
            start = node.input[INITIAL_HIDDEN] if len(node.input) > INITIAL_HIDDEN else ""
            starts_from = needed_by(graph, [start])[1]
            if not starts_from.isdisjoint([*self.wiring.state, *self.wiring.fixed]):
                continue
            steps = len(self._value_of(node.input[0], 0))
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
            elif steps == 1 and (not start or np.array_equal(self._value_of(start, 0), self._value_of(start, 1))):
                raise Refusal(
                    f"The file's {node.op_type} starts afresh at each step, so the actor has lost its memory. That "
                    "happens when a module keeps its state in a buffer. Export it again with the state as inputs and "
                    "outputs, as docs/onnx-actors.md shows."
                )

    def _value_of(self, name: str, filling: int) -> Array:
        """What a tensor holds when every input is filled with one number."""
        feed = {key: np.full(declared_shape(each), filling, declared_type(each)) for key, each in self.inputs.items()}
        return compute_tensor(self.model, feed, name)

    def _refuse_unknown_names(self) -> None:
        wiring, outputs = self.wiring, list(self._outputs)
        _refuse_unknown(Option("state"), wiring.state, "input", list(self.inputs))
        _refuse_unknown(
            Option("fixed"), wiring.fixed, "input", [name for name in self.inputs if name not in wiring.state]
        )
        _refuse_unknown(Option("state"), wiring.state.values(), "output", outputs)
        inner = {name for node in self.model.graph.node for name in node.output}
        _refuse_unknown(
            Option("output_name"), [name for name in wiring.outputs if name not in inner], "output", outputs
        )

    def _memory_in_graph(self) -> dict[str, str]:
        """The inputs that recurrent nodes show to be memory, each with the output that holds its next value."""
        memory = {}
        for name, outputs in next_values(self.model.graph).items():
            size = math.prod(declared_shape(self.inputs[name]))
            fitting = [output for output in outputs if math.prod(self.output_shape(output) or [0]) == size]
            stated = self.wiring.state.get(name)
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
            if fitting and name not in self.wiring.fixed:
                memory[name] = fitting[0]
        return memory

    def _carried(self, memory: Mapping[str, str]) -> dict[str, str]:
        """The memory that the results depend on, now or at a later step. That of a critic is left out."""
        carried: dict[str, str] = {}
        while True:
            needed = needed_by(self.model.graph, [*self.results, *carried.values()])[1]
            wanted = {name: output for name, output in memory.items() if name in needed or name in self.wiring.state}
            if wanted == carried:
                return carried
            carried = wanted

    def _candidates(self, memory: Mapping[str, str]) -> list[str]:
        """The outputs that may be the result. One that is constant, or only hands an input on, is none."""
        others = [name for name in self._outputs if name not in memory.values()] or list(self._outputs)
        computed = []
        for name in others:
            nodes, tensors = needed_by(self.model.graph, [name])
            if not tensors.isdisjoint(self.inputs) and any(node.op_type != "Identity" for node in nodes):
                computed.append(name)
        return computed or others

    def _questions(self) -> list[Question]:
        reasons = []
        is_ambiguous = not self.wiring.outputs and len(self.results) > 1
        if is_ambiguous:
            listed = ", ".join(f"{name:.100}" for name in self.results[:_MOST_LISTED])
            reasons.append(f"which output is the actor's result: {listed}. Repeat it for an action in several parts.")
        reasons += filter(None, map(self._advice_on_sampling, self.results[:_MOST_LISTED]))
        questions = [Question(Option("output_name", "NAME"), Message("\n    ").join(reasons))] if reasons else []
        if is_ambiguous and (pairs := self._pairs_of_one_shape()):
            reason = Message(
                "each input that is memory, with the output that holds its next value. These have the same shape: "
                "{pairs}. Give an input that is constant with {--fixed NAME=VALUE} instead.",
                pairs=", ".join(pairs[:_MOST_LISTED]),
            )
            questions.append(Question(Option("state", "IN=OUT"), reason))
        return questions

    def _advice_on_sampling(self, result: str) -> str:
        sampling = sampling_in(self.model.graph, result)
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

    def _pairs_of_one_shape(self) -> list[str]:
        """Inputs and outputs that could be a memory without a recurrent node, as in an unrolled cell."""
        if len(self.observation_inputs) == 1:
            return []
        shapes = {name: self.output_shape(name) for name in self.results[:_MOST_LISTED]}
        pairs = []
        for name, tensor in self.observation_inputs.items():
            pairs += [f"{name}={output}" for output, shape in shapes.items() if shape == declared_shape(tensor)]
        return pairs


def _written_shape(tensor: ValueInfoProto) -> str:
    sizes = []
    for dimension in tensor.type.tensor_type.shape.dim:
        sizes.append(f"{dimension.dim_param or '?':.40}" if is_open(dimension) else str(dimension.dim_value))
    return f"[{', '.join(sizes)}]"


def _refuse_unknown(option: Option, stated: Iterable[str], role: str, known: Sequence[str]) -> None:
    for name in stated:
        if name not in known:
            problem = f" names the {role} {name!r:.100}, but the file's are: {', '.join(known):.1000}."
            raise Refusal(Message.of(option, problem))


def _constant(declared: ValueInfoProto, value: ArrayLike) -> Array:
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
