"""These tests run the code samples in the docs as they stand. doc_samples.py says what a sample may assume."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from cases import run
from doc_samples import find_doc_samples
from environments.build import interpreter
from java_programs import run_statements
from jvm_worker import LIBRARIES, ROOT
from onnx_replay import replay

EXCERPTS = [sample for sample in find_doc_samples() if "excerpt" in sample.tags]
PROGRAMS = [sample for sample in find_doc_samples() if not sample.tags.keys() & {"excerpt", "after"}]
ACTOR_RECORDERS = ROOT / "tests" / "recorders" / "actors"
TRAINERS_IN_CI = ("cleanrl", "rsl_rl")
IMPORT = re.compile(r"^import .*;", re.MULTILINE)
# These variables are declared as Java fields, so that a sample may declare local variables of the same names.
PREDEFINED = """
    static Policy policy = Policy.load(Path.of("model.onnx"));
    static PolicyRunner runner = policy.newRunner(), agent = policy.newRunner();
    static float[] observation = new float[policy.observationSpace().size()];
    static float[] action = new float[policy.actionSpace().size()];
    static boolean[] allowed = new boolean[policy.maskSize()];
    static { Arrays.fill(allowed, true); }
"""


def samples_written_in(language):
    parameters = []
    for sample in PROGRAMS:
        if sample.language == language:
            marks = [pytest.mark.trainers] if "trainer" in sample.tags else []
            parameters.append(pytest.param(sample, id=sample.place, marks=marks))
    return parameters


def samples_that_follow_training():
    for sample in find_doc_samples():
        if "after" in sample.tags:
            recorder, names = sample.tags["after"].split(":")
            marks = [pytest.mark.trainers]
            if sample.tags["trainer"] not in TRAINERS_IN_CI:
                marks.append(pytest.mark.other_actors)
            yield from (pytest.param(sample, recorder, name, id=name, marks=marks) for name in names.split(","))


def run_python_sample(code, folder, trainer, runner=()):
    (folder / "sample.py").write_text(code, "utf-8")
    python = interpreter(trainer) if trainer else sys.executable
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "CASES": str(folder), "OMP_NUM_THREADS": "1"}
    # TensorFlow 2 in another test sets the variable TF2_BEHAVIOR, which breaks TensorFlow 1.
    environment.pop("TF2_BEHAVIOR", None)
    done = subprocess.run([python, *runner, "sample.py"], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("sample", samples_written_in("java"))
def test_a_java_sample_compiles_and_runs(sample, tmp_path):
    sample.write_files_for_sample(tmp_path)
    header = "".join(["import org.sb2jvm.*;", *IMPORT.findall(sample.code)])
    statements = IMPORT.sub("", sample.code) + 'System.out.println("finished");'
    lines = run_statements(
        statements, tmp_path, LIBRARIES / "*", *tmp_path.glob("*.jar"), header=header, members=PREDEFINED
    )
    assert lines[-1].endswith("finished")


@pytest.mark.parametrize("sample", samples_written_in("python"))
def test_a_python_sample_runs(sample, tmp_path):
    sample.write_files_for_sample(tmp_path)
    run_python_sample(sample.code, tmp_path, sample.tags.get("trainer"))


@pytest.mark.parametrize(("sample", "recorder", "name"), list(samples_that_follow_training()))
def test_a_trainers_lines_export_what_it_played(sample, recorder, name, tmp_path):
    run_python_sample(
        sample.code, tmp_path, sample.tags["trainer"], [ACTOR_RECORDERS / "run_sample.py", recorder, name]
    )
    rows = dict(np.load(tmp_path / name / "expected.npz"))
    np.testing.assert_allclose(replay(tmp_path / "policy.onnx", rows)["action"], rows["action"], rtol=1e-4, atol=1e-5)


@pytest.mark.trainers
@pytest.mark.other_actors
@pytest.mark.parametrize(
    ("name", "settings", "right_word"),
    [
        ("rl-games-lstm-rescaled", {"clip_actions": False}, "action"),
        ("tianshou-ppo-normobs", {"action_bound_method": "tanh"}, "tanh"),
        ("tianshou-ppo-normobs", {"action_scaling": False}, None),
        ("tianshou-ppo-normobs", {"action_scaling": False, "action_bound_method": None}, "action"),
    ],
)
def test_a_trainers_lines_are_refused_under_another_setting(name, settings, right_word, tmp_path, monkeypatch):
    sample, recorder, _ = next(each.values for each in samples_that_follow_training() if each.id == name)
    monkeypatch.setenv("SETTINGS", json.dumps(settings))
    lines, _, call = sample.code.strip().rpartition("\n")
    advice = f'With returns="{right_word}"' if right_word else "leaves out something"
    code = f"""{lines}
try:
    {call}
except sb2jvm.Refusal as refusal:
    assert {advice!r} in str(refusal), refusal
else:
    raise SystemExit("The export was not refused.")
{call.replace("unit", right_word) if right_word else ""}"""
    run_python_sample(code, tmp_path, "other_actors", [ACTOR_RECORDERS / "run_sample.py", recorder, name])
    if right_word:
        rows = dict(np.load(tmp_path / name / "expected.npz"))
        np.testing.assert_allclose(replay(tmp_path / "policy.onnx", rows)["action"], rows["action"], 1e-4, 1e-5)


@pytest.mark.parametrize("sample", EXCERPTS, ids=str)
def test_an_excerpt_stands_in_its_file(sample):
    whole = (ROOT / sample.tags["excerpt"]).read_text("utf-8")
    assert "".join(sample.code.split()) in "".join(whole.split())


@pytest.mark.trainers
def test_rows_recorded_on_python_36_as_the_docs_say_pass_verify(tmp_path):
    (recorder,) = (sample for sample in PROGRAMS if "class Recorder" in sample.code)
    training = 'from stable_baselines import PPO2; PPO2("MlpPolicy", "CartPole-v1", seed=0).save("model.pkl")'
    run_python_sample(f"{training}\n{recorder.code}", tmp_path, "sb2_py36")
    assert run("export", tmp_path / "model.pkl", "-o", tmp_path / "model.onnx").exit_code == 0
    result = run("verify", tmp_path / "model.onnx", "--against", tmp_path / "rows.npz")
    assert result.exit_code == 0, result.output
    assert "Compared 1000 rows" in result.stdout
