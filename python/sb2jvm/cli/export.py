"""`sb2jvm export`."""

import json
from pathlib import Path
from typing import Any

import click

from sb2jvm.cli.options import PATH, checkpoint_options
from sb2jvm.cli.terminal import say
from sb2jvm.exporting import Exported, export
from sb2jvm.report import Report
from sb2jvm.writers import FORMATS


@click.command("export")
@click.argument("checkpoint", type=PATH)
@click.option("-o", "--output", "out", type=PATH, help="The default is the checkpoint's name, in the current folder.")
@click.option("--format", type=click.Choice(FORMATS), default="onnx", show_default=True)
@click.option("--class-name", metavar="a.b.Name", help="The class in a jar. The default comes from the output's name.")
@click.option("--sampling", is_flag=True, help="Also allow drawing actions as in training.")
@click.option("--force", is_flag=True, help="Replace an output file that is not an export.")
@checkpoint_options
def export_command(checkpoint: Path, **arguments: Any) -> None:
    """Write a checkpoint's policy to a file that Java can run."""
    say(_summary(export(checkpoint, **arguments)))


def _summary(exported: Exported) -> str:
    report = Report.of(exported.metadata)
    lines = [f"Exported {exported.path}", *report.overview(), "", "In Java:", *_java_lines(exported.path, report)]
    return "\n".join(lines)


def _java_lines(path: Path, report: Report) -> list[str]:
    if name := report.java_class:
        hint = "" if "." in name else "  // for code in a package, export with --class-name a.b.Name"
        lines = [f"{name} runner = new {name}();{hint}"]
    else:
        # A JSON string is a Java string too.
        lines = [f"PolicyRunner runner = PolicyRunner.load(Path.of({json.dumps(path.as_posix())}));"]
    if report.reads_reward:
        lines.append("runner.reward(reward);  // between steps")
    masked = report.mask in ("optional", "required")
    lines.append(f"float[] action = runner.getAction(observation{', allowed' if masked else ''});")
    if report.state_size:
        lines.append("runner.reset();  // before each new episode")
    return [f"  {line}" for line in lines]
