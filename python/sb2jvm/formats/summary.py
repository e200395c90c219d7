"""Formats an export's metadata as text, for the summary after an export and for the `inspect` command."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sb2jvm.errors import Message
from sb2jvm.formats.manifest import FieldLayout, Manifest
from sb2jvm.graph.diagram import one_line_summary

_MAX_LISTED_LINES = 20
_MAX_LINE_LENGTH = 400
_UNCHECKED_EXPORT_TEXT = "nothing. `sb2jvm evaluate` shows how well it plays."


def export_summary(path: Path, manifest: Manifest, found_checkpoint: Path | None = None, speed_advice: str = "") -> str:
    """Returns the text that is printed after an export. `found_checkpoint` is a file that sb2jvm had to look for."""
    title = f"Exported {path} from {found_checkpoint}" if found_checkpoint else f"Exported {path}"
    shown = replace(manifest, held_to=manifest.held_to or [_UNCHECKED_EXPORT_TEXT])
    java = ["  " + line for line in _java_usage_example(path, manifest)]
    if speed_advice:
        java.append(f"  // {speed_advice}")
    return Message("\n").join([title, *policy_overview(shown, whole=False), "", "In Java:", *java])


def policy_overview(manifest: Manifest, whole: bool = True) -> list[str]:
    """Returns the lines that describe a policy. Unless `whole` is true, long lists end with a count of the rest."""
    listed = list if whole else _truncate_list
    lines = [trainer_and_algorithm_line(manifest.trainer, manifest.algorithm)]
    needs_doubles = manifest.format > 1
    for role, space in (("observation", manifest.observation), ("action", manifest.action)):
        element = "double" if needs_doubles and role == "observation" else "float"
        lines.append(_labelled_line(role, f"{_truncate_text(space.words)}: {element}[{space.size}]"))
        fields = [_describe_field(field) for field in space.fields if field.name]
        lines += _labelled_lines("", listed(fields))
    lines.append(_labelled_line("steps", _truncate_text(one_line_summary(manifest.diagram))))
    if manifest.mask != "none":
        lines.append(
            _labelled_line("mask", "part of the observation" if manifest.mask == "observation" else manifest.mask)
        )
    if manifest.java_class:
        lines.append(_labelled_line("class", manifest.java_class))
    if manifest.training_return is not None:
        lines.append(_labelled_line("return", f"{manifest.training_return:.5g} in the last episodes of training"))
    lines += _labelled_lines("held to", listed(manifest.held_to))
    lines += _labelled_lines("Java's work", listed(manifest.java_work))
    return lines + [f"  - {note}" for note in listed(manifest.notes)]


def trainer_and_algorithm_line(trainer: str, algorithm: str) -> str:
    return _labelled_line("trainer", f"{trainer}, {algorithm}" if algorithm else trainer)


def _truncate_list(lines: Sequence[str]) -> list[str]:
    shown = [_truncate_text(line) for line in lines[:_MAX_LISTED_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(f"and {rest:,} more, which `sb2jvm inspect` shows")
    return shown


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_LINE_LENGTH else f"{text[:_MAX_LINE_LENGTH]}..."


def _labelled_line(label: str, text: str) -> str:
    return f"  {label:<12} {text}"


def _labelled_lines(label: str, texts: Sequence[str]) -> list[str]:
    """Returns one line of the summary's table for each text, with the label on the first line only."""
    return [_labelled_line(label if index == 0 else "", text) for index, text in enumerate(texts)]


def _describe_field(field: FieldLayout) -> str:
    span = f"{field.offset}..{field.offset + field.size - 1}" if field.size > 1 else str(field.offset)
    return f"[{span}] {field.name}: {field.kind}"


def _java_usage_example(path: Path, manifest: Manifest) -> list[str]:
    if name := manifest.java_class:
        lines = [f"{name} runner = new {name}();"]
        if "." not in name:
            lines[0] += Message("  // for code in a package, export with {--class-name a.b.Name}")
    else:
        # The path is quoted as JSON, since a JSON string is also a valid Java string literal.
        lines = [f"PolicyRunner runner = PolicyRunner.load(Paths.get({json.dumps(path.as_posix())}));"]
    if manifest.reads_reward:
        lines.append("runner.reward(reward);  // between steps")
    arguments = "observation, allowed" if manifest.mask_size else "observation"
    lines.append(f"float[] action = runner.getAction({arguments});")
    if manifest.sampling:
        lines.append(f"// To draw actions as in training, call runner.sampleAction({arguments}).")
    elif manifest.has_distribution:
        lines.append(
            Message("// getAction is deterministic. To draw actions as in training, export with {--sampling}.")
        )
    if manifest.state_size:
        lines.append("runner.reset();  // before each new episode")
    return lines
