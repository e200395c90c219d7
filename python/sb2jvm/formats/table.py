"""The output formats."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.formats import jar, onnx, savedmodel
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.model import Graph
from sb2jvm.options import Format


@dataclass(frozen=True)
class Writer:
    suffix: str
    """The default output's name is the checkpoint's stem and this suffix."""
    write: Callable[[Graph, Manifest, Path], None]
    """This function writes the export. Its path lies in a scratch folder, and already has the output's final name."""
    read_manifest: Callable[[Path], Manifest | None]
    """This function gives None for anything but an export in this format, and refuses a damaged export."""


FORMATS: dict[Format, Writer] = {
    "onnx": Writer(".onnx", onnx.write, onnx.read_manifest),
    "savedmodel": Writer("-savedmodel", savedmodel.write, savedmodel.read_manifest),
    "jar": Writer(".jar", jar.write, jar.read_manifest),
}


def read_manifest(path: Path) -> Manifest | None:
    """The manifest of an export in any format; None for anything else."""
    for writer in FORMATS.values():
        if manifest := writer.read_manifest(path):
            return manifest
    return None
