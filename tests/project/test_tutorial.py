"""This test follows docs/tutorial.md step by step, from training to catching a mistake in the Java port."""

import os
import re
import shutil
import subprocess

import pytest

from cases import run
from environments.build import interpreter
from jvm_worker import ROOT


def run_and_get_stdout(command, folder, **environment):
    done = subprocess.run(command, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_gradle(folder, repository, *arguments):
    installed = shutil.which("gradle") or shutil.which(ROOT / ".tools/gradle/bin/gradle") or ROOT / "gradlew"
    return run_and_get_stdout([installed, "-q", "--no-daemon", f"-Dmaven.repo.local={repository}", *arguments], folder)


@pytest.mark.trainers
def test_the_tutorial_trains_plays_and_catches_the_mistake(tmp_path):
    for name in ("tutorial", "cartpole"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    folder, repository = tmp_path / "tutorial", tmp_path / "maven"
    summary = run_and_get_stdout(
        [interpreter("sb3"), "train.py"], folder, PYTHONPATH=str(ROOT / "python"), OMP_NUM_THREADS="1"
    )
    assert "normalize, clip" in summary
    assert "in 5 real episodes" in summary
    assert run("evaluate", folder / "best.onnx", "--env", "CartPole-v1", "--at-least", "400").exit_code == 0

    assert run("library", "-o", repository).exit_code == 0
    right = run_gradle(folder, repository, "run")
    assert [int(total) > 400 for total in re.findall(r"Return: (\d+)", right)] == [True] * 5
    assert "observation[" not in right
    wrong = run_gradle(folder, repository, "run", "--args=degrees")
    assert re.search(r"observation\[2\].*57\.3", wrong, re.DOTALL)
