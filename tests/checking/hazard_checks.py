"""Exports each risky network and wrapper in every way. test_hazards.py runs this file in the trainers' interpreters."""

import importlib.util
import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from hazards import CALLS, NETWORKS, RIGHT, WRAPPERS, Drawn

import sb2jvm
from onnx_replay import replay
from sb2jvm.checking import launching

if importlib.util.find_spec("ray"):
    from hazard_routes_rllib import LIVE_ROUTES, PROBE_ROUTES
else:
    from hazard_routes_sb3 import LIVE_ROUTES, PROBE_ROUTES


@pytest.fixture(autouse=True)
def forked_probe(tmp_path, monkeypatch):
    """Runs the `--python` script in a fork of this process, since a new interpreter takes seconds to import torch."""

    def run_in_fork(words, stdout, **settings):
        if (child := os.fork()) == 0:
            try:
                sys.argv = [str(word) for word in words[1:]]
                sys.path.insert(0, str(words[2]))
                runpy.run_path(sys.argv[0])
            finally:
                os._exit(1)
        return subprocess.CompletedProcess(words, os.waitpid(child, 0)[1])

    monkeypatch.setattr(launching, "subprocess", type("Forking", (), {"run": run_in_fork, "DEVNULL": None}))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def assert_right_or_refused(route, verdict, **arguments):
    if verdict is not RIGHT:
        with pytest.raises(sb2jvm.Refusal, match=verdict):
            route.export("policy.onnx", **arguments)
        assert not os.path.exists("policy.onnx")
        return
    exported = route.export("policy.onnx", **arguments)
    env = route.wrap(Drawn())
    observation, _ = env.reset()
    for _ in range(100):
        with torch.no_grad():
            observation, _, _, truncated, _ = env.step(route.act(observation))
        if truncated:
            observation, _ = env.reset()
    rows = {name: np.array([row[name] for row in env.unwrapped.rows]) for name in ("obs", "action", "episode_start")}
    assert rows["action"].std(axis=0).min() > 0.01
    np.testing.assert_allclose(replay(exported.path, rows)["action"], rows["action"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("route", [*LIVE_ROUTES, *PROBE_ROUTES])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network(name, route):
    assert_right_or_refused(route(stage=name), NETWORKS[name][1])


@pytest.mark.parametrize("route", LIVE_ROUTES)
def test_a_refusal_leaves_a_global_counter_as_it_was(route):
    counting = route(stage="a counter in a global")
    before = CALLS["all"]
    with pytest.raises(sb2jvm.Refusal):
        counting.export("policy.onnx")
    assert CALLS["all"] == before


@pytest.mark.parametrize("route", LIVE_ROUTES)
def test_a_hook_that_clamps_only_rare_values_is_traced(route):
    stock = route()
    stock.first_layer.register_forward_pre_hook(lambda layer, inputs: inputs[0].clamp(-90, 90))
    assert_right_or_refused(stock, RIGHT)


@pytest.mark.parametrize("route", LIVE_ROUTES)
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper(name, route):
    wrap, alone, in_play = WRAPPERS[name]
    wrapped = route(wrap=wrap)
    assert_right_or_refused(wrapped, in_play, play=wrap(Drawn()), episodes=2)
    assert_right_or_refused(wrapped, alone)
