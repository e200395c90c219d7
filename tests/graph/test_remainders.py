"""Tests that remainders and floor division match NumPy's bit for bit, on every engine."""

import numpy as np
import pytest

from importer_graphs import policy_of
from jvm_worker import ENGINES, format_for
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph import remainders
from sb2jvm.graph.builder import Builder
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.verify.replay import verify

WIDTH = 256
SHORT_TYPES = ("int8", "uint8", "int16", "uint16")


def dividends_and_divisors():
    """Returns dividends and divisors of both signs: round decimals, integers, and quotients of every size to 2^44."""
    random = np.random.default_rng(0)
    shape = (40, WIDTH)
    round_divisors = random.choice([0.1, 0.2, 0.25, 0.3, 1, 3, 7, 60, 3600, 86400, 2 * np.pi], shape)
    any_divisors = 2 ** random.uniform(-20, 20, shape)
    x = [
        random.integers(0, 1000, shape) / 10,
        random.integers(0, 2**31, shape),
        round_divisors * random.integers(0, 5000, shape),
        any_divisors * 2 ** random.uniform(-30, 44, shape),
    ]
    y = [round_divisors, round_divisors, round_divisors, any_divisors]
    return [(np.vstack(each) * random.choice([-1, 1], (160, WIDTH))).astype(np.float32) for each in (x, y)]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_results_are_numpys(jvm, engine, tmp_path):
    builder = Builder()
    a, b = builder.split(builder.declare_input("obs", 2 * WIDTH), [WIDTH, WIDTH])
    results = [lowering(builder, a, b) for lowering in (remainders.fmod, remainders.remainder, remainders.floor_divide)]
    results += [remainders.wrap_on_overflow(builder, builder.node("Floor", a), dtype) for dtype in SHORT_TYPES]
    builder.declare_output("result", builder.concat(results))
    policy = policy_of(Imported(builder.graph, (len(results) * WIDTH,)))
    lowered = lower_policy(policy)
    FORMATS[format_for(engine)].write(
        lowered.graph, Manifest.from_policy(policy, lowered, "graphs"), tmp_path / "export"
    )

    x, y = dividends_and_divisors()
    whole = (np.floor(x).astype(np.float64) % 2**32).astype(np.int64)
    expected = np.hstack([np.fmod(x, y), x % y, x // y, *(whole.astype(dtype) for dtype in SHORT_TYPES)])
    actual = jvm(verify, tmp_path / "export", {"obs": np.hstack([x, y]), "action": expected}, engine).actual
    np.testing.assert_array_equal(actual, expected)
