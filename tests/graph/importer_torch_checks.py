"""Checks exports of torch functions that torch's ONNX exporters refuse or get wrong. It runs in a trainer's Python."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box
from torch.nn import functional

import sb2jvm
from sb2jvm.graph.model import SUPPORTED_OPERATORS

EDGES = torch.tensor([0, 2, 2, 1, 0, 2])


def actor_with_awkward_functions(obs):
    y, x = obs[:, 0], obs[:, 1]
    volume = obs[:, 2:].reshape(1, 1, 3, 5, 6)
    received = obs.new_zeros(3, 15)
    received.index_add_(0, EDGES, volume.reshape(6, 15))
    results = [
        torch.atan2(y, x),
        torch.nan_to_num(y / x, 5.0, 6.0, -7.0),
        received,
        torch.index_add(volume, -1, EDGES, volume, alpha=0.5),
        functional.adaptive_avg_pool2d(volume[0], (3, 4)),
        functional.adaptive_max_pool2d(volume[0], (7, None)),
        functional.adaptive_avg_pool3d(volume, 2),
        functional.adaptive_max_pool1d(volume[0, 0], 4),
    ]
    return torch.cat([result.reshape(1, -1) for result in results], 1)


def test_the_export_gives_torchs_results_on_the_axes_too(tmp_path):
    points = np.array(list(itertools.product([-2, -0.0, 0.0, 1], repeat=2)))
    rows = np.hstack([points, np.random.default_rng(0).normal(size=(len(points), 90))]).astype(np.float32)
    expected = np.vstack([actor_with_awkward_functions(torch.from_numpy(row[None])).numpy() for row in rows])
    spaces = [Box(-np.inf, np.inf, each.shape[1:]) for each in (rows, expected)]
    path = tmp_path / "actor.onnx"
    sb2jvm.export_actor(actor_with_awkward_functions, tuple(spaces), path, returns="action")
    assert {node.op_type for node in onnx.load(path).graph.node} <= SUPPORTED_OPERATORS
    actual = onnxruntime.InferenceSession(path).run(["action"], {"obs": rows})[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


LOG_SIGMOID = functional.logsigmoid


def actor_with_remainders(obs):
    wrapped = obs.clone()
    wrapped %= -0.3
    results = [
        obs % 0.2,
        obs.view(obs.size(0), obs.size(1) // 4, -1)[:, obs.size(1) % 3] % torch.tensor([0.1, 0.2, 3, 60]),
        wrapped,
        7 % (obs.abs() + 0.1),
        obs // 0.2 % 10,
        torch.div(obs, 0.1, rounding_mode="floor") % 10,
        obs.clamp(-99, 99).long() // 7,
        obs.long().to(torch.int8),
        LOG_SIGMOID(obs).clamp(min=-500),
        torch.logaddexp(obs, obs.flip(1)).clamp(-500, 500),
        functional.softplus(obs, beta=5, threshold=3).clamp(max=500),
        obs.abs().argsort(dim=-1, descending=True, stable=True),
        obs / obs >= 0.5,
        torch.sin(obs),
    ]
    return torch.cat([result.float() for result in results], 1)


def test_the_export_gives_torchs_results_for_round_large_and_equal_numbers(tmp_path):
    random, shape = np.random.default_rng(0), (20, 20)
    drawn = [random.integers(-3, 4, shape), random.integers(-50, 50, shape) / 10, random.normal(0, 200, shape)]
    rows = np.vstack([*drawn, random.uniform(1.7e9, 1.8e9, shape)]).astype(np.float32)
    expected = actor_with_remainders(torch.from_numpy(rows)).numpy()
    spaces = [Box(-np.inf, np.inf, each.shape[1:]) for each in (rows, expected)]
    path = sb2jvm.export_actor(actor_with_remainders, tuple(spaces), tmp_path / "actor.onnx", returns="action").path
    actual = onnxruntime.InferenceSession(path).run(["action"], {"obs": rows})[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("order", [lambda x: x.topk(3)[1], lambda x: x.argsort()[:, :3]], ids=["topk", "sort"])
def test_an_order_that_torch_leaves_open_is_refused(order, tmp_path):
    spaces = Box(-1e3, 1e3, (20,)), Box(-1e3, 1e3, (3,))
    with pytest.raises(sb2jvm.Refusal, match="stable=True"):
        sb2jvm.export_actor(lambda obs: obs.gather(1, order(obs.abs())), spaces, tmp_path / "a.onnx", returns="action")
