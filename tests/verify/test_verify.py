"""These tests cover `sb2jvm verify`. The parity tests also run its replay on every recorded case."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cases import all_cases, case, refusal, run
from jvm_worker import LIBRARIES

DIFFERS = 1
BOX, DISCRETE, RECURRENT = case("sb2/ppo2-vecnormalize-clip"), case("sb2/acer-softsign"), case("sb2/ppo2-lstm-4envs")

MASKED = next(each for each in all_cases("parity") if each.name.startswith("mlagents/") and "mask" in each.rows)
ALWAYS_MASKED = next(each for each in all_cases("parity") if each.name.startswith("sb3/") and "mask" in each.rows)


@pytest.fixture
def model(tmp_path):
    return BOX.export(tmp_path / "model.onnx")


def save_changed_rows(folder, case, **changes):
    """Saves a case's recording with some arrays replaced, or dropped if None, and returns the file's path."""
    np.savez(folder / "rows.npz", **{name: array for name, array in (case.rows | changes).items() if array is not None})
    return folder / "rows.npz"


def verify_in_new_process(*words):
    command = [sys.executable, "-m", "sb2jvm", "verify", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("format", ["onnx", "jar"])
def test_a_right_export_passes(format, tmp_path):
    export = RECURRENT.export(tmp_path / "renamed", "--format", format)
    result = run("verify", export, "--against", RECURRENT.folder / "expected.npz")
    assert result.exit_code == 0, result.output
    assert "Compared 64 rows on the JAVA engine: all match" in result.stdout
    assert "worst difference" in result.stdout


@pytest.mark.parametrize(
    ("format", "words", "engine"),
    [("onnx", ["--engine", "onnx_runtime"], "ONNX_RUNTIME"), ("savedmodel", [], "TENSORFLOW")],
)
def test_the_class_path_reaches_the_other_engines(format, words, engine, tmp_path):
    command = [
        BOX.export(tmp_path / "model", "--format", format),
        "--against",
        save_changed_rows(tmp_path, BOX),
        *words,
    ]
    done = verify_in_new_process(*command, "--classpath", LIBRARIES / "*")
    assert done.returncode == 0, done.stderr
    assert f"on the {engine} engine: all match" in done.stdout
    assert "--classpath" in refusal("verify", *command)


def test_a_missing_entry_of_any_class_path_is_named(model, tmp_path):
    first = os.pathsep.join([str(LIBRARIES / "*"), "typo.jar"])
    done = verify_in_new_process(
        model, "--against", save_changed_rows(tmp_path, BOX), "--classpath", first, "--classpath", tmp_path
    )
    assert (done.returncode, done.stderr) == (2, "sb2jvm: typo.jar, on the class path, does not exist.\n")


def test_an_export_that_lacks_its_statistics_fails(tmp_path):
    assert run("export", BOX.checkpoint, "--no-vec-normalize", "-o", tmp_path / "model.onnx").exit_code == 0
    result = run("verify", tmp_path / "model.onnx", "--against", BOX.folder / "expected.npz")
    assert result.exit_code == DIFFERS
    assert "first differing row  0" in result.stdout
    assert "VecNormalize" in result.stdout
    assert "wrapper" in result.stdout


def test_the_report_gives_the_count_the_worst_and_the_first(model, tmp_path):
    actions = BOX.rows["action"]
    actions[5, 1] += 0.01
    actions[9, 0] -= 0.25
    command = ["verify", model, "--against", save_changed_rows(tmp_path, BOX, action=actions)]
    result = run(*command)
    assert result.exit_code == DIFFERS
    assert result.stdout.splitlines()[:3] == [
        "Compared 64 rows on the JAVA engine: 2 differ.",
        "  worst difference     0.25",
        "  first differing row  5, at action[1]",
    ]
    assert "first differing row  9" in run(*command, "--atol", "0.02").stdout
    assert run(*command, "--atol", "0.3").exit_code == 0


def test_no_tolerance_excuses_a_discrete_entry(tmp_path):
    actions = DISCRETE.rows["action"]
    actions[3] += 1
    rows = save_changed_rows(tmp_path, DISCRETE, action=actions)
    result = run("verify", DISCRETE.export(tmp_path / "model.onnx"), "--against", rows, "--atol", "9", "--rtol", "9")
    assert result.exit_code == DIFFERS
    assert "first differing row  3" in result.stdout


def test_rows_may_keep_their_own_shapes_and_types(tmp_path):
    rows = DISCRETE.rows
    path = save_changed_rows(
        tmp_path, DISCRETE, obs=rows["obs"][:, None].astype(">f8"), action=rows["action"][:, 0].astype(int)
    )
    assert run("verify", DISCRETE.export(tmp_path / "model.onnx"), "--against", path).exit_code == 0


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"action": None}, "action: each deterministic action"),
        ({"episode_start": None}, "episode_start: true at each episode's first row"),
        ({"obs": np.zeros((0, 3))}, "no rows"),
        ({"obs": np.zeros((64, 99))}, "`obs` has 99 numbers in a row"),
        ({"action": np.zeros((64, 2))}, "`action` has 2 numbers in a row, and the export expects 1"),
        ({"action": np.zeros(63)}, "there are 64 rows"),
        ({"action": np.where(np.arange(64) == 7, np.nan, 0)}, "NaN or an infinity in row 7"),
        ({"action": np.full(64, "left")}, "Save it as numbers"),
    ],
)
def test_rows_that_do_not_fit_are_refused(changes, expected, tmp_path):
    model = RECURRENT.export(tmp_path / "model.onnx")
    assert expected in refusal("verify", model, "--against", save_changed_rows(tmp_path, RECURRENT, **changes))


@pytest.mark.parametrize("format", ["onnx", "jar"])
def test_a_missing_or_unfit_mask_is_named(format, tmp_path):
    export = MASKED.export(tmp_path / "Masked", "--format", format)
    result = run("verify", export, "--against", save_changed_rows(tmp_path, MASKED, mask=None))
    assert result.exit_code == DIFFERS
    assert "record the array `mask` too" in result.stdout
    for mask, words in [(MASKED.rows["mask"][:, 1:], "`mask` has"), (MASKED.rows["mask"] * 0, "no choice in row 0")]:
        assert words in refusal("verify", export, "--against", save_changed_rows(tmp_path, MASKED, mask=mask))


def test_rows_without_a_required_mask_are_refused(tmp_path):
    export, rows = ALWAYS_MASKED.export(tmp_path / "model.onnx"), save_changed_rows(tmp_path, ALWAYS_MASKED, mask=None)
    message = refusal("verify", export, "--against", rows)
    assert "mask: 1 for each allowed choice" in message


def test_a_mask_that_the_policy_does_not_take_is_passed_over(model, tmp_path):
    assert run("verify", model, "--against", save_changed_rows(tmp_path, BOX, mask=np.ones((64, 4)))).exit_code == 0


def test_rows_are_never_unpickled(model, tmp_path):
    class MakesFolderWhenUnpickled:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    rows = save_changed_rows(tmp_path, BOX, obs=np.array([MakesFolderWhenUnpickled()] * 64))
    assert "`obs`" in refusal("verify", model, "--against", rows)
    assert not (tmp_path / "ran").exists()


def test_wrong_files_are_named(model, tmp_path):
    rows = save_changed_rows(tmp_path, BOX)
    assert "is not a whole export" in refusal("verify", BOX.checkpoint, "--against", rows)
    assert "is not an .npz file" in refusal("verify", model, "--against", model)
    assert "absent.onnx" in refusal("verify", tmp_path / "absent.onnx", "--against", rows)
    assert "absent.npz" in refusal("verify", model, "--against", tmp_path / "absent.npz")
    rows.write_bytes(rows.read_bytes()[:-100])
    assert "truncated" in refusal("verify", model, "--against", rows)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "Pass either"),
        (["--against", "rows.npz", "--checkpoint", "model.zip"], "Pass either"),
        (["--checkpoint", BOX.checkpoint], "--python"),
        (["--against", "rows.npz", "--frame-stack", "4"], "Only --checkpoint takes --frame-stack"),
    ],
)
def test_the_source_of_the_rows_must_be_clear(words, expected, model):
    assert expected in refusal("verify", model, *words)


def test_a_jar_has_only_the_java_engine(tmp_path):
    jar = BOX.export(tmp_path / "model.jar", "--format", "jar")
    assert "Leave --engine out" in refusal(
        "verify", jar, "--against", save_changed_rows(tmp_path, BOX), "--engine", "TENSORFLOW"
    )
