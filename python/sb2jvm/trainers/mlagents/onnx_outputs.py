"""Follows Unity's action outputs back to the mean, the deviation and the logits that they come from."""

from collections.abc import Collection
from typing import NamedTuple

from onnx import GraphProto, NodeProto, helper, numpy_helper

from sb2jvm.errors import Message, Refusal
from sb2jvm.trainers.mlagents.actions import CLIPPED, PLAIN, SQUASHED, SQUASHED_SAMPLES, Squashing

MASK = "action_masks"

# These operators follow the masking. Each keeps the ranking of its first input's entries, or picks by it.
_AFTER_MASKING = ("Multinomial", "ArgMax", "Cast", "Log", "LogSoftmax", "Softmax", "Div", "Add", "Sub")


class GraphIndex:
    """Looks up the node that makes each tensor of a graph."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._producers = {name: node for node in graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._constants.update(
            {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        )

    def output(self, name: str) -> str | None:
        """The given name if the model has such an output, and else None."""
        return name if any(each.name == name for each in self._graph.output) else None

    def before(self, name: str, ops: Collection[str] = ()) -> str:
        """The tensor that `name` comes from, following first inputs back through `ops` and any identity."""
        for _ in self._graph.node:  # A damaged graph may have a cycle.
            node = self._producers.get(name, NodeProto())
            if node.op_type not in ("Identity", "Unsqueeze", *ops) and (node.op_type, len(node.input)) != ("Concat", 1):
                break
            name = node.input[0]
        return name

    def producer(self, name: str, op: str) -> NodeProto | None:
        node = self._producers.get(self.before(name))
        return node if node is not None and node.op_type == op else None

    def numbers(self, node: NodeProto) -> list[float]:
        """A node's attributes and constant inputs, sorted."""
        constants = (self._constants.get(self.before(name)) for name in node.input)
        values = [numpy_helper.to_array(each).item() for each in constants if each is not None]
        return sorted([*values, *map(helper.get_attribute_value, node.attribute)])

    def is_transposed(self, name: str) -> bool:
        return any(node.op_type == "Transpose" and node.input[0] == name for node in self._graph.node)


class GaussianTensors(NamedTuple):
    """The names of the tensors that hold the mean and the deviation, and what the model does to a sample."""

    mean: str
    deviation: str
    squashing: Squashing


def find_gaussian(graph: GraphIndex) -> GaussianTensors | None:
    sampled, deterministic = _sampled_outputs(graph)[0], graph.output("deterministic_continuous_actions")
    if not sampled:
        if deterministic:
            raise _unknown("continuous_actions")
        return None
    sample, squashing = _without_squashing(graph, sampled)
    total = graph.producer(sample, "Add")
    noise = graph.producer(total.input[1], "Mul") if total else None
    if not total or not noise or not graph.producer(noise.input[0], "RandomNormalLike"):
        raise _unknown(sampled)
    if deterministic:
        mean, own = _without_squashing(graph, deterministic)
        if mean != graph.before(total.input[0]) or (own, squashing) not in ((squashing, squashing), (PLAIN, SQUASHED)):
            raise _unknown(deterministic)
        squashing = squashing if own is squashing else SQUASHED_SAMPLES
    return GaussianTensors(total.input[0], noise.input[1], squashing)


def find_logits(graph: GraphIndex) -> list[str]:
    """The tensor of logits for each discrete branch. In a model of `version_number` 2, only these show the sizes."""
    output = graph.output("deterministic_discrete_actions") or _sampled_outputs(graph)[1]
    if not output:
        return []
    products = [_masking(graph, branch) for branch in _branches(graph, output)]
    if not all(products):
        raise _unknown(output)
    # Before 0.22 it was the probabilities that were masked.
    return [graph.before(product.input[0], ["Softmax"]) for product in products if product]


def _sampled_outputs(graph: GraphIndex) -> tuple[str | None, str | None]:
    """The names of the continuous and the discrete output. Before 0.23 there was only `action`, of either kind."""
    outputs = graph.output("continuous_actions"), graph.output("discrete_actions")
    if any(outputs) or not graph.output("action"):
        return outputs
    return (None, "action") if _masking(graph, _branches(graph, "action")[0]) else ("action", None)


def _without_squashing(graph: GraphIndex, name: str) -> tuple[str, Squashing]:
    if squash := graph.producer(name, "Tanh"):
        return graph.before(squash.input[0]), SQUASHED
    scale = graph.producer(name, "Div")
    clip = graph.producer(scale.input[0], "Clip") if scale else None
    if scale and clip and graph.numbers(scale) == [3] and graph.numbers(clip) == [-3, 3]:
        return graph.before(clip.input[0]), CLIPPED
    return graph.before(name), PLAIN


def _branches(graph: GraphIndex, output: str) -> list[str]:
    joined = graph.producer(graph.before(output, ["Cast"]), "Concat")
    return list(joined.input) if joined else [output]


def _masking(graph: GraphIndex, branch: str) -> NodeProto | None:
    """The product of a branch's logits and its part of the mask."""
    product = graph.producer(graph.before(branch, _AFTER_MASKING), "Mul")
    return product if product and graph.before(product.input[1], ["Slice"]) == MASK else None


def _unknown(output: str) -> Refusal:
    return Refusal(
        Message(
            "The model does not compute {output} as ML-Agents' own do. Export the file as the trainer saved it, or its "
            ".pt checkpoint. If it is another trainer's actor under Unity's names, name its result with "
            "{--output-name NAME}.",
            output=output,
        )
    )
