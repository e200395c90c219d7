"""The main path: open a checkpoint, describe its policy, lower the description, and write the graph."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sb2jvm.checking.agreement import agreement
from sb2jvm.errors import Refusal, guarded
from sb2jvm.formats import summary
from sb2jvm.formats.destination import Destination
from sb2jvm.formats.jar.names import class_name
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.engine_limits import refuse_unloadable
from sb2jvm.graph.lowering import lower
from sb2jvm.options import Options, Output
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.causes import likely_causes
from sb2jvm.trainers.describing import describe
from sb2jvm.trainers.finding import find_checkpoint
from sb2jvm.verify.rows import checked, read_rows


@dataclass(frozen=True)
class Exported:
    """Where an export was written, the `sb2jvm.*` keys that it carries, and the summary for people."""

    path: Path
    metadata: Mapping[str, str]
    summary: str = field(default="", repr=False)


def export_checkpoint(checkpoint: Path, options: Options, output: Output) -> Exported:
    with guarded(checkpoint):
        found = find_checkpoint(checkpoint, options)
        policy = describe(found, options)
        inputs = [found, *filter(None, [options.code, options.python])]
        taken = None if found == checkpoint else found
        return write(policy, output, _name_of(found), _default_stem(found, options), inputs, taken)


def manifest_of(checkpoint: Path, options: Options) -> Manifest:
    """What an export of the checkpoint would say of itself. Nothing is written."""
    with guarded(checkpoint):
        found = find_checkpoint(checkpoint, options)
        policy = describe(found, options)
        return Manifest.of(policy, lower(policy), _name_of(found))


def write(
    policy: Policy, output: Output, origin: str, stem: str, inputs: Sequence[Path], taken: Path | None = None
) -> Exported:
    """`origin` names the policy's source, and `stem` the default output. `inputs` are never replaced.

    `taken` is the checkpoint that was found for a path that only led to it.
    """
    lowered = lower(policy, output.sampling)
    recorded = None
    if output.against:
        policy, recorded = _held_to_rows(policy, output.against)
        inputs = [*inputs, output.against]
    manifest = Manifest.of(policy, lowered, origin, recorded)
    writer = FORMATS[output.format]
    path = output.out or Path(stem + writer.suffix)
    if output.format == "jar":
        manifest = replace(manifest, java_class=class_name(output.class_name, path.stem))
    elif output.class_name is not None:
        raise Refusal("--class-name names the class in a jar. Add --format jar, or leave it out.")
    elif path.suffix.lower() == ".jar":
        raise Refusal(f"{path} is named like a jar, but the format is {output.format}. Add --format jar, or change -o.")
    keys = to_keys(manifest)
    refuse_unloadable(lowered.graph, len(keys))
    destination = Destination(path, output.out is not None, output.force, [*inputs, *policy.side_files])
    destination.put(lambda fresh: writer.write(lowered.graph, manifest, fresh))
    return Exported(path, keys, summary.of_export(path, manifest, taken))


def _held_to_rows(policy: Policy, path: Path) -> tuple[Policy, Array]:
    """The policy with some of the recorded rows to store, once it gives all their actions; and their observations."""
    lowered = lower(policy)
    manifest = Manifest.of(policy, lowered, "")
    rows = checked(read_rows(path), manifest)
    agreed = agreement(lowered, manifest.action, rows, f"the rows in {path}", likely_causes(manifest, rows))
    note = f"Gave the recorded action for all {agreed.compared.sum()} rows of {path.name} that were compared."
    test_rows = agreed.test_rows if len(agreed.test_rows["obs"]) else policy.test_rows
    return replace(policy, notes=[*policy.notes, note], test_rows=test_rows), rows["obs"]


def _default_stem(checkpoint: Path, options: Options) -> str:
    stem = _name_of(checkpoint) if checkpoint.is_dir() else checkpoint.stem
    if options.policy:
        return f"{stem}-{re.sub(r'[^A-Za-z0-9_.-]', '_', options.policy)}"
    return f"{stem}-policy" if checkpoint.suffix.lower() == ".onnx" else stem


def _name_of(path: Path) -> str:
    """Gives `.` and `..` a name, without following links."""
    return Path(os.path.abspath(path)).name
