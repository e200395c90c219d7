"""Runs the checks of torch's own files, which need torch in the same process as sb2jvm."""

import os
import subprocess
from pathlib import Path

import pytest

from environments.build import interpreter
from jvm_worker import ROOT


@pytest.mark.trainers
def test_the_lines_for_torchs_files_export_them(tmp_path):
    checks = Path(__file__).with_name("actor_files_checks.py")
    command = [interpreter("sb3"), "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", checks]
    path = os.pathsep.join([str(ROOT / "python"), str(ROOT / "tests" / "support")])
    environment = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
