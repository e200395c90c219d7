"""Finds the mean and standard deviation that a policy's normaliser holds for each entry of the raw observation.

To match them up, *origins* are sent through the layers in place of values. A value's origin is three numbers: the index
of the observation's entry that it comes from, and the scale and the shift that were applied to that entry. An array of
origins holds the three along its first axis. The index is NaN for any other value, such as a one-hot bit or a value of
an older frame.
"""

import math

import numpy as np

from sb2jvm.graph.imported import Imported
from sb2jvm.graph.model import Graph, Node
from sb2jvm.policy import layers
from sb2jvm.policy.arrays import Array, ArrayOrFloat
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import flat_size

# A normaliser clips at several standard deviations. A tighter clip indicates a fixed scaling to 0..1 or -1..1.
_MIN_CLIP_IN_STANDARD_DEVIATIONS = 3


def training_statistics(policy: Policy) -> tuple[Array, Array]:
    """Returns each observation entry's mean and standard deviation in training, with NaN where they are unknown."""
    size = flat_size(policy.observation_space)
    trace = _NormalizerFinder(size)
    trace.trace_origins_through_layers(
        [*policy.steps, *policy.network], np.stack([np.arange(size), np.ones(size), np.zeros(size)])
    )
    return trace.mean, trace.std


class _NormalizerFinder:
    """Follows layers, and fills `mean` and `std` for each entry of the observation that reaches a normaliser."""

    def __init__(self, size: int) -> None:
        self.mean, self.std = np.full(size, np.nan), np.full(size, np.nan)

    def trace_origins_through_layers(self, chain: layers.LayerList, origins: Array) -> Array | None:
        """Returns which observation entry each output of the layers comes from, or None if a layer hides that."""
        for layer in chain:
            result = self._trace_origins_through_layer(layer, origins)
            if result is None:
                return None
            origins = result
        return origins

    def _trace_origins_through_layer(self, layer: layers.Layer, origins: Array) -> Array | None:
        match layer:
            case layers.Select():
                return origins[:, np.asarray(layer.indices, np.intp)]
            case layers.Reshape():
                return origins.reshape(3, *layer.shape)
            case layers.Transpose():
                return origins.transpose(0, *(axis + 1 for axis in layer.order))
            case layers.Branches():
                return _concatenate_origins(
                    [self.trace_origins_through_layers(chain, origins) for chain in layer.chains]
                )
            case layers.FrameStack():
                newest = origins.reshape(3, -1, math.prod(layer.shape[layer.axis :]))
                older = np.full_like(newest, np.nan)
                return np.concatenate([older] * (layer.count - 1) + [newest], axis=-1).reshape(3, -1)
            case layers.Affine():
                return _scale_and_shift_origins(origins, layer.scale, layer.shift)
            case layers.Normalize() if not layer.measured:
                return _scale_and_shift_origins(origins, np.divide(1, layer.std), -np.divide(layer.mean, layer.std))
            case layers.Normalize():
                self._store_statistics(origins, layer.mean, layer.std)
                return np.full_like(origins, np.nan)
            case layers.RoundToHalf() | layers.RoundToFloat():
                return origins
            case layers.Clip() | layers.Truncate() | layers.Activation():
                return np.full_like(origins, np.nan)
            case layers.BinaryOperation(left=operand) | layers.Where(condition=operand):
                result = self.trace_origins_through_layers(operand, origins)
                return None if result is None else np.full_like(result, np.nan)
            case layers.Reduce():
                return _untraceable_origins(origins[0].size // layer.length)
            case layers.OneHot():
                return _untraceable_origins(sum(layer.sizes))
            case layers.Dense() if origins.ndim == 2:
                return _untraceable_origins(layer.weight.shape[1])
            case layers.PreviousAction() | layers.MaskValues():
                return _untraceable_origins(layer.size)
            case layers.PreviousReward() | layers.StepCount():
                return _untraceable_origins(1)
            case layers.Constant():
                return _untraceable_origins(layer.values.size)
            case Imported():
                self._search_imported_graph(layer.graph, origins)
        return None

    def _search_imported_graph(self, graph: Graph, origins: Array) -> None:
        """Looks for an observation normaliser inside an imported ONNX network, such as one from ML-Agents."""
        known = {"obs": origins}
        makers = {output: node for node in graph.nodes for output in node.outputs}
        for node in graph.nodes:
            if (result := _origins_after_slice_or_concat(node, known, graph)) is not None:
                known[node.outputs[0]] = result
            elif found := _match_normalizer_pattern(node, makers, graph):
                raw, mean, std = found
                if raw in known:
                    self._store_statistics(known[raw], mean, std)

    def _store_statistics(self, origins: Array, mean: ArrayOrFloat, std: ArrayOrFloat) -> None:
        """Stores a normaliser's statistics, converted back to the units of the raw observation's entries."""
        entry, scale, shift = origins.reshape(3, -1)
        mean, std = np.ravel(mean), np.ravel(std)
        # A normaliser that was never updated still has the mean 0. A single shared mean says nothing of each entry.
        if not mean.any() or not mean.size == std.size == entry.size:
            return
        traced = ~np.isnan(entry) & (scale != 0)
        entries = entry[traced].astype(np.intp)
        self.mean[entries] = (mean - shift)[traced] / scale[traced]
        self.std[entries] = std[traced] / np.abs(scale[traced])


def _untraceable_origins(size: int) -> Array:
    return np.full((3, size), np.nan)


def _scale_and_shift_origins(origins: Array, factor: ArrayOrFloat, addend: ArrayOrFloat) -> Array:
    entry, scale, shift = origins
    return np.stack([entry, scale * factor, shift * factor + addend])


def _concatenate_origins(parts: list[Array | None]) -> Array | None:
    """Concatenates the arrays that map values to observation entries, or returns None if any of them is None."""
    flat = [part.reshape(3, -1) for part in parts if part is not None]
    return np.concatenate(flat, axis=1) if len(flat) == len(parts) else None


def _origins_after_slice_or_concat(node: Node, known: dict[str, Array], graph: Graph) -> Array | None:
    """Maps a Slice's or Concat's outputs to the observation entries that they hold. Returns None for other nodes."""
    if node.op == "Concat" and node.attributes["axis"] == 1:
        return _concatenate_origins([known.get(name) for name in node.inputs])
    if node.op == "Slice" and node.inputs[0] in known:
        limits = [graph.constants[name].tolist() for name in node.inputs[1:] if name in graph.constants]
        if len(limits) == len(node.inputs) - 1 == 3 and limits[2] == [1]:
            start, end, _ = limits
            return known[node.inputs[0]][:, start[0] : end[0]]
    return None


def _match_normalizer_pattern(clip: Node, makers: dict[str, Node], graph: Graph) -> tuple[str, Array, Array] | None:
    """Returns `x`'s name, `mean` and `std` if the node is the clip in `clip((x - mean) / std, -limit, limit)`."""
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
    return (subtraction.inputs[0], mean, std) if -low == high >= _MIN_CLIP_IN_STANDARD_DEVIATIONS else None
