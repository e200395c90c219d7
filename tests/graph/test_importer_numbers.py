"""Tests networks whose types, NaNs or ties plain float32 operators get wrong. Each must be exact or be refused."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from importer_graphs import model_of, policy_of
from jvm_worker import ENGINES, format_for
from onnx_replay import session
from sb2jvm.checking.ties import rows_that_depend_on_tie_order
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.graph.protobuf import to_model_proto
from sb2jvm.verify.replay import verify

X = np.float32([[0, 1, -3, 200, -129, 70000], [5, 0, 0, 1.7e6, -0.3, 127], [2, 3, 128, -40000, 0.6, 255]])
CONSTANTS = {
    "half": 0.5,
    "zero": 0.0,
    "seven": 7.0,
    "fifth": 0.2,
    "large": 1e3,
    "tiny": 1e-20,
    "three": [3],
    "table": [0.5, 2.0, 4.0],
    "minus_seven": -7,
    "hundred": np.uint8(100),
}
WHOLE, LONG = "i = Cast<to=7>(x)", X.astype(np.int64)
RATIO = "r = Div(x, x)"  # This ratio is NaN where x is 0, and 1 elsewhere.
NAN_TO_SEVEN = "n = IsNaN(s) y = Where(n, seven, s)"
CASES = {
    "int8": ("y = Cast<to=3>(x)", LONG.astype(np.int8)),
    "int16": (f"{WHOLE} y = Cast<to=5>(i)", LONG.astype(np.int16)),
    "uint8 arithmetic": (f"{WHOLE} b = Cast<to=2>(i) y = Sub(b, hundred)", LONG.astype(np.uint8) - np.uint8(100)),
    "the size of an int8": ("b = Cast<to=3>(x) y = Abs(b)", np.abs(LONG.astype(np.int8))),
    "float16": ("c = Min(x, large) m = Neg(c) k = Min(m, large) y = Cast<to=10>(k)", np.float16(-X.clip(-1e3, 1e3))),
    "a remainder by a fraction": ("y = Mod<fmod=1>(x, fifth)", np.fmod(X, np.float32(0.2))),
    "a remainder of integers": (f"{WHOLE} y = Mod(i, minus_seven)", LONG % -7),
    "0 / 0 is not above": (f"{RATIO} y = Greater(r, half)", X != 0),
    "0 / 0 is not at least": (f"{RATIO} t = Tanh(r) y = GreaterOrEqual(t, half)", X != 0),
    "0 / 0 is true": (f"{RATIO} y = Cast<to=9>(r)", np.ones_like(X)),
    "0 / 0 has no sign": (f"{RATIO} y = Sign(r)", X != 0),
    "0 / 0 wins": (f"{RATIO} y = ArgMax<axis=1>(r)", (X == 0).argmax(1)[:, None]),
    "0 / 0 is a maximum": (f"{RATIO} s = ReduceMax<axes=[1]>(r) {NAN_TO_SEVEN}", [[7], [7], [1]]),
    "0 / 0 passes a clip": (f"{RATIO} s = Clip(r, zero, half) {NAN_TO_SEVEN}", np.where(X, 0.5, 7)),
    "0 / 0 passes a Relu": (f"{RATIO} s = Relu(r) {NAN_TO_SEVEN}", np.where(X, 1, 7)),
    "0 / 0 passes a Max": (f"{RATIO} s = Max(half, r) {NAN_TO_SEVEN}", np.where(X, 1, 7)),
    "the logarithm of a small sigmoid": (
        "c = Min(x, large) m = Mul(c, fifth) s = Sigmoid(m) t = Add(s, tiny) l = Log(t) y = Div(l, large)",
        np.log(np.exp(-np.logaddexp(0, -0.2 * np.float64(X.clip(max=1e3)))) + 1e-20) / 1e3,
    ),
    "a large angle": ("a = Mul(x, large) y = Sin(a)", np.sin(np.float64(X * np.float32(1e3)))),
}


def import_graph_text(body, opset=16, shape=(1, 6), producer="", **details):
    model = model_of(shape, body, opset, **{**CONSTANTS, **details})
    model.producer_name = producer
    return import_onnx_network(model, ["x"], ["y"])


def run_on_onnx_runtime(layer, rows):
    return session(to_model_proto(layer.graph, {}).SerializeToString()).run(None, {"obs": np.float32(rows)})[0]


@pytest.fixture(scope="module")
def policy_with_all_graphs():
    return policy_of(*(import_graph_text(body) for body, _ in CASES.values()))


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_gives_the_networks_own_result(jvm, policy_with_all_graphs, engine, tmp_path):
    lowered, results = lower_policy(policy_with_all_graphs), [np.float32(result) for _, result in CASES.values()]
    FORMATS[format_for(engine)].write(
        lowered.graph, Manifest.from_policy(policy_with_all_graphs, lowered, "graphs"), tmp_path / "export"
    )
    rows = {"obs": np.tile(X, len(CASES)), "action": np.hstack(results)}
    actual = jvm(verify, tmp_path / "export", rows, engine).actual
    right = np.isclose(actual, rows["action"], rtol=0, atol=1e-6).all(axis=0)
    names = np.repeat(list(CASES), [result.shape[1] for result in results])
    assert not set(names[~right].tolist())


@pytest.mark.parametrize(
    ("body", "small", "result", "large"),
    [
        (f"{WHOLE} s = Mul(i, i) y = Mod(s, minus_seven)", 4095, 4095**2 % -7, 4097),
        (f"{WHOLE} s = Mul(i, i) t = Transpose(s) y = Cast<to=2>(t)", 4095, 1, 4097),
        (f"{WHOLE} s = Mul(i, i) m = Mod(s, three) y = Gather(table, m)", 4095, 0.5, 4097),
        (f"{WHOLE} y = Div(i, three)", 2**24 - 2, (2**24 - 2) // 3, 2**30),
        ("d = Cast<to=11>(x) s = Mul(d, d) y = Sin(s)", 2, np.sin(4), 100),
    ],
)
def test_digits_that_float32_lacks_give_nan_and_no_wrong_number(body, small, result, large):
    np.testing.assert_allclose(
        run_on_onnx_runtime(import_graph_text(body, shape=(1, 1)), [[small], [large]]), [[result], [np.nan]], 1e-6
    )


def test_an_input_of_integers_may_have_lost_digits_already():
    layer = import_graph_text("y = Mod(x, three)", shape=(1, 1), kind="int64")
    np.testing.assert_array_equal(run_on_onnx_runtime(layer, [[2**24 - 2], [2**24 + 1]]), [[2], [np.nan]])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{WHOLE} y = Add(i, prime)", "the integer 2654435761"),
        ("d = Cast<to=11>(x) s = Mul(d, d) y = Mod<fmod=1>(s, d)", "remainder or a floor division in float64"),
        ("h = Cast<to=10>(x) y = Tanh(h)", "Tanh in float16"),
    ],
)
def test_a_type_that_float32_cannot_follow_is_named(body, cause):
    with pytest.raises(Refusal, match=cause):
        import_graph_text(body, prime=2654435761)


def test_a_trace_of_torchs_topk_has_a_twin_that_breaks_ties_the_other_way():
    body, row = "a = Abs(x) v, i = TopK(a, three) y = GatherElements<axis=1>(x, i)", [[1, -2, 2, -1, 0, 0]]
    layer = import_graph_text(body, producer="pytorch")
    np.testing.assert_array_equal(run_on_onnx_runtime(layer, row), [[-2, 2, 1]])
    np.testing.assert_array_equal(run_on_onnx_runtime(layer.with_ties_reversed, row), [[2, -2, -1]])
    assert import_graph_text(body).with_ties_reversed is None


@pytest.mark.parametrize(
    ("held", "edge", "has_real_play", "is_refused"),
    [
        ([], [False, True], False, True),
        ([[0.31234, -1.7654, 2.4321, 0.0123, 5.6789, -0.9876]], [False, True], False, False),
        ([[0.31234, -1.7654, 2.4321, 0.0123, 5.6789, -0.9876]], [False, False], False, True),
        ([[0.31234, -1.7654, 2.4321, 0.0123, 5.6789, -0.31234]], [False, True], False, True),
        ([[3, -1.5, 24, 7, 56, -9]], [False, True], False, True),
        ([], [False, True], True, False),
        ([], None, True, True),
    ],
    ids=["no evidence", "measurements", "in usual rows", "equal sizes", "round", "real play", "in real play"],
)
def test_a_tie_that_matters_is_refused_unless_real_observations_make_it_unlikely(held, edge, has_real_play, is_refused):
    layer = import_graph_text("a = Abs(x) v, i = TopK(a, three) y = GatherElements<axis=1>(x, i)", producer="pytorch")
    policy = replace(policy_of(layer), network=[layer])
    rows = {"obs": np.float32([[1, 2, 3, 4, 5, 5], [1, -2, 2, -1, 0, 0]])}
    if edge:
        rows["edge"] = np.array(edge)
    with pytest.raises(Refusal, match="stable=True") if is_refused else nullcontext():
        assert rows_that_depend_on_tie_order(policy, rows, np.array(held), has_real_play).tolist() == [False, True]


def test_a_tie_on_an_observation_from_training_is_refused():
    layer = import_graph_text(
        "a = Min(x, seven) v, i = TopK(a, three) y = GatherElements<axis=1>(x, i)", producer="pytorch"
    )
    held = np.array([[8.31234, 9.7654, 12.4321, 10.0123, 5.6789, -0.9876]])
    rows = {"obs": np.float32(held), "edge": np.array([True]), "strict": np.array([True])}
    with pytest.raises(Refusal, match="stable=True"):
        rows_that_depend_on_tie_order(replace(policy_of(layer), network=[layer]), rows, held, has_real_play=False)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_whose_scale_keeps_the_size_copies_as_onnx_runtime_does(mode):
    body, image = f'y = Resize<mode="{mode}">(x, "", s)', np.arange(20, dtype=np.float32).reshape(1, 1, 4, 5)
    original = session(model_of(image.shape, body, s=[1, 1, 1.2, 1.19]).SerializeToString()).run(None, {"x": image})[0]
    layer = import_graph_text(body, shape=image.shape, s=[1, 1, 1.2, 1.19])
    np.testing.assert_array_equal(run_on_onnx_runtime(layer, image.reshape(1, -1)), original.reshape(1, -1))
    with pytest.raises(Refusal, match="keeps an axis's size"):
        import_graph_text(body, shape=image.shape, s=[1, 1, 2, 1.19])


@pytest.mark.parametrize("opset", [7, 8])
def test_the_operators_of_early_opsets_are_read(opset):
    body = """
        centred = Sub(x, m) c = Conv(centred, k) n = BatchNormalization(c, g, b, b, v) r = PRelu(n, m)
        p = MaxPool<kernel_shape=[2,2]>(r) a = AveragePool<kernel_shape=[1,2]>(p) f = Flatten(a) d = Dropout(f)
        s = Gemm<transB=1>(d, w, b) l = Clip<max=1.0>(s) t = Tanh(l) y = Softmax(t)
    """
    weights = {"m": (1,), "k": (2, 1, 2, 2), "g": (2,), "b": (2,), "v": [1.0, 2.0], "w": (2, 8)}
    image = np.random.default_rng(1).normal(size=(1, 1, 4, 5)).astype(np.float32)
    original = session(model_of(image.shape, body, opset, **weights).SerializeToString()).run(None, {"x": image})[0]
    layer = import_onnx_network(model_of(image.shape, body, opset, **weights), ["x"], ["y"])
    np.testing.assert_allclose(run_on_onnx_runtime(layer, image.reshape(1, -1)), original, rtol=1e-5)
