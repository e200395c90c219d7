"""Tests which VecNormalize statistics a Stable-Baselines3 model gets, in the folders that real training runs leave.

tests/recorders/sb3/record_runs.py wrote the files in `runs`: for each run a model and its statistics, at the end and
from a callback (`_early`). PPO is on-policy and DQN off-policy, so they save different evidence.
"""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from cases import case, refusal, run
from forgeries import with_attributes
from onnx_replay import assert_parity
from sb2jvm.loading.baselines import ModelAttributes
from sb2jvm.loading.input_path import InputPath

RUNS = Path(__file__).parent / "runs"
ZOO = "!!python/object/apply:collections.OrderedDict\n- - [n_timesteps, 1000]\n  - [normalize, true]\n"


@pytest.fixture(params=["ppo", "dqn"])
def write_files(request, tmp_path, monkeypatch):
    """Returns a function that fills a project folder from a dict of names to contents, and returns the first name."""
    project = tmp_path / "home" / "me" / "project"
    project.mkdir(parents=True)
    monkeypatch.chdir(project)

    def write_to_project(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            if content.endswith((".zip", ".pkl")):
                shutil.copyfile(RUNS / request.param / content, name)
            else:
                Path(name).write_text(content)
        return next(iter(files))

    return write_to_project


on_policy = pytest.mark.parametrize("write_files", ["ppo"], indirect=True)
off_policy = pytest.mark.parametrize("write_files", ["dqn"], indirect=True)


def export_summary(checkpoint, *options):
    result = run("export", checkpoint, "-o", "out.onnx", *options)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


FOUND = {
    "any name": {"a.zip": "first.zip", "b.zip": "second.zip", "right": "first.pkl", "a.pkl": "second.pkl"},
    "two folders up": {"logs/x/a.zip": "first.zip", "logs/x/stale.pkl": "second.pkl", "right.txt": "first.pkl"},
    "one folder across": {"models/a/a.zip": "first.zip", "envs/right": "first.pkl", "envs/b.pkl": "second.pkl"},
    "beside another model": {"a/a.zip": "first.zip", "b/b.zip": "second.zip", "b/right": "first.pkl"},
    "resumed": {"a.zip": "first_resumed.zip", "right": "first_resumed.pkl", "old.pkl": "first.pkl"},
    "frozen for the Hub": {"a.zip": "first.zip", "right": "first_frozen.pkl"},
    "a few steps later": {"models/a.zip": "first.zip", "right": "first_later.pkl"},
    "a copy of each": {
        "a.zip": "first.zip",
        "b.zip": "first.zip",
        "right": "first_frozen.pkl",
        "x": "first_frozen.pkl",
    },
    "a plain model beside": {"a.zip": "first.zip", "plain.zip": "plain.zip", "right": "first_frozen.pkl"},
    "saved with the best model": {
        "best/best_model.zip": "first_early.zip",
        "best/right": "first_early.pkl",
        "best/final.zip": "first.zip",
        "best/final.pkl": "first.pkl",
    },
    "saved with a checkpoint of the same step": {
        "eval/best_model.zip": "first_early.zip",
        "checkpoints/m_400_steps.zip": "first_early.zip",
        "checkpoints/right": "first_early.pkl",
        "other/m_400_steps.zip": "second_early.zip",
        "other/m_vecnormalize_400_steps.pkl": "second_early.pkl",
    },
    "the zoo's best model": {"best_model.zip": "first_early.zip", "X/config.yml": ZOO, "X/right": "first.pkl"},
    "moved out of the zoo's folder": {"X.zip": "first.zip", "X/config.yml": ZOO, "right": "first.pkl"},
    "a damaged file beside": {"a.zip": "first.zip", "vecnormalize.pkl": "", "right": "first.pkl"},
}


@pytest.mark.parametrize("layout", FOUND)
def test_the_models_own_statistics_are_used(write_files, layout):
    assert "Normalises with right" in export_summary(write_files(FOUND[layout]))


ASKED = {
    "another run of the same length": ({"a.zip": "first.zip", "v.pkl": "second.pkl"}, "do not give the model's last"),
    "three folders up": ({"a/b/c/a.zip": "first.zip", "v.pkl": "first.pkl"}, "No statistics"),
    "lost": ({"a.zip": "first.zip"}, "No statistics"),
    "an earlier step": ({"a.zip": "first.zip", "v.pkl": "first_early.pkl"}, "402 observations"),
    "another run's rewards": ({"a.zip": "first.zip", "b.zip": "rewards.zip", "b.pkl": "rewards.pkl"}, "VecNormalize"),
    "named for the same step of another run": (
        {
            "a/m.zip": "first_early.zip",
            "b/m_400_steps.zip": "second_early.zip",
            "b/m_vecnormalize_400_steps.pkl": "second.pkl",
        },
        "--vec-normalize",
    ),
    "a best model across from the final one": (
        {"logs/best_model.zip": "first_early.zip", "models/final.zip": "first.zip", "models/v.pkl": "first.pkl"},
        f"--vec-normalize {Path('models/v.pkl')}",
    ),
}


@pytest.mark.parametrize("layout", ASKED)
def test_anything_less_is_a_question(write_files, layout):
    files, words = ASKED[layout]
    assert words in refusal("export", write_files(files))


def test_a_best_model_beside_later_statistics_gets_them_only_on_request(write_files):
    message = refusal("export", write_files({"best_model.zip": "first_early.zip", "v.pkl": "first.pkl"}))
    assert all(word in message for word in ["1,026", "400 steps", "--vec-normalize v.pkl", "callback_on_new_best"])
    taken = export_summary("best_model.zip", "--vec-normalize", "v.pkl")
    assert "Normalises with v.pkl" in taken
    assert "may have acted with other statistics than v.pkl: saved after 1,026" in taken


@off_policy
def test_the_summary_says_how_far_later_statistics_move_a_best_models_last_observation(write_files):
    write_files({"best_model.zip": "first_early.zip", "X/config.yml": ZOO, "X/v.pkl": "first.pkl"})
    data = ModelAttributes(InputPath(Path("best_model.zip")).archive)
    moments = InputPath(Path("X/v.pkl")).unpickled_value.fields["obs_rms"].fields
    moved = (data["_last_original_obs"] - moments["mean"]) / np.sqrt(moments["var"] + 1e-8) - data["_last_obs"]
    assert f"move its last observation by up to {np.abs(moved).max():.2g} deviations" in export_summary(
        "best_model.zip"
    )


@on_policy
def test_a_config_without_normalize_does_not_overrule_the_last_observation(write_files):
    write_files({"X.zip": "first.zip", "X/config.yml": "policy: MlpPolicy", "v.pkl": "first.pkl"})
    assert "Normalises with v.pkl" in export_summary("X.zip")


@off_policy
@pytest.mark.parametrize(("moved", "used"), [(1e-3, True), (1e-2, False)])
def test_statistics_that_barely_move_the_last_observation_need_no_count(write_files, moved, used):
    write_files({"v.pkl": "first_frozen.pkl"})
    seen = ModelAttributes(InputPath(RUNS / "dqn" / "first.zip").archive)["_last_obs"] + np.float32(moved)
    resumed = with_attributes(RUNS / "dqn" / "first.zip", _last_obs=pickle.dumps(seen), num_timesteps=5000)
    Path("a.zip").write_bytes(resumed)
    assert (run("export", "a.zip").exit_code == 0) == used


@on_policy
def test_a_file_from_before_the_models_training_began_is_not_taken(write_files):
    write_files({"a.zip": "first.zip", "v.pkl": "first_frozen.pkl"})
    os.utime("a.zip", (4e9, 4e9))
    os.utime("v.pkl", (1e9, 1e9))
    assert "before the model's last training began" in refusal("export", "a.zip")


@off_policy
def test_statistics_whose_clip_the_model_exceeded_are_refused_and_raise_no_question(write_files):
    write_files({"v.pkl": "first.pkl"})
    seen, before = (pickle.dumps(np.float32([[value, 0.5], [-3, 0.25]]) + value) for value in (163573, 7))
    Path("a.zip").write_bytes(with_attributes(RUNS / "dqn" / "plain.zip", _last_obs=seen, _last_original_obs=before))
    assert "Normalises" not in export_summary("a.zip")
    assert "they clip to 10, but the model last saw 327,146" in refusal("export", "a.zip", "--vec-normalize", "v.pkl")


@on_policy
def test_a_huge_last_input_shows_that_only_rewards_were_normalized(write_files):
    write_files({"v.pkl": "first.pkl"})
    seen, first = (pickle.dumps(np.float32([[value, 0.5, 1], [3, 2, 1]])) for value in (163573, 100000))
    Path("a.zip").write_bytes(with_attributes(RUNS / "ppo" / "rewards.zip", _last_obs=seen, _last_original_obs=first))
    assert "Normalises" not in export_summary("a.zip")


@on_policy
def test_signs_of_a_normalizer_also_name_gymnasiums(write_files):
    assert "NormalizeObservation" in refusal("export", write_files({"a.zip": "first.zip"}))
    assert "NormalizeObservation" in export_summary("a.zip", "--no-vec-normalize")


@on_policy
@pytest.mark.parametrize(("saved", "used"), [("first_early.zip", False), ("first.zip", True)])
def test_a_slightly_later_count_serves_only_a_model_whose_training_ended(write_files, saved, used):
    write_files({"v.pkl": "second.pkl"})
    steps = {"num_timesteps": 970, "_total_timesteps": 970, "_n_updates": 0}
    Path("a.zip").write_bytes(with_attributes(RUNS / "ppo" / saved, **steps))
    assert (run("export", "a.zip").exit_code == 0) == used


@on_policy
def test_a_step_count_does_not_choose_between_two_runs(write_files):
    files = {"a/m.zip": "first_early.zip", "b/m.zip": "second_early.zip", "v.pkl": "second_early.pkl"}
    assert f"they fit {Path('b/m.zip')} as well" in refusal("export", write_files(files))


@off_policy
def test_a_callbacks_save_is_proven_by_undoing_the_statistics_last_step(write_files):
    files = {"a.zip": "first_early.zip", "b.zip": "second_early.zip", "a": "second_early.pkl", "b": "first_early.pkl"}
    assert "Normalises with b," in export_summary(write_files(files))


@off_policy
def test_a_callbacks_name_does_not_outlive_its_model(write_files):
    files = {"m_9_steps.zip": "plain.zip", "m_vecnormalize_9_steps.pkl": "first.pkl"}
    assert "m_vecnormalize_9_steps.pkl" in refusal("export", write_files(files))


@pytest.mark.parametrize(
    "files",
    [
        {"a.zip": "plain.zip", "b.zip": "first.zip", "v.pkl": "first.pkl"},
        {"a/best_model.zip": "plain.zip", "b/final.zip": "first.zip", "b/v.pkl": "first.pkl"},
        {"a.zip": "rewards.zip", "b.zip": "first.zip", "a.pkl": "rewards.pkl", "v.pkl": "first.pkl"},
        {"best/best_model.zip": "rewards_early.zip", "final.zip": "rewards.zip", "v.pkl": "rewards.pkl"},
    ],
    ids=["beside another run", "across from another run", "rewards only", "an earlier step of rewards only"],
)
def test_a_model_that_saw_raw_observations_gets_no_statistics(write_files, files):
    assert "Normalises" not in export_summary(write_files(files))


@pytest.mark.parametrize(
    ("write_files", "model", "remark"),
    [("ppo", "plain.zip", False), ("dqn", "rewards.zip", False), ("dqn", "plain.zip", True)],
    indirect=["write_files"],
)
def test_only_a_model_that_proves_nothing_gets_a_remark(write_files, model, remark):
    assert ("VecNormalize" in export_summary(write_files({"a.zip": model}))) == remark


@pytest.mark.parametrize("options", [["--vec-normalize", "wrong.pkl"], ["--no-vec-normalize"]], ids=str)
def test_an_option_that_another_file_disproves_is_refused(write_files, options):
    write_files({"a.zip": "first.zip", "right.pkl": "first.pkl", "wrong.pkl": "second.pkl"})
    assert "right.pkl give the model's last observation" in refusal("export", "a.zip", *options)


def test_the_option_may_name_a_copy_of_the_proven_statistics(write_files):
    write_files({"a.zip": "first.zip", "right.pkl": "first.pkl", "copy.pkl": "first_frozen.pkl"})
    assert "Normalises with copy.pkl" in export_summary("a.zip", "--vec-normalize", "copy.pkl")


@on_policy
def test_statistics_are_refused_for_a_model_that_had_none(write_files):
    write_files({"a.zip": "plain.zip", "v.pkl": "first.pkl"})
    assert "trained without VecNormalize" in refusal("export", "a.zip", "--vec-normalize", "v.pkl")


@on_policy
def test_a_model_that_missed_its_wrapper_still_gets_proven_statistics(write_files):
    Path("a.zip").write_bytes(with_attributes(RUNS / "ppo" / "first.zip", _last_original_obs=None))
    write_files({"v.pkl": "first.pkl"})
    assert "Normalises with v.pkl" in export_summary("a.zip", "--vec-normalize", "v.pkl")


def test_blank_statistics_and_a_disproved_denial_are_refused_as_options():
    blank = case("sb3/ppo-blank-statistics").checkpoint
    assert "blank" in refusal("export", blank, "--vec-normalize", blank.with_name("vecnormalize.pkl"))
    rescaled = case("sb3/sac-lost-statistics-some-clipped").checkpoint
    assert "no right export is possible" in refusal("export", rescaled, "--no-vec-normalize")


def test_statistics_of_one_frame_prove_the_count_of_frames(tmp_path):
    stacked = case("sb3/ppo-normalize-frame-stack")
    assert run("export", stacked.checkpoint, "-o", tmp_path / "out.onnx").exit_code == 0
    assert_parity(stacked, tmp_path / "out.onnx")
    assert "stacks 4 frames, not 2" in refusal("export", stacked.checkpoint, "--frame-stack", 2)


@on_policy
def test_only_a_few_of_a_callbacks_many_files_are_opened(write_files, monkeypatch):
    write_files({"best_model.zip": "first_early.zip", "m_vecnormalize_400_steps.pkl": "first_early.pkl"})
    write_files({"final.pkl": "first.pkl", "final.zip": "first.zip"})
    for step in range(1000, 2000):
        os.link("final.pkl", f"m_vecnormalize_{step}_steps.pkl")
        os.link("final.zip", f"m_{step}_steps.zip")
    opened, real = set(), Path.open
    monkeypatch.setattr(Path, "open", lambda path, *rest, **named: opened.add(path) or real(path, *rest, **named))
    assert "Normalises with m_vecnormalize_400_steps.pkl" in export_summary("best_model.zip")
    assert len(opened) < 20


def test_the_summary_remarks_on_signs_that_the_user_overruled(tmp_path):
    doubtful = case("sb3/td3-box")
    result = run("export", doubtful.checkpoint, "-o", tmp_path / "out.onnx", "--no-vec-normalize")
    assert "despite the model's signs of VecNormalize" in result.stdout
