"""Printing. Text from a checkpoint may hold anything, so it is escaped on its way to a terminal."""

import sys

import click


def say(text: str, err: bool = False) -> None:
    shown = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(shown.encode(encoding, "backslashreplace").decode(encoding), err=err)
