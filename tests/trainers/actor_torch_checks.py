"""These tests call `export_actor` on torch code. test_actor_torch.py runs them in an interpreter that has torch."""

import copy
import logging
import random
import warnings

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical, Normal

import sb2jvm
from onnx_replay import replay
from sb2jvm import Refusal
from sb2jvm.checking.probe.torch_graphs import Tracer

FREE = spaces.Box(-np.inf, np.inf, (4,))
TORQUES = spaces.Box(np.float32([-2, 0]), np.float32([2, 1]))
UNBOUNDED = spaces.Box(-np.inf, np.inf, (2,))
OBSERVATIONS = np.random.default_rng(1).normal(0, 2, (24, 4)).astype(np.float32)
STARTS = np.arange(24) % 9 == 0


@pytest.fixture(autouse=True)
def exporter(request, monkeypatch):
    """Selects torch's TorchScript ONNX exporter by default, since the newer one takes a second for any network."""
    torch.manual_seed(0)
    name = getattr(request, "param", "export_with_torchscript")
    if name != "either":
        monkeypatch.setattr(Tracer, "exporters", lambda tracer: [getattr(tracer, name)])


with_each_exporter = pytest.mark.parametrize(
    "exporter", ["export_with_dynamo", "export_with_torchscript"], indirect=True
)
with_either_exporter = pytest.mark.parametrize("exporter", ["either"], indirect=True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "policy.onnx"


def mlp(inputs=4, outputs=2):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


def assert_export_gives(out, expected, obs=OBSERVATIONS, **rows):
    actions = replay(out, {"obs": obs, "episode_start": STARTS, **rows})["action"]
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    np.testing.assert_allclose(actions, np.reshape(expected, actions.shape), rtol=1e-4, atol=1e-5)


class LearningNormalizer(nn.Module):
    """This normaliser updates its mean whenever it is used in training mode, and is not called through `forward`."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(4))

    def normalize(self, obs):
        if self.training:
            self.mean += 1
        self.last = obs
        return obs - self.mean


class AgentInTraining:
    def __init__(self):
        self.normalizer = LearningNormalizer()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
        self.log_std = nn.Parameter(torch.zeros(2))
        self.gain = nn.Parameter(torch.tensor([1.5, -0.5]))

    def act(self, obs):
        distribution = Normal(self.net(self.normalizer.normalize(obs)) * self.gain, self.log_std.exp())
        return distribution.sample(), distribution.mean


def snapshot_global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.broadcast_tensors,
        torch.rms_norm,
        dict(vars(torch.Tensor)),
        torch.backends.mha.get_fastpath_enabled(),
        torch.distributions.Distribution._validate_args,
        torch.is_grad_enabled(),
        dict(nn.modules.module._global_forward_pre_hooks),
        logging.root.manager.disable,
    )


@with_each_exporter
def test_an_agent_in_training_is_exported_and_left_as_it_was(out, capfd):
    agent = AgentInTraining()
    agent.net[0].eval()
    modes, weights = [part.training for part in agent.net.modules()], copy.deepcopy(agent.net.state_dict())
    pending_loss, before = (agent.net[0](torch.ones(1, 4)).sum() * agent.gain).sum(), snapshot_global_state()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sb2jvm.export_actor(lambda obs: agent.act(obs)[1], (FREE, TORQUES), out, returns="action")

    assert snapshot_global_state() == before
    assert capfd.readouterr() == ("", "")
    assert [part.training for part in agent.net.modules()] == modes
    assert all(torch.equal(value, weights[name]) for name, value in agent.net.state_dict().items())
    assert agent.normalizer.training and (agent.normalizer.mean == 1).all() and not hasattr(agent.normalizer, "last")
    pending_loss.backward()
    assert agent.gain.grad is not None and all(weight.requires_grad for weight in agent.net.parameters())
    assert_export_gives(out, agent.net.eval()(torch.tensor(OBSERVATIONS) - 1) * agent.gain)


@with_each_exporter
def test_memory_is_carried_from_its_first_value(out):
    lstm, head, first = nn.LSTM(4, 5, 2), nn.Linear(5, 2), [torch.randn(2, 1, 5), torch.zeros(2, 1, 5)]

    def actor(obs, *state):
        features, state = lstm(obs[None], state)
        return head(features[0]), state

    sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action", state=first)
    expected, state = [], first
    for obs, start in zip(torch.tensor(OBSERVATIONS), STARTS, strict=True):
        result, state = actor(obs[None], *(first if start else state))
        expected.append(result)
    assert_export_gives(out, torch.cat(expected))


@with_either_exporter
@pytest.mark.parametrize("kind", ["scripted", "frozen", "within", "compiled", "double", "inference"])
def test_each_kind_of_module_is_exported(kind, out):
    net = mlp()
    expected = net(torch.tensor(OBSERVATIONS))
    scripted = torch.jit.script(net)
    actor = {
        "scripted": lambda: scripted,
        "frozen": lambda: torch.jit.freeze(scripted.eval()),
        "within": lambda: lambda obs: scripted(obs),
        "compiled": lambda: torch.compile(net),
        "double": net.double,
        "inference": lambda: net,
    }[kind]()
    with torch.inference_mode(kind == "inference"):
        sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action")
    assert_export_gives(out, expected)


@with_either_exporter
def test_the_older_exporter_takes_over_where_the_current_one_fails(out):
    net = mlp()

    def actor(obs):
        assert obs.abs().max() < 1e9
        if torch.isnan(obs).any():
            obs = torch.zeros_like(obs)
        return net(obs)

    sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action")
    assert_export_gives(out, net(torch.tensor(OBSERVATIONS)))


@with_each_exporter
def test_both_sides_of_a_python_branch_are_exported(out):
    net = mlp()

    def actor(obs):
        return net(obs / 255 if obs.max() > 3 else obs)

    sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action")
    assert_export_gives(out, torch.cat([actor(obs[None]) for obs in torch.tensor(OBSERVATIONS)]))


def test_a_recurrent_layer_over_the_observation_needs_no_state(out):
    cell = nn.GRUCell(2, 2)

    def actor(obs):
        return cell(obs[:, 2:], cell(obs[:, :2]))

    sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action")
    assert_export_gives(out, actor(torch.tensor(OBSERVATIONS)))


def test_act_judges_the_word_for_the_result(out):
    net = mlp()

    def act(observation, first):
        return torch.tanh(3 * net(torch.tensor(observation))) * torch.tensor([2, 0.5]) + torch.tensor([0, 0.5])

    with pytest.raises(Refusal, match='With returns="tanh", the actor gives the actions of `act`'):
        sb2jvm.export_actor(lambda obs: 3 * net(obs), (FREE, TORQUES), out, returns="unit", act=act)
    with pytest.raises(Refusal, match="leaves out something that `act` does"):
        sb2jvm.export_actor(net, (FREE, TORQUES), out, returns="tanh", act=act)
    with pytest.raises(Refusal, match=r"`act` failed \(ZeroDivisionError"):
        sb2jvm.export_actor(net, (FREE, TORQUES), out, returns="tanh", act=lambda observation, first: 1 / 0)
    with pytest.raises(Refusal, match="`act` returns 4 numbers"):
        sb2jvm.export_actor(net, (FREE, TORQUES), out, returns="tanh", act=lambda observation, first: observation)
    assert not out.exists()
    exported = sb2jvm.export_actor(lambda obs: 3 * net(obs), (FREE, TORQUES), out, returns="tanh", act=act)
    assert "`act` on" in exported.summary
    assert_export_gives(out, torch.stack([act(obs, False) for obs in OBSERVATIONS]))


@pytest.mark.parametrize("carries", [False, True])
def test_act_tells_whether_the_trainer_carries_a_state(carries, out):
    cell, state = nn.GRUCell(4, 2), None

    def act(observation, first):
        nonlocal state
        state = cell(torch.tensor(observation)[None], state if carries and not first else None)
        return state

    if carries:
        with pytest.raises(Refusal, match="carrying a memory"):
            sb2jvm.export_actor(cell, (FREE, TORQUES), out, returns="action", act=act)
    actor, first_state = (lambda obs, h: (cell(obs, h),) * 2, torch.zeros(1, 2)) if carries else (cell, None)
    sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action", state=first_state, act=act)
    assert_export_gives(out, torch.cat([act(obs, first) for obs, first in zip(OBSERVATIONS, STARTS, strict=True)]))


def test_each_part_of_an_action_has_its_own_word(out):
    net = mlp(4, 14)
    parts = {
        "a": TORQUES,
        "b": TORQUES,
        "gear": spaces.Discrete(3, start=-1),
        "lamps": spaces.MultiBinary(2),
        "pair": spaces.MultiDiscrete([2, 3]),
    }

    def actor(obs):
        a, b, gear, lamps, pair = (4 * net(obs)).split([2, 2, 3, 2, 5], 1)
        return {"pair": pair, "lamps": lamps, "gear": gear, "b": b, "a": a}

    words = {"a": "unit", "b": "unclipped", "gear": "values", "lamps": "logits", "pair": "logits"}
    sb2jvm.export_actor(actor, (FREE, spaces.Dict(parts)), out, returns=words)
    result = {key: value.detach().numpy() for key, value in actor(torch.tensor(OBSERVATIONS)).items()}
    expected = [
        result["a"].clip(-1, 1) * [2, 0.5] + [0, 0.5],
        result["b"].clip([-2, 0], [2, 1]),
        result["gear"].argmax(1) - 1,
        result["lamps"] > 0,
        result["pair"][:, :2].argmax(1),
        result["pair"][:, 2:].argmax(1),
    ]
    assert_export_gives(out, np.column_stack(expected))


def test_a_dict_observation_arrives_as_a_dict_without_its_mask(out):
    table, net = nn.Embedding(3, 2), mlp(6, 3)
    parts = {"free": spaces.MultiBinary(3), "gear": spaces.Discrete(3), "idle": FREE, "x": FREE}

    def actor(obs):
        assert sorted(obs) == ["gear", "idle", "x"]
        return net(torch.cat([table(obs["gear"]), obs["x"]], 1))

    sb2jvm.export_actor(actor, (spaces.Dict(parts), spaces.Discrete(3)), out, returns="values", mask="free")
    gears, masks = np.arange(24) % 3, 1 - np.eye(3)[np.arange(24) // 8]
    values = actor({"gear": torch.tensor(gears), "idle": None, "x": torch.tensor(OBSERVATIONS)}).detach().numpy()
    rows = np.column_stack([masks, gears, -OBSERVATIONS, OBSERVATIONS])
    assert_export_gives(out, np.where(masks, values, -np.inf).argmax(1), rows)


def test_an_actor_that_fails_on_another_order_of_keys_is_told_so(out):
    net, space = mlp(5, 3), spaces.Dict({"a": FREE, "b": spaces.Box(-1, 1, (1,))})

    def actor(obs):
        first, second = obs.values()
        return net(torch.cat([first.reshape(1, 4), second], 1))

    with pytest.raises(sb2jvm.Refusal, match="depends on the order of the observation's keys"):
        sb2jvm.export_actor(actor, (space, spaces.Discrete(3)), out, returns="values")


def test_a_lone_field_may_arrive_bare_and_choices_as_floats(out):
    net, space = mlp(2, 3), spaces.Dict({"mask": spaces.MultiBinary(3), "obs": spaces.MultiDiscrete([6, 4])})
    sb2jvm.export_actor(net, (space, spaces.Discrete(3)), out, returns="values", mask="mask")
    grid = np.float32([divmod(index, 4) for index in range(24)])
    assert_export_gives(out, net(torch.tensor(grid)).argmax(1), np.column_stack([np.ones((24, 3)), grid]))


def test_logits_give_their_distribution_under_javas_mask(out):
    net, masks = mlp(4, 3), 1 - np.eye(3)[np.arange(24) % 3]
    sb2jvm.export_actor(net, (FREE, spaces.Discrete(3)), out, returns="logits", mask=True, sampling=True)
    logits = net(torch.tensor(OBSERVATIONS)).detach().masked_fill(torch.tensor(masks == 0), -torch.inf)
    probs = replay(out, {"obs": OBSERVATIONS, "mask": masks})["probs"]
    np.testing.assert_allclose(probs, logits.softmax(1), atol=1e-6)


def test_an_image_arrives_unscaled_in_its_own_layout(out):
    net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 2))
    space = spaces.Box(0, 255, (5, 6, 3), np.uint8)
    exported = sb2jvm.export_actor(
        lambda obs: net(obs.permute(0, 3, 1, 2) / 255), (space, TORQUES), out, returns="action"
    )
    images = np.random.default_rng(0).integers(0, 256, (24, 5, 6, 3))
    assert_export_gives(out, net(torch.tensor(images).permute(0, 3, 1, 2) / 255), images)
    assert exported.metadata["sb2jvm.test.rows"] == "8"
    onnx.checker.check_model(out, full_check=True)


def test_an_actor_that_scales_only_integers_must_say_what_its_trainer_passes(out):
    net, pixels = mlp(), (spaces.Box(0, 255, (4,), np.uint8), UNBOUNDED)

    def actor(obs):
        return net(obs / 255 if obs.dtype == torch.uint8 else obs)

    with pytest.raises(Refusal, match=r"actor\(obs.to\(torch.uint8\)\)"):
        sb2jvm.export_actor(actor, pixels, out, returns="action")
    values = np.random.default_rng(0).integers(0, 256, (24, 4), np.uint8)
    for dtype in (torch.uint8, torch.float32):
        sb2jvm.export_actor(lambda obs, dtype=dtype: actor(obs.to(dtype)), pixels, out, returns="action")
        assert_export_gives(out, actor(torch.tensor(values, dtype=dtype)), values)


def test_the_check_tries_a_marker_that_the_trace_has_lost(out):
    net = mlp()

    def actor(obs):
        return net(obs if torch.jit.is_tracing() else obs.masked_fill(obs == -999, 0))

    with pytest.raises(Refusal, match=r"would differ.*-999"):
        sb2jvm.export_actor(actor, (FREE, UNBOUNDED), out, returns="action")


class ExploringAgent:
    def __init__(self, rule):
        self.net, self.rule = mlp(), rule
        self.steps, self.counts, self.random = 0, {"calls": 0}, np.random.default_rng(0)

    def act(self, obs):
        self.steps += self.rule == "steps"
        self.counts["calls"] += self.rule == "counts"
        explores = self.rule == "random" and self.random.random() < 1e-9
        return self.net(obs) * (2 if explores or self.steps + self.counts["calls"] > 10**6 else 1)


@pytest.mark.parametrize("rule", ["steps", "counts", "random"])
def test_a_counter_or_generator_outside_any_module_is_refused_and_put_back(rule, out):
    agent = ExploringAgent(rule)
    with pytest.raises(Refusal, match=f"changes `ExploringAgent.{rule}`"):
        sb2jvm.export_actor(agent.act, (FREE, UNBOUNDED), out, returns="action")
    assert (agent.steps, agent.counts, agent.random.random()) == (0, {"calls": 0}, np.random.default_rng(0).random())
    agent.rule = None
    sb2jvm.export_actor(agent.act, (FREE, UNBOUNDED), out, returns="action")
    assert_export_gives(out, agent.act(torch.tensor(OBSERVATIONS)))


class GruWithStateInBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 2)
        self.register_buffer("memory", torch.zeros(1, 2))

    def forward(self, obs):
        self.memory[:] = self.cell(obs, self.memory)
        return self.memory.clone()


@pytest.mark.parametrize("prepare", [lambda module: module, torch.jit.script], ids=["eager", "scripted"])
def test_memory_in_a_buffer_is_refused_and_put_back(prepare, out):
    actor = prepare(GruWithStateInBuffer())
    with pytest.raises(Refusal, match=r"memory in a buffer.*`state`"):
        sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns="action")
    assert not actor.memory.any() and actor.training


def test_a_file_that_lost_its_memory_is_refused(out, tmp_path):
    lstm = nn.LSTM(4, 2)

    class LstmThatDropsState(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = lstm
            self.register_buffer("memory", torch.zeros(1, 1, 2))

        def forward(self, obs):
            return self.lstm(obs.reshape(-1, 1, 4), (self.memory, self.memory))[0][-1]

    torch.onnx.export(LstmThatDropsState(), (torch.zeros(1, 4),), tmp_path / "step.onnx", dynamo=False)
    with pytest.raises(Refusal, match="has lost its memory"):
        sb2jvm.export_actor(tmp_path / "step.onnx", (FREE, TORQUES), out, returns="action")
    torch.onnx.export(LstmThatDropsState(), (torch.zeros(1, 3, 4),), tmp_path / "window.onnx", dynamo=False)
    sb2jvm.export_actor(tmp_path / "window.onnx", (spaces.Box(-9, 9, (3, 4)), TORQUES), out, returns="action")
    windows = OBSERVATIONS.reshape(8, 3, 4)
    assert_export_gives(out, lstm(torch.tensor(windows).transpose(0, 1))[0][-1], windows)


NET, LSTM, CELL, SCRIPTED = mlp(), nn.LSTM(4, 4), nn.GRUCell(4, 4), torch.jit.script(mlp())
MISTAKES = {
    "a sample": (lambda obs: Normal(NET(obs), 1).sample(), "action", "is random"),
    "noise from NumPy": (lambda obs: NET(obs) + np.random.normal(), "action", "is random"),
    "a result of zeros": (lambda obs: NET(obs) * 0, "action", "ignores the observation"),
    "an array": (lambda obs: NET(obs).numpy(), "action", "returns a ndarray"),
    "a distribution": (lambda obs: Normal(NET(obs), 1), "action", "returns a Normal"),
    "a value too": (lambda obs: (NET(obs), NET(obs)[:, :1]), "action", "returns 2 tensors"),
    "a deviation too": (lambda obs: NET(obs).repeat(1, 2), "unit", "has 4 numbers"),
    "a dropped state": (lambda obs: NET(LSTM(obs[None])[0][0]), "action", "LSTM starts afresh at each step"),
    "a cell's dropped state": (lambda obs: NET(CELL(obs, obs.new_zeros(1, 4))), "action", "GRU starts afresh"),
    "a number from TorchScript": (lambda obs: NET(obs) / max(SCRIPTED(obs).max().item(), 9), "action", "leaves torch"),
    "other inputs": (mlp(5), "action", r"failed on an observation shaped \(1, 4\)"),
    "NaN": (lambda obs: NET(obs) + (-1 - obs[:, :1].abs()).sqrt(), "action", "NaN"),
    "no word": (NET, None, "(?s)`returns` must say.*action.*unclipped.*unit.*logits.*values"),
    "another space's word": (NET, "logits", "These do: action, unclipped, unit"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_what_would_be_wrong_is_refused(name, out):
    actor, returns, words = MISTAKES[name]
    before = snapshot_global_state()
    with pytest.raises(Refusal, match=words):
        sb2jvm.export_actor(actor, (FREE, TORQUES), out, returns=returns)
    assert snapshot_global_state() == before
    assert not out.exists()


@pytest.mark.parametrize(
    ("actor", "space", "arguments", "words"),
    [
        (lambda obs: Categorical(logits=NET(obs) / 99).sample(), spaces.Discrete(2), {"returns": "action"}, "random"),
        (NET, spaces.Discrete(2), {"returns": "action"}, 'say returns="logits"'),
        (NET, spaces.MultiBinary(2), {"returns": "action"}, "is not in MultiBinary"),
        (lambda obs: NET(obs).sigmoid(), spaces.MultiBinary(2), {"returns": "logits"}, "before the sigmoid"),
        (lambda obs: NET(obs).softmax(1), spaces.Discrete(2), {"returns": "logits", "sampling": True}, "from logits"),
        (lambda obs, memory: NET(obs), TORQUES, {"returns": "unit", "state": torch.zeros(1, 3)}, "returns no state"),
    ],
)
def test_a_result_that_belies_its_description_is_refused(actor, space, arguments, words, out):
    with pytest.raises(Refusal, match=words):
        sb2jvm.export_actor(actor, (FREE, space), out, **arguments)
