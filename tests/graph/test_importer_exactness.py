"""An engine's optimiser must not rewrite arithmetic in a way that changes an exact result.

A floor, a comparison or an ArgMax turns the last bit of a float into another action. Each graph here invites one such
rewrite, and NumPy gives its result.
"""

import numpy as np
import pytest

from importer_graphs import model_of, policy_of
from jvm_worker import ENGINES, format_for
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.verify.replay import verify

WIDTH = 48
# The inputs are multiples of 41, since multiplying them by float32's 1 / 41 differs from dividing by 41.
X = (41 * np.arange(1, 1 + 4 * WIDTH, dtype=np.float32)).reshape(4, WIDTH)
N, BIG, TENTH = np.float32(41), np.float32(3 << 32), np.float32(0.1)
CONSTANTS = {
    "n": N,
    "each": np.full(WIDTH, N),
    "square": N * N,
    "big": BIG,
    "tenth": TENTH,
    "one": 1.0,
    "three": 3.0,
    "many": 1e4,
    "column": [WIDTH, 1],
    "row": [1, WIDTH],
    "image": [1, 1, 1, WIDTH],
    "times": [41, 1],
    "tall": [1, 1, 41, WIDTH],
    "unit": np.eye(WIDTH),
    "triple": np.full((1, 1, 1, 1), 3.0),
    "zeros": np.zeros(WIDTH),
}
VARYING_N = "s = Sign(x) v = Mul(s, n)"
CASES = {
    "a constant divisor": ("y = Div(x, n)", X / N),
    "a row of divisors": ("y = Div(x, each)", X / N),
    "a remainder": ("y = Mod<fmod=1>(x, n)", 0 * X),
    "a product, then a division": ("p = Mul(x, three) y = Div(p, n)", X * 3 / N),
    "two products": ("p = Mul(x, tenth) y = Mul(p, n)", X * TENTH * N),
    "a sum that rounds": ("p = Add(x, big) y = Sub(p, big)", X + BIG - BIG),
    "two offsets": ("p = Sub(x, tenth) y = Sub(p, n)", X - TENTH - N),
    "an offset inside a sum": (f"{VARYING_N} p = Add(x, big) q = Add(p, v) y = Sub(q, big)", X + BIG + N - BIG),
    "a chain of sums": ("s = Sign(x) b = Mul(s, big) m = Neg(b) p = Add(b, m) y = Add(x, p)", X),
    "a common factor": ("s = Sign(x) a = Mul(x, tenth) b = Mul(s, tenth) y = Add(a, b)", X * TENTH + TENTH),
    "a common divisor": (f"{VARYING_N} a = Div(x, v) b = Div(s, v) y = Add(a, b)", X / N + 1 / N),
    "a square root as the divisor": ("s = Sign(x) q = Mul(s, square) r = Sqrt(q) y = Div(x, r)", X / N),
    "the root of a square": ("q = Div(x, n) p = Mul(q, q) y = Sqrt(p)", X / N),
    "a reciprocal": (f"{VARYING_N} r = Div(one, v) y = Mul(r, x)", 1 / N * X),
    "a reciprocal of one number": (
        f"{VARYING_N} m = ReduceMax<axes=[1]>(v) r = Div(one, m) y = Mul(r, x)",
        1 / N * X,
    ),
    "a cube": ("q = Div(x, n) y = Pow(q, three)", (X / N) ** 3),
    "a mean": ("t = Tile(x, times) y = ReduceMean<axes=[0]>(t)", X),
    "a mean of a window": ("t = Tile(x, times) i = Reshape(t, tall) y = AveragePool<kernel_shape=[41,1]>(i)", X),
    "a divided dense layer": ("p = Gemm(x, unit, zeros) y = Div(p, n)", X / N),
    "a divided convolution": ("i = Reshape(x, image) c = Conv(i, triple) y = Div(c, n)", X * 3 / N),
    "a scaled convolution": ("i = Reshape(x, image) c = Conv(i, triple) y = Mul(c, tenth)", X * 3 * TENTH),
    "a divided matrix product": (
        "s = Sign(x) u = ReduceMax<axes=[1]>(s) p = MatMul(u, x) y = Div(p, n)",
        X / N,
    ),
    "a matrix product of quotients": (
        "s = Sign(x) u = ReduceMax<axes=[1]>(s) q = Div(x, n) y = MatMul(u, q)",
        X / N,
    ),
    **{
        f"a tie after {op}": (f"m = Div(x, many) d = Sub(m, three) t = {op}(d) y = ArgMax<axis=1>(t)", 0 * X[:, :1])
        for op in ("Floor", "Sign", "Relu")
    },
    **{
        f"a tie after a saturated {op}": (f"t = {op}(x) y = ArgMax<axis=1>(t)", 0 * X[:, :1])
        for op in ("Tanh", "Sigmoid")
    },
}


@pytest.fixture(scope="module")
def policy_with_all_graphs():
    models = [model_of([1, WIDTH], body, **CONSTANTS) for body, _ in CASES.values()]
    return policy_of(*(import_onnx_network(model, ["x"], ["y"], probes=X) for model in models))


@pytest.mark.parametrize("engine", ENGINES)
def test_exact_results_stay_exact(jvm, policy_with_all_graphs, engine, tmp_path):
    lowered, results = lower_policy(policy_with_all_graphs), [result for _, result in CASES.values()]
    manifest = Manifest.from_policy(policy_with_all_graphs, lowered, "graphs")
    FORMATS[format_for(engine)].write(lowered.graph, manifest, tmp_path / "export")
    rows = {"obs": np.tile(X, len(CASES)), "action": np.hstack(results)}
    exact = (jvm(verify, tmp_path / "export", rows, engine).actual == rows["action"]).all(axis=0)
    names = np.repeat(list(CASES), [result.shape[1] for result in results])
    inexact = sorted(set(names[~exact].tolist()))
    assert not inexact, "; ".join(inexact)
