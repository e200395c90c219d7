"""These tests export Keras models that run on TensorFlow. A sample in the docs covers Keras on torch."""

import numpy as np
import pytest
from gymnasium import spaces

import sb2jvm
from cases import refusal
from onnx_replay import replay
from sb2jvm import Refusal

FREE, PUSH = spaces.Box(-np.inf, np.inf, (4,)), spaces.Box(-1, 1, (2,))
OBSERVATIONS = np.random.default_rng(1).normal(2, 3, (12, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def keras():
    import keras

    keras.utils.set_random_seed(0)
    return keras


def test_a_normalising_layer_keeps_its_statistics(keras, tmp_path):
    normalizer = keras.layers.Normalization()
    normalizer.adapt(OBSERVATIONS)
    layers = [normalizer, keras.layers.Dense(8, "relu"), keras.layers.Dropout(0.5), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    out = sb2jvm.export_actor(model, (FREE, PUSH), tmp_path / "policy.onnx", returns="unclipped").path
    expected = np.clip(model(OBSERVATIONS), -1, 1)
    np.testing.assert_allclose(replay(out, {"obs": OBSERVATIONS})["action"], expected, rtol=1e-4, atol=1e-5)


def test_memory_passes_as_further_inputs(keras, tmp_path):
    obs, memory = keras.Input((4,)), keras.Input((3,))
    steps = keras.layers.Reshape((1, 4))(obs)
    features, next_memory = keras.layers.GRU(3, return_state=True)(steps, initial_state=memory)
    model = keras.Model([obs, memory], [keras.layers.Dense(2)(features), next_memory])
    state, expected = np.full((1, 3), 0.5, np.float32), []
    out = sb2jvm.export_actor(model, (FREE, PUSH), tmp_path / "policy.onnx", returns="action", state=[state]).path
    for row in OBSERVATIONS:
        action, state = model([row[None], np.array(state)])
        expected.append(action[0])
    actions = replay(out, {"obs": OBSERVATIONS, "episode_start": np.arange(12) == 0})["action"]
    np.testing.assert_allclose(actions, expected, rtol=1e-4, atol=1e-5)


def test_a_stateful_layer_is_refused_and_keeps_its_memory(keras, tmp_path):
    recurrent = keras.layers.GRU(2, stateful=True)
    model = keras.Sequential([keras.Input((4,), batch_size=1), keras.layers.Reshape((1, 4)), recurrent])
    with pytest.raises(Refusal, match="keeps a memory"):
        sb2jvm.export_actor(model, (FREE, PUSH), tmp_path / "policy.onnx", returns="action")
    assert not np.any(recurrent.states[0].numpy())


@pytest.mark.parametrize("name", ["actor.keras", "actor.h5", "actor.weights.h5"])
def test_the_printed_lines_export_a_saved_model_with_spaces_in_its_names(keras, name, tmp_path, monkeypatch):
    def build_your_model():
        layers = [keras.Input((4,)), keras.layers.Dense(2, name="mean (raw)")]
        return keras.Sequential(layers, name="my actor")

    monkeypatch.chdir(tmp_path)
    model = build_your_model()
    (model.save_weights if "weights" in name else model.save)(name)
    message = refusal("export", ".")
    assert "Keras model" in message
    lines = [line.strip() for line in message.splitlines() if line.startswith("    ")]
    exec("\n".join(lines), {"env": (FREE, PUSH), "WORD": "unclipped", "build_your_model": build_your_model})
    expected = np.clip(model(OBSERVATIONS), -1, 1)
    np.testing.assert_allclose(replay("policy.onnx", {"obs": OBSERVATIONS})["action"], expected, rtol=1e-4, atol=1e-5)
