"""Tests statistics, the RL Zoo's config and frame stacking for Stable-Baselines 2, where only paths can decide."""

import os
import pickle
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from cases import case, refusal, run
from forgeries import instance, members
from onnx_replay import assert_parity, replay
from sb2jvm.loading.pickles import unpickle

NORMALIZED = case("sb2/ppo2-vecnormalize-clip")
STACKED = case("sb2/ppo2-normalize-then-stack")
PLAIN = case("sb2/ppo2-zip-named-pkl")
MODEL, STATISTICS = NORMALIZED.checkpoint, NORMALIZED.folder / "vecnormalize.pkl"
STALE = case("sb2/a2c-lnlstm-box").folder / "vecnormalize.pkl"  # These wrong statistics have the right shape.
SUBCLASS = STATISTICS.read_bytes().replace(
    b"stable_baselines.common.vec_env.vec_normalize\nVecNormalize", b"the_users_package.wrappers\nScaler"
)
ORDERED = "!!python/object/apply:collections.OrderedDict\n- - [n_envs, 4]\n  - [normalize, {}]\n"
ZOO = ORDERED.format("true") + "  - [n_timesteps, 100000.0]\n"


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """Returns a function that fills the working folder from a dict of names to files, bytes or text."""
    project = tmp_path / "home" / "me" / "project"  # Deep nesting hides other tests' folders from the export.
    project.mkdir(parents=True)
    monkeypatch.chdir(project)

    def write_to_project(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str | bytes):
                Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
            else:
                shutil.copyfile(content, name)
        return next(iter(files))

    return write_to_project


def export_summary(checkpoint, *options):
    result = run("export", checkpoint, "-o", "out.onnx", *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def unpacked_model_files(folder):
    return {f"{folder}/{name}": content for name, content in members(MODEL).items()}


def running_mean_std(mean, var):
    return instance("stable_baselines.common.running_mean_std.RunningMeanStd", mean=mean, var=var, count=9.0)


def bare_statistics():
    """Returns the mean and variance in STATISTICS, pickled as `save_running_average` writes them."""
    fields = unpickle(STATISTICS.read_bytes(), "statistics").fields["obs_rms"].fields
    return running_mean_std(fields["mean"], fields["var"])


@pytest.mark.parametrize(
    "files",
    [
        {"X.zip": MODEL, "X/config.yml": ORDERED.format("true"), "X/stats": STATISTICS, "vecnormalize.pkl": STALE},
        {"best_model.zip": MODEL, "X.zip": MODEL, "X/config.yml": "normalize: true", "X/v.pkl": STATISTICS},
        {"X.zip": MODEL, "X/config.yml": "\ufeffnormalize: dict(norm_reward=False)\r\n", "X/v.pkl": STATISTICS},
        {"X.zip": MODEL, "Y.zip": MODEL, "X/any name": STATISTICS, "vecnormalize.pkl": STALE},
        {
            "rl_model_200_steps.zip": MODEL,
            "rl_model_2000_steps.zip": MODEL,
            "rl_model_vecnormalize_200_steps.pkl": STATISTICS,
            "rl_model_vecnormalize_2000_steps.pkl": STALE,
        },
        {"modèle final": MODEL, "env.bin": STATISTICS, "notes.txt": "VecNormalize", "._env.bin": b"\0\5"},
        {"X.zip": MODEL, "v.pkl": STATISTICS, "results.pkl": pickle.dumps({"returns": [1]})},
        {"m_9_steps.zip": MODEL, "m_99_steps.zip": MODEL, "m_9_steps.pkl": STATISTICS, "m_99_steps.pkl": STALE},
        {"m_9_steps.zip": MODEL, "vecnormalize_9_steps.pkl": STATISTICS},
        {"best_model.zip": MODEL, "X/config.yml": ZOO, "X/v.pkl": STATISTICS},
        {"best_model.zip": MODEL, "v.pkl": STATISTICS, "settings/config.yml": "learning_rate: 0.1"},
        {"X.zip": MODEL, "v.pkl": STATISTICS, "config.yml": "learning_rate: 0.1"},
        {"X.zip": MODEL, "X/v.pkl": STATISTICS, "X/config.yml": "use_vec_normalize: true"},
        {"X.zip": MODEL, "v.pkl": STATISTICS, **unpacked_model_files("X")},
        {"best_model.zip": MODEL, "v.pkl": STATISTICS, "Y/Y.zip": MODEL, "Y/config.yml": ZOO, "Y/v.pkl": STALE},
    ],
    ids=[
        *("zoo", "best_model", "dict string", "own folder", "callback", "only pair", "other pickle", "zoo's callback"),
        *("same step", "unfinished zoo run", "other config below", "other config beside", "other config in own folder"),
        *("own unpacked copy", "other repository"),
    ],
)
def test_the_right_statistics_are_found(write_files, files):
    assert "Normalises with" in export_summary(write_files(files))
    assert_parity(NORMALIZED, "out.onnx")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"X.zip": MODEL, "Y.zip": MODEL, "v.pkl": STATISTICS}, ["v.pkl", "--no-vec-normalize"]),
        ({"X.zip": MODEL, "a.pkl": STATISTICS, "b.pkl": STALE}, ["a.pkl", "b.pkl"]),
        ({"X.zip": MODEL, "X/a.pkl": STATISTICS, "X/b.pkl": STALE}, ["a.pkl", "b.pkl"]),
        ({"X.zip": MODEL, "X/config.yml": ORDERED.format("true")}, ["config.yml", "no statistics"]),
        ({"renamed.zip": MODEL, "X/config.yml": "normalize: true", "X/v.pkl": STATISTICS}, ["v.pkl"]),
        ({"m_9_steps.zip": MODEL, "X.zip": MODEL, "X/config.yml": "normalize: true", "X/v.pkl": STATISTICS}, ["v.pkl"]),
        ({"X.zip": MODEL, "X/ret_rms.pkl": running_mean_std(0.0, 1.0)}, ["ret_rms.pkl", "obs_rms.pkl"]),
        ({"X.zip": MODEL, "vecnormalize.pkl": "version https://git-lfs.github.com/spec/v1\n"}, ["Git LFS"]),
        ({"X.zip": MODEL, "vecnormalize.pkl": b""}, ["is empty"]),
        ({"X.zip": MODEL, "vecnormalize.pkl": STATISTICS.read_bytes()[:20]}, ["truncated"]),
        ({"X.zip": MODEL, "stats": STATISTICS.read_bytes()[:-20]}, ["truncated"]),
        ({"X.zip": MODEL, "v.pkl": STACKED.folder / "vecnormalize.pkl"}, ["shaped (4,)", "takes (6,)"]),
        ({"X.zip": STACKED.checkpoint, "v.pkl": STACKED.folder / "vecnormalize.pkl"}, ["--frame-stack 4"]),
        ({"X.zip": MODEL, "X/config.yml": "normalize: dict(clip_obs=open('made', 'w'))"}, ["will not evaluate"]),
        ({"X.zip": MODEL, "v.pkl": SUBCLASS}, ["the_users_package.", "--no-vec-normalize"]),
        ({"X.zip": MODEL, "v.pkl": b"\x80\x03]" + running_mean_std(0.0, 1.0)[2:-1] + b"a."}, ["VecNormalize.save"]),
        ({"m_9_steps.zip": MODEL, "m_vecnormalize_99_steps.pkl": STALE}, ["99_steps.pkl"]),
        ({"best_model.zip": MODEL, "X.zip": MODEL, "X/v.pkl": STATISTICS}, ["v.pkl"]),
        ({"best_model.zip": MODEL, "X/config.yml": ZOO, "X/v.pkl": STALE, "Y/config.yml": ZOO}, ["v.pkl"]),
        ({"X.zip": MODEL, "v.pkl": STATISTICS, **unpacked_model_files("Y")}, ["v.pkl"]),
        ({"X.zip": MODEL, "config.yml": ZOO}, ["config.yml", "no statistics"]),
        ({"a/b/X.zip": MODEL, "v.pkl": STATISTICS}, ["v.pkl"]),
        ({"models/X.zip": MODEL, "envs/v.pkl": STATISTICS}, ["v.pkl"]),
        ({"logs/best_model.zip": MODEL, "models/X.zip": MODEL, "models/v.pkl": STATISTICS}, ["v.pkl"]),
        ({"X.zip": MODEL, "X/config.yml": "policy: MlpPolicy\nnormalize: [true\n"}, ["config.yml", "line 2"]),
    ],
)
def test_doubt_is_refused(write_files, files, words):
    message = refusal("export", write_files(files), "-o", "out.onnx")
    assert all(word in message for word in words), message
    assert not Path("out.onnx").exists()
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({}, [], "--vec-normalize FILE"),
        ({"X/config.yml": "policy: MlpPolicy", "X/obs_rms.pkl": STALE}, [], None),
        ({"X/config.yml": ORDERED.format("'dict(norm_obs=False)'")}, [], None),
        ({"Y.zip": MODEL, "Y/config.yml": "normalize: true", "Y/v.pkl": STATISTICS}, [], "were found"),
        ({"v.pkl": STALE}, ["--no-vec-normalize"], None),
        ({"other/Y.zip": MODEL, "other/obs_rms.pkl": bare_statistics()}, [], "were found"),
        ({"other/models/Y.zip": MODEL, "other/obs_rms.pkl": bare_statistics()}, [], "were found"),
        ({"other/v.pkl": STATISTICS}, [], "were found"),  # These statistics have another action space.
        ({"other/v.pkl": STACKED.folder / "vecnormalize.pkl"}, [], "were found"),
    ],
)
def test_statistics_that_are_not_the_models_are_left_alone(write_files, files, options, words):
    summary = export_summary(write_files({"X.zip": PLAIN.checkpoint, **files}), *options)
    assert words in summary if words else "statistics" not in summary
    assert_parity(PLAIN, "out.onnx")


@pytest.mark.parametrize("normalize", ["true", "false", "dict(clip_obs=np.inf)"])
def test_the_option_outranks_the_zoos_config(write_files, normalize):
    write_files({"X.zip": MODEL, "X/config.yml": f"normalize: {normalize}", "X/v.pkl": STALE, "far/away": STATISTICS})
    export_summary("X.zip", "--vec-normalize", "far/away")
    assert_parity(NORMALIZED, "out.onnx")


@pytest.mark.posix
def test_a_link_leads_to_the_statistics_beside_its_target(write_files):
    Path("latest.zip").symlink_to(write_files({"run/X.zip": MODEL, "run/v.pkl": STATISTICS}))
    export_summary("latest.zip")
    assert_parity(NORMALIZED, "out.onnx")


@pytest.mark.parametrize(
    "files",
    [
        {"m_9_steps.zip": MODEL, "m_99_steps.zip": MODEL, "m_vecnormalize_9_steps.pkl": STATISTICS},
        {"best_model.zip": MODEL, "X.zip": MODEL, "X/config.yml": ZOO, "X/v.pkl": STATISTICS},
        {"pilot.zip": MODEL, "other.zip": MODEL, "pilot/v.pkl": STATISTICS},
    ],
)
def test_a_name_in_another_letter_case_keeps_its_statistics(write_files, files, monkeypatch):
    """Mimics Windows and macOS, where any letter case opens a file but the folder lists only one spelling."""
    name = write_files(files)
    if not Path(name.upper()).exists():
        os.link(name, name.upper())
    listdir, scandir = os.listdir, os.scandir
    monkeypatch.setattr(os, "listdir", lambda path: [each for each in listdir(path) if each != name.upper()])
    monkeypatch.setattr(
        os, "scandir", lambda path: nullcontext([at for at in scandir(path) if at.name != name.upper()])
    )
    export_summary(name.upper())
    assert_parity(NORMALIZED, "out.onnx")


def test_a_neighbour_that_may_not_be_read_counts_only_under_a_usual_name(write_files, monkeypatch):
    # Opening is patched, since file permissions do not stop root.
    def open_unless_private(path, *args, real=Path.open, **kwargs):
        if path.name.startswith("private"):
            raise PermissionError("Permission denied")
        return real(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_unless_private)
    assert "were found" in export_summary(write_files({"X.zip": PLAIN.checkpoint, "private": STALE}))
    write_files({"private_vecnormalize.pkl": STALE})
    assert "private_vecnormalize.pkl" in refusal("export", "X.zip")


def test_bare_statistics_take_their_clip_and_epsilon_from_the_config(write_files):
    files = {"X.zip": MODEL, "X/obs_rms.pkl": bare_statistics(), "X/ret_rms.pkl": running_mean_std(0.0, 1.0)}
    export_summary(write_files(files))
    assert not np.allclose(replay("out.onnx", NORMALIZED.rows)["action"], NORMALIZED.rows["action"], atol=1e-3)
    write_files({"X/config.yml": "normalize: \"{'clip_obs': 2.5, 'epsilon': 1e-2}\""})
    export_summary("X.zip")
    assert_parity(NORMALIZED, "out.onnx")


@pytest.mark.parametrize(
    ("files", "clip", "words"),
    [
        ({"obs_rms.pkl": bare_statistics()}, "0", "must be above 0"),
        ({"obs_rms.pkl": bare_statistics()}, "nan", "must be above 0"),
        ({"v.pkl": STATISTICS}, "5", "clip_obs is 2.5, not 5"),
        ({"X/obs_rms.pkl": bare_statistics(), "X/config.yml": ZOO}, "5", "clip_obs is 10, not 5"),
        ({}, "5", "there are none"),
    ],
)
def test_a_clip_that_cannot_hold_is_refused(write_files, files, clip, words):
    assert words in refusal("export", write_files({"X.zip": MODEL, **files}), "--clip-obs", clip)


@pytest.mark.parametrize("folder", ["X", "."], ids=["zoo", "hub"])
def test_the_zoos_frame_count_and_wrappers_are_used(write_files, folder):
    config = ZOO + "  - [frame_stack, 4]\n  - [env_wrapper, utils.wrappers.TimeFeatureWrapper]"
    statistics = STACKED.folder / "vecnormalize.pkl"
    write_files({"X.zip": STACKED.checkpoint, f"{folder}/config.yml": config, f"{folder}/v.pkl": statistics})
    summary = export_summary("X.zip")
    assert "Stacks 4 frames (config.yml)" in summary
    assert "Entry 3 of the observation is the time feature" in summary
    assert_parity(STACKED, "out.onnx")
    assert "stacks 4 frames, not 2" in refusal("export", "X.zip", "--frame-stack", "2")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--frame-stack", "4"], "no stack of 4 frames"),
        (["--vec-normalize", "X.zip"], "holds no VecNormalize statistics"),
        (["--vec-normalize", "absent.pkl"], "absent.pkl"),
        (["--vec-normalize", "X.zip", "--no-vec-normalize"], "contradict"),
    ],
)
def test_options_that_cannot_hold_are_refused(write_files, options, words):
    assert words in refusal("export", write_files({"X.zip": PLAIN.checkpoint}), *options)
