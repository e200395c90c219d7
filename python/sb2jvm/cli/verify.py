"""`sb2jvm verify`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sb2jvm.checking.agreement import replay
from sb2jvm.cli.options import PATH, collected, with_options
from sb2jvm.cli.terminal import say
from sb2jvm.errors import Refusal, guarded
from sb2jvm.formats.manifest import Manifest
from sb2jvm.options import Options
from sb2jvm.trainers.causes import likely_causes
from sb2jvm.trainers.describing import trainer_rows
from sb2jvm.verify.comparison import Comparison, Tolerance
from sb2jvm.verify.jvm import Engine
from sb2jvm.verify.replay import require_export, verify
from sb2jvm.verify.rows import Rows, checked, read_rows

DIFFERS = 1
"""The exit status for rows whose actions differ."""

_SHARED_WRAPPERS = (
    "This check shares export's idea of the wrappers (statistics, frame stacking), so it cannot see one that left no "
    "trace in the files. Rows from your real environment, with --against, can."
)


@click.command("verify")
@click.argument("export", type=PATH)
@click.option("--against", type=PATH, metavar="ROWS.npz", help="Compare with recorded rows.")
@click.option("--checkpoint", type=PATH, help="Compare with the real trainer, which --python names.")
@click.option(
    "--engine",
    type=click.Choice(["JAVA", "ONNX_RUNTIME", "TENSORFLOW"], case_sensitive=False),
    help="The default is the one that Policy.load takes.",
)
@click.option("--classpath", multiple=True, metavar="PATH", help="The jars of ONNX Runtime or TensorFlow, as 'libs/*'.")
@click.option("--atol", "absolute", type=click.FloatRange(0), help="Allow ATOL + RTOL * |action|. Alone, RTOL is 1e-4.")
@click.option("--rtol", "relative", type=click.FloatRange(0), help="Allow ATOL + RTOL * |action|. Alone, ATOL is 1e-5.")
@with_options(Options)
def verify_command(
    export: Path,
    against: Path | None,
    checkpoint: Path | None,
    engine: Engine | None,
    classpath: tuple[str, ...],
    absolute: float | None,
    relative: float | None,
    **arguments: Any,
) -> None:
    """Run an export in a JVM, and compare its actions with the trainer's."""
    with guarded(export):
        manifest = require_export(export)  # A wrong path should not wait for the trainer to start.
        rows = _rows(against, checkpoint, collected(Options, arguments))
        jars = [Path(entry) for entry in os.pathsep.join(classpath).split(os.pathsep) if entry]
        comparison = verify(export, rows, engine, _tolerance(absolute, relative), jars)
        say(str(comparison))
        if checkpoint:
            say(_SHARED_WRAPPERS)
        if not comparison.matches:
            say(_cause(export, manifest, checked(rows, manifest), comparison, engine))
            sys.exit(DIFFERS)


def _tolerance(absolute: float | None, relative: float | None) -> Tolerance | None:
    """The tolerance that --atol and --rtol state, or None for the default rule."""
    if absolute is None and relative is None:
        return None
    tolerance = Tolerance()
    if absolute is not None:
        tolerance = replace(tolerance, absolute=absolute)
    if relative is not None:
        tolerance = replace(tolerance, relative=relative)
    return tolerance


def _cause(export: Path, manifest: Manifest, rows: Rows, comparison: Comparison, engine: Engine | None) -> str:
    # The other commands start sooner without these.
    from sb2jvm.formats.exported_graph import read_graph
    from sb2jvm.verify.difference import Difference
    from sb2jvm.verify.recording_faults import recording_fault
    from sb2jvm.verify.stages import differing_stage

    difference = Difference(manifest, rows, comparison.actual, lambda rows: verify(export, rows, engine).actual)
    if not difference.differing.any():
        return "The actions match by the default rule, which allows more than --atol and --rtol do."
    graph = read_graph(export, manifest)
    near_ties = replay(graph, difference.rows).near_ties if graph else None  # Java does not give the scores.
    return recording_fault(difference, near_ties) or likely_causes(manifest, rows, differing_stage(difference))


def _rows(against: Path | None, checkpoint: Path | None, options: Options) -> Rows:
    if against and not checkpoint:
        if stated := options.stated():
            raise Refusal(f"Only --checkpoint takes {Options.listed(stated)}. The rows of --against need no options.")
        return read_rows(against)
    if against or not checkpoint:
        raise Refusal("Pass either --against ROWS.npz, or --checkpoint CHECKPOINT with --python PYTHON.")
    if not options.python:
        raise Refusal(
            "Only the real trainer can say what a checkpoint's actions are. Pass --python with the interpreter that "
            "trained it, which runs the checkpoint's code, or compare with recorded rows by --against."
        )
    return trainer_rows(checkpoint, options)
