"""Exports every recorded checkpoint, and checks that the bare ONNX file gives the trainer's actions."""

import numpy as np
import onnx
import pytest

from cases import REFUSED, all_cases, refusal, run
from onnx_replay import assert_parity, input_widths, replay, session, with_float32_rounding_errors
from sb2jvm.graph.model import SUPPORTED_OPERATORS

PARITY = all_cases("parity")
DISTRIBUTION = ("probs", "mean", "std")


def without_each_option(case):
    """Yields a case's options with each one left out in turn. `--frame-stack` stays, as it changes the input."""
    starts = [index for index, word in enumerate(case.options) if word.startswith("--")]
    for start, end in zip(starts, [*starts[1:], len(case.options)], strict=False):
        if case.options[start] != "--frame-stack":
            yield pytest.param(case, case.options[:start] + case.options[end:], id=f"{case}{case.options[start]}")


@pytest.mark.parametrize("case", PARITY, ids=str)
def test_actions_are_the_trainers(case, tmp_path):
    model = case.export(tmp_path / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in onnx.load(model).graph.node} <= SUPPORTED_OPERATORS
    assert_parity(case, model)


@pytest.mark.parametrize("case", [case for case in PARITY if case.rows.keys() & DISTRIBUTION], ids=str)
def test_distribution_is_the_trainers_and_zero_noise_is_deterministic(case, tmp_path):
    model = case.export(tmp_path / "model.onnx", "--sampling")
    onnx.checker.check_model(model, full_check=True)
    rows = case.rows
    results = replay(model, rows)
    case.assert_actions(results["action"])
    for name in rows.keys() & DISTRIBUTION:
        np.testing.assert_allclose(
            results[name], rows[name], rtol=1e-4, atol=case.facts.get("atol", 1e-5), err_msg=name
        )


@pytest.mark.parametrize("case", [case for case in PARITY if not case.facts["recurrent"]], ids=str)
def test_a_batch_gives_each_rows_action(case, tmp_path):
    runner, rows = session(case.export(tmp_path / "model.onnx")), with_float32_rounding_errors(case.rows)
    count = len(rows["obs"])
    feed = {name: rows.get(name, np.ones((count, width))) for name, width in input_widths(runner).items()}
    case.assert_actions(runner.run(["action"], {name: value.astype(np.float32) for name, value in feed.items()})[0])


@pytest.mark.parametrize("case", all_cases("refuse", "needs-framework"), ids=str)
def test_what_the_files_do_not_decide_is_refused(case, tmp_path):
    message = refusal("export", case.checkpoint, "-o", tmp_path / "model.onnx", *case.options)
    assert ("--python" in message) == (case.expect == "needs-framework")
    assert case.facts.get("refusal_names", "") in message
    assert "corrupt" not in message
    assert "may be a bug" not in message
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("case", "options"), [each for case in PARITY for each in without_each_option(case)])
def test_a_withheld_fact_is_asked_for_or_not_needed(case, options, tmp_path):
    result = run("export", case.checkpoint, "-o", tmp_path / "model.onnx", *options)
    if result.exit_code == REFUSED:
        assert any(word in result.stderr for word in case.options if word.startswith("--") and word not in options)
    else:
        assert_parity(case, tmp_path / "model.onnx")
