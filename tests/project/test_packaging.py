"""These tests use the package as users get it: installed outside the checkout, with only its base dependencies."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from cases import REFUSED, case
from java_programs import literal, run_statements
from jvm_worker import ROOT
from sb2jvm import __version__

CASE = case("sb2/acer-softsign")


def run_in_clean_environment(*command, folder, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def file_names_in_jar(jar):
    with zipfile.ZipFile(jar) as archive:
        return {name for name in archive.namelist() if not name.endswith("/")}


def built_wheel(folder):
    """Builds the wheel from the source distribution, which tests both, and returns the wheel's path."""
    run_in_clean_environment(sys.executable, "-m", "build", "--outdir", folder, ROOT, folder=folder)
    return next(folder.glob("*.whl"))


def git_url_of_working_tree(folder):
    """Returns a pip URL of a fresh git repository of the working tree, so that uncommitted changes are tested."""
    repository = folder / "repository"
    listed = run_in_clean_environment(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=ROOT
    ).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file() and not name.startswith("tests/"), listed):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--message", "Snapshot"]):
        run_in_clean_environment("git", *words, folder=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url_of_working_tree])
def test_an_installation_exports_and_writes_a_jar_that_runs(source, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run_in_clean_environment(
        scripts / "python", "-m", "pip", "install", "--no-compile", source(tmp_path), folder=tmp_path
    )

    run_in_clean_environment(scripts / "python", "-m", "sb2jvm", "export", CASE.checkpoint, folder=tmp_path)
    assert (tmp_path / "model.onnx").read_bytes() == CASE.export(tmp_path / "checkout.onnx").read_bytes()

    run_in_clean_environment(scripts / "sb2jvm", "export", CASE.checkpoint, "--format", "jar", folder=tmp_path)
    jar = (tmp_path / "model.jar").read_bytes()
    statement = f"System.out.println(new Model().getAction({literal(CASE.rows['obs'][0])})[0]);"
    assert run_statements(statement, tmp_path, "model.jar") == [str(CASE.rows["action"][0, 0])]
    assert jar == CASE.export(tmp_path / "model.jar", "--format", "jar").read_bytes()

    run_in_clean_environment(scripts / "sb2jvm", "library", "-o", "libs", folder=tmp_path)
    published = [
        path.relative_to(ROOT / "build/repository") for path in ROOT.glob(f"build/repository/**/*{__version__}.jar")
    ]
    assert len(published) == 3
    for path in published:
        assert file_names_in_jar(tmp_path / "libs" / path) == file_names_in_jar(ROOT / "build/repository" / path)

    verify = ["verify", "model.onnx", "--against", CASE.folder / "expected.npz"]
    assert "pip install jpype1" in run_in_clean_environment(
        scripts / "sb2jvm", *verify, folder=tmp_path, status=REFUSED
    )
    run_in_clean_environment(scripts / "python", "-m", "pip", "install", "--no-compile", "jpype1", folder=tmp_path)
    assert "all match" in run_in_clean_environment(scripts / "sb2jvm", *verify, folder=tmp_path)


def test_java_the_examples_and_the_docs_state_this_version():
    stated = re.compile(r'sb2jvm-\w+(?:[:-]|</artifactId>\s*<version>)(\d+\.\d+\.\d+)|return "(\d+\.\d+\.\d+)"')
    places = ["README.md", "docs", "examples", "java/*.java", "java/*.gradle", "java/*.xml"]
    names = run_in_clean_environment("git", "grep", "-Il", "sb2jvm", "--", *places, folder=ROOT).splitlines()
    versions = {name: set(map("".join, stated.findall((ROOT / name).read_text("utf-8")))) for name in names}
    assert versions["java/core/src/main/java/org/sb2jvm/Version.java"] == {__version__}
    assert {name: found for name, found in versions.items() if found - {__version__}} == {}
