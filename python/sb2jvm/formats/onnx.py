"""Writes an export as an ONNX file, and reads its manifest back."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

from sb2jvm.formats import checksum
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.graph.model import Graph
from sb2jvm.graph.protobuf import pb, to_model_proto
from sb2jvm.loading.archives import read_file
from sb2jvm.loading.input_path import InputPath


def serialize(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    model = to_model_proto(graph, {**metadata, checksum.METADATA_KEY: checksum.PLACEHOLDER})
    return checksum.with_checksum(model.SerializeToString(deterministic=True))


def parse_manifest(content: bytes, name: object) -> Manifest | None:
    try:
        metadata = {entry.key: entry.value for entry in pb.ModelProto.FromString(content).metadata_props}
    except DecodeError:
        return None
    if checksum.METADATA_KEY not in metadata:
        return None
    checksum.verify_checksum(name, content)
    return from_keys(metadata, name)


def write(graph: Graph, manifest: Manifest, path: Path) -> None:
    path.write_bytes(serialize(graph, to_keys(manifest)))


def read_manifest(path: Path) -> Manifest | None:
    return parse_manifest(read_file(path), path) if InputPath(path).kind == "onnx" else None
