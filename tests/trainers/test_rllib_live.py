"""Runs the tests that need RLlib in the same process as sb2jvm."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

TESTS = Path(__file__).parents[1]


@pytest.mark.trainers
@pytest.mark.ray
@pytest.mark.current_ray
def test_live_algorithms_match_the_trainer(tmp_path):
    folders = [TESTS.parent / "python", TESTS / "support", TESTS / "recorders" / "rllib"]
    command = [interpreter("ray261"), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, TESTS / "trainers" / "rllib_live_checks.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), "ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
