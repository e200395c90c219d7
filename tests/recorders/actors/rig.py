"""This module holds the environment that every recording script trains in, and writes the test cases.

The environment records its own steps, so a case holds what it emitted and received, whatever wrapped it.
"""

import json
import os
from importlib.metadata import version
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

OUT = Path(os.environ.get("CASES", Path(__file__).parents[2] / "trainers" / "recorded_actors"))
ROWS = 160

# The observation's offsets and scales differ widely, so that a lost or slightly wrong normaliser changes the action.
CENTRE = np.array([0, 3, -40, 100, 0.002, 0])
SPREAD = np.array([1, 0.2, 8, 5, 0.01, 30])
LOW, HIGH = np.float32([-2, 0, 0.5]), np.float32([2, 1, 3])
TAPE = None


def start_tape():
    global TAPE
    TAPE = []


def full():
    return len(TAPE) >= ROWS


def _free(*shape):
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


class Rig(gym.Env):
    """This environment rewards an action that follows the observation.

    While it records, one reading in eight is extreme, so that any clipping takes effect.
    """

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, obs="box", action="box", masked=False, tame=False, render_mode=None):
        self.kind, self.masked, self.random = obs, masked, np.random.default_rng(7)
        self.centre, self.spread = (0, 1) if tame else (CENTRE, SPREAD)
        self.action_space = {
            "box": spaces.Box(LOW, HIGH),
            "narrow": spaces.Box(-0.25, 0.25, (3,), np.float32),
            "discrete": spaces.Discrete(4),
            "even": spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3)]),
            "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]),
        }[action]
        self.heads = {"discrete": [4], "even": [3, 3], "tuple": [3, 2]}.get(action)
        self.observation_space = {
            "box": _free(6),
            "dict": spaces.Dict({"arm": _free(2, 2), "gear": spaces.Discrete(3, start=1), "wheel": _free(2)}),
            "masked": spaces.Dict({"mask": spaces.MultiBinary(4), "obs": _free(6)}),
        }[obs]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hidden, self.left, self.first = self.random.normal(size=6), self.random.integers(2, 24), True
        return self._observe(), {}

    def step(self, action):
        action = np.hstack(
            [np.ravel(part) for part in action] if isinstance(action, tuple | list) else np.ravel(action)
        )
        if TAPE is not None and not full():
            TAPE.append({"obs": self.flat, "action": action.astype(np.float32), "episode_start": self.first})
            if self.masked:
                TAPE[-1]["mask"] = self.mask.astype(np.float32)
        if self.heads:
            wanted = [np.argmax(part) for part in np.split(self.hidden, np.cumsum(self.heads))[:-1]]
            reward = np.mean(action == wanted)
        else:
            low, high = self.action_space.low, self.action_space.high
            reward = -np.mean(np.abs((action - low) / (high - low) * 2 - 1 - np.tanh(self.hidden[:3])))
        self.hidden = 0.6 * self.hidden + 0.8 * self.random.normal(size=6)
        self.left, self.first = self.left - 1, False
        return self._observe(), float(reward), bool(self.left == 0), False, {}

    def _observe(self):
        reading = self.hidden.copy()
        if TAPE is not None and self.random.random() < 1 / 8:
            reading[self.random.integers(6)] = self.random.choice([-14, 14])
        x = self.flat = (self.centre + self.spread * reading).astype(np.float32)
        draws = [self.random.random(size) for size in self.heads or [1]]
        self.mask = np.hstack([(draw > 0.4) | (draw == draw.max()) for draw in draws])
        if self.kind == "dict":
            gear = int(self.random.integers(1, 4))
            self.flat = np.float32([*x[:4], gear, *x[4:]])
            return {"arm": x[:4].reshape(2, 2).copy(), "gear": gear, "wheel": x[4:].copy()}
        if self.kind == "masked":
            self.flat = np.float32([*self.mask, *x])
            return {"mask": self.mask.astype(np.int8), "obs": x.copy()}
        return x.copy()


def in_words(space):
    """Formats a space as the text that --observation-space and --action-space take."""
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{key}={in_words(part)}' for key, part in space.items())})"
    if isinstance(space, spaces.Tuple):
        return f"Tuple({', '.join(map(in_words, space))})"
    if not isinstance(space, spaces.Box):
        return str(space)
    if len(np.unique(space.low)) == len(np.unique(space.high)) == 1:
        return f"Box({space.low.flat[0]:g}, {space.high.flat[0]:g}, {space.shape})"
    return f"Box({space.low.tolist()}, {space.high.tolist()})"


def normalizer(statistics, epsilon):
    """Describes running statistics as the settings of an equivalent Gymnasium NormalizeObservation wrapper."""
    moments = {"mean": statistics.mean, "var": statistics.var, "count": statistics.count}
    return {"class": "NormalizeObservation", **moments, "epsilon": epsilon}


def folder(name):
    (OUT / name).mkdir(parents=True, exist_ok=True)
    return OUT / name


def trace(name, owner, function, inputs, outputs):
    """Writes actor.onnx with torch's tracer. `owner` holds the weights, and `inputs` maps names to examples."""
    import torch

    class Actor(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.owner = owner

        def forward(self, *tensors):
            return function(*tensors)

    path = str(folder(name) / "actor.onnx")
    names = {"input_names": list(inputs), "output_names": outputs}
    # Tracing comes first, since the exporter alone fails on a scripted submodule, such as rl_games' normaliser.
    traced = torch.jit.trace(Actor().eval(), tuple(inputs.values()), check_trace=False)
    torch.onnx.export(traced, tuple(inputs.values()), path, opset_version=16, dynamo=False, **names)


def tidy(name):
    """Rewrites actor.onnx as one file, without the source paths that torch's newer exporter stores in it."""
    import onnx

    path = folder(name) / "actor.onnx"
    model = onnx.load(path)
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        del part.metadata_props[:]
        part.doc_string = ""
    onnx.save(model, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def save(name, env, packages, *, covers, actor_from, actions_from, wrappers=(), **facts):
    """Writes a test case. `wrappers` run from the environment outwards, and `facts` are what a user must state."""
    global TAPE
    rows, TAPE = TAPE, None
    assert len(rows) == ROWS
    tidy(name)
    np.savez_compressed(folder(name) / "expected.npz", **{key: np.array([row[key] for row in rows]) for key in rows[0]})
    stated = {"observation_space": in_words(env.observation_space), "action_space": in_words(env.action_space), **facts}
    case = {
        "checkpoint": "actor.onnx",
        "options": stated,
        "wrappers": list(wrappers),
        "covers": covers,
        "origin": {
            "versions": {package: version(package) for package in [*packages, "gymnasium"]},
            "actor": actor_from,
            "actions": actions_from,
        },
        "expect": "parity",
    }
    (folder(name) / "case.json").write_text(json.dumps(case, indent=1, default=lambda array: array.tolist()) + "\n")
    print("wrote", name)


def main(cases):
    """Records the cases named on the command line, or all of them if none is named."""
    import sys
    import tempfile

    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            cases[name](name)
            os.chdir(OUT)
