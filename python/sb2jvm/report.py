"""What `inspect` and the export summary say of a policy."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.errors import Refusal, Undecided, reading
from sb2jvm.exporting import translate
from sb2jvm.metadata import CLASS_KEY, FORMAT_VERSION, PREFIX
from sb2jvm.options import Options
from sb2jvm.writers import read_metadata


@dataclass
class FieldReport:
    name: str
    kind: str
    offset: int
    size: int
    shape: list[int]


@dataclass
class SpaceReport:
    space: str
    size: int
    fields: list[FieldReport]


@dataclass
class Report:
    """While facts are `missing`, only the trainer and perhaps the algorithm are known."""

    trainer: str
    algorithm: str
    missing: dict[str, str] = field(default_factory=dict)
    observation: SpaceReport | None = None
    action: SpaceReport | None = None
    state_size: int = 0
    mask: str = "none"
    reads_reward: bool = False
    sampling: bool = False
    diagram: list[str] = field(default_factory=list)
    side_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    java_class: str | None = None

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> Report:
        keys = {key.removeprefix(PREFIX): value for key, value in metadata.items()}
        return cls(
            trainer=keys["trainer"],
            algorithm=keys["algorithm"],
            observation=_space(keys, "observation"),
            action=_space(keys, "action"),
            state_size=int(keys["state.size"]),
            mask=keys["mask"],
            reads_reward=keys["reward"] == "true",
            sampling="noise" in keys,
            diagram=keys["diagram"].splitlines(),
            side_files=_numbered(keys, "side_file"),
            notes=_numbered(keys, "note"),
            java_class=metadata.get(CLASS_KEY),
        )

    def overview(self) -> list[str]:
        lines = [_row("trainer", ", ".join(filter(None, [self.trainer, self.algorithm])))]
        for role, space in (("observation", self.observation), ("action", self.action)):
            if space:
                lines.append(_row(role, f"{space.space}: float[{space.size}]"))
                lines += [_row("", _field_line(part)) for part in space.fields if part.name]
        if self.diagram:
            lines.append(_row("steps", _outline(self.diagram)))
        if self.mask != "none":
            lines.append(_row("mask", "part of the observation" if self.mask == "observation" else self.mask))
        if self.java_class:
            lines.append(_row("class", self.java_class))
        return lines + [f"  - {note}" for note in self.notes]

    def details(self) -> list[str]:
        sections = {
            "Steps and layers, with the size after each": self.diagram,
            "Side files": self.side_files,
            "Still missing": [f"{option}: {reason}" for option, reason in self.missing.items()],
        }
        lines = self.overview()
        for title, content in sections.items():
            lines += ["", f"{title}:", *(f"  {line}" for line in content)] if content else []
        return lines


def report_on_export(path: Path) -> Report | None:
    """None for anything but an export."""
    if not (metadata := read_metadata(path)):
        return None
    with reading(path):
        if int(metadata[PREFIX + "format"]) > FORMAT_VERSION:
            raise Refusal(f"{path} was exported by a newer sb2jvm. Upgrade to read it.")
        return Report.of(metadata)


def inspect(path: Path, options: Options) -> Report:
    """Report on an export, or on a checkpoint as it would be exported."""
    if report := report_on_export(path):
        return report
    try:
        return Report.of(translate(path, options)[2])
    except Undecided as missing:
        return Report(missing.trainer, missing.algorithm, missing.facts)


def _space(keys: Mapping[str, str], role: str) -> SpaceReport:
    fields = []
    for index in range(int(keys[f"{role}.fields"])):
        name, kind, offset, dimensions = (keys[f"{role}.{index}.{key}"] for key in ("name", "kind", "offset", "shape"))
        shape = [int(size) for size in dimensions.split(",") if size]
        fields.append(FieldReport(name, kind, int(offset), math.prod(shape), shape))
    return SpaceReport(keys[f"{role}.space"], int(keys[f"{role}.size"]), fields)


def _numbered(keys: Mapping[str, str], name: str) -> list[str]:
    return [keys[f"{name}.{index}"] for index in range(sum(key.startswith(f"{name}.") for key in keys))]


def _row(label: str, text: str) -> str:
    return f"  {label:<12} {text}"


def _field_line(part: FieldReport) -> str:
    span = f"{part.offset}..{part.offset + part.size - 1}" if part.size > 1 else str(part.offset)
    return f"[{span}] {part.name}: {part.kind}"


def _outline(diagram: list[str]) -> str:
    """The diagram on one line, without its plumbing."""
    plumbing = ("branch", "select", "reshape", "transpose", "mean")
    sized = ("dense", "conv", "lstm", "gru")
    shown: list[str] = []
    choice: list[str] = []  # "argmax of" stands above its layers, but runs after them.
    for words, size in (line.strip().rsplit(maxsplit=1) for line in diagram[1:]):
        if words.endswith(" of"):
            choice = [words.removesuffix(" of")]
        elif words == "action":
            shown, choice = shown + choice, []
        elif not words.startswith(plumbing):
            shown.append(f"{words} {size}" if words in sized else words)
    return ", ".join(shown)
