"""Follows Unity's action outputs back to the mean, the deviation and the logits that they come from."""

from collections.abc import Collection
from typing import NamedTuple

from onnx import GraphProto, NodeProto, helper, numpy_helper

from sb2jvm.errors import Refusal
from sb2jvm.trainers.mlagents.actions import CLIPPED, PLAIN, SQUASHED, SQUASHED_SAMPLES, Ending

MASK = "action_masks"

# Each keeps the order of its first input's entries, or picks one by it.
_AFTER_MASKING = ("Multinomial", "ArgMax", "Cast", "Log", "LogSoftmax", "Softmax", "Div", "Add", "Sub")


class Wiring:
    """Tells which node makes a tensor."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._makers = {name: node for node in graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._constants.update(
            {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        )

    def output(self, name: str) -> str | None:
        """The name, if the model has such an output."""
        return name if any(each.name == name for each in self._graph.output) else None

    def before(self, name: str, ops: Collection[str] = ()) -> str:
        """Goes back through first inputs, past these operators and all that only pass a tensor on."""
        for _ in self._graph.node:  # A damaged graph may have a cycle.
            node = self._makers.get(name, NodeProto())
            if node.op_type not in ("Identity", "Unsqueeze", *ops) and (node.op_type, len(node.input)) != ("Concat", 1):
                break
            name = node.input[0]
        return name

    def maker(self, name: str, op: str) -> NodeProto | None:
        node = self._makers.get(self.before(name))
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
    ending: Ending


def find_gaussian(wiring: Wiring) -> GaussianTensors | None:
    sampled, deterministic = _sampled_outputs(wiring)[0], wiring.output("deterministic_continuous_actions")
    if not sampled:
        if deterministic:
            raise _unknown("continuous_actions")
        return None
    sample, ending = _without_ending(wiring, sampled)
    total = wiring.maker(sample, "Add")
    noise = wiring.maker(total.input[1], "Mul") if total else None
    if not total or not noise or not wiring.maker(noise.input[0], "RandomNormalLike"):
        raise _unknown(sampled)
    if deterministic:
        mean, own = _without_ending(wiring, deterministic)
        if mean != wiring.before(total.input[0]) or (own, ending) not in ((ending, ending), (PLAIN, SQUASHED)):
            raise _unknown(deterministic)
        ending = ending if own is ending else SQUASHED_SAMPLES
    return GaussianTensors(total.input[0], noise.input[1], ending)


def find_logits(wiring: Wiring) -> list[str]:
    """A tensor for each discrete branch. Where `version_number` is 2, nothing else gives the branches' sizes."""
    output = wiring.output("deterministic_discrete_actions") or _sampled_outputs(wiring)[1]
    if not output:
        return []
    products = [_masking(wiring, branch) for branch in _branches(wiring, output)]
    if not all(products):
        raise _unknown(output)
    # Before 0.22 it was the probabilities that were masked.
    return [wiring.before(product.input[0], ["Softmax"]) for product in products if product]


def _sampled_outputs(wiring: Wiring) -> tuple[str | None, str | None]:
    """The continuous one and the discrete one. Before 0.23 there was only `action`, of either kind."""
    outputs = wiring.output("continuous_actions"), wiring.output("discrete_actions")
    if any(outputs) or not wiring.output("action"):
        return outputs
    return (None, "action") if _masking(wiring, _branches(wiring, "action")[0]) else ("action", None)


def _without_ending(wiring: Wiring, name: str) -> tuple[str, Ending]:
    if squash := wiring.maker(name, "Tanh"):
        return wiring.before(squash.input[0]), SQUASHED
    scale = wiring.maker(name, "Div")
    clip = wiring.maker(scale.input[0], "Clip") if scale else None
    if scale and clip and wiring.numbers(scale) == [3] and wiring.numbers(clip) == [-3, 3]:
        return wiring.before(clip.input[0]), CLIPPED
    return wiring.before(name), PLAIN


def _branches(wiring: Wiring, output: str) -> list[str]:
    joined = wiring.maker(wiring.before(output, ["Cast"]), "Concat")
    return list(joined.input) if joined else [output]


def _masking(wiring: Wiring, branch: str) -> NodeProto | None:
    """The product of a branch's logits and its part of the mask."""
    product = wiring.maker(wiring.before(branch, _AFTER_MASKING), "Mul")
    return product if product and wiring.before(product.input[1], ["Slice"]) == MASK else None


def _unknown(output: str) -> Refusal:
    return Refusal(
        f"The model does not compute {output} as ML-Agents' own do. "
        "Export the file as the trainer saved it, or its .pt checkpoint. If it is another trainer's actor under "
        "Unity's names, name its result with --output-name NAME."
    )
