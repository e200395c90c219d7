"""Lists the output formats, each with its file suffix and its functions to write and to read an export."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.formats import jar, onnx, savedmodel
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.model import Graph
from sb2jvm.options import Format


@dataclass(frozen=True)
class ExportFormat:
    suffix: str
    """The default output name is the checkpoint's stem followed by this suffix."""
    write: Callable[[Graph, Manifest, Path], None]
    """This function writes the export to a path in a temporary folder, which already has the final file name."""
    read_manifest: Callable[[Path], Manifest | None]
    """This function reads an export's metadata. It returns None for other formats, and refuses a damaged export."""


FORMATS: dict[Format, ExportFormat] = {
    "onnx": ExportFormat(".onnx", onnx.write, onnx.read_manifest),
    "savedmodel": ExportFormat("-savedmodel", savedmodel.write, savedmodel.read_manifest),
    "jar": ExportFormat(".jar", jar.write, jar.read_manifest),
}


def read_manifest(path: Path) -> Manifest | None:
    """Returns the metadata of an export in any format, or None if the path holds no export."""
    for writer in FORMATS.values():
        if manifest := writer.read_manifest(path):
            return manifest
    return None
