from pathlib import Path

from sb2jvm.formats import summary
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.manifest_keys import from_keys, to_keys
from sb2jvm.graph.lowering import lower
from sb2jvm.policy import chains, layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Continuous


def manifest_with(count):
    space = spaces.Dict({f"sensor {index}": spaces.Box.of((1,), -index, index + 0.5) for index in range(count)})
    steps = chains.each_field(space, lambda field: [layers.Clip(-1, 1)])
    notes = [f"Remarks on sensor {index}." for index in range(count)]
    policy = Policy("none", "fields", space, spaces.Box.of((count,)), steps, [], [Continuous([])], notes)
    return Manifest.of(policy, lower(policy), "model.zip")


def test_the_summary_stays_short_for_ten_thousand_fields_and_inspect_lists_them_all():
    manifest = manifest_with(10_000)
    text = summary.of_export(Path("model.onnx"), manifest)
    assert len(text) < 4000
    assert "and 9,980 more" in text
    assert "[9999] sensor 9999: box" in "\n".join(summary.overview(manifest))


def test_a_manifest_comes_back_from_its_keys():
    keys = to_keys(manifest_with(3))
    assert to_keys(from_keys(keys, "model.onnx")) == keys
