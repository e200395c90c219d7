"""`sb2jvm export`."""

from pathlib import Path
from typing import Any

import click

from sb2jvm.cli.options import PATH, collected, with_options
from sb2jvm.cli.terminal import say
from sb2jvm.exporting import export_checkpoint
from sb2jvm.options import Options, Output


@click.command("export")
@click.argument("checkpoint", type=PATH)
@with_options(Output)
@with_options(Options)
def export_command(checkpoint: Path, **arguments: Any) -> None:
    """Write a checkpoint's policy to a file that Java can run."""
    say(export_checkpoint(checkpoint, collected(Options, arguments), collected(Output, arguments)).summary)
