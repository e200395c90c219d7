"""Printing. Text from a checkpoint may hold anything, so it is escaped on its way to a terminal."""

import errno
import os
import sys
from typing import TextIO

import click


def say(text: str, err: bool = False) -> bool:
    """Print a line, and tell whether that worked. A stream that is full or broken raises nothing."""
    stream = sys.stderr if err else sys.stdout
    if stream is None:  # The caller closed the stream, or there is none, as under pythonw.
        return True
    shown = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(shown.encode(encoding, "backslashreplace").decode(encoding), err=err)
    except OSError as error:
        give_up_on(stream, error)
        return _is_closed_pipe(error)  # The reader has seen all that it wanted.
    return True


def give_up_on(stream: TextIO, error: OSError) -> None:
    """Discard what the stream still holds, or Python would fail again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if stream is sys.stdout and not _is_closed_pipe(error):
        say(f"sb2jvm: Cannot write to stdout: {error.strerror}.", err=True)


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as EINVAL."""
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)
