"""These tests start an interpreter that has torch, since they need torch in the same process as sb2jvm."""

import os
import subprocess

import pytest

from environments.build import interpreter
from interpreters import run_checks
from java_programs import class_path, tool
from jvm_worker import ROOT

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
DOCKING = ROOT / "examples" / "docking"


def run_python_with_torch(*words, folder):
    done = subprocess.run([interpreter("rsl_rl"), *words], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.trainers
def test_torch_actors_are_exported_or_refused(tmp_path):
    run_checks("rsl_rl", ROOT / "tests" / "trainers" / "actor_torch_checks.py", folder=tmp_path)


@pytest.mark.trainers
def test_the_example_learns_to_dock_and_docks_in_java(tmp_path):
    run_python_with_torch(DOCKING / "train.py", folder=tmp_path)
    jar = tmp_path / "Pilot.jar"
    tool("javac", "-Xlint:all", "-Werror", "-cp", jar, "-d", tmp_path, *DOCKING.glob("*.java"))
    summary = tool("java", "-cp", class_path(jar, tmp_path), "Dock").splitlines()[-1]
    assert summary == "Docked in 10 of 10 episodes"
