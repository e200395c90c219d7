"""These tests run the command line on a faulty host. It must not exit with 1, which means that actions differ."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from cases import REFUSED, case, refusal, run
from onnx_replay import assert_parity
from sb2jvm.cli import main
from sb2jvm.trainers.sb3 import networks

PLAIN = case("sb3/ppo-box")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_in_subprocess(*words, **settings):
    settings = {"stdout": subprocess.PIPE, **settings}
    done = subprocess.run([sys.executable, "-m", "sb2jvm", *words], stderr=subprocess.PIPE, text=True, **settings)
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("words", "status"),
    [(["export", PLAIN.checkpoint], 0), (["inspect", PLAIN.checkpoint], REFUSED), (["--help"], REFUSED)],
)
@pytest.mark.posix
def test_a_full_stdout_is_named(words, status):
    with open("/dev/full", "w") as full:
        done = run_in_subprocess(*words, stdout=full)
    assert done.returncode == status
    assert "Cannot write to stdout: No space left" in done.stderr


def test_a_reader_that_has_left_is_no_fault():
    reading, writing = os.pipe()
    os.close(reading)
    done = run_in_subprocess("inspect", PLAIN.checkpoint, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.posix
def test_a_deleted_current_folder_matters_only_to_relative_paths(folder):
    Path("gone").mkdir()
    os.chdir("gone")
    (folder / "gone").rmdir()
    done = run_in_subprocess("export", PLAIN.checkpoint)
    assert (done.returncode, "current folder was deleted" in done.stderr) == (REFUSED, True)
    assert run_in_subprocess("export", PLAIN.checkpoint, "-o", folder / "out.onnx").returncode == 0


@pytest.mark.posix
def test_a_path_that_is_not_utf_8_exports():
    name = os.fsdecode(b"mod\xe8le")
    shutil.copyfile(PLAIN.checkpoint, f"{name}.zip")
    assert run_in_subprocess("export", f"{name}.zip").returncode == 0
    assert run_in_subprocess("inspect", f"{name}.onnx").returncode == 0
    assert_parity(PLAIN, Path(f"{name}.onnx").read_bytes())


def test_no_wildcard_is_expanded_on_windows(monkeypatch):
    settings = {}
    monkeypatch.setattr(click.Group, "main", lambda self, *arguments, **given: settings.update(given))
    main(["verify", "--classpath", "libs/*"])
    assert settings["windows_expand_args"] is False


def test_a_savedmodel_that_git_gave_crlf_is_whole():
    saved = PLAIN.export(Path("saved"), "--format", "savedmodel")
    before, properties = run("inspect", saved).stdout, saved / "assets.extra" / "sb2jvm.properties"
    properties.write_bytes(properties.read_bytes().replace(b"\n", b"\r\n"))
    assert run("inspect", saved).stdout == before


def test_our_own_bug_does_not_blame_the_file(monkeypatch):
    monkeypatch.setattr(networks, "activation_layers", lambda *arguments: {}["tahn"])
    message = refusal("export", PLAIN.checkpoint)
    assert "may be a bug in sb2jvm" in message
    assert "SB2JVM_DEBUG=1" in message
    assert "corrupt" not in message
    assert "Traceback" not in message
    monkeypatch.setenv("SB2JVM_DEBUG", "1")
    assert "in stock_network" in refusal("export", PLAIN.checkpoint)
