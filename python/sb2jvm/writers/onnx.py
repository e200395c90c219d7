"""The ONNX file."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

from sb2jvm.graph.model import Graph
from sb2jvm.graph.protobuf import pb, to_model
from sb2jvm.loading.archives import read_file
from sb2jvm.loading.source import Source
from sb2jvm.writers import checksum

SUFFIX = ".onnx"


def serialize(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    model = to_model(graph, {**metadata, checksum.KEY: checksum.PLACEHOLDER})
    return checksum.sealed(model.SerializeToString(deterministic=True))


def parse_metadata(content: bytes, name: object) -> dict[str, str] | None:
    try:
        metadata = {entry.key: entry.value for entry in pb.ModelProto.FromString(content).metadata_props}
    except DecodeError:
        return None
    if checksum.KEY not in metadata:
        return None
    checksum.check(name, content)
    return metadata


def write(graph: Graph, metadata: Mapping[str, str], path: Path) -> None:
    path.write_bytes(serialize(graph, metadata))


def read_metadata(path: Path) -> dict[str, str] | None:
    return parse_metadata(read_file(path), path) if Source(path).kind == "onnx" else None
