"""Reads a user's ONNX file, and the file beside it in which torch keeps the weights, without the `onnx` package.

A model names its weights' file itself, so the name is not trusted: only a plain file under the model's folder is read.
"""

import glob
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from google.protobuf.message import Message

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.graph.protobuf import pb
from sb2jvm.limits import check_size
from sb2jvm.loading.archives import read_file


class ModelWithWeightFiles(NamedTuple):
    """Holds an ONNX model with all its weights, and the paths of the separate files that the weights came from."""

    model: "pb.ModelProto"
    side_files: list[Path]


def read_without_external_weights(path: Path) -> "pb.ModelProto":
    """Returns the ONNX model in this one file. Its tensors may still point to a separate file of weights."""
    model = _parse_model_file(path)
    if not model.graph.output or not model.opset_import:
        raise Refusal(f"{path} is a truncated ONNX file. Copy or save it again.")
    if model.producer_name == "sb2jvm":
        raise Refusal(
            f"{path} is already an sb2jvm export: load it in Java as it is. To export again, pass the checkpoint."
        )
    return model


def load_with_external_weights(path: Path, search_subfolders: bool = False) -> ModelWithWeightFiles:
    """Returns the ONNX model with all its weights. ML-Agents needs `search_subfolders`, as it copies only the model."""
    model = read_without_external_weights(path)
    by_location: dict[str, list[pb.TensorProto]] = {}
    for tensor in external_tensors(model):
        by_location.setdefault(_external_data_entries(tensor).get("location", ""), []).append(tensor)
    files = [_find_weights_file(path, location, search_subfolders) for location in by_location]
    for file in files:
        _refuse_overwritten_weights(path, model, file)
    total = 0
    for file, tensors in zip(files, by_location.values(), strict=True):
        content = read_file(file)
        for tensor in tensors:
            data = _extract_tensor_bytes(content, tensor, file)
            total += len(data)
            check_size(f"With its weights, {path}", total)
            tensor.raw_data = data
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return ModelWithWeightFiles(model, files)


def external_tensors(message: Message) -> Iterator["pb.TensorProto"]:
    """Yields the tensors, at any depth of the protobuf message, whose data lies in another file."""
    if isinstance(message, pb.TensorProto):
        if message.data_location == pb.TensorProto.EXTERNAL or message.external_data:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name not in ("ValueInfoProto", "StringStringEntryProto"):
            for part in [value] if isinstance(value, Message) else value:
                yield from external_tensors(part)


def _parse_model_file(path: Path) -> "pb.ModelProto":
    with refusing_corrupt_file(path):
        return pb.ModelProto.FromString(read_file(path))


def _external_data_entries(tensor: "pb.TensorProto") -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _find_weights_file(path: Path, location: str, search_subfolders: bool) -> Path:
    folder = path.parent
    name = PureWindowsPath(location)  # PureWindowsPath splits at both kinds of slash, and knows drive letters.
    if name.anchor or ".." in name.parts or not name.parts or "\0" in location:
        raise Refusal(
            f"{path} keeps weights in {location!r}, and sb2jvm never opens external data outside the model's folder. "
            "Save the model as a single file."
        )
    file = folder.joinpath(*name.parts)
    with refusing_corrupt_file(file):
        found = [file] if file.exists() else []
        if search_subfolders and not found:
            found = sorted(folder.glob("*/" + glob.escape(name.as_posix())))
        if len(found) != 1:
            state = f"lies in {len(found)} of its subfolders" if found else "is missing"
            raise Refusal(
                f"{path} keeps its weights in a second file, {location!r}, which {state}. "
                "Put the one that was saved with the model into the model's folder, under that name."
            )
        file = found[0]
        is_plain = file.is_file() and file.resolve() == folder.resolve() / file.relative_to(folder)
    if not is_plain:
        raise Refusal(
            f"{path} keeps its weights in {file}, and sb2jvm never opens external data that is a link or no plain "
            "file. Put a copy of the weights there."
        )
    return file


def _refuse_overwritten_weights(path: Path, model: "pb.ModelProto", weights: Path) -> None:
    """Refuses a weights file that a later save overwrote. A renamed model still refers to its old weights file."""
    owner = weights.with_suffix("")
    if weights.suffix != ".data" or owner.is_symlink() or not owner.is_file() or owner.samefile(path):
        return
    if list(_parse_model_file(owner).graph.initializer) != list(model.graph.initializer):
        raise Refusal(
            f"{path} keeps its weights in {weights}, but that file was saved with {owner}, which is another model. "
            f"Export {owner}, or put {path.name} into a folder with its own {weights.name}."
        )


def _extract_tensor_bytes(content: bytes, tensor: "pb.TensorProto", file: Path) -> bytes:
    entries = _external_data_entries(tensor)
    with refusing_corrupt_file(file):
        start = int(entries.get("offset", 0))
        end = start + int(entries["length"]) if "length" in entries else len(content)
        if not 0 <= start <= end <= len(content):
            raise ValueError(f"the tensor {tensor.name!r} lies beyond its end")
    return content[start:end]
