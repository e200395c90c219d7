"""Follows Unity's action outputs back to the mean, the deviation and the logits that they come from."""

from collections.abc import Collection
from typing import NamedTuple

from onnx import GraphProto, NodeProto, helper, numpy_helper

from sb2jvm.errors import Message, Refusal
from sb2jvm.trainers.mlagents.actions import (
    CLIPPED_ACTIONS,
    TANH_ACTIONS,
    TANH_ONLY_WHEN_SAMPLING,
    UNBOUNDED_ACTIONS,
    ActionSquashing,
)

MASK_INPUT_NAME = "action_masks"

# These operators may follow the action masking. Each keeps the ranking of its first input, or picks an action by it.
_OPS_AFTER_MASKING = ("Multinomial", "ArgMax", "Cast", "Log", "LogSoftmax", "Softmax", "Div", "Add", "Sub")


class GraphIndex:
    """Looks up the node that makes each tensor of a graph."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._producers = {name: node for node in graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._constants.update(
            {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        )

    def output_name_if_present(self, name: str) -> str | None:
        """Returns the given name if the ONNX model has an output of that name, and otherwise None."""
        return name if any(each.name == name for each in self._graph.output) else None

    def source_tensor_through_ops(self, name: str, ops: Collection[str] = ()) -> str:
        """Returns the tensor that `name` comes from, following first inputs back through `ops` and identities."""
        for _ in self._graph.node:  # The loop is bounded, since a damaged graph may have a cycle.
            node = self._producers.get(name, NodeProto())
            if node.op_type not in ("Identity", "Unsqueeze", *ops) and (node.op_type, len(node.input)) != ("Concat", 1):
                break
            name = node.input[0]
        return name

    def producer_with_op(self, name: str, op: str) -> NodeProto | None:
        node = self._producers.get(self.source_tensor_through_ops(name))
        return node if node is not None and node.op_type == op else None

    def attribute_and_constant_values(self, node: NodeProto) -> list[float]:
        """Returns the values of an ONNX node's attributes and constant inputs, sorted."""
        constants = (self._constants.get(self.source_tensor_through_ops(name)) for name in node.input)
        values = [numpy_helper.to_array(each).item() for each in constants if each is not None]
        return sorted([*values, *map(helper.get_attribute_value, node.attribute)])

    def feeds_transpose_node(self, name: str) -> bool:
        return any(node.op_type == "Transpose" and node.input[0] == name for node in self._graph.node)


class GaussianTensors(NamedTuple):
    """Names the tensors with the Gaussian's mean and standard deviation, and says how samples are squashed."""

    mean: str
    deviation: str
    squashing: ActionSquashing


def find_gaussian(graph: GraphIndex) -> GaussianTensors | None:
    sampled, deterministic = (
        _action_output_names(graph)[0],
        graph.output_name_if_present("deterministic_continuous_actions"),
    )
    if not sampled:
        if deterministic:
            raise _unrecognised_output_error("continuous_actions")
        return None
    sample, squashing = _tensor_before_squashing(graph, sampled)
    total = graph.producer_with_op(sample, "Add")
    noise = graph.producer_with_op(total.input[1], "Mul") if total else None
    if not total or not noise or not graph.producer_with_op(noise.input[0], "RandomNormalLike"):
        raise _unrecognised_output_error(sampled)
    if deterministic:
        mean, own = _tensor_before_squashing(graph, deterministic)
        squashes_samples_only = own is UNBOUNDED_ACTIONS and squashing is TANH_ACTIONS
        if mean != graph.source_tensor_through_ops(total.input[0]) or not (own is squashing or squashes_samples_only):
            raise _unrecognised_output_error(deterministic)
        squashing = TANH_ONLY_WHEN_SAMPLING if squashes_samples_only else squashing
    return GaussianTensors(total.input[0], noise.input[1], squashing)


def find_logits(graph: GraphIndex) -> list[str]:
    """Returns each discrete branch's logits tensor. In a `version_number` 2 model, only these show branch sizes."""
    output = graph.output_name_if_present("deterministic_discrete_actions") or _action_output_names(graph)[1]
    if not output:
        return []
    products = [_find_mask_multiplication(graph, branch) for branch in _discrete_branch_tensors(graph, output)]
    if not all(products):
        raise _unrecognised_output_error(output)
    # Before 0.22, ML-Agents masked the probabilities, so a Softmax lies between the logits and the mask.
    return [graph.source_tensor_through_ops(product.input[0], ["Softmax"]) for product in products if product]


def _action_output_names(graph: GraphIndex) -> tuple[str | None, str | None]:
    """Returns the names of the continuous and the discrete output. Before 0.23, either one was called `action`."""
    outputs = graph.output_name_if_present("continuous_actions"), graph.output_name_if_present("discrete_actions")
    if any(outputs) or not graph.output_name_if_present("action"):
        return outputs
    is_discrete = _find_mask_multiplication(graph, _discrete_branch_tensors(graph, "action")[0])
    return (None, "action") if is_discrete else ("action", None)


def _tensor_before_squashing(graph: GraphIndex, name: str) -> tuple[str, ActionSquashing]:
    if squash := graph.producer_with_op(name, "Tanh"):
        return graph.source_tensor_through_ops(squash.input[0]), TANH_ACTIONS
    scale = graph.producer_with_op(name, "Div")
    clip = graph.producer_with_op(scale.input[0], "Clip") if scale else None
    if (
        scale
        and clip
        and graph.attribute_and_constant_values(scale) == [3]
        and graph.attribute_and_constant_values(clip) == [-3, 3]
    ):
        return graph.source_tensor_through_ops(clip.input[0]), CLIPPED_ACTIONS
    return graph.source_tensor_through_ops(name), UNBOUNDED_ACTIONS


def _discrete_branch_tensors(graph: GraphIndex, output: str) -> list[str]:
    joined = graph.producer_with_op(graph.source_tensor_through_ops(output, ["Cast"]), "Concat")
    return list(joined.input) if joined else [output]


def _find_mask_multiplication(graph: GraphIndex, branch: str) -> NodeProto | None:
    """Returns the node that multiplies a discrete branch's logits by its action mask, or None if there is none."""
    product = graph.producer_with_op(graph.source_tensor_through_ops(branch, _OPS_AFTER_MASKING), "Mul")
    return (
        product if product and graph.source_tensor_through_ops(product.input[1], ["Slice"]) == MASK_INPUT_NAME else None
    )


def _unrecognised_output_error(output: str) -> Refusal:
    return Refusal(
        Message(
            "The model does not compute {output} as ML-Agents' own do. Export the file as the trainer saved it, or its "
            ".pt checkpoint. If it is another trainer's actor under Unity's names, name its result with "
            "{--output-name NAME}.",
            output=output,
        )
    )
