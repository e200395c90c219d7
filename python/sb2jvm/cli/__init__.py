"""The command line."""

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
from sb2jvm.cli.terminal import give_up_on, say
from sb2jvm.cli.verify import verify_command
from sb2jvm.errors import DEBUG, Refusal
from sb2jvm.version import __version__

REFUSED = 2


class _Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        try:
            # On Windows click would expand `--classpath "libs/*"`, whose star is meant for Java.
            return super().main(*arguments, **{**settings, "windows_expand_args": False})
        except OSError as error:  # Click could not print its help.
            give_up_on(sys.stdout, error)
            sys.exit(REFUSED)

    def invoke(self, ctx: click.Context) -> Any:
        _unwind_on_signals()
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            if os.environ.get(DEBUG, "0") not in ("", "0"):
                say(traceback.format_exc(), err=True)
            say(f"sb2jvm: {refusal}", err=True)
            sys.exit(REFUSED)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


def _unwind_on_signals() -> None:
    """Turn a signal into an exit that removes scratch folders. A signal that `nohup` ignores stays ignored."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, frame: sys.exit(128 + received))


@click.group(
    cls=_Commands,
    commands=[evaluate_command, export_command, inspect_command, library_command, verify_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Export a reinforcement-learning policy, and get its actions in Java.

    Exit status: 0 done, 1 verify found a difference or evaluate a return below --at-least, 2 refused.
    """
