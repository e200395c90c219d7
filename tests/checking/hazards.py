"""Lists code in users' networks and wrappers that an export could get wrong. hazard_checks.py exports each entry.

Each network entry is a function that runs before the first layer, and maps four numbers to four. Its expected result is
RIGHT if the export must give the right actions, and otherwise a pattern that the refusal must match.
"""

import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

RIGHT = None
LEAVES_TORCH = r"hazards.py, line \d+, a value .* leaves torch"
MEMORY = "keeps a memory|different results for the same observation"
CALLS = {"all": 0}


class Stage(nn.Module):
    all_calls = 0

    def __init__(self, name):
        super().__init__()
        self.name, self.calls, self.last, self.noisy = name, 0, torch.zeros(1, 4), True
        self.schedule = {"calls": 0}
        self.phase, self.origin, self.table = "reach", None, None
        self.register_buffer("peak", torch.zeros(1))
        if "packed" in name:
            self.gru = nn.GRU(1, 4, batch_first=True)
        if "attention" in name:
            self.embedding = nn.Linear(1, 8)
            self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True), 1)

    def forward(self, x):
        if self.name == "a counter in a global":
            CALLS["all"] += 1
        return NETWORKS[self.name][0](self, x)

    def train(self, mode=True):
        self.noisy = mode
        return super().train(mode)


def rare_branch(self, x):
    if x.abs().max() > 20:
        x = x.clamp(-20, 20)
    return x / 20


def scaled_if_large(self, x):
    return x / 255 if x.max() > 1 else x


def nested_branches(self, x):
    if x[0, 0] > 30 and not (x[0, 1] > 0).item():
        return -x / 60
    return x / 60 * int(x[0, 2] > -30)


def check_that_raises(self, x):
    assert x.shape[1] == 4 and x.abs().max() < 1000
    if x.isnan().any():
        raise ValueError(f"NaN beside {x.max().item()}")
    return x / 60


def check_that_prints(self, x):
    if x.abs().max() > 50:
        print("a large observation:", x)
    return x / 60


def branch_on_torch_equal(self, x):
    return x / 9 if torch.equal(x, x.clamp(-9, 9)) else x.sign()


def branch_that_fails_by_chance(self, x):
    far = x > 50
    return x / x[far].max() if far.any() else x / 50


def loop_on_the_observation(self, x):
    while x.abs().max() > 5:
        x = x / 2
    return x


def float_with_errors_swallowed(self, x):
    try:
        return x / max(float(x.abs().max()), 500)
    except:  # noqa: E722
        return x / 500


def tolist_through_a_view(self, x):
    scratch = torch.zeros(2, 4)
    scratch[0].copy_(x[0])
    return x / max(scratch.abs().max().tolist(), 500)


def item_of_an_assigned_row(self, x):
    scratch = torch.zeros(2, 4)
    scratch[0] = x[0]
    return x / max(scratch.abs().max().item(), 1e7)


def branch_on_an_assigned_row(self, x):
    scratch = torch.zeros(2, 4)
    scratch[0] = x[0]
    return x / 90 if scratch.abs().max() > 20 else x / 20


def item_of_a_constant_buffer(self, x):
    return x / (60 + self.peak.item()) * (2 if self.peak == 0 else 1)


def running_maximum_in_a_buffer(self, x):
    self.peak.copy_(torch.maximum(self.peak, x.abs().max().detach()))
    return x / self.peak.clamp(min=1e12) * 1e10


def counter_in_a_condition(self, x):
    self.peak += 1
    return x / (60 if self.peak < 10**6 else 30)


def remembers_last_observation(self, x):
    result, self.last = (x - 1e-9 * self.last[:1]) / 60, x.detach()
    return result


def observation_stored_but_not_read(self, x):
    self.last = x
    return x / 60


def counter_that_matters_late(self, x):
    self.calls += 1
    return x / (60 if self.calls < 10**6 else 30)


def counter_in_a_dict(self, x):
    self.schedule["calls"] += 1
    return x / (60 if self.schedule["calls"] < 10**6 else 30)


def counter_in_the_class(self, x):
    Stage.all_calls += 1
    return x / (60 if Stage.all_calls < 10**6 else 30)


def writes_through_views(self, x):
    x = x.clone()
    first_two = x[:, :2]
    x[:, 2:][x[:, 0] > 70] = 0
    x[:, 1][x[:, 3] < -70] = 9
    x[x > 100] = 100
    x[:, 3:] *= 2
    return torch.cat([first_two, x[:, 2:]], 1) / 60


def topk_with_ties(self, x):
    return x.gather(1, x.abs().topk(4, largest=False)[1]) / 60


def attention_with_trailing_padding(self, x):
    padding = torch.cat([torch.zeros_like(x[:, :1]), x[:, 1:]], 1) < 0
    return self.encoder(self.embedding(x[..., None].tanh()), src_key_padding_mask=padding).mean(1)[:, :4]


def attention_with_every_key_masked(self, x):
    keys = self.embedding(x[..., None].tanh())
    attention = self.encoder.layers[0].self_attn
    return attention(keys[:, :1], keys, keys, key_padding_mask=x <= 0, need_weights=False)[0][:, 0, :4] + x.tanh()


def functions_that_exporters_get_wrong(self, x):
    pairs = x.tanh().reshape(-1, 2, 2).clone()
    pairs[x[:, :2] > 0] = 0.5
    counts = torch.zeros(2).index_put(((x[0] > 0).long(),), torch.ones(4), accumulate=True)
    tiny = x.tanh() * 1e-6
    return (pairs + torch.diag_embed(counts) / 4).flatten(1) + (tiny.log1p() + tiny.expm1()) * 1e6


def remembers_first_observation(self, x):
    if self.origin is None:
        self.origin = x[:1].detach().clone()
    return (x - self.origin) / 60


def table_built_in_the_first_call(self, x):
    if self.table is None:
        self.table = torch.arange(1, 5) / 200
    return x * self.table


def phase_kept_as_a_string(self, x):
    if x.max() > 1e7:
        self.phase = "lift"
    return x / (60 if self.phase == "reach" else 30)


def packed_sequence(self, x):
    lengths = 1 + (x[:, 0] > 1e7).long()
    return self.gru(nn.utils.rnn.pack_padded_sequence(x[..., None], lengths, True, False))[1][0]


def variance_in_float64(self, x):
    x = x.double()
    mean = x.mean(1, keepdim=True)
    return ((x - mean) / ((x * x).mean(1, keepdim=True) - mean * mean + 1).abs().sqrt()).float()


NETWORKS = {
    "a rare branch": (rare_branch, RIGHT),
    "scaled if large": (scaled_if_large, RIGHT),
    "nested branches": (nested_branches, RIGHT),
    "a branch on an assigned row": (branch_on_an_assigned_row, RIGHT),
    "a check that raises": (check_that_raises, RIGHT),
    "a check that prints": (check_that_prints, RIGHT),
    "torch.equal": (branch_on_torch_equal, RIGHT),
    "a weight as a number": (item_of_a_constant_buffer, RIGHT),
    "kept but not read": (observation_stored_but_not_read, RIGHT),
    "an own train method": (lambda self, x: x / 60 + (torch.randn_like(x) if self.noisy else 0), RIGHT),
    "a branch that fails by chance": (branch_that_fails_by_chance, r"hazards.py, line \d+, and its other side"),
    "a loop": (loop_on_the_observation, r"hazards.py, line \d+, with more than 8 ways"),
    "item": (lambda self, x: x / max(x.abs().max().item(), 1e7), LEAVES_TORCH),
    "float, with errors swallowed": (float_with_errors_swallowed, LEAVES_TORCH),
    "tolist, through a view": (tolist_through_a_view, LEAVES_TORCH),
    "item, of an assigned row": (item_of_an_assigned_row, LEAVES_TORCH),
    "numpy": (lambda self, x: x / max(np.abs(x.detach().numpy()).max(), 1e7), LEAVES_TORCH),
    "a tensor from numbers": (lambda self, x: x / torch.tensor([x.abs().max(), 1e7]).max(), LEAVES_TORCH),
    "a count of entries": (lambda self, x: x / (60 + len(x[x > 1e7])), LEAVES_TORCH),
    "a buffer that changes": (running_maximum_in_a_buffer, MEMORY),
    "a buffer that only a condition reads": (counter_in_a_condition, MEMORY),
    "the last observation": (remembers_last_observation, MEMORY),
    "a late counter": (counter_that_matters_late, "changes `calls` of Stage"),
    "a counter in a dict": (counter_in_a_dict, "changes `schedule.calls` of Stage"),
    "a counter in the class": (counter_in_the_class, "changes `all_calls` of Stage"),
    "a counter in a global": (lambda self, x: x / (60 if CALLS["all"] < 10**6 else 30), "changes .*`CALLS"),
    "rare noise from Python": (lambda self, x: x / (30 if random.random() < 1e-9 else 60), "Python's random"),
    "rare noise from torch": (lambda self, x: x / (30 if torch.rand(1) < 1e-9 else 60), "is random"),
    "ties in topk": (topk_with_ties, "tie"),
    "a variance in float64": (variance_in_float64, "computes in float32"),
    "a plain layer in float64": (lambda self, x: (x.double() / 60).tanh().float(), RIGHT),
    "attention with trailing padding": (attention_with_trailing_padding, RIGHT),
    "attention with every key masked": (attention_with_every_key_masked, RIGHT),
    "functions that exporters get wrong": (functions_that_exporters_get_wrong, RIGHT),
    "a rare value read through data": (lambda self, x: x / 60 * (x.data.abs() < 90), RIGHT),
    "diff and median": (lambda self, x: (x.diff(prepend=x[:, :1] / 2) - x.median(1, True).values) / 60, RIGHT),
    "writes through views": (writes_through_views, RIGHT),
    "the logarithm of a small sigmoid": (lambda self, x: (x.sigmoid() + 1e-12).log() / 20, RIGHT),
    "a flag in FloatTensor": (lambda self, x: x / (60 + torch.FloatTensor([x.max() > 1e7])), LEAVES_TORCH),
    "a table built in the first call": (table_built_in_the_first_call, RIGHT),
    "the first observation": (remembers_first_observation, MEMORY),
    "a phase kept as a string": (phase_kept_as_a_string, "changes `phase` of Stage"),
    "a packed sequence": (packed_sequence, LEAVES_TORCH + ".* a packed sequence"),
}


class Drawn(gym.Env):
    """Emits random observations, and records each with the action that arrives through the wrappers."""

    def __init__(self, config=None):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = gym.spaces.Box(-9, 9, (2,), np.float32)
        self.random, self.age, self.rows = np.random.default_rng(1), 0, []
        self.position = np.zeros(2, np.float32)

    def observe(self):
        self.seen = (self.random.normal(size=4) * self.random.choice([0.3, 60])).astype(np.float32)
        self.position[:] = self.seen[:2] / 60
        return self.seen.copy()

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        self.rows.append({"obs": self.seen, "action": np.array(action), "episode_start": self.age == 0})
        self.age += 1
        return self.observe(), 1.0, False, self.age >= 20, {}


class SubtractSharedPosition(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.position = env.unwrapped.position

    def action(self, target):
        return target - self.position


class ObserveSharedPosition(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.position = env.unwrapped.position

    def observation(self, observation):
        return observation / 60 - np.tile(self.position, 2)[::-1]


def stacked_and_rescaled(env):
    env = gym.wrappers.TransformObservation(env, lambda x: np.tanh(x[:2] / 60), gym.spaces.Box(-1, 1, (2,)))
    env = gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, 2))
    return gym.wrappers.RescaleAction(env, np.float32(-30), np.float32(30))


# Each entry holds a wrapper, its expected result without `play=`, and its expected result with `play=`.
WRAPPERS = {
    "stacked and rescaled": (stacked_and_rescaled, RIGHT, RIGHT),
    "a shared array in the action": (
        SubtractSharedPosition,
        "SubtractSharedPosition.*play=",
        "in real play.*a wrapper then changes it",
    ),
    "a shared array in the observation": (
        ObserveSharedPosition,
        "ObserveSharedPosition.*play=",
        "in real play.*gets another observation",
    ),
}
