"""Tests writing a jar and starting a JVM where a folder is full, deleted, or has a name that Java cannot use."""

import os
import subprocess
import sys

import pytest

from cases import REFUSED, case

CASE = case("sb2/acer-softsign")
NOT_UTF_8 = b"caf\xe9".decode(errors="surrogateescape")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such folders.")


@pytest.fixture(scope="module")
def exported_onnx_file(tmp_path_factory):
    return CASE.export(tmp_path_factory.mktemp("export") / "model.onnx")


@pytest.fixture(params=["export", "verify"])
def jdk_command(request, exported_onnx_file, tmp_path):
    """Returns the arguments of a command that needs a JDK: once for a jar export, and once for `verify`."""
    if request.param == "export":
        return ["export", CASE.checkpoint, "--format", "jar", "-o", tmp_path / "model.jar"]
    return ["verify", exported_onnx_file, "--against", CASE.folder / "expected.npz"]


def run_sb2jvm_in_shell(jdk_command, before="true", **environment):
    """Runs sb2jvm after the shell command `before`, and returns its exit status and what it printed on stderr."""
    command = ["sh", "-c", f'{before} && exec "$@"', "sh", sys.executable, "-m", "sb2jvm", *jdk_command]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, errors="replace")
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


@pytest.mark.parametrize("name", ["a:b", NOT_UTF_8], ids=["colon", "latin-1"])
def test_an_odd_tmpdir_is_named(name, jdk_command, tmp_path):
    (tmp_path / name).mkdir()
    status, message = run_sb2jvm_in_shell(jdk_command, TMPDIR=str(tmp_path / name))
    assert (status, "Set TMPDIR" in message) == (REFUSED, True)
    assert not any((tmp_path / name).iterdir())


def test_a_tmpdir_that_takes_no_more_is_named(jdk_command, tmp_path):
    status, message = run_sb2jvm_in_shell(jdk_command, before="ulimit -f 1", TMPDIR=str(tmp_path))
    assert status == REFUSED
    assert f"Cannot write temporary files in {tmp_path}: File too large" in message


def test_a_deleted_current_folder_stops_only_a_jvm_in_this_process(jdk_command, tmp_path):
    (tmp_path / "gone").mkdir()
    status, message = run_sb2jvm_in_shell(
        jdk_command, before='cd "$GONE" && rmdir "$GONE"', GONE=str(tmp_path / "gone")
    )
    if jdk_command[0] == "export":
        assert (status, (tmp_path / "model.jar").is_file()) == (0, True)
    else:
        assert (status, "current folder was deleted" in message) == (REFUSED, True)


def test_a_jar_is_written_where_java_cannot_open_it(tmp_path):
    (tmp_path / NOT_UTF_8).mkdir()
    jar = CASE.export(tmp_path / NOT_UTF_8 / "model.jar", "--format", "jar")
    status, message = run_sb2jvm_in_shell(["verify", jar, "--against", CASE.folder / "expected.npz"])
    assert status == REFUSED
    assert "caf\\xe9/model.jar, because that path is not valid utf-8" in message
