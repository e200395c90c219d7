"""Compares traced networks with actions that were recorded from the trainer, without any of sb2jvm's code."""

import numpy as np
import onnx
import pytest

import cases
from interpreters import each, with_trainer
from jvm_worker import ENGINES, format_for
from onnx_replay import assert_parity, replay, session
from sb2jvm.graph.model import SUPPORTED_OPERATORS
from sb2jvm.trainers import probe_player
from sb2jvm.verify.comparison import Tolerance
from sb2jvm.verify.jvm import load_policy
from sb2jvm.verify.replay import verify

# These cases cover every Stable-Baselines 2 algorithm, and the other trainers' wrappers, memories and actions.
STOCK = """
    sb2/ppo2-lstm-4envs sb2/a2c-lnlstm-box sb2/a2c-stack-then-normalize sb2/ppo1-multibinary-obs sb2/acer-softsign
    sb2/acktr-box sb2/trpo-pickle-softplus sb2/gail-box sb2/dqn-layer-norm-param-noise sb2/sac-layer-norm-vecnormalize
    sb2/ddpg-normalized-layer-norm sb2/td3-box sb2/her-dqn-discrete sb2/py36-subclass-net-arch
    sb3/dqn-image-frame-stack sb3/ppo-gsde-squash sb3/a2c-multibinary sb3/qrdqn-box sb3/ars-mlp sb3/v1-a2c-partly-shared
    rllib/ray080-ppo-lstm-filter rllib/ray080-dqn-dueling rllib/ray086-sac rllib/ray10-ppo-tf2 rllib/ray18-ddpg
    rllib/ray18-ppo-lstm-prev rllib/ray22-pg-torch-dict rllib/ray22-ppo-tf2-lstm rllib/ray29-ppo-connector-filter
    rllib/ray261-ppo-old-stack rllib/module-dqn-dueling rllib/module-ppo-lstm-folder rllib/module-ppo-layer-norm
    rllib/module-ppo-multi-agent-filter rllib/ray113-ppo-torch-lstm-prev rllib/ray080-pg-torch
"""


@pytest.fixture(autouse=True)
def cached_probe(monkeypatch):
    """Caches the trainer's result for equal episodes within a test, since a trainer takes seconds to start."""
    results, run_probe = {}, probe_player.run_probe

    def run_probe_once(plan, options, episodes, trace):
        key = episodes["obs"].tobytes()
        if key not in results:
            results[key] = run_probe(plan, options, episodes, trace=True)
        return results[key]

    monkeypatch.setattr(probe_player, "run_probe", run_probe_once)


def run_java_self_test(export, engine):
    with load_policy(export, engine) as policy:
        return int(policy.selfTest())


def assert_right_as_one_batch(case, model):
    """Asserts that the model gives the recorded actions when all rows run as one batch, each with its own state."""
    runner, rows = session(model), case.rows
    widths = {tensor.name: tensor.shape[1] for tensor in runner.get_inputs()}
    count = len(rows["obs"])
    feed = {name: rows[name].reshape(count, -1) for name in widths if name != "state"}
    if "state" in widths:
        feed["state"] = np.roll(replay(model, rows)["next_state"], 1, axis=0) * ~rows["episode_start"][:, None]
    case.assert_actions(runner.run(["action"], {name: value.astype(np.float32) for name, value in feed.items()})[0])


@each(cases.all_cases("needs-framework"))
def test_a_custom_network_gives_the_trainers_actions_everywhere(jvm, case, tmp_path):
    distribution = case.rows.keys() & {"probs", "mean", "std"}
    options = [*with_trainer(case), *["--sampling"] * bool(distribution)]
    model = case.export(tmp_path / "model.onnx", *options)
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in onnx.load(model).graph.node} <= SUPPORTED_OPERATORS
    results = replay(model, case.rows)
    for name in ["action", *distribution]:
        np.testing.assert_allclose(results[name], case.rows[name], 1e-4, case.facts.get("atol", 1e-5), err_msg=name)

    exports = {"onnx": model, "savedmodel": case.export(tmp_path / "saved", "--format", "savedmodel", *options)}
    for engine in ENGINES:
        export = exports[format_for(engine)]
        comparison = jvm(verify, export, case.rows, engine, Tolerance(case.facts.get("atol", Tolerance.absolute)))
        assert comparison.matches, str(comparison)
        assert jvm(run_java_self_test, export, engine) >= 2


@each(map(cases.case, STOCK.split()))
def test_the_readers_graph_and_the_traced_one_both_match_the_trainer(case, tmp_path, monkeypatch):
    read = case.export(tmp_path / "read.onnx", *with_trainer(case))
    monkeypatch.setattr(probe_player.ProbePlayer, "stock_policy", lambda player: None)
    traced = case.export(tmp_path / "traced.onnx", *with_trainer(case))
    assert [b"was traced" in model.read_bytes() for model in (read, traced)] == [False, True]
    for model in (read, traced):
        assert_parity(case, model)
        assert_right_as_one_batch(case, model)
