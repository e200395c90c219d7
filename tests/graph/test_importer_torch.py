"""Runs the checks that need torch in the same process as sb2jvm."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter
from jvm_worker import ROOT


@pytest.mark.trainers
@pytest.mark.parametrize("trainer", ["sb3", "rsl_rl"], ids=["older exporter", "current exporter"])
def test_torchs_awkward_functions_match_torch(trainer, tmp_path):
    checks = Path(__file__).with_name("importer_torch_checks.py")
    command = [interpreter(trainer), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", checks]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
