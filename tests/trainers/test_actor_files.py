"""This test runs actor_files_checks.py, which needs torch in the same process as sb2jvm."""

from pathlib import Path

import pytest

from interpreters import run_checks


@pytest.mark.trainers
def test_the_lines_for_torchs_files_export_them(tmp_path):
    run_checks("sb3", Path(__file__).with_name("actor_files_checks.py"), folder=tmp_path)
