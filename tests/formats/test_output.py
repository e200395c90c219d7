"""Tests where an export is written, what it may replace, and that it appears whole or not at all."""

import os
import shutil
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from cases import REFUSED, case, refusal, run
from onnx_replay import assert_parity

FIRST, SECOND = case("sb2/ppo2-vecnormalize-clip"), case("sb2/sac-box")
EXPORT = [sys.executable, "-m", "sb2jvm", "export"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def list_current_folder():
    return sorted(path.name for path in Path().iterdir())


def test_the_default_is_the_stem_in_the_current_folder():
    assert "Exported model.onnx" in run("export", FIRST.checkpoint).stdout
    assert list_current_folder() == ["model.onnx"]
    assert_parity(FIRST, "model.onnx")


def test_the_default_replaces_only_the_same_export():
    for _ in range(2):
        assert run("export", FIRST.checkpoint).exit_code == 0
    assert "-o" in refusal("export", SECOND.checkpoint)
    assert list_current_folder() == ["model.onnx"]
    assert_parity(FIRST, "model.onnx")


@pytest.mark.parametrize("earlier", ["onnx", "savedmodel"])
@pytest.mark.parametrize("later", ["onnx", "savedmodel"])
def test_a_named_output_replaces_an_earlier_export(earlier, later):
    FIRST.export("out", "--format", earlier)
    SECOND.export("out", "--format", later)
    assert "SAC" in run("inspect", "out").stdout
    assert Path("out").is_dir() == (later == "savedmodel")
    assert list_current_folder() == ["out"]


def test_another_file_needs_force():
    Path("notes").write_text("mine")
    assert "--force" in refusal("export", FIRST.checkpoint, "-o", "notes")
    assert Path("notes").read_text() == "mine"
    assert_parity(FIRST, FIRST.export("notes", "--force"))


@pytest.mark.parametrize("out", ["model.zip", "vecnormalize.pkl", "link", "."])
@pytest.mark.posix
def test_the_input_is_never_replaced(out, folder):
    copy = FIRST.copied_to(folder)
    Path("link").symlink_to("model.zip")
    assert "input" in refusal("export", "model.zip", "-o", out, "--force")
    assert_parity(copy, copy.export("out.onnx"))


def test_a_folder_that_is_not_just_a_savedmodel_is_never_replaced():
    FIRST.export("exported", "--format", "savedmodel")
    for name in ("mine", "exported"):
        Path(name).mkdir(exist_ok=True)
        Path(name, "notes").write_text("mine")
        refusal("export", SECOND.checkpoint, "-o", name, "--format", "savedmodel", "--force")
        assert Path(name, "notes").read_text() == "mine"


@pytest.mark.posix
def test_an_output_that_cannot_hold_an_export_is_named():
    Path("models").mkdir()
    os.mkfifo("pipe")
    assert "models is a folder" in refusal("export", FIRST.checkpoint, "-o", "models")
    assert "pipe is no regular file" in refusal("export", FIRST.checkpoint, "-o", "pipe", "--force")


def test_an_output_named_like_a_jar_must_be_one():
    assert "--format jar" in refusal("export", FIRST.checkpoint, "-o", "Agent.jar")
    assert list_current_folder() == []


def test_missing_folders_are_created():
    assert_parity(FIRST, FIRST.export("target/classes/out.onnx"))


def test_a_refused_export_leaves_no_new_folder(folder, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.setenv("JAVA_HOME", str(folder))
    assert "javac" in refusal("export", FIRST.checkpoint, "--format", "jar", "-o", "empty/a/b/out.jar")
    assert list(Path().rglob("*")) == [Path("empty")]


def test_a_file_in_the_place_of_a_folder_is_kept():
    Path("target").write_text("mine")
    assert "Cannot write" in refusal("export", FIRST.checkpoint, "-o", "target/out.onnx")
    assert Path("target").read_text() == "mine"


@pytest.mark.parametrize("format", ["onnx", "savedmodel"])
def test_the_same_input_gives_the_same_bytes_wherever_it_lies(format, folder):
    here = FIRST.export(Path("here"), "--format", format)
    copy = FIRST.copied_to(folder / "un dossier à part")
    subprocess.run([*EXPORT, copy.checkpoint, "-o", "there", "--format", format], check=True, capture_output=True)
    for file in [here] if here.is_file() else [path for path in here.rglob("*") if path.is_file()]:
        assert file.read_bytes() == Path("there", file.relative_to(here)).read_bytes()


def test_the_file_ends_with_its_checksum():
    content = FIRST.export(Path("out.onnx")).read_bytes()
    assert int(content[-8:], 16) == zlib.crc32(content[:-8])


@pytest.mark.posix
def test_a_full_disk_keeps_the_earlier_export():
    import resource

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    FIRST.export("out.onnx")
    done = subprocess.run([*EXPORT, SECOND.checkpoint, "-o", "out.onnx"], preexec_fn=fill_disk, capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (REFUSED, 1)
    assert b"Cannot write out.onnx" in done.stderr
    assert list_current_folder() == ["out.onnx"]
    assert_parity(FIRST, "out.onnx")


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"])
@pytest.mark.posix
def test_a_kill_while_writing_keeps_the_earlier_export(signal_name):
    FIRST.export("out.onnx")
    script = (
        "import os, pathlib, signal, sys, time; from sb2jvm.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "def half(path, data):\n"
        "    with path.open('wb') as file: file.write(data[:100])\n"
        f"    os.kill(os.getpid(), signal.{signal_name}); time.sleep(60)\n"
        "pathlib.Path.write_bytes = half; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "export", SECOND.checkpoint, "-o", "out.onnx"], capture_output=True
    )
    assert done.returncode not in (0, 1)
    assert_parity(FIRST, "out.onnx")
    assert signal_name == "SIGKILL" or list_current_folder() == ["out.onnx"]


@pytest.mark.posix
def test_closed_streams_change_no_exit_status():
    def status(checkpoint):
        command = [*EXPORT, checkpoint, "--format", "savedmodel"]
        return subprocess.run(command, preexec_fn=lambda: os.closerange(1, 3)).returncode

    assert (status(FIRST.checkpoint), status("absent.zip")) == (0, REFUSED)


def test_export_imports_nothing_heavy():
    script = "import sys, sb2jvm.cli; sb2jvm.export(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, FIRST.checkpoint], capture_output=True, check=True, text=True
    )
    assert not set(loaded.stdout.split()) & {"onnx", "ml_dtypes", "yaml", "jinja2", "tensorflow", "jpype"}


@pytest.mark.posix
def test_text_from_files_stays_text_on_the_terminal():
    name = 'a"\\\x1b[2J\u202e.zip'
    shutil.copyfile(SECOND.checkpoint, name)
    summary = run("export", name).stdout
    assert 'Paths.get("a\\"\\\\\\u001b[2J\\u202e.onnx")' in summary
    assert not {"\x1b", "\u202e"} & set(summary + refusal("export", name + "absent"))


@pytest.mark.parametrize("format", ["onnx", "savedmodel"])
@pytest.mark.posix
def test_a_replaced_export_keeps_its_permissions(format):
    out = FIRST.export(Path("out"), "--format", format)
    modes = {path: 0o750 if path.is_dir() else 0o640 for path in [out, *out.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode)
    SECOND.export(out, "--format", format)
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_an_export_is_made_in_a_folder_with_ordinary_access(monkeypatch):
    """On Windows, a moved file keeps the permissions of the folder in which it was created."""
    modes, write_bytes = [], Path.write_bytes

    def write(path, content):
        modes.extend(folder.stat().st_mode for folder in path.parents[:2])
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write)
    FIRST.export("out.onnx")
    Path("ordinary").mkdir()
    assert set(modes) == {Path("ordinary").stat().st_mode}
