"""This module prints to the terminal. It escapes control characters, since text from a checkpoint may hold anything."""

import errno
import os
import sys
from typing import TextIO

import click


def print_line(text: str, err: bool = False) -> bool:
    """Prints a line and returns whether that worked. A full or broken output stream raises no error."""
    stream = sys.stderr if err else sys.stdout
    if stream is None:  # Python has no such stream if the parent process closed it, or under pythonw.
        return True
    shown = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(shown.encode(encoding, "backslashreplace").decode(encoding), err=err)
    except OSError as error:
        discard_broken_stream(stream, error)
        return _is_closed_pipe(error)  # A closed pipe counts as success, since its reader has seen all that it wanted.
    return True


def discard_broken_stream(stream: TextIO, error: OSError) -> None:
    """Redirects a failed output stream to the null device, so that Python does not fail again as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if stream is sys.stdout and not _is_closed_pipe(error):
        print_line(f"sb2jvm: Cannot write to stdout: {error.strerror}.", err=True)


def _is_closed_pipe(error: OSError) -> bool:
    """Returns whether the error comes from writing to a closed pipe, which Windows reports as EINVAL."""
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)
