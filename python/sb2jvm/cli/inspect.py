"""This module defines the command `sb2jvm inspect`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import click

from sb2jvm.cli.options import PATH_PARAMETER_TYPE, add_click_options, options_from_arguments
from sb2jvm.cli.terminal import print_line
from sb2jvm.errors import NeedsOptions, Refusal, refusing_unexpected_errors
from sb2jvm.exporting import manifest_for_checkpoint
from sb2jvm.formats import summary
from sb2jvm.formats.manifest import Manifest, SpaceLayout
from sb2jvm.formats.table import read_manifest
from sb2jvm.options import Options
from sb2jvm.trainers.actor.questions import MissingActorOptions


@dataclass
class _InspectReport:
    """This is the report that `--json` prints. If facts are `missing`, only the trainer and algorithm may be known."""

    trainer: str
    algorithm: str
    missing: dict[str, str] = field(default_factory=dict)
    observation: dict[str, object] | None = None
    action: dict[str, object] | None = None
    state_size: int = 0
    mask: str = "none"
    reads_reward: bool = False
    sampling: bool = False
    diagram: Sequence[str] = ()
    side_files: Sequence[str] = ()
    notes: Sequence[str] = ()
    java_class: str | None = None
    training_return: float | None = None
    held_to: Sequence[str] = ()
    java_work: Sequence[str] = ()
    tensors: Sequence[str] = ()
    command: str | None = None


@click.command("inspect")
@click.argument("path", metavar="CHECKPOINT_OR_EXPORT", type=PATH_PARAMETER_TYPE)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@add_click_options(Options)
def inspect_command(path: Path, as_json: bool, **arguments: object) -> None:
    """Show a policy's spaces, steps and layers, and any facts that an export would still need."""
    try:
        with refusing_unexpected_errors(path):
            manifest = read_manifest(path) or manifest_for_checkpoint(path, options_from_arguments(Options, arguments))
        report, lines = _report_from_manifest(manifest), summary.policy_overview(manifest)
    except NeedsOptions as undecided:
        missing = {option.flag: str(reason) for option, reason in undecided.facts.items()}
        report = _InspectReport(undecided.trainer, undecided.algorithm, missing)
        if isinstance(undecided, MissingActorOptions):
            report.tensors, report.command = undecided.tensors, undecided.command
        lines = [summary.trainer_and_algorithm_line(report.trainer, report.algorithm)]
    text = json.dumps(asdict(report), indent=2) if as_json else "\n".join([*lines, *_format_report_sections(report)])
    if not print_line(text):
        raise Refusal("The report was not printed.")


def _report_from_manifest(manifest: Manifest) -> _InspectReport:
    return _InspectReport(
        trainer=manifest.trainer,
        algorithm=manifest.algorithm,
        observation=_space_as_json(manifest.observation),
        action=_space_as_json(manifest.action),
        state_size=manifest.state_size,
        mask=manifest.mask,
        reads_reward=manifest.reads_reward,
        sampling=manifest.sampling,
        diagram=[str(line) for line in manifest.diagram],
        side_files=manifest.side_files,
        notes=manifest.notes,
        java_class=manifest.java_class,
        training_return=manifest.training_return,
        held_to=manifest.held_to,
        java_work=manifest.java_work,
    )


def _space_as_json(space: SpaceLayout) -> dict[str, object]:
    fields = [
        {"name": each.name, "kind": each.kind, "offset": each.offset, "size": each.size, "shape": each.shape}
        for each in space.fields
    ]
    return {"space": space.words, "size": space.size, "fields": fields}


def _format_report_sections(report: _InspectReport) -> list[str]:
    sections = {
        "Steps and layers, with the size after each": report.diagram,
        "Side files": report.side_files,
        "Inputs and outputs": report.tensors,
        "Still missing": [f"{option}: {reason}" for option, reason in report.missing.items()],
        "Complete this command": [report.command] if report.command else [],
    }
    lines = []
    for title, content in sections.items():
        if content:
            lines += ["", f"{title}:", *(f"  {line}" for line in content)]
    return lines
