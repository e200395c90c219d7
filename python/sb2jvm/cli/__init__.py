"""This package is the `sb2jvm` command line."""

import os
import signal
import sys
import traceback
from typing import Any

import click

from sb2jvm.cli.evaluate import evaluate_command
from sb2jvm.cli.export import export_command
from sb2jvm.cli.inspect import inspect_command
from sb2jvm.cli.library import library_command
from sb2jvm.cli.terminal import discard_broken_stream, print_line
from sb2jvm.cli.verify import verify_command
from sb2jvm.errors import DEBUG_ENV_VARIABLE, Refusal
from sb2jvm.version import __version__

EXIT_REFUSED = 2


class _CommandGroup(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        try:
            # On Windows click would expand `--classpath "libs/*"`, whose star is meant for Java.
            return super().main(*arguments, **{**settings, "windows_expand_args": False})
        except OSError as error:  # An OSError at this level means that click could not print its help text.
            discard_broken_stream(sys.stdout, error)
            sys.exit(EXIT_REFUSED)

    def invoke(self, ctx: click.Context) -> object:
        _exit_cleanly_on_signals()
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            if os.environ.get(DEBUG_ENV_VARIABLE, "0") not in ("", "0"):
                print_line(traceback.format_exc(), err=True)
            print_line(f"sb2jvm: {refusal}", err=True)
            sys.exit(EXIT_REFUSED)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


def _exit_cleanly_on_signals() -> None:
    """Makes termination signals exit normally, so that temporary folders are removed. `nohup` still works."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, frame: sys.exit(128 + received))


@click.group(
    cls=_CommandGroup,
    commands=[evaluate_command, export_command, inspect_command, library_command, verify_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Export a reinforcement-learning policy, and get its actions in Java.

    Exit status: 0 done, 1 verify found a difference or evaluate a return below --at-least, 2 refused.
    """
