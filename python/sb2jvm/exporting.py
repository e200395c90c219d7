"""The main path: open a checkpoint, describe its policy, lower the description, and write the graph."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sb2jvm.errors import Refusal, guarded
from sb2jvm.formats import summary
from sb2jvm.formats.destination import Destination
from sb2jvm.formats.jar.names import class_name
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.lowering import lower
from sb2jvm.options import Options, Output
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.describing import describe


@dataclass(frozen=True)
class Exported:
    """Where an export was written, the `sb2jvm.*` keys that it carries, and the summary for people."""

    path: Path
    metadata: Mapping[str, str]
    summary: str = field(default="", repr=False)


def export_checkpoint(checkpoint: Path, options: Options, output: Output) -> Exported:
    with guarded(checkpoint):
        policy = describe(checkpoint, options)
        inputs = [checkpoint, *filter(None, [options.code, options.python])]
        return write(policy, output, _name_of(checkpoint), _default_stem(checkpoint, options), inputs)


def manifest_of(checkpoint: Path, options: Options) -> Manifest:
    """What an export of the checkpoint would say of itself. Nothing is written."""
    with guarded(checkpoint):
        policy = describe(checkpoint, options)
        return Manifest.of(policy, lower(policy), _name_of(checkpoint))


def write(policy: Policy, output: Output, origin: str, stem: str, inputs: Sequence[Path]) -> Exported:
    """`origin` names the policy's source, and `stem` the default output. `inputs` are never replaced."""
    lowered = lower(policy, output.sampling)
    manifest = Manifest.of(policy, lowered, origin)
    writer = FORMATS[output.format]
    path = output.out or Path(stem + writer.suffix)
    if output.format == "jar":
        manifest = replace(manifest, java_class=class_name(output.class_name, path.stem))
    elif output.class_name is not None:
        raise Refusal("--class-name names the class in a jar. Add --format jar, or leave it out.")
    elif path.suffix.lower() == ".jar":
        raise Refusal(f"{path} is named like a jar, but the format is {output.format}. Add --format jar, or change -o.")
    destination = Destination(path, output.out is not None, output.force, [*inputs, *policy.side_files])
    destination.put(lambda fresh: writer.write(lowered.graph, manifest, fresh))
    return Exported(path, to_keys(manifest), summary.of_export(path, manifest))


def _default_stem(checkpoint: Path, options: Options) -> str:
    stem = _name_of(checkpoint) if checkpoint.is_dir() else checkpoint.stem
    if options.policy:
        return f"{stem}-{re.sub(r'[^A-Za-z0-9_.-]', '_', options.policy)}"
    return f"{stem}-policy" if checkpoint.suffix.lower() == ".onnx" else stem


def _name_of(path: Path) -> str:
    """Gives `.` and `..` a name, without following links."""
    return Path(os.path.abspath(path)).name
