"""The source of a wrapper shows it to be harmless only if each use of the observation and the action is a read."""

import itertools
import linecache
import textwrap

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from sb2jvm.wrappers.live.env_layers import layers_by_sub_environment
from scripted_gym import VECTOR, Noise

MODULE = """
import collections, copy, csv, dataclasses, functools, io, json, logging, math, operator, random
import gymnasium as gym
import numpy as np

LOG = logging.getLogger("wrapper")
Step = collections.namedtuple("Step", "obs action")

def spoil(values, *more): values[0] = 0
def spoil_last(): LAST[0] = 0
def distance(a, b=0): return float(np.linalg.norm(a - b))
def same(x): return x

class Tracker:
    def __init__(self, first=None): self.rows, self.total = [first], 0
    def add(self, row): self.rows.append(row); self.total += row.sum()
    def update(self, row): row -= 1
    def tidy(self): self.rows[-1][0] = 0
    def __setitem__(self, key, row): row[key] = 0
    def __call__(self, row): return row[0]

class Base(gym.Wrapper):
    def fix(self, obs): obs[0] = 0
    def look(self, obs): return obs[0] > 0
    @staticmethod
    def clamp(obs): np.clip(obs, 0, 1, obs)

class Own(Base):
    stages, terms = (distance, spoil), {{"far": distance, "first": Tracker()}}
    def __init__(self, env):
        super().__init__(env)
        self.history, self.counts = collections.deque(maxlen=9), collections.defaultdict(int)
        self.rows, self.table, self.total, self.part = collections.defaultdict(list), np.zeros((9, 4)), 0, slice(2)
        self.tracker, self.file, self.previous = Tracker(), io.StringIO(), None
        self.hook, self.shared = None, env.state[:2]
        self.writer, self.bound = csv.writer(self.file), functools.partial(spoil)
    @property
    def first(self): return self.previous[:2]
    @first.setter
    def first(self, row): row[0] = 0
    def reset(self, **options):
        obs, info = super().reset(**options)
        self.start = obs
        return obs, info
    def step(self, action):
{before}
        obs, reward, done, cut, info = self.env.step(action)
{after}
        return obs, reward, done, cut, info
"""
CELLS = itertools.count()
GOALS = spaces.Dict(goal=VECTOR, place=VECTOR)


class World(Noise):
    def __init__(self, space):
        super().__init__(space)
        self.state, self.masses = np.zeros(4), np.zeros(7)

    def limit(self, action):
        action[0] = 0

    def compute_reward(self, place, goal, info):
        return -np.abs(place - goal).sum()

    def recentre(self):
        self.state -= 1


def own(code, space=VECTOR):
    """`code` runs after the inner step, and a part before ` | ` runs before that."""
    before, _, after = code.rpartition(" | ")
    source = MODULE.format(before=textwrap.indent(before, " " * 8), after=textwrap.indent(after, " " * 8))
    name, scope = f"<own {next(CELLS)}>", {"__name__": "own"}
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), scope)
    return scope["Own"](World(space))


@pytest.fixture(autouse=True)
def forgetting_cells():
    yield
    for name in [name for name in linecache.cache if name.startswith("<own")]:
        del linecache.cache[name]


def changed(code, space=VECTOR):
    return set(layers_by_sub_environment(own(code, space), with_copies=False)[0][0].changes)


HARMLESS = [
    "reward -= 0.1 * np.square(action).sum() + abs(obs[0]) + math.hypot(*obs[:2])",
    "x, y, *rest = obs\nx -= 1\nreward += x if y > 0 else max(rest)",
    "height = obs[1]\nheight -= 0.5\nreward += height",
    "reward = info['forward']\ncost = info.get('cost', 0)\ncost *= 2\nreward -= cost",
    "info['bonus'] = 0.0\nif done: info['bonus'] += 1",
    "info['obs'] = obs\ninfo['episode']['r'] = 1\ninfo['episode'].update(l=2)\ninfo.setdefault('log', []).append(1)",
    "if done:\n  info['episode'] = {}\n  for key, value in self.counts.items(): info['episode'][key] = value",
    "for key, value in info.items():\n  if key.startswith('r'): self.counts[key] += value",
    "self.history.append(obs)\nreward -= np.std(self.history) + np.mean([row[0] for row in self.history])",
    "self.rows['obs'].append(obs)\nself.history.append(Step(obs, action))\nself.history.clear()",
    "if self.previous is not None: reward += distance(obs, self.previous) + self.first[0]\nself.previous = obs",
    "self.counts[tuple(np.round(obs, 1))] += 1\nself.table[0] = obs\nself.table[0] *= 2\nself.total += obs",
    "own = obs.copy()\nown[0] = 0\nrandom.shuffle(own)\nerror = np.array(obs)\nerror -= 1",
    "place = obs[:2]\nplace = place - 1\nplace *= 2",
    "reward += sum(term(obs) for term in self.terms.values()) + super().look(obs)",
    "self.tracker.add(obs)\nreward += self.tracker.total + Tracker(obs).total",
    "LOG.info('%s %s', obs, info)\nself.writer.writerow([*obs, *action])\njson.dump(obs.tolist(), self.file)",
    "with open('log', 'a') as file: file.write(f'{obs}, {action}')\nprint(obs, file=self.file)",
    "assert self.action_space.contains(action), action | done = done or not np.isfinite(obs).all()",
    "reward = self.unwrapped.compute_reward(obs, action, info) + np.linalg.norm(self.unwrapped.state)",
    "self.unwrapped.state[0] += 1 | self.unwrapped.masses[:] = 2",
    "reward += max(obs.reshape(2, 2), key=lambda row: row[0])[1] + getattr(self, 'start', obs)[0]",
    "try: reward /= obs[0]\nexcept ZeroDivisionError as error: raise ValueError(obs) from error",
    "action = action.copy() | self.obs = obs\nobs = self.obs.copy()",
    "for index in range(4): reward += operator.neg(obs[index])",
    "top = obs.reshape(2, 2).max(axis=0)\ntop -= 1\nif self.hook: self.hook(obs)",
    "self.total = info['cost']\nself.total += info['cost']",
    "result = list((obs, reward, done))\nresult[1] += 1\nobs, reward, done = tuple(result)",
    "obs = same(obs)\nreward += np.clip(obs, -1, 1).dot(obs) + obs.clip(0, 1).sum(axis=0)",
]


@pytest.mark.parametrize("code", HARMLESS)
def test_ordinary_shaping_and_logging_is_harmless(code):
    assert not changed(code)


WRITES = [
    "for stage in self.stages: stage(obs)",
    "super().fix(obs)",
    "Base.clamp(obs)",
    "self.bound(obs)",
    "obs.clip(-0.5, 0.5, obs)",
    "np.multiply(obs, 2, obs)",
    "np.tanh(obs * 2, out=obs)",
    "np.nan_to_num(obs, copy=False)",
    "np.nan_to_num(obs, False)",
    "np.add.at(obs, 0, 1)",
    "np.copyto(dst=obs, src=0)",
    "obs.sort()",
    "fill = obs.fill\nfill(0)",
    "operator.imul(obs, 2)",
    "self.np_random.shuffle(obs)",
    "self.tracker.update(obs)",
    "self.tracker.add(obs)\nself.tracker.tidy()",
    "Tracker(obs).tidy()",
    "self.start[0] = 0",
    "self.previous = obs\nself.first[0] = 0",
    "self.history.append((obs, reward))\nself.history[-1][0][1] = 0",
    "self.rows[0].append(obs)\nself.rows[0][0] *= 2",
    "self.history.append(Step(obs, action))\nself.history[0].obs[0] = 0",
    "part = obs[self.part]\npart *= 2",
    "part = obs[..., :2]\npart += 1",
    "for row in obs.reshape(2, 2): row -= row.mean()",
    "for index, row in enumerate(np.split(obs, 2)): row[0] = index",
    "obs.T[0] = 0",
    "obs.flat[0] = 0",
    "obs.shape = 2, 2",
    "obs.astype(np.float32, copy=False)[0] = 0",
    "np.float32(obs)[0] = 0",
    "list(map(spoil, [obs]))",
    "[spoil(each) for each in (obs,)]",
    "spoil(*[obs])",
    "spoil(**{'values': obs})",
    "spoil(same(obs))",
    "spoil(([obs] + [])[0])",
    "spoil(max([obs], key=len))",
    "def later(): obs[0] = 0 | later()",
    "global LAST\nLAST = obs\nspoil_last()",
    "view = None\nfor _ in range(2):\n  if view is not None: view[0] = 0\n  view = obs",
    "view = obs\nif done: view = obs.copy()\nview[0] = 0",
    "(view := obs[:2])[0] = 0",
    "match [obs]:\n  case [view]: view[0] = 0",
    "info['raw'] *= 2",
    "raw = info['raw']\nraw /= 8",
    "info.get('raw')[0] = 0",
    "info['mine'] = obs\nspoil(info['mine'])",
    "self.unwrapped.state[0] = 0",
    "self.unwrapped.recentre()",
    "self.shared[0] = 0",
    "obs.append(reward)",
    "self.tracker[0] = obs",
    "self.first = obs",
    "result = list((obs, reward))\nif done: result[0] = -obs\nobs, reward = result",
    "list(map(self.bound, [obs]))",
    "frames = [None] * 2\nframes[0] = obs\nframes[0][0] = 0",
    "for each, in zip(*[[obs]]): each[0] = 0",
    "setattr(self, 'kept', obs)",
    "if done: obs = obs * 2",
    "obs = obs.copy()\nif done: obs[0] = 0",
    "if done: obs = self.previous\nself.previous = obs",
    "self.history.append(obs)\nobs = self.history[0]",
]


@pytest.mark.parametrize("code", WRITES)
def test_any_other_use_of_the_observation_counts_as_a_change(code):
    assert "observation" in changed(code)


@pytest.mark.parametrize("code", ["info['raw'] *= 2", "self.unwrapped.state[0] = 0", "self.shared[0] = 0"])
def test_a_write_that_only_the_real_environment_would_show_needs_real_play(code):
    with pytest.raises(Refusal, match=r"writes into .* that may be the observation \(<own.*play=env"):
        inspect_env(own(code))
    assert not inspect_env(own(code), played=True).steps


@pytest.mark.parametrize(
    "code",
    [
        "self.unwrapped.limit(action) | pass",
        "self.get_wrapper_attr('limit')(action) | pass",
        "random.shuffle(action) | pass",
        "action = action.copy()\naction[0] = 0 | pass",
        "if self.total: action = self.previous\nself.previous = action | pass",
    ],
)
def test_a_change_of_the_action_leaves_the_observation_alone(code):
    assert changed(code) == {"action"}


@pytest.mark.parametrize("code", ["self.env.step(action)", "if done: self.reset()", "self.unwrapped.reset()"])
def test_a_further_move_changes_both_sides(code):
    assert changed(code) == {"observation", "action"}


@pytest.mark.parametrize(
    ("code", "is_harmless"),
    [
        ("reward -= distance(obs['goal'], obs.get('place'))\ninfo.update(obs)\nown = dict(obs)\nown['goal'] = 0", True),
        ("for key in obs: self.counts[key.upper()] += obs[key][0]", True),
        ("obs['goal'] = obs['place']", False),
        ("obs.pop('goal')", False),
        ("obs.copy()['goal'][0] = 0", False),
        ("for key, part in obs.items(): part *= 2", False),
        ("{**obs}['goal'].fill(0)", False),
        ("info['raw']['goal'] = 0", False),
    ],
)
def test_the_fields_of_a_dict_are_followed(code, is_harmless):
    assert changed(code, GOALS) == (set() if is_harmless else {"observation"})


def test_a_step_in_each_of_two_branches_is_one_step():
    assert not changed("if self.total: return self.env.step(action) | pass")
    assert changed("if self.total: self.env.step(action) | pass")
    assert changed("if self.total: return [self.env.step(action) for _ in range(4)][-1] | pass")


def test_a_reward_wrapper_is_read_too():
    class Probing(gym.RewardWrapper):
        def reward(self, reward):
            return reward + self.env.step(np.zeros(3))[1]

    with pytest.raises(Refusal, match="Probing cannot go inside"):
        inspect_env(Probing(Noise()))


def test_an_unknown_call_is_refused_with_its_line_and_real_play_may_settle_it():
    env = own("np.random.default_rng(0).bytes(memoryview(obs).nbytes)")
    line = MODULE[: MODULE.index("{after}")].count("\n") + 1
    with pytest.raises(Refusal, match=rf"gives the observation to `memoryview`.*<own \d+>:{line}\).*play=env"):
        inspect_env(env)
    wrapped = inspect_env(env, played=True)
    assert not wrapped.steps and wrapped.notes[1].endswith("change nothing: Own.")


def test_real_play_does_not_excuse_a_change_that_the_source_shows():
    env = own("if info['level'] > 9: obs[0] = 0")
    with pytest.raises(Refusal, match="Own cannot go inside") as refusal:
        inspect_env(env, played=True)
    assert "play=env" not in str(refusal.value)
