"""Reads an ONNX file, and nothing but that file."""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import Message
from onnx import ModelProto, TensorProto

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.archives import read_file


def load_model(path: Path) -> ModelProto:
    with reading(path):
        model = ModelProto.FromString(read_file(path))
    if not model.graph.output or not model.opset_import:
        raise Refusal(f"{path} is a truncated ONNX file. Copy or save it again.")
    refuse_external_data(model)
    return model


def refuse_external_data(model: ModelProto) -> None:
    """Such a tensor names a file, and the `onnx` package would open it."""
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            raise Refusal(
                f"The network keeps the tensor {tensor.name!r} in another file, and sb2jvm never opens external data. "
                "Save the model as a single file, or pass the trainer's checkpoint."
            )


def _tensors(message: Message) -> Iterator[TensorProto]:
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)
