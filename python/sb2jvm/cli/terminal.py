"""Printing. Text from a checkpoint may hold anything, so it is escaped on its way to a terminal."""

import sys

import click


def say(text: str, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    if stream is None:  # Closed by the caller, or absent as under pythonw.
        return
    shown = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = stream.encoding or "utf-8"
    click.echo(shown.encode(encoding, "backslashreplace").decode(encoding), err=err)
