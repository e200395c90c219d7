"""Runs the tests of the wrappers that need Stable-Baselines3 in the same process as sb2jvm."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter

HERE = Path(__file__).parent


@pytest.mark.trainers
@pytest.mark.posix
def test_the_walk_and_the_taps_on_the_trainers_classes(tmp_path):
    path = os.pathsep.join(map(str, [HERE.parents[1] / "python", HERE.parent / "support"]))
    command = [interpreter("sb3"), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    environment = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [*command, HERE / "sb3_wrapper_checks.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
