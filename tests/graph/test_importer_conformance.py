"""Runs ONNX's own tests of single operators. The importer must give each test's expected result, or refuse it."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from onnx_replay import session
from sb2jvm.errors import Refusal
from sb2jvm.graph.importer import import_onnx_network
from sb2jvm.graph.protobuf import to_model_proto

# At least this many of each operator's test cases must import correctly, so that refusing them all cannot pass.
LEAST_RIGHT = {"Atan": 2, "Conv": 6, "CumSum": 7, "GatherElements": 3, "Resize": 30, "ScatterND": 4, "TopK": 3}


@pytest.fixture(scope="module")
def onnx_operator_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # ONNX's "_expanded" test cases only repeat other cases, with the operator's definition written out.
        return [case for case in collect_testcases(None) if "_expanded" not in case.name]


def is_representable_as_floats(value):
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
        return False
    return value.dtype.kind == "f" or np.array_equal(value.astype(np.float32), value)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def import_and_check_case(case):
    """Imports an ONNX test case, checks its result, and returns "right", "foreign" or "refused".

    The first attempt treats all inputs as the observation. The second keeps all but the first input constant.
    """
    graph, (values, expected) = case.model.graph, case.data_sets[0]
    given = {declared.name: as_array(value) for declared, value in zip(graph.input, values, strict=True)}
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    names, outputs = list(given), [declared.name for declared in graph.output]
    for varying in [names, names[:1]] if names[1:] else [names]:
        fixed = {name: value for name, value in arrays.items() if name not in varying}
        row = None
        if varying and all(is_representable_as_floats(given[name]) for name in varying):
            row = np.concatenate([given[name].ravel() for name in varying]).astype(np.float32)
        try:
            layer = import_onnx_network(case.model, varying, outputs, fixed=fixed, probes=row)
        except Refusal:
            continue
        if row is None:
            continue  # This test case's input cannot be given as a float32 observation.
        rows = session(to_model_proto(layer.graph, {}).SerializeToString()).run(None, {"obs": np.stack([row, row])})[0]
        wanted = np.concatenate([as_array(result).ravel() for result in expected]).astype(np.float32)
        np.testing.assert_allclose(rows, [wanted, wanted], rtol=case.rtol, atol=1e-5)
        return "foreign" if layer.graph.onnx_runtime_only_operators() else "right"
    return "refused"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_case_is_right_or_refused(onnx_operator_cases):
    right, faults = Counter(), {}
    for case in onnx_operator_cases:
        try:
            if import_and_check_case(case) == "right":
                right[case.model.graph.node[0].op_type] += 1
        except Exception as error:
            faults[case.name] = error
    assert not faults
    assert not Counter(LEAST_RIGHT) - right
