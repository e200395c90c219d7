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
    """Follows the stem in the default output's name."""
    write: Callable[[Graph, Manifest, Path], None]
    """Creates the path, which lies in a scratch folder under the output's own name."""
    read_manifest: Callable[[Path], Manifest | None]
    """Gives None for anything but an export in this format, and refuses a damaged one."""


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
