"""The statistics of a policy's normaliser, traced back to the entries of the raw observation.

The trace sends *origins* through the layers in place of values. A value's origin is three numbers: the index of the
observation's entry that it comes from, and the scale and the shift that were applied to that entry. An array of origins
holds the three along its first axis. The index is NaN for any other value, such as a one-hot bit or an older frame's.
"""

import math

import numpy as np

from sb2jvm.graph.imported import Imported
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, Numbers
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import flat_size

# A normaliser clips at several deviations. A tighter clip shows a fixed scaling to 0..1 or -1..1.
_FEWEST_DEVIATIONS = 3


def training_statistics(policy: Policy) -> tuple[Array, Array]:
    """The mean and the standard deviation in training of each entry of the flat observation; NaN where unknown."""
    size = flat_size(policy.observation_space)
    trace = _Trace(size)
    trace.follow([*policy.steps, *policy.network], np.stack([np.arange(size), np.ones(size), np.zeros(size)]))
    return trace.mean, trace.std


class _Trace:
    """Follows layers, and fills `mean` and `std` for each entry of the observation that reaches a normaliser."""

    def __init__(self, size: int) -> None:
        self.mean, self.std = np.full(size, np.nan), np.full(size, np.nan)

    def follow(self, chain: layers.Chain, origins: Array) -> Array | None:
        """The origins of the chain's result, or None if a layer is not followed."""
        for layer in chain:
            result = self._step(layer, origins)
            if result is None:
                return None
            origins = result
        return origins

    def _step(self, layer: layers.Layer, origins: Array) -> Array | None:
        match layer:
            case layers.Select():
                return origins[:, np.asarray(layer.indices, np.intp)]
            case layers.Reshape():
                return origins.reshape(3, *layer.shape)
            case layers.Transpose():
                return origins.transpose(0, *(axis + 1 for axis in layer.order))
            case layers.Branches():
                return _joined([self.follow(chain, origins) for chain in layer.chains])
            case layers.FrameStack():
                newest = origins.reshape(3, -1, math.prod(layer.shape[layer.axis :]))
                older = np.full_like(newest, np.nan)
                return np.concatenate([older] * (layer.count - 1) + [newest], axis=-1).reshape(3, -1)
            case layers.Affine():
                return _scaled(origins, layer.scale, layer.shift)
            case layers.Normalize() if not layer.measured:
                return _scaled(origins, np.divide(1, layer.std), -np.divide(layer.mean, layer.std))
            case layers.Normalize():
                self._record(origins, layer.mean, layer.std)
                return np.full_like(origins, np.nan)
            case layers.RoundToHalf() | layers.RoundToFloat():
                return origins
            case layers.Clip() | layers.Truncate() | layers.Activation():
                return np.full_like(origins, np.nan)
            case layers.Combine(left=operand) | layers.Where(condition=operand):
                result = self.follow(operand, origins)
                return None if result is None else np.full_like(result, np.nan)
            case layers.Reduce():
                return _no_origins(origins[0].size // layer.length)
            case layers.OneHot():
                return _no_origins(sum(layer.sizes))
            case layers.Dense() if origins.ndim == 2:
                return _no_origins(layer.weight.shape[1])
            case layers.PreviousAction() | layers.MaskValues():
                return _no_origins(layer.size)
            case layers.PreviousReward() | layers.StepCount():
                return _no_origins(1)
            case layers.Constant():
                return _no_origins(layer.values.size)
            case Imported():
                self._follow_graph(layer.graph, origins)
        return None

    def _follow_graph(self, graph: Graph, origins: Array) -> None:
        """Look for a normaliser inside a network that was imported whole, as ML-Agents' networks are."""
        known = {"obs": origins}
        makers = {output: node for node in graph.nodes for output in node.outputs}
        for node in graph.nodes:
            if (result := _rearranged(node, known, graph)) is not None:
                known[node.outputs[0]] = result
            elif found := _normalizer_ending_in(node, makers, graph):
                raw, mean, std = found
                if raw in known:
                    self._record(known[raw], mean, std)

    def _record(self, origins: Array, mean: Numbers, std: Numbers) -> None:
        """Store a normaliser's statistics, converted back to the units of the entries that its inputs come from."""
        entry, scale, shift = origins.reshape(3, -1)
        mean, std = np.ravel(mean), np.ravel(std)
        # A normaliser that has seen nothing still has its first mean, 0. One mean for all says nothing of each entry.
        if not mean.any() or not mean.size == std.size == entry.size:
            return
        traced = ~np.isnan(entry) & (scale != 0)
        entries = entry[traced].astype(np.intp)
        self.mean[entries] = (mean - shift)[traced] / scale[traced]
        self.std[entries] = std[traced] / np.abs(scale[traced])


def _no_origins(size: int) -> Array:
    return np.full((3, size), np.nan)


def _scaled(origins: Array, factor: Numbers, addend: Numbers) -> Array:
    entry, scale, shift = origins
    return np.stack([entry, scale * factor, shift * factor + addend])


def _joined(parts: list[Array | None]) -> Array | None:
    """The parts' origins side by side, or None if those of any part are unknown."""
    flat = [part.reshape(3, -1) for part in parts if part is not None]
    return np.concatenate(flat, axis=1) if len(flat) == len(parts) else None


def _rearranged(node: Node, known: dict[str, Array], graph: Graph) -> Array | None:
    """The origins of a node's result if it only cuts or joins flat rows, and else None."""
    if node.op == "Concat" and node.attributes["axis"] == 1:
        return _joined([known.get(name) for name in node.inputs])
    if node.op == "Slice" and node.inputs[0] in known:
        limits = [graph.constants[name].tolist() for name in node.inputs[1:] if name in graph.constants]
        if len(limits) == len(node.inputs) - 1 == 3 and limits[2] == [1]:
            start, end, _ = limits
            return known[node.inputs[0]][:, start[0] : end[0]]
    return None


def _normalizer_ending_in(clip: Node, makers: dict[str, Node], graph: Graph) -> tuple[str, Array, Array] | None:
    """If the node ends `clip((x - mean) / std, -limit, limit)`, this gives the name of `x`, `mean` and `std`."""
    if clip.op != "Clip":
        return None
    division = makers.get(clip.inputs[0])
    if division is None or division.op != "Div":
        return None
    subtraction = makers.get(division.inputs[0])
    if subtraction is None or subtraction.op != "Sub":
        return None
    names = [subtraction.inputs[1], division.inputs[1], *clip.inputs[1:]]
    if len(names) != 4 or not all(name in graph.constants for name in names):
        return None
    mean, std, low, high = (graph.constants[name] for name in names)
    return (subtraction.inputs[0], mean, std) if -low == high >= _FEWEST_DEVIATIONS else None
