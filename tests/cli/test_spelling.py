"""A message spells an option as its caller would."""

import pytest

import sb2jvm
from cases import case, refusal
from sb2jvm.options import spelled_as_arguments


def test_one_refusal_has_flags_on_the_command_line_and_arguments_in_python(tmp_path):
    checkpoint, out = case("sb3/ppo-image-hwc").checkpoint, tmp_path / "out.onnx"
    assert "--image-layout" in refusal("export", checkpoint, "-o", out)
    with pytest.raises(sb2jvm.Refusal, match="`image_layout`") as raised:
        sb2jvm.export(checkpoint, out)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Pass --no-vec-normalize.", "Pass no_vec_normalize=True."),
        ("Pass --vec-normalize FILE, or --frame-stack 4.", "Pass vec_normalize=..., or frame_stack=4."),
        ("Add --format jar, or change -o.", 'Add format="jar", or change `out`.'),
        ("runs/--policy/model-o.zip is empty.", "runs/--policy/model-o.zip is empty."),
    ],
)
def test_only_options_are_spelled_anew(message, in_python):
    assert spelled_as_arguments(message) == in_python
