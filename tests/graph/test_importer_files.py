"""Tests the loading of ONNX models that keep their weights in a second file."""

import shutil

import onnx
import pytest

from cases import case, run
from importer_graphs import model_of
from sb2jvm.errors import Refusal
from sb2jvm.graph.onnx_file import load_with_external_weights

WHOLE = model_of([1, 4], "p = MatMul(x, w) y = Add(p, b)", w=(4, 30), b=(30,))


def save_with_external_weights(path, model=WHOLE):
    """Saves an ONNX model as torch does, with its large tensors in the separate file NAME.data."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=400)
    return path


def edit_external_data_entries(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())


@pytest.fixture
def model_path(tmp_path):
    (tmp_path / "run").mkdir()
    return save_with_external_weights(tmp_path / "run" / "actor.onnx")


@pytest.fixture
def weights_path(model_path):
    return model_path.with_name("actor.onnx.data")


def test_the_weights_are_read_in(model_path, weights_path):
    assert load_with_external_weights(model_path) == (WHOLE, [weights_path])


def test_a_renamed_or_copied_model_keeps_its_weights(model_path, weights_path):
    copy = shutil.copy(model_path, model_path.with_name("copy.onnx"))
    assert load_with_external_weights(copy) == (WHOLE, [weights_path])
    model_path.unlink()
    assert load_with_external_weights(copy) == (WHOLE, [weights_path])


def test_weights_that_a_later_save_replaced_are_refused(model_path, weights_path):
    older = model_path.rename(model_path.with_name("older.onnx"))
    weights_path.unlink()
    save_with_external_weights(model_path, model_of([1, 4], "p = MatMul(x, w) y = Add(p, b)", b=(30,), w=(4, 30)))
    with pytest.raises(Refusal, match="another model"):
        load_with_external_weights(older)


def test_missing_weights_are_named(model_path, weights_path):
    weights_path.unlink()
    with pytest.raises(Refusal, match=r"'actor\.onnx\.data', which is missing"):
        load_with_external_weights(model_path)


@pytest.mark.parametrize("location", ["../outside", "..\\outside", "{folder}/outside", "C:outside", ""])
def test_a_file_outside_the_folder_is_not_opened(model_path, weights_path, location, tmp_path):
    weights_path.rename(tmp_path / "outside")
    edit_external_data_entries(model_path, location=location.format(folder=tmp_path))
    with pytest.raises(Refusal, match="outside the model's folder"):
        load_with_external_weights(model_path, search_subfolders=True)


@pytest.mark.parametrize("link", ["file", "folder"])
def test_a_link_is_not_followed(model_path, weights_path, link, tmp_path):
    outside = weights_path.rename(tmp_path / weights_path.name)
    if link == "file":
        weights_path.symlink_to(outside)
    else:
        model_path.with_name("Agent").symlink_to(tmp_path)
    with pytest.raises(Refusal, match="a link"):
        load_with_external_weights(model_path, search_subfolders=True)


@pytest.mark.parametrize("entries", [{"offset": 1}, {"offset": -480}, {"length": 10**15}, {"length": "all"}])
def test_a_tensor_beyond_the_file_is_refused(model_path, entries):
    edit_external_data_entries(model_path, **entries)
    with pytest.raises(Refusal, match=r"actor\.onnx\.data is corrupt"):
        load_with_external_weights(model_path)


def test_subfolders_are_searched_on_request_and_must_agree(model_path, weights_path):
    for name in ("Goalie", "Striker"):
        model_path.with_name(name).mkdir()
    moved = weights_path.rename(model_path.with_name("Goalie") / weights_path.name)
    assert load_with_external_weights(model_path, search_subfolders=True) == (WHOLE, [moved])
    with pytest.raises(Refusal, match="missing"):
        load_with_external_weights(model_path)
    shutil.copy(moved, model_path.with_name("Striker"))
    with pytest.raises(Refusal, match="2 of its subfolders"):
        load_with_external_weights(model_path, search_subfolders=True)


def test_an_export_names_the_file(tmp_path):
    model = case("mlagents/ppo-new-torch-onnx").export(tmp_path / "model.onnx")
    assert "Agent-0.onnx.data" in run("inspect", model, "--json").stdout
