"""Checks that Java gives the actions that the trainer gave."""

from collections.abc import Sequence
from pathlib import Path

from sb2jvm.jvm import bridge
from sb2jvm.loading.source import Source
from sb2jvm.report import Report, report_on_export
from sb2jvm.verify import replay
from sb2jvm.verify.comparison import Comparison, Tolerance
from sb2jvm.verify.rows import Rows, checked


def verify(
    export: Path,
    rows: Rows,
    engine: bridge.Engine | None = None,
    tolerance: Tolerance = Tolerance(),  # noqa: B008 - It is frozen.
    classpath: Sequence[Path] = (),
) -> Comparison:
    """Replay the rows in order, with state carried. Only a process's first call sets the class path."""
    report = require_export(export)
    assert report.action
    rows = checked(rows, report)
    bridge.start(classpath)
    with replay.open_runner(export, engine, report.java_class) as (runner, used):
        return Comparison(used, report.action, replay.actions(runner, rows), rows["action"], tolerance)


def require_export(path: Path) -> Report:
    if report := report_on_export(path):
        return report
    raise Source(path).mistake("is not a whole export. Pass what `sb2jvm export` wrote")
