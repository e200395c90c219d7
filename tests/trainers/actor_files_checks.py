"""These tests run the code that refusals and the docs suggest for torch files. They need a trainer's Python."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import sb2jvm
from onnx_replay import replay


class LstmWithStateInBuffers(torch.nn.Module):
    """This module keeps its LSTM state in buffers, as Unitree's and legged_gym's TorchScript files do."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = torch.nn.LSTM(4, 8), torch.nn.Linear(8, 2)
        self.register_buffer("hidden_state", torch.zeros(1, 1, 8))
        self.register_buffer("cell_state", torch.zeros(1, 1, 8))

    def forward(self, x):
        out, (h, c) = self.memory(x.unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:] = h
        self.cell_state[:] = c
        return self.actor(out.squeeze(0))


def small_mlp():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))


SAVERS = {
    "state_dict": lambda module, path: torch.save(module.state_dict(), path),
    "whole torch module": torch.save,
    "TorchScript": lambda module, path: torch.jit.script(module).save(path),
}
ROWS = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
ENV = Box(-9, 9, (4,)), Box(-9, 9, (2,))


def assert_plays_like(module):
    expected = [module(torch.from_numpy(row[None]))[0].detach().numpy() for row in ROWS]
    actual = replay("policy.onnx", {"obs": ROWS, "episode_start": np.arange(len(ROWS)) == 0})["action"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", SAVERS)
def test_the_lines_that_a_refusal_prints_export_the_file(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = small_mlp()
    SAVERS[kind](module, "it's mine.pt")
    with pytest.raises(sb2jvm.Refusal, match=kind) as raised:
        sb2jvm.export(".")
    lines = [line.strip() for line in str(raised.value).splitlines() if line.startswith("    ")]
    exec("\n".join(lines), {"env": ENV, "WORD": "action", "YourNetwork": small_mlp})
    assert_plays_like(module)


def test_the_docs_pass_the_memory_in_a_torchscript_files_buffers_as_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original, env = LstmWithStateInBuffers(), ENV
    torch.jit.script(original).save("policy.pt")

    module = torch.jit.load("policy.pt")

    def actor(obs, h, c):
        out, (h, c) = module.memory.forward__0(obs[None], (h, c))
        return module.actor(out[0]), h, c

    state = [torch.zeros_like(module.hidden_state), torch.zeros_like(module.cell_state)]
    sb2jvm.export_actor(actor, env, "policy.onnx", returns="action", state=state)

    assert_plays_like(original)
