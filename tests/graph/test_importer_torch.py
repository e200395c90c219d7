"""Runs the checks that need torch in the same process as sb2jvm."""

from pathlib import Path

import pytest

from interpreters import run_checks


@pytest.mark.trainers
@pytest.mark.parametrize("trainer", ["sb3", "rsl_rl"], ids=["older exporter", "current exporter"])
def test_torchs_awkward_functions_match_torch(trainer, tmp_path):
    run_checks(trainer, Path(__file__).with_name("importer_torch_checks.py"), folder=tmp_path)
