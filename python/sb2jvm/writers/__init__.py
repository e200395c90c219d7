"""Writers turn a graph and its metadata into a file or folder. Each is the module named after its format."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, cast, get_args

from sb2jvm.graph.model import Graph

Format: TypeAlias = Literal["onnx", "savedmodel", "jar"]
FORMATS: tuple[Format, ...] = get_args(Format)


class Writer(Protocol):
    SUFFIX: str

    def write(self, graph: Graph, metadata: Mapping[str, str], path: Path) -> None:
        """Create `path`, which lies in a scratch folder under the output's own name."""

    def read_metadata(self, path: Path) -> dict[str, str] | None:
        """None for anything but an export in this format; a damaged one is refused."""


def writer_for(name: Format) -> Writer:
    return cast(Writer, importlib.import_module(f"{__name__}.{name}"))


def read_metadata(path: Path) -> dict[str, str] | None:
    """The metadata of an export in any format; None for anything else."""
    return next(filter(None, (writer_for(name).read_metadata(path) for name in FORMATS)), None)
