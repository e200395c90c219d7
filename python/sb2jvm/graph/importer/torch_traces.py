"""Where a trace of torch code means something else than its ONNX operators say."""

from onnx import GraphProto, helper


def restore_log_sigmoids(graph: GraphProto) -> None:
    """torch writes `logsigmoid(x)` as the log of a sigmoid, which is -infinity below -104. It is `-softplus(-x)`."""
    sigmoid_inputs = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if node.op_type == "Log" and node.input[0] in sigmoid_inputs:
            x = sigmoid_inputs[node.input[0]]
            negated, softplus = f"{node.output[0]}/negated", f"{node.output[0]}/softplus"
            node.op_type, node.input[0] = "Neg", softplus
            graph.node.insert(place, helper.make_node("Softplus", [negated], [softplus]))
            graph.node.insert(place, helper.make_node("Neg", [x], [negated]))
