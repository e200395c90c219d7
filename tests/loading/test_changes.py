"""Tests an export during which the trainer saves the checkpoint again."""

import shutil

import pytest

from cases import case, refusal
from sb2jvm.loading import arrays, torch

SB2, SB3 = case("sb2/dqn-plain-pickle"), case("sb3/ppo-box")


@pytest.mark.parametrize(("each", "module", "name"), [(SB2, arrays, "fill_array"), (SB3, torch.Tensor, "array")])
def test_a_checkpoint_that_changes_while_it_is_read_is_refused(each, module, name, tmp_path, monkeypatch):
    checkpoint, read = shutil.copy(each.checkpoint, tmp_path), getattr(module, name)

    def read_while_the_trainer_saves(*arguments):
        shutil.copyfile(each.checkpoint, checkpoint)
        return read(*arguments)

    monkeypatch.setattr(module, name, read_while_the_trainer_saves)
    assert "changed while it was read" in refusal("export", checkpoint, "-o", tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()
