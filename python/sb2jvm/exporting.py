"""This module runs an export: it opens a checkpoint, describes its policy, builds the graph and writes the file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sb2jvm.checking.agreement import ActionsDiffer, require_agreement
from sb2jvm.checking.self_test import generated_test_rows
from sb2jvm.errors import Message, Refusal, refusing_unexpected_errors
from sb2jvm.formats import summary
from sb2jvm.formats.destination import Destination
from sb2jvm.formats.jar.names import choose_class_name
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import to_keys
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.engine_limits import refuse_if_too_large_for_java
from sb2jvm.graph.engine_rule import speed_advice
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.options import Options, OutputOptions
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.causes import likely_mismatch_causes
from sb2jvm.trainers.describing import describe_checkpoint
from sb2jvm.trainers.finding import find_checkpoint
from sb2jvm.verify.rows import read_rows, validate_rows

_UNSEEN_WRAPPER_WARNING = "Any Gym wrapper or scaler of training that `steps` does not list, since no file shows it."


@dataclass(frozen=True)
class Exported:
    """This is the result of an export: the file's path, its `sb2jvm.*` metadata keys, and a readable summary."""

    path: Path
    metadata: Mapping[str, str]
    summary: str = field(default="", repr=False)


def export_checkpoint(checkpoint: Path, options: Options, output: OutputOptions) -> Exported:
    with refusing_unexpected_errors(checkpoint):
        found = find_checkpoint(checkpoint, options)
        policy = describe_checkpoint(found, options)
        # A check against recorded steps would reveal a missing wrapper, so only an export without one gets the warning.
        if not output.against:
            policy = _with_unseen_wrapper_warning(policy)
        inputs = [path for path in (found, options.code, options.python) if path]
        found_checkpoint = None if found == checkpoint else found
        stem = _default_output_stem(found, options)
        return write_export(policy, output, _last_path_part(found), stem, inputs, found_checkpoint, is_live=False)


def manifest_for_checkpoint(checkpoint: Path, options: Options) -> Manifest:
    """Returns the metadata that an export of the checkpoint would carry, without writing anything."""
    with refusing_unexpected_errors(checkpoint):
        found = find_checkpoint(checkpoint, options)
        policy = _with_unseen_wrapper_warning(describe_checkpoint(found, options))
        return Manifest.from_policy(policy, lower_policy(policy), _last_path_part(found))


def write_export(
    policy: Policy,
    output: OutputOptions,
    origin: str,
    stem: str,
    inputs: Sequence[Path],
    found_checkpoint: Path | None = None,
    is_live: bool = True,
) -> Exported:
    """Writes a policy in the format that `output` asks for, after checking it against any recording in `output`.

    Args:
        origin: The name of the checkpoint or model, for the metadata.
        stem: The name of the output, without its suffix, if the user gave none.
        inputs: The files that were read, which the output must never replace.
        found_checkpoint: The checkpoint's path, for the summary, if the user named only its folder or its stem.
        is_live: Whether the policy comes from a live model or actor, whose wrappers were seen.
    """
    lowered = lower_policy(policy, output.sampling)
    if output.against:
        policy = _check_against_recording(policy, output.against, is_live)
        inputs = [*inputs, output.against]
    manifest = replace(Manifest.from_policy(policy, lowered, origin), is_live=is_live)
    if policy.held_to and not manifest.test_rows:
        manifest = replace(manifest, test_rows=generated_test_rows(policy, manifest), test_source="exporter")
    writer = FORMATS[output.format]
    path = output.out or Path(stem + writer.suffix)
    if output.format == "jar":
        manifest = replace(manifest, java_class=choose_class_name(output.class_name, path.stem))
    elif output.class_name is not None:
        raise Refusal(Message("{--class-name} names the class in a jar. Add {--format jar}, or leave it out."))
    elif path.suffix.lower() == ".jar":
        raise Refusal(
            Message(
                "{path} is named like a jar, but the format is {format}. Add {--format jar}, or change {-o}.",
                path=path,
                format=output.format,
            )
        )
    keys = to_keys(manifest)
    refuse_if_too_large_for_java(lowered.graph, len(keys))
    destination = Destination(path, output.out is not None, output.force, [*inputs, *policy.side_files])
    destination.write_atomically(lambda fresh: writer.write(lowered.graph, manifest, fresh))
    return Exported(path, keys, summary.export_summary(path, manifest, found_checkpoint, speed_advice(lowered.graph)))


def _with_unseen_wrapper_warning(policy: Policy) -> Policy:
    return replace(policy, java_work=[*policy.java_work, _UNSEEN_WRAPPER_WARNING])


def _check_against_recording(policy: Policy, path: Path, is_live: bool) -> Policy:
    """Raises `Refusal` unless the policy gives the recorded actions. Returns it with the recorded observations."""
    lowered = lower_policy(policy)
    manifest = replace(Manifest.from_policy(policy, lowered, ""), is_live=is_live)
    rows = validate_rows(read_rows(path), manifest)
    try:
        agreed = require_agreement(lowered, manifest.action, rows, f"the rows in {path}", causes="")
    except ActionsDiffer as differs:
        # Importing the diagnosis late lets a successful export start sooner.
        from sb2jvm.checking.diagnosis import MismatchDiagnosis

        diagnosis = MismatchDiagnosis(policy, rows)
        cause = diagnosis.describe_recording_mistake() or likely_mismatch_causes(
            manifest, rows, diagnosis.describe_differing_stage()
        )
        raise Refusal(f"{differs}\n{cause}") from None
    observations = rows["obs"]
    if policy.played_observations is not None:
        observations = np.concatenate([policy.played_observations, observations])
    phrase = f"the recorded actions in {agreed.compared.sum():,} rows of {path.name}"
    return replace(policy, held_to=[*policy.held_to, phrase], played_observations=observations)


def _default_output_stem(checkpoint: Path, options: Options) -> str:
    stem = _last_path_part(checkpoint) if checkpoint.is_dir() else checkpoint.stem
    if options.policy:
        return f"{stem}-{re.sub(r'[^A-Za-z0-9_.-]', '_', options.policy)}"
    return f"{stem}-policy" if checkpoint.suffix.lower() == ".onnx" else stem


def _last_path_part(path: Path) -> str:
    """Returns the last part of a path. Unlike `Path.name`, it gives the folder's real name for `.` and `..`."""
    return Path(os.path.abspath(path)).name
