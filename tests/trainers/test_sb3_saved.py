"""Runs the tests of files that Stable-Baselines3 saves in the same process."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

TESTS = Path(__file__).parents[1]
CHECKS = [TESTS / "trainers" / "sb3_saved_checks.py", TESTS / "wrappers" / "saved_run_checks.py"]


@pytest.mark.trainers
def test_freshly_saved_files_match_the_trainer(tmp_path):
    done = subprocess.run(
        [interpreter("sb3"), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *CHECKS],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(TESTS.parent / "python"), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
