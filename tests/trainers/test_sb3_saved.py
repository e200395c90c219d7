"""Runs the tests of files that Stable-Baselines3 saves in the same process."""

from pathlib import Path

import pytest

from interpreters import run_checks

TESTS = Path(__file__).parents[1]
CHECKS = [TESTS / "trainers" / "sb3_saved_checks.py", TESTS / "wrappers" / "saved_run_checks.py"]


@pytest.mark.trainers
def test_freshly_saved_files_match_the_trainer(tmp_path):
    run_checks("sb3", *CHECKS, folder=tmp_path)
