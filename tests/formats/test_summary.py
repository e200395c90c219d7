import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sb2jvm
from cases import case, run
from sb2jvm.exporting import write_export
from sb2jvm.formats import summary
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.options import OutputOptions
from sb2jvm.policy import common_layers, layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.verify.jvm import load_policy


def policy_with_field_count(count):
    space = spaces.Dict({f"sensor {index}": spaces.Box.from_shape((1,), -index, index + 0.5) for index in range(count)})
    steps = common_layers.layers_per_field(space, lambda field: [layers.Clip(-1, 1)])
    notes = [f"Remarks on sensor {index}." for index in range(count)]
    return Policy("none", "fields", space, spaces.Box.from_shape((count,)), steps, [], [ContinuousHead([])], notes)


def manifest_with_field_count(count):
    policy = replace(
        policy_with_field_count(count), training_return=-3.25, held_to=["a check"], java_work=["A step.", "Another."]
    )
    return Manifest.from_policy(policy, lower_policy(policy), "model.zip")


def test_the_summary_stays_short_for_ten_thousand_fields_and_inspect_lists_them_all():
    manifest = manifest_with_field_count(10_000)
    text = summary.export_summary(Path("model.onnx"), manifest)
    assert len(text) < 4000
    assert "and 9,980 more" in text
    assert "[9999] sensor 9999: box" in "\n".join(summary.policy_overview(manifest))


def test_a_manifest_comes_back_from_its_keys():
    keys = to_keys(manifest_with_field_count(3))
    assert to_keys(from_keys(keys, "model.onnx")) == keys


def test_the_summary_says_what_was_checked_and_what_java_must_do(tmp_path):
    model = case("sb2/ppo2-vecnormalize-clip")
    plain = sb2jvm.export(model.checkpoint, tmp_path / "model.onnx").summary
    assert re.search(r"held to +nothing", plain)
    assert re.search(r"Java's work +Any Gym wrapper or scaler", plain)
    assert "export with sampling=True" in plain
    rows = model.folder / "expected.npz"
    held = sb2jvm.export(model.checkpoint, tmp_path / "model.onnx", against=rows, sampling=True).summary
    assert re.search(r"held to +the recorded actions in 64 rows of expected.npz", held)
    assert "nothing" not in held and "Java's work" not in held and "sampleAction" in held


def read_provenance_in_java(export):
    with load_policy(export) as policy:
        stored = policy.provenance().trainingReturn()
        return list(policy.provenance().heldTo()), float(stored.getAsDouble()) if stored.isPresent() else None


@pytest.mark.parametrize(("given", "stored"), [(np.float32(-1.5e-7), np.float32(-1.5e-7)), (0, 0), (np.nan, None)])
def test_java_reads_the_return_of_training(given, stored, jvm, tmp_path):
    policy = replace(policy_with_field_count(1), training_return=given, held_to=["one check", "another"])
    exported = write_export(policy, OutputOptions(tmp_path / "model.onnx"), "", "", [])
    assert jvm(read_provenance_in_java, exported.path) == (["one check", "another"], stored)
    assert ("last episodes of training" in exported.summary) == (stored is not None)


def test_the_summary_names_the_artifact_only_for_a_network_that_gains_from_it(tmp_path):
    for name, gains in (("mlagents/ppo-resnet", True), ("mlagents/ppo-visual", False)):
        result = run("export", case(name).checkpoint, "-o", tmp_path / "model.onnx", *case(name).options)
        assert result.exit_code == 0
        assert ("sb2jvm-onnxruntime" in result.output) == gains
