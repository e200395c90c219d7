"""The layer that carries a network which sb2jvm did not build. Lowering copies its nodes under new names."""

from dataclasses import dataclass, replace

from sb2jvm.graph.builder import Builder, Tensor, misfit
from sb2jvm.graph.chain import lower_layer
from sb2jvm.graph.model import Graph
from sb2jvm.policy.layers import Layer


@dataclass(eq=False)
class Imported(Layer):
    """A graph from the importer, which takes `obs` and gives `result`; with memory, also `state` and `next_state`.

    `sizes` are the widths of the network's outputs, which lie side by side in the result.
    """

    graph: Graph
    sizes: tuple[int, ...]
    with_ties_reversed: "Imported | None" = None
    """For torch code with `topk` or `sort`: the same network, but with the last of equal numbers taken first."""


@lower_layer.register
def _imported(layer: Imported, builder: Builder, x: Tensor) -> Tensor:
    graph = layer.graph
    if x.size != graph.inputs["obs"]:
        raise misfit(f"The network takes {graph.inputs['obs']} numbers", x)
    memory = builder.recall(graph.inputs["state"]) if "state" in graph.inputs else None
    names = {"": "", "obs": builder.reshape(x, (x.size,)).name, "state": memory.name if memory else ""}
    names.update({name: builder.constant(value) for name, value in graph.constants.items()})
    prefix = f"n{len(builder.graph.nodes)}_"
    for node in graph.nodes:
        names.update({name: prefix + name for name in node.outputs})
        inputs, outputs = [names[name] for name in node.inputs], [names[name] for name in node.outputs]
        builder.graph.nodes.append(replace(node, inputs=inputs, outputs=outputs))
    if memory:
        builder.remember(memory, Tensor(names["next_state"], memory.shape))
    return Tensor(names["result"], (graph.outputs["result"],))
