"""Tests the search for a JDK, the cache of compiled classes, and jars that are built and run on different JDKs."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from cases import case, refusal
from java_programs import compile_main, literal, pinned_jdk, run_main
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import Jdk, find_jdk

CASE = case("sb2/acer-softsign")
SIMD = ["--add-modules", "jdk.incubator.vector"]


def one_class_core_library(value):
    return CoreSources("a", {"a/A.java": b"package a; class A { int value = %d; }" % value}, {})


@pytest.fixture
def javac_runs(tmp_path, monkeypatch):
    """Empties the cache of compiled classes, and returns a list that gains an item with each run of javac."""
    runs, original = [], Jdk.compile
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(Jdk, "compile", lambda *arguments: runs.append(arguments) or original(*arguments))
    return runs


def test_the_cache_is_keyed_by_the_sources_and_the_jdk(javac_runs):
    jdk = find_jdk()
    assert one_class_core_library(1).compiled_classes(jdk) == one_class_core_library(1).compiled_classes(jdk)
    assert len(javac_runs) == 1
    assert one_class_core_library(2).compiled_classes(jdk) != one_class_core_library(1).compiled_classes(jdk)
    one_class_core_library(1).compiled_classes(Jdk(jdk.javac, jdk.home, jdk.release, "another build"))
    assert len(javac_runs) == 3


@pytest.mark.parametrize("damage", [lambda whole: whole[:-30], lambda whole: whole[:60] + b"????" + whole[64:]])
def test_a_damaged_cache_entry_is_made_again(damage, javac_runs, tmp_path):
    classes = one_class_core_library(1).compiled_classes(find_jdk())
    (entry,) = (tmp_path / "sb2jvm").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert one_class_core_library(1).compiled_classes(find_jdk()) == classes
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(javac_runs, tmp_path):
    (tmp_path / "sb2jvm").write_text("A file is in the way.")
    assert list(one_class_core_library(1).compiled_classes(find_jdk())) == ["a/A.class"]


def test_java_home_comes_before_the_path(tmp_path, monkeypatch):
    home = find_jdk().home
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    command = ["export", CASE.checkpoint, "--format", "jar", "-o", tmp_path / "model.jar"]
    assert f"JAVA_HOME is {tmp_path}, which has no bin/javac" in refusal(*command)
    monkeypatch.setenv("JAVA_HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_jdk().home == home
    monkeypatch.delenv("JAVA_HOME")
    assert "no javac on the PATH" in refusal(*command)
    assert not any(tmp_path.iterdir())


def install_fake_javac(script, home, monkeypatch):
    javac = home / "bin" / "javac"
    javac.parent.mkdir()
    javac.write_text(f"#!{shutil.which('sh')}\n{script}")
    javac.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(home))


@pytest.mark.posix
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'java.specification.version = 1.7' >&2", "has version 7. Install a JDK, version 8 or later"),
        ("echo 'Unable to locate a Java Runtime.' >&2; exit 1", "Unable to locate a Java Runtime.\nInstall a JDK"),
    ],
)
def test_an_old_or_broken_javac_is_named(script, expected, tmp_path, monkeypatch):
    install_fake_javac(script, tmp_path, monkeypatch)
    assert expected in refusal("export", CASE.checkpoint, "--format", "jar", "-o", tmp_path / "model.jar")


@pytest.mark.posix
def test_the_library_is_not_built_without_its_vector_loops(tmp_path, monkeypatch):
    install_fake_javac("echo 'java.specification.version = 11' >&2", tmp_path, monkeypatch)
    assert "has version 11. Install a JDK, version 17 or later" in refusal("library", "-o", tmp_path / "libs")
    assert not (tmp_path / "libs").exists()


@pytest.mark.posix
def test_verify_needs_a_compiler_only_for_what_is_not_a_jar(tmp_path):
    jar, model = CASE.export(tmp_path / "model.jar", "--format", "jar"), CASE.export(tmp_path / "model.onnx")

    def verify(export):
        command = [sys.executable, "-m", "sb2jvm", "verify", export, "--against", CASE.folder / "expected.npz"]
        environment = {**os.environ, "JAVA_HOME": "", "PATH": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "There is no java on the PATH. Install Java 11 or later" in verify(jar)
    (tmp_path / "java").symlink_to(find_jdk().home / "bin" / "java")
    assert "all match" in verify(jar)
    assert "There is no javac on the PATH. Install a JDK, version 11 or later" in verify(model)


@pytest.mark.trainers
@pytest.mark.parametrize("release", [8, 11, 17, 25])
def test_a_jar_from_any_jdk_runs_on_every_other(release, tmp_path, monkeypatch):
    homes = {each: pinned_jdk(each) for each in (8, 11, 17, 25)}
    monkeypatch.setenv("JAVA_HOME", str(homes[release]))
    assert find_jdk().release == release
    jar, rows = CASE.export(tmp_path / "model.jar", "--format", "jar"), CASE.rows
    with zipfile.ZipFile(jar) as archive:
        assert any(name.endswith("/VectorKernels.class") for name in archive.namelist()) == (release >= 17)
    statements = "".join(f"System.out.println(new Model().getDiscreteAction({literal(row)}));" for row in rows["obs"])
    compile_main(statements, tmp_path, jar, home=homes[8])
    for other, home in homes.items():
        for flags in [[], SIMD] if other >= 17 else [[]]:
            assert list(map(int, run_main(tmp_path, jar, home=home, flags=flags))) == rows["action"][:, 0].tolist()
