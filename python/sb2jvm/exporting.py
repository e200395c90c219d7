"""The whole path from a checkpoint to an exported file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from sb2jvm import readers
from sb2jvm.errors import Refusal, reading
from sb2jvm.graph.lowering import lower
from sb2jvm.graph.model import Graph
from sb2jvm.metadata import CLASS_KEY, describe
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.writers import Format, writer_for
from sb2jvm.writers.destination import Destination

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Exported:
    """Where an export was written, and the `sb2jvm.*` keys that it carries."""

    path: Path
    metadata: Mapping[str, str]


def translate(checkpoint: Path, options: Options, sampling: bool = False) -> tuple[Policy, Graph, dict[str, str]]:
    """A checkpoint's description, graph and metadata, with nothing written."""
    policy = readers.read(checkpoint, options)
    with reading(checkpoint):
        lowered = lower(policy, sampling)
        return policy, lowered.graph, describe(policy, lowered, _absolute(checkpoint).name)


def export(
    checkpoint: PathLike,
    out: PathLike | None = None,
    *,
    format: Format = "onnx",
    sampling: bool = False,
    force: bool = False,
    class_name: str | None = None,
    **options: Any,
) -> Exported:
    """Export a checkpoint, as `sb2jvm export` does. `options` are the fields of `Options`.

    Raises `Refusal`, and writes nothing, where the files and options do not decide the action.
    """
    source, stated, writer = Path(checkpoint), Options(**options), writer_for(format)
    policy, graph, metadata = translate(source, stated, sampling)
    path = Path(_default_stem(source, stated) + writer.SUFFIX if out is None else out)
    if format == "jar":
        from sb2jvm.writers.jar import names

        metadata[CLASS_KEY] = names.class_name(class_name, path.stem)
    elif class_name is not None:
        raise Refusal("--class-name names the class in a jar. Add --format jar, or leave it out.")
    inputs = [source, *policy.side_files, *filter(None, [stated.code, stated.python])]
    Destination(path, out is not None, force, inputs).put(lambda fresh: writer.write(graph, metadata, fresh))
    return Exported(path, metadata)


def _default_stem(checkpoint: Path, options: Options) -> str:
    stem = _absolute(checkpoint).name if checkpoint.is_dir() else checkpoint.stem
    if options.policy:
        return f"{stem}-{re.sub(r'[^A-Za-z0-9_.-]', '_', options.policy)}"
    return f"{stem}-policy" if checkpoint.suffix.lower() == ".onnx" else stem


def _absolute(path: Path) -> Path:
    """Gives `.` and `..` a name, without following links."""
    return Path(os.path.abspath(path))
