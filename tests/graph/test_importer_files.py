"""ONNX models that keep their weights in a second file."""

import shutil

import onnx
import pytest

from cases import case, run
from importer_graphs import model_of
from sb2jvm.errors import Refusal
from sb2jvm.graph.onnx_file import load_model

WHOLE = model_of([1, 4], "p = MatMul(x, w) y = Add(p, b)", w=(4, 30), b=(30,))


def save(path, model=WHOLE):
    """Save as torch does: the large tensors go to NAME.data."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=400)
    return path


def point(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "run").mkdir()
    return save(tmp_path / "run" / "actor.onnx")


@pytest.fixture
def weights(saved):
    return saved.with_name("actor.onnx.data")


def test_the_weights_are_read_in(saved, weights):
    assert load_model(saved) == (WHOLE, [weights])


def test_a_renamed_or_copied_model_keeps_its_weights(saved, weights):
    copy = shutil.copy(saved, saved.with_name("copy.onnx"))
    assert load_model(copy) == (WHOLE, [weights])
    saved.unlink()
    assert load_model(copy) == (WHOLE, [weights])


def test_weights_that_a_later_save_replaced_are_refused(saved, weights):
    older = saved.rename(saved.with_name("older.onnx"))
    weights.unlink()
    save(saved, model_of([1, 4], "p = MatMul(x, w) y = Add(p, b)", b=(30,), w=(4, 30)))
    with pytest.raises(Refusal, match="another model"):
        load_model(older)


def test_missing_weights_are_named(saved, weights):
    weights.unlink()
    with pytest.raises(Refusal, match=r"'actor\.onnx\.data', which is missing"):
        load_model(saved)


@pytest.mark.parametrize("location", ["../outside", "..\\outside", "{folder}/outside", "C:outside", ""])
def test_a_file_outside_the_folder_is_not_opened(saved, weights, location, tmp_path):
    weights.rename(tmp_path / "outside")
    point(saved, location=location.format(folder=tmp_path))
    with pytest.raises(Refusal, match="outside the model's folder"):
        load_model(saved, search_subfolders=True)


@pytest.mark.parametrize("link", ["file", "folder"])
def test_a_link_is_not_followed(saved, weights, link, tmp_path):
    outside = weights.rename(tmp_path / weights.name)
    if link == "file":
        weights.symlink_to(outside)
    else:
        saved.with_name("Agent").symlink_to(tmp_path)
    with pytest.raises(Refusal, match="a link"):
        load_model(saved, search_subfolders=True)


@pytest.mark.parametrize("entries", [{"offset": 1}, {"offset": -480}, {"length": 10**15}, {"length": "all"}])
def test_a_tensor_beyond_the_file_is_refused(saved, entries):
    point(saved, **entries)
    with pytest.raises(Refusal, match=r"actor\.onnx\.data is corrupt"):
        load_model(saved)


def test_subfolders_are_searched_on_request_and_must_agree(saved, weights):
    for name in ("Goalie", "Striker"):
        saved.with_name(name).mkdir()
    moved = weights.rename(saved.with_name("Goalie") / weights.name)
    assert load_model(saved, search_subfolders=True) == (WHOLE, [moved])
    with pytest.raises(Refusal, match="missing"):
        load_model(saved)
    shutil.copy(moved, saved.with_name("Striker"))
    with pytest.raises(Refusal, match="2 of its subfolders"):
        load_model(saved, search_subfolders=True)


def test_an_export_names_the_file(tmp_path):
    model = case("mlagents/ppo-new-torch-onnx").export(tmp_path / "model.onnx")
    assert "Agent-0.onnx.data" in run("inspect", model, "--json").stdout
