"""These tests cover behaviour that only Windows has. test_windows.py runs them in Windows' Python."""

import os
import subprocess
import sys

import pytest

from cases import case, refusal, run
from java_programs import compile_main, literal, run_statements
from sb2jvm.jvm.jdk import find_jdk

CASE, OTHER = case("sb2/acer-softsign"), case("sb2/sac-box")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    assert os.name == "nt"
    folder = tmp_path / "un dossier à part"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("format", ["onnx", "jar"])
def test_an_export_passes_verify(format):
    export = CASE.export(f"target\\policy.{format}", "--format", format)
    command = [sys.executable, "-m", "sb2jvm", "verify", export, "--against", CASE.folder / "expected.npz"]
    assert "all match" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_jar_gives_the_trainers_actions(folder):
    jar = CASE.export("Agent.jar", "--format", "jar")
    calls = "".join(f"System.out.println(new Agent().getDiscreteAction({literal(row)}));" for row in CASE.rows["obs"])
    assert list(map(int, run_statements(calls, folder, jar))) == CASE.rows["action"][:, 0].tolist()


def test_a_jar_that_java_holds_open_is_named_and_kept(folder):
    jar = CASE.export(folder / "Agent.jar", "--format", "jar")
    before = jar.read_bytes()
    compile_main("System.out.println(Agent.checksum()); System.in.read();", folder, jar.name)
    command = [find_jdk().home / "bin" / "java", "-cp", ".;Agent.jar", "Main"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as java:
        assert java.stdout.readline()
        assert "holds it open" in refusal("export", OTHER.checkpoint, "--format", "jar", "-o", jar)
        assert jar.read_bytes() == before
    assert OTHER.export(jar, "--format", "jar").read_bytes() != before


def test_a_checkpoint_typed_in_another_letter_case_keeps_its_statistics(folder):
    pairs = case("sb3/dqn-two-named-pairs").copied_to(folder / "runs")
    typed = pairs.checkpoint.with_name(pairs.checkpoint.name.upper())
    assert run("export", typed, "-o", "typed.onnx").exit_code == 0
    assert "all match" in run("verify", "typed.onnx", "--against", pairs.folder / "expected.npz").stdout
