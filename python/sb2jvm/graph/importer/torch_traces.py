"""Repairs ONNX graphs traced from torch, where the traced operators compute something else than torch does."""

from onnx import GraphProto, helper

# These operators add terms of both signs, after which a small term's own digits no longer matter.
_OPERATORS_THAT_MIX_SIGNS = ("Gemm", "MatMul", "Conv", "Sub")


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


def rewrite_amplified_sigmoid_with_exp(graph: GraphProto) -> None:
    """Rewrites a sigmoid as `exp(-softplus(-x))` if a logarithm, a root or a division may magnify its small values.

    The engines' fast sigmoid is right to about 1e-7, so a smaller value has no correct digit.
    """
    magnified: set[str] = set()
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        is_magnified = not magnified.isdisjoint(node.output)
        if node.op_type in ("Log", "Sqrt", "Pow", "Reciprocal", "Div"):
            magnified.update(node.input[0 if is_magnified or node.op_type != "Div" else 1 :])
        elif node.op_type == "Sigmoid" and is_magnified:
            negated, softplus, logarithm = (f"{node.output[0]}/{role}" for role in ("negated", "softplus", "log"))
            steps = [("Neg", node.input[0], negated), ("Softplus", negated, softplus), ("Neg", softplus, logarithm)]
            node.op_type, node.input[0] = "Exp", logarithm
            for operator, operand, result in reversed(steps):
                graph.node.insert(place, helper.make_node(operator, [operand], [result]))
        elif is_magnified and node.op_type not in _OPERATORS_THAT_MIX_SIGNS:
            magnified.update(node.input)
