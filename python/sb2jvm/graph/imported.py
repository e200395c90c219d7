"""Defines the layer that holds a network imported from ONNX, and copies its nodes into the exported graph."""

from dataclasses import dataclass, replace

from sb2jvm.graph.builder import Builder, Tensor, shape_error
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.model import Graph
from sb2jvm.policy.layers import Layer


@dataclass(eq=False)
class Imported(Layer):
    """Holds a network that was imported from an ONNX model, as one layer.

    The graph takes `obs` and gives `result`. A recurrent graph also takes `state` and gives `next_state`. `sizes` are
    the widths of the network's outputs, which are concatenated in `result`.
    """

    graph: Graph
    sizes: tuple[int, ...]
    computes_in_float64: bool = False
    """This is true if the original network casts to float64, which the graph can follow only in float32."""
    compared_numbers: tuple[float, ...] = ()
    """The original torch code compares with these numbers. The graph lacks one if its exporter dropped that step."""
    with_ties_reversed: "Imported | None" = None
    """For torch code with `topk` or `sort`, this is a copy of the network that orders equal numbers the other way."""


@lower_layer.register
def _lower_imported_network(layer: Imported, builder: Builder, x: Tensor) -> Tensor:
    graph = layer.graph
    if x.size != graph.inputs["obs"]:
        raise shape_error(f"The network takes {graph.inputs['obs']} numbers", x)
    memory = builder.reserve_state(graph.inputs["state"]) if "state" in graph.inputs else None
    names = {"": "", "obs": builder.reshape(x, (x.size,)).name, "state": memory.name if memory else ""}
    names.update({name: builder.add_constant(value) for name, value in graph.constants.items()})
    prefix = f"n{len(builder.graph.nodes)}_"
    for node in graph.nodes:
        names.update({name: prefix + name for name in node.outputs})
        inputs, outputs = [names[name] for name in node.inputs], [names[name] for name in node.outputs]
        builder.graph.nodes.append(replace(node, inputs=inputs, outputs=outputs))
    if memory:
        builder.set_next_state(memory, Tensor(names["next_state"], memory.shape))
    return Tensor(names["result"], (graph.outputs["result"],))
