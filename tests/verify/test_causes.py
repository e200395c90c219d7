"""These tests check that `export` and `verify` name the cause when the actions differ from a recording."""

from dataclasses import replace

import numpy as np
import pytest

from cases import case, refusal, run
from sb2jvm import Refusal
from sb2jvm.exporting import write_export
from sb2jvm.options import OutputOptions
from sb2jvm.policy import layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead, ContinuousHead

BOX, DISCRETE = case("sb2/ppo2-vecnormalize-clip"), case("sb2/acer-softsign")
RECURRENT, REWARDED = case("sb2/a2c-lnlstm-box"), case("rllib/ray18-ppo-lstm-prev")
MASKED = case("sb3/maskable-ppo-multidiscrete")


def row_shifter(by):
    return lambda column: np.roll(column, by, axis=0)


@pytest.mark.parametrize(
    ("model", "name", "change", "expected"),
    [
        (BOX, "action", row_shifter(1), "shifted by one step: 63 of 63 hold the export's action for the previous row"),
        (DISCRETE, "action", row_shifter(-1), "the export's action for the next row"),
        (RECURRENT, "episode_start", row_shifter(-1), "`episode_start` is shifted by one step"),
        (REWARDED, "prev_reward", row_shifter(-1), "`prev_reward` is shifted by one step"),
        (MASKED, "mask", row_shifter(-1), "`mask` is shifted by one step"),
        (BOX, "action", lambda column: column.round(3), "actions are the export's, rounded to 3 decimal places"),
        (BOX, "action", lambda column: column.astype(np.float16), "actions are the export's, rounded to float16"),
        (BOX, "obs", lambda column: column.round(2), "observations look rounded to 2 decimal places"),
        (RECURRENT, "obs", lambda column: column.astype(np.float16), "observations look rounded to float16"),
        (
            BOX,
            "action",
            lambda column: column * 2 + 1,
            "after the network: the real action[0] is the export's, times 2 plus 1",
        ),
        (BOX, "action", np.tanh, "a rising function"),
        (DISCRETE, "action", lambda column: column + 1, "other numbers for the choices, such as 1 for 0"),
    ],
)
def test_the_cause_is_named(model, name, change, expected, tmp_path):
    rows = tmp_path / "rows.npz"
    np.savez(rows, **{**model.rows, name: change(model.rows[name])})
    assert expected in refusal("export", model.checkpoint, *model.options, "-o", tmp_path / "x", "--against", rows)
    result = run("verify", model.export(tmp_path / "model.onnx"), "--against", rows)
    assert result.exit_code == 1 and expected in result.stdout


@pytest.mark.parametrize("model", [BOX, DISCRETE, RECURRENT, REWARDED, MASKED], ids=str)
def test_rows_of_another_policy_get_no_named_cause_even_if_they_are_rounded(model, tmp_path):
    actions = np.random.default_rng(0).permutation(model.rows["action"]).round(2)
    np.savez(tmp_path / "rows.npz", **{**model.rows, "obs": model.rows["obs"].round(2), "action": actions})
    message = refusal(
        "export", model.checkpoint, *model.options, "-o", tmp_path / "x", "--against", tmp_path / "rows.npz"
    )
    assert message.splitlines()[1] == "Likely causes:"


OBSERVATIONS = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
SUMS = OBSERVATIONS.sum(axis=1)
ADDER = Policy(
    "Stable-Baselines3",
    "PPO",
    spaces.Box.from_shape((2,)),
    spaces.Box.from_shape((1,)),
    [],
    [layers.Dense(np.ones((2, 1), np.float32), np.zeros(1, np.float32))],
    [ContinuousHead([])],
)


def refusal_of_live_export(policy, folder, **rows):
    np.savez(folder / "rows.npz", **{"obs": OBSERVATIONS, "action": SUMS, **rows})
    with pytest.raises(Refusal) as raised:
        write_export(policy, OutputOptions(folder / "model.onnx", against=folder / "rows.npz"), "PPO", "PPO", [])
    return str(raised.value)


def test_the_owner_of_a_live_model_is_not_told_to_load_it(tmp_path):
    message = refusal_of_live_export(ADDER, tmp_path, action=SUMS[::-1])
    export = write_export(ADDER, OutputOptions(tmp_path / "model.onnx"), "PPO", "PPO", []).path
    for text in [message, run("verify", export, "--against", tmp_path / "rows.npz").stdout]:
        assert "The Recorder did not lie" in text and "load the model" not in text
    model = case("sb3/ppo-box")
    np.savez(tmp_path / "rows.npz", obs=model.rows["obs"], action=model.rows["action"][::-1])
    assert "load the model" in refusal(
        "export", model.checkpoint, "-o", tmp_path / "x", "--against", tmp_path / "rows.npz"
    )


def test_the_first_stage_that_differs_is_named(tmp_path):
    normalised = replace(ADDER, steps=[layers.Normalize(np.array([1.0, 2]), np.array([3.0, 5])), layers.Clip(-9, 9)])
    assert "observation's steps: without `normalize`," in refusal_of_live_export(normalised, tmp_path)
    rescaled = replace(ADDER, action_steps=[layers.Clip(-9, 9), layers.Affine(2, 0)])
    assert "action's steps: without `rescale`," in refusal_of_live_export(rescaled, tmp_path)
    assert "clipped to -1..1" in refusal_of_live_export(ADDER, tmp_path, action=SUMS.clip(-1, 1))
    starts = np.arange(200) % 50 == 0
    smoothed = np.where(starts, SUMS, (SUMS + np.roll(SUMS, 1)) / 2)
    assert "remembers earlier ones" in refusal_of_live_export(ADDER, tmp_path, action=smoothed, episode_start=starts)
    drifting = SUMS + np.linspace(1, 0, 200) * OBSERVATIONS[:, 0]
    assert "in the last rows" in refusal_of_live_export(ADDER, tmp_path, action=drifting)


def test_lost_digits_are_named(tmp_path):
    times = 1.7e9 + 100 * OBSERVATIONS.astype(np.float64)
    steps = [layers.Normalize(np.full(2, 1.7e9), np.full(2, 100.0))]
    wide = replace(ADDER, observation_space=spaces.Box.from_shape((2,), dtype="float64"), steps=steps)
    assert "were saved as float32" in refusal_of_live_export(wide, tmp_path, obs=times.astype(np.float32))
    assert "digits that float32 lacks" in refusal_of_live_export(replace(ADDER, steps=steps), tmp_path, obs=times)


def test_verify_names_a_tie(tmp_path):
    network = [layers.Dense(np.eye(2, dtype=np.float32), np.zeros(2, np.float32))]
    policy = replace(ADDER, action_space=spaces.Discrete(2), network=network, heads=[CategoricalHead([], [2])])
    export = write_export(policy, OutputOptions(tmp_path / "model.onnx"), "", "", []).path
    for gap, is_tie in [(1e-6, True), (0.1, False)]:
        np.savez(tmp_path / "rows.npz", obs=np.float32([[1, 0], [1, 1 - gap]]), action=[0, 1])
        assert ("within rounding" in run("verify", export, "--against", tmp_path / "rows.npz").stdout) == is_tie


def test_a_file_with_other_arrays_has_them_listed(tmp_path):
    np.savez(tmp_path / "rows.npz", observations=OBSERVATIONS, actions=SUMS)
    message = refusal("export", BOX.checkpoint, "-o", tmp_path / "x", "--against", tmp_path / "rows.npz")
    assert "holds observations, actions." in message and "\n  obs: " in message and "\n  action: " in message
