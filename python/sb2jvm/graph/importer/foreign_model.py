"""Views a user's ONNX model as a function from flat inputs and recurrent state to outputs and the next state."""

import math
import threading
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, TensorShapeProto, ValueInfoProto, helper

from sb2jvm.errors import Refusal
from sb2jvm.graph.builder import Tensor
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.importer.calls import DynamicTensor, Operand, is_wider_than_float32
from sb2jvm.graph.importer.evaluation import SUPPORTED_ELEMENT_TYPES
from sb2jvm.graph.importer.interpreter import run_model
from sb2jvm.graph.importer.node_recorder import NodeRecorder
from sb2jvm.graph.importer.number_types import DtypeAwareTranslator
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.graph.layer_dispatch import lower_layer
from sb2jvm.graph.onnx_file import external_tensors
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.layers import RoundToHalf


def is_dynamic_dimension(dimension: TensorShapeProto.Dimension) -> bool:
    """Returns whether an ONNX dimension has no fixed size. Some exporters write -1 for such a dimension."""
    return not dimension.HasField("dim_value") or dimension.dim_value == -1


def declared_shape(tensor: ValueInfoProto) -> Shape:
    """Returns the shape that an ONNX input declares, with 1 for each dimension that has no fixed size."""
    shape = tuple(1 if is_dynamic_dimension(each) else each.dim_value for each in tensor.type.tensor_type.shape.dim)
    if min(shape, default=0) < 0 or not tensor.type.tensor_type.HasField("shape"):
        raise Refusal(f"The network's input {tensor.name!r} has no valid shape.")
    check_size(f"The network's input {tensor.name!r}", math.prod(shape), MAX_SPACE_SIZE, "numbers")
    return shape


def declared_type(tensor: ValueInfoProto) -> np.dtype[np.generic]:
    kind = tensor.type.tensor_type.elem_type
    if kind not in SUPPORTED_ELEMENT_TYPES:
        raise Refusal(f"The network's input {tensor.name!r} holds no ordinary floats, integers or booleans.")
    return helper.tensor_dtype_to_np_dtype(kind)


class ImportableOnnxModel:
    """Runs and converts the part of an ONNX model that computes `outputs`, which may be any tensors of its graph.

    `state` maps each recurrent input to the tensor with its next value, and `fixed` gives inputs a constant value.
    Dimensions without a fixed size are 1. `batch` is for a model that runs only on that many rows, along the first
    dimension. A row is one flat vector of the `inputs` and then the recurrent state.
    """

    def __init__(
        self,
        model: ModelProto,
        inputs: Sequence[str],
        outputs: Sequence[str],
        state: Mapping[str, str],
        fixed: Mapping[str, Array],
        batch: int,
    ) -> None:
        for tensor in external_tensors(model):  # The `onnx` package would open any file that a tensor names.
            raise Refusal(
                f"The network keeps the tensor {tensor.name!r} in another file, and sb2jvm never opens external data "
                "for a model in memory. Load the model with its weights, or pass its path."
            )
        self.abandoned = threading.Event()
        self._model, self._outputs, self._state, self._batch = model, outputs, state, batch
        self._fixed = {name: np.asarray(value) for name, value in fixed.items()}
        declared = {tensor.name: tensor for tensor in model.graph.input}
        self._shapes = {name: declared_shape(declared[name]) for name in [*inputs, *state]}
        if batch > 1:
            self._shapes = {name: (1, *shape[1:]) for name, shape in self._shapes.items()}
        self._dtypes = {name: declared_type(declared[name]) for name in self._shapes}
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        check_size("The network's input", sum(self._sizes), MAX_SPACE_SIZE, "numbers")
        self.input_size, self.state_size = sum(self._sizes[: len(inputs)]), sum(self._sizes[len(inputs) :])
        if not self.input_size:
            raise Refusal("The network's inputs hold no numbers, so it cannot read an observation.")
        self._program = NodeRecorder(self.abandoned)
        self._program_results: list[Operand] = []

    @property
    def integer_input_mask(self) -> Array:
        """Returns a mask of the flat input's entries that are integers or booleans."""
        return np.repeat([dtype.kind != "f" for dtype in self._dtypes.values()], self._sizes)

    @property
    def has_top_k(self) -> bool:
        """Returns whether a TopK node depends on the input. `record_nodes_for_replay` must have run."""
        return any(step.call.op == "TopK" for step in self._program.steps)

    def record_nodes_for_replay(self, row: Array) -> None:
        """Records the nodes that depend on the input, for later runs. The example row only gives the shapes."""
        samples = self._split_into_inputs(row)
        feed = {
            name: DynamicTensor(Tensor(f"input {name}", ()), sample) for name, sample in samples.items() if sample.size
        }
        self._program_results = self._run_through_translator(self._program, {**samples, **feed})

    def run_original(self, row: Array) -> Array:
        """Runs the original model on one flat input, and returns its outputs followed by its next recurrent state."""
        inputs = {f"input {name}": array for name, array in self._split_into_inputs(row).items()}
        try:
            results = self._program.replay(inputs, self._program_results)
        except IndexError:  # This input makes the model index past a tensor's end, so it has no result.
            results = [np.full(result.shape, np.nan) for result in self._program_results]
        with np.errstate(over="ignore"):
            return np.concatenate([np.ravel(np.asarray(result, np.float32)) for result in results])

    def to_layer(self, row: Array, last_of_ties_first: bool = False) -> Imported:
        """Converts the model to a layer of supported operators. The example row only gives the shapes."""
        translator = DtypeAwareTranslator(self.abandoned)
        translator.last_of_ties_first = last_of_ties_first
        builder = translator.builder
        count = len(self._sizes) - len(self._state)
        parts = builder.split(builder.declare_input("obs", self.input_size), self._sizes[:count])
        parts += [builder.reserve_state(size) for size in self._sizes[count:]]
        feed: dict[str, Operand] = {}
        for part, (name, sample) in zip(parts, self._split_into_inputs(row).items(), strict=True):
            if sample.dtype == np.float16:
                part = lower_layer(RoundToHalf(), builder, part)
            feed[name] = (
                DynamicTensor(part, sample, rounded=is_wider_than_float32(sample.dtype)) if sample.size else sample
            )
        results = [
            translator.as_batched_tensor(result, (math.prod(result.shape),))
            for result in self._run_through_translator(translator, feed)
        ]
        outputs = results[: len(self._outputs)]
        builder.declare_output("result", builder.concat(outputs))
        for slot, value in zip(parts[count:], results[len(outputs) :], strict=True):
            builder.set_next_state(slot, value)
        if next_state := builder.concat_next_state():
            builder.declare_output("next_state", next_state)
        return Imported(builder.graph.without_unused_nodes(), tuple(output.size for output in outputs))

    def _split_into_inputs(self, row: Array) -> dict[str, Array]:
        parts = zip(self._shapes.items(), np.split(row, np.cumsum(self._sizes)[:-1]), strict=True)
        return {name: part.reshape(shape).astype(self._dtypes[name]) for (name, shape), part in parts}

    def _run_through_translator(self, translator: Translator, feed: Mapping[str, Operand]) -> list[Operand]:
        if self._batch > 1:
            feed = {
                name: translator.apply_operator("Concat", *[value] * self._batch, axis=0)
                for name, value in feed.items()
            }
        outputs = [*self._outputs, *self._state.values()]
        results = run_model(translator, self._model, {**self._fixed, **feed}, outputs)
        if any(isinstance(result, tuple) or not math.prod(result.shape) for result in results[: len(self._outputs)]):
            raise Refusal("The network's result is empty or a sequence, and an action needs a tensor of numbers.")
        return [translator.apply_operator("Gather", result, [0]) for result in results] if self._batch > 1 else results
