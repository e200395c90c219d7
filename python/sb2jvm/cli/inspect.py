"""`sb2jvm inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sb2jvm.cli.options import PATH, checkpoint_options
from sb2jvm.cli.terminal import say
from sb2jvm.options import Options
from sb2jvm.report import inspect


@click.command("inspect")
@click.argument("path", metavar="CHECKPOINT_OR_EXPORT", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@checkpoint_options
def inspect_command(path: Path, as_json: bool, **options: Any) -> None:
    """Show a policy's spaces, steps and layers, and any facts that an export would still need."""
    report = inspect(path, Options(**options))
    say(json.dumps(asdict(report), indent=2) if as_json else "\n".join(report.details()))
