"""A manifest in words, for the summary of an export and for `inspect`."""

import json
from pathlib import Path

from sb2jvm.formats.manifest import FieldLayout, Manifest
from sb2jvm.graph.diagram import outline


def of_export(path: Path, manifest: Manifest) -> str:
    java = [f"  {line}" for line in _java_lines(path, manifest)]
    return "\n".join([f"Exported {path}", *overview(manifest), "", "In Java:", *java])


def overview(manifest: Manifest) -> list[str]:
    lines = [trainer_line(manifest.trainer, manifest.algorithm)]
    for role, space in (("observation", manifest.observation), ("action", manifest.action)):
        lines.append(_row(role, f"{space.words}: float[{space.size}]"))
        lines += [_row("", _field_line(field)) for field in space.fields if field.name]
    lines.append(_row("steps", outline(manifest.diagram)))
    if manifest.mask != "none":
        lines.append(_row("mask", "part of the observation" if manifest.mask == "observation" else manifest.mask))
    if manifest.java_class:
        lines.append(_row("class", manifest.java_class))
    return lines + [f"  - {note}" for note in manifest.notes]


def trainer_line(trainer: str, algorithm: str) -> str:
    return _row("trainer", f"{trainer}, {algorithm}" if algorithm else trainer)


def _row(label: str, text: str) -> str:
    return f"  {label:<12} {text}"


def _field_line(field: FieldLayout) -> str:
    span = f"{field.offset}..{field.offset + field.size - 1}" if field.size > 1 else str(field.offset)
    return f"[{span}] {field.name}: {field.kind}"


def _java_lines(path: Path, manifest: Manifest) -> list[str]:
    if name := manifest.java_class:
        hint = "" if "." in name else "  // for code in a package, export with --class-name a.b.Name"
        lines = [f"{name} runner = new {name}();{hint}"]
    else:
        # A JSON string is a Java string too.
        lines = [f"PolicyRunner runner = PolicyRunner.load(Path.of({json.dumps(path.as_posix())}));"]
    if manifest.reads_reward:
        lines.append("runner.reward(reward);  // between steps")
    arguments = "observation, allowed" if manifest.mask_size else "observation"
    lines.append(f"float[] action = runner.getAction({arguments});")
    if manifest.state_size:
        lines.append("runner.reset();  // before each new episode")
    return lines
