"""This module defines the command `sb2jvm export`."""

from pathlib import Path

import click

from sb2jvm.cli.options import PATH_PARAMETER_TYPE, add_click_options, options_from_arguments
from sb2jvm.cli.terminal import print_line
from sb2jvm.exporting import export_checkpoint
from sb2jvm.options import Options, OutputOptions


@click.command("export")
@click.argument("checkpoint", type=PATH_PARAMETER_TYPE)
@add_click_options(OutputOptions)
@add_click_options(Options)
def export_command(checkpoint: Path, **arguments: object) -> None:
    """Write a checkpoint's policy to a file that Java can run."""
    options, output = options_from_arguments(Options, arguments), options_from_arguments(OutputOptions, arguments)
    print_line(export_checkpoint(checkpoint, options, output).summary)
