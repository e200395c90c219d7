"""This test checks that the NumPy engine, which runs every check at export, matches the original ONNX graphs."""

import numpy as np
import pytest

from importer_graphs import SUPPORTED, policy_of, rows_for
from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.lowering import lower_policy


@pytest.mark.parametrize("name", SUPPORTED)
def test_an_imported_graph_gives_the_originals_results(name):
    observations, expected = rows_for(SUPPORTED[name])
    graph = lower_policy(policy_of(import_onnx_network(SUPPORTED[name], ["x"], ["y"]))).graph
    np.testing.assert_allclose(run_graph_on_rows(graph, {"obs": observations}).actions, expected, rtol=1e-4, atol=1e-5)
