"""Repairs ONNX graphs traced from torch, where the traced operators compute something else than torch does."""

from onnx import GraphProto, helper


def rewrite_log_sigmoid_as_softplus(graph: GraphProto) -> None:
    """Rewrites `log(sigmoid(x))`, torch's trace of `logsigmoid`, as `-softplus(-x)`, which stays finite below -104."""
    sigmoid_inputs = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if node.op_type == "Log" and node.input[0] in sigmoid_inputs:
            x = sigmoid_inputs[node.input[0]]
            negated, softplus = f"{node.output[0]}/negated", f"{node.output[0]}/softplus"
            node.op_type, node.input[0] = "Neg", softplus
            graph.node.insert(place, helper.make_node("Softplus", [negated], [softplus]))
            graph.node.insert(place, helper.make_node("Neg", [x], [negated]))
