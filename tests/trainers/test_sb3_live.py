"""Runs the tests that need Stable-Baselines3 in the same process as sb2jvm."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

TESTS = Path(__file__).parents[1]


@pytest.mark.trainers
@pytest.mark.parametrize("checks", ["sb3_live_checks.py", "sb3_play_checks.py"])
def test_live_models_match_the_trainer(checks, tmp_path):
    path = os.pathsep.join(map(str, [TESTS.parent / "python", TESTS / "recorders" / "sb3"]))
    command = [interpreter("sb3"), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, TESTS / "trainers" / checks],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
