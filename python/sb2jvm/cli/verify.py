"""This module defines the command `sb2jvm verify`."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.cli.options import PATH_PARAMETER_TYPE, add_click_options, options_from_arguments
from sb2jvm.cli.terminal import print_line
from sb2jvm.errors import Refusal, refusing_unexpected_errors
from sb2jvm.formats.manifest import Manifest
from sb2jvm.options import Options
from sb2jvm.trainers.causes import likely_mismatch_causes
from sb2jvm.trainers.describing import rows_from_real_trainer
from sb2jvm.verify.comparison import Comparison, Tolerance
from sb2jvm.verify.jvm import EngineName
from sb2jvm.verify.replay import read_export_manifest, verify
from sb2jvm.verify.rows import Rows, read_rows, validate_rows

EXIT_ACTIONS_DIFFER = 1
"""This is the exit status when the export's actions differ from the expected ones."""

_UNSEEN_WRAPPER_CAVEAT = (
    "This check shares export's idea of the wrappers (statistics, frame stacking), so it cannot see one that left no "
    "trace in the files. Rows from your real environment, with --against, can."
)


@click.command("verify")
@click.argument("export", type=PATH_PARAMETER_TYPE)
@click.option("--against", type=PATH_PARAMETER_TYPE, metavar="ROWS.npz", help="Compare with recorded rows.")
@click.option("--checkpoint", type=PATH_PARAMETER_TYPE, help="Compare with the real trainer, which --python names.")
@click.option(
    "--engine",
    type=click.Choice(["JAVA", "ONNX_RUNTIME", "TENSORFLOW"], case_sensitive=False),
    help="The default is the one that Policy.load takes.",
)
@click.option("--classpath", multiple=True, metavar="PATH", help="The jars of ONNX Runtime or TensorFlow, as 'libs/*'.")
@click.option("--atol", "absolute", type=click.FloatRange(0), help="Allow ATOL + RTOL * |action|. Alone, RTOL is 1e-4.")
@click.option("--rtol", "relative", type=click.FloatRange(0), help="Allow ATOL + RTOL * |action|. Alone, ATOL is 1e-5.")
@add_click_options(Options)
def verify_command(
    export: Path,
    against: Path | None,
    checkpoint: Path | None,
    engine: EngineName | None,
    classpath: tuple[str, ...],
    absolute: float | None,
    relative: float | None,
    **arguments: object,
) -> None:
    """Run an export in a JVM, and compare its actions with the trainer's."""
    with refusing_unexpected_errors(export):
        # The export is read first, so that a wrong path is reported before the slow trainer starts.
        manifest = read_export_manifest(export)
        rows = _load_expected_rows(against, checkpoint, options_from_arguments(Options, arguments))
        jars = [Path(entry) for entry in os.pathsep.join(classpath).split(os.pathsep) if entry]
        comparison = verify(export, rows, engine, _tolerance_from_flags(absolute, relative), jars)
        print_line(str(comparison))
        if checkpoint:
            print_line(_UNSEEN_WRAPPER_CAVEAT)
        if not comparison.matches:
            print_line(_explain_mismatch(export, manifest, validate_rows(rows, manifest), comparison, engine))
            sys.exit(EXIT_ACTIONS_DIFFER)


def _tolerance_from_flags(absolute: float | None, relative: float | None) -> Tolerance | None:
    """Returns the tolerance that --atol and --rtol state, or None if the default tolerance applies."""
    if absolute is None and relative is None:
        return None
    tolerance = Tolerance()
    if absolute is not None:
        tolerance = replace(tolerance, absolute=absolute)
    if relative is not None:
        tolerance = replace(tolerance, relative=relative)
    return tolerance


def _explain_mismatch(
    export: Path, manifest: Manifest, rows: Rows, comparison: Comparison, engine: EngineName | None
) -> str:
    # Importing the diagnosis code late lets the other commands start sooner.
    from sb2jvm.formats.exported_graph import read_graph
    from sb2jvm.verify.mismatch import RecordingMismatch
    from sb2jvm.verify.recording_faults import diagnose_recording_fault
    from sb2jvm.verify.stages import diagnose_differing_stage

    difference = RecordingMismatch(manifest, rows, comparison.actual, lambda rows: verify(export, rows, engine).actual)
    if not difference.differing_steps.any():
        return "The actions match by the default rule, which allows more than --atol and --rtol do."
    graph = read_graph(export, manifest)
    # Java does not return the action scores, so near ties are found by running the graph in NumPy.
    near_ties = run_graph_on_rows(graph, difference.rows).near_ties if graph else None
    return diagnose_recording_fault(difference, near_ties) or likely_mismatch_causes(
        manifest, rows, diagnose_differing_stage(difference)
    )


def _load_expected_rows(against: Path | None, checkpoint: Path | None, options: Options) -> Rows:
    if against and not checkpoint:
        if stated := options.names_set_by_user():
            raise Refusal(
                f"Only --checkpoint takes {Options.format_option_list(stated)}. The rows of --against need no options."
            )
        return read_rows(against)
    if against or not checkpoint:
        raise Refusal("Pass either --against ROWS.npz, or --checkpoint CHECKPOINT with --python PYTHON.")
    if not options.python:
        raise Refusal(
            "Only the real trainer can say what a checkpoint's actions are. Pass --python with the interpreter that "
            "trained it, which runs the checkpoint's code, or compare with recorded rows by --against."
        )
    return rows_from_real_trainer(checkpoint, options)
