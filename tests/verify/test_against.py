"""These tests check exports against recordings with `--against`, which also tests the NumPy engine."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import sb2jvm
from cases import CORPUS, all_cases, case, refusal, run
from sb2jvm import Refusal
from sb2jvm.exporting import write_export
from sb2jvm.formats.table import read_manifest
from sb2jvm.options import Options, OutputOptions
from sb2jvm.policy import layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import CategoricalHead
from sb2jvm.trainers.describing import describe_checkpoint
from sb2jvm.verify.jvm import load_policy

BOX = case("sb2/ppo2-vecnormalize-clip")


def against_flag_for(case):
    return ["--against", case.folder / "expected.npz"]


def run_java_self_test(export):
    with load_policy(export, "JAVA") as policy:
        return int(policy.selfTest())


@pytest.mark.parametrize("case", [each for each in all_cases("parity") if CORPUS in each.folder.parents], ids=str)
def test_a_right_export_passes_and_stores_generated_rows_that_pass_in_java(case, jvm, tmp_path):
    export = case.export(tmp_path / "model.onnx", *against_flag_for(case))
    manifest = read_manifest(export)
    assert jvm(run_java_self_test, export) == len(manifest.test_rows["obs"]) > 0
    assert manifest.test_source == "exporter"


def test_no_recorded_observation_is_in_the_file(tmp_path):
    export = BOX.export(tmp_path / "model.onnx", *against_flag_for(BOX))
    manifest = read_manifest(export)
    for table in [manifest.test_rows["obs"], manifest.check_tables["recorded"]]:
        assert not np.isin(table[table != 0], BOX.rows["obs"]).any()


def policies_missing_one_step(policy):
    def copies_missing_one_item(chain):
        return [[*chain[:index], *chain[index + 1 :]] for index in range(len(chain))]

    (head,) = policy.heads
    yield from (replace(policy, steps=steps) for steps in copies_missing_one_item(policy.steps))
    yield from (
        replace(policy, heads=[replace(head, output=output)]) for output in copies_missing_one_item(head.output)
    )


def test_a_long_recording_passes_a_right_export_and_none_with_a_step_left_out(tmp_path):
    np.savez(tmp_path / "rows.npz", **{name: np.concatenate([column] * 100) for name, column in BOX.rows.items()})
    policy, output = (
        describe_checkpoint(BOX.checkpoint, Options()),
        OutputOptions(tmp_path / "model.onnx", against=tmp_path / "rows.npz"),
    )
    faulty = list(policies_missing_one_step(policy))
    assert len(faulty) == 3  # The three steps to leave out are the normaliser, its clip, and the clip of the action.
    for each in faulty:
        with pytest.raises(Refusal, match="would differ from that of the rows"):
            write_export(each, output, "", "", [])
    assert not output.out.exists()
    assert "6,400 rows" in write_export(policy, output, "", "", []).summary
    assert "recorded" in read_manifest(output.out).check_tables


def test_the_refusal_gives_causes_that_fit_the_trainer(tmp_path):
    message = refusal(
        "export", BOX.checkpoint, "--no-vec-normalize", "-o", tmp_path / "model.onnx", *against_flag_for(BOX)
    )
    assert all(words in message for words in ["wrapper", "VecNormalize", "deterministic=True"])
    other = case("rllib/ray29-ppo-connector-filter")
    np.savez(tmp_path / "rows.npz", **{**other.rows, "action": other.rows["action"][::-1]})
    with pytest.raises(Refusal, match=r"(?s)wrapper.*explore=False") as raised:
        sb2jvm.export(other.checkpoint, tmp_path / "model.onnx", against=tmp_path / "rows.npz")
    assert "VecNormalize" not in str(raised.value)


@pytest.mark.parametrize(("tipped", "gap", "passes"), [(1, 1e-6, True), (1, 1e-2, False), (20, 1e-6, False)])
def test_only_a_few_near_ties_are_excused(tipped, gap, passes, tmp_path):
    policy = Policy(
        "", "", spaces.Box.from_shape((2,)), spaces.Discrete(2), [], [layers.Affine()], [CategoricalHead([], [2])]
    )
    observations, actions = np.tile(np.float32([1, 0]), (100, 1)), np.zeros(100)
    observations[:tipped, 1], actions[:tipped] = 1 - gap, 1
    np.savez(tmp_path / "rows.npz", obs=observations, action=actions)
    output = OutputOptions(tmp_path / "model.onnx", against=tmp_path / "rows.npz")
    if passes:
        assert "in 99 rows" in write_export(policy, output, "", "", []).summary
    else:
        with pytest.raises(Refusal, match=f"for {tipped} of 100 observations"):
            write_export(policy, output, "", "", [])


def test_the_rows_are_never_replaced(tmp_path):
    copy = BOX.copied_to(tmp_path)
    assert (
        run("export", copy.checkpoint, *against_flag_for(copy), "-o", tmp_path / "expected.npz", "--force").exit_code
        == 2
    )
    assert len(copy.rows["obs"]) == 64


def test_it_needs_neither_a_jvm_nor_onnx_runtime(tmp_path):
    program = """
import sb2jvm, sys
sb2jvm.export(sys.argv[1], sys.argv[2], against=sys.argv[3])
assert not {"gymnasium", "jpype", "onnx", "onnxruntime"} & sys.modules.keys()
"""
    subprocess.run(
        [sys.executable, "-c", program, BOX.checkpoint, tmp_path / "model.onnx", against_flag_for(BOX)[1]], check=True
    )
