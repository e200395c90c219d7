"""Tests that imported networks run on the Java engine, on ONNX Runtime and on TensorFlow."""

import numpy as np
import pytest

from importer_graphs import SUPPORTED, policy_of, rows_for
from jvm_worker import ENGINES, format_for
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.verify.replay import verify


@pytest.fixture(scope="module")
def policy_with_all_graphs():
    """Returns one policy with all test graphs, and its expected results. Loading a hundred files would take long."""
    policy = policy_of(*(import_onnx_network(model, ["x"], ["y"]) for model in SUPPORTED.values()))
    observations, results = zip(*map(rows_for, SUPPORTED.values()), strict=True)
    return policy, {"obs": np.hstack(observations), "action": np.hstack(results)}


@pytest.mark.parametrize("engine", ENGINES)
def test_results_are_the_originals(jvm, policy_with_all_graphs, engine, tmp_path):
    policy, rows = policy_with_all_graphs
    lowered = lower_policy(policy)
    FORMATS[format_for(engine)].write(
        lowered.graph, Manifest.from_policy(policy, lowered, "graphs"), tmp_path / "export"
    )
    comparison = jvm(verify, tmp_path / "export", rows, engine)
    names = np.repeat(list(SUPPORTED), [branch[1].sizes[0] for branch in policy.network[0].chains])
    close = np.isclose(comparison.actual, rows["action"], rtol=1e-4, atol=1e-5).all(axis=0)
    assert not set(names[~close])
