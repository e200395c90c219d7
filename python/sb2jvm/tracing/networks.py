"""Brings a traced network into the description."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from sb2jvm.errors import Refusal
from sb2jvm.importer import declared_shape, import_network
from sb2jvm.importer.interpreter import needed_by
from sb2jvm.policy.imported import Imported
from sb2jvm.policy.layers import Branches, Chain, Select
from sb2jvm.tracing.frozen import to_onnx
from sb2jvm.tracing.recording import Recording

CAUSES = (
    "A trace holds only what the framework's tensors compute. Look for an `if`, a loop or NumPy code that depends on "
    "the observation, for noise or dropout that stays on, and for methods that change the observation or the action "
    "outside the network."
)


@dataclass(eq=False)
class Traced:
    """`layer` takes the entries `used` of the observation, and then the `previous` action or reward that it reads."""

    layer: Imported
    used: list[int] | None
    previous: list[str]

    def chain(self, sources: Mapping[str, Chain] | None = None) -> Chain:
        """`sources` give the previous `action` and `reward`."""
        observation = [] if self.used is None else [Select(self.used)]
        extras = [(sources or {})[name] for name in self.previous]
        return [Branches([observation, *extras]), self.layer] if extras else [*observation, self.layer]

    @property
    def parts(self) -> list[Chain]:
        """A chain for each output, that picks it from the layer's result."""
        return [[Select(span)] for span in spans(self.layer.sizes)] if len(self.layer.sizes) > 1 else [[]]


def spans(sizes: Iterable[int]) -> list[range]:
    """Where blocks of these sizes lie, side by side."""
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def import_traced(recording: Recording) -> Traced:
    names = recording.report["network"]
    inputs = [*names["values"]]
    results = names["outputs"] + [following for _, following, _ in names["state"]]
    frozen = names["framework"] == "tensorflow"
    model = to_onnx(recording.graph, inputs, results) if frozen else ModelProto.FromString(recording.graph)

    # Trainers offer inputs that a network may ignore, and the caller should not have to supply those.
    present = needed_by(model.graph, results)[1]
    places = zip(names["observation"], spans(len(names["values"][name]) for name in names["observation"]), strict=True)
    observation = {name: span for name, span in places if name in present}
    previous = {role: name for role, name in names["previous"].items() if name in present}
    state = dict(_from_zero(model, *memory) for memory in names["state"] if memory[0] in present)
    read = [*observation, *previous.values()]
    if not read:
        raise Refusal(f"The traced network ignores the observation. {CAUSES}")
    sample = np.concatenate([names["values"][name] for name in read])
    layer = import_network(model, read, names["outputs"], state, probes=sample)
    whole = len(observation) == len(names["observation"])
    return Traced(layer, None if whole else [*itertools.chain(*observation.values())], [*previous])


def _from_zero(model: ModelProto, name: str, following: str, initial: Any) -> tuple[str, str]:
    """An export's state starts at zero, so a memory that does not is kept as its distance from the start."""
    if not np.any(initial):
        return name, following
    graph = model.graph
    declared = next(tensor for tensor in graph.input if tensor.name == name)
    distance, start, next_distance = (f"{name}/{role}" for role in ("distance", "start", "next_distance"))
    values = np.reshape(initial, declared_shape(declared)).astype(np.float32)
    declared.name = distance
    graph.initializer.append(numpy_helper.from_array(values, start))
    graph.node.insert(0, helper.make_node("Add", [distance, start], [name]))
    graph.node.append(helper.make_node("Sub", [following, start], [next_distance]))
    return distance, next_distance
