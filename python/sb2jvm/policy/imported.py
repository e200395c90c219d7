"""The layer that carries a network which sb2jvm did not build itself."""

from dataclasses import dataclass

from sb2jvm.graph.model import Graph
from sb2jvm.policy.layers import Layer


@dataclass(eq=False)
class Imported(Layer):
    """A graph from `sb2jvm.importer`, which takes `obs` and gives `result`; with memory, also `state` and `next_state`.

    `sizes` are the widths of the network's outputs, which lie side by side in the result.
    """

    graph: Graph
    sizes: tuple[int, ...]
