"""Defines an environment that emits given observations, and records every action that it receives."""

from collections import OrderedDict

from offline_ray import GYMNASIUM, RAY

# isort: split
import numpy as np
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.filter import RunningStat
from ray.tune.registry import register_env

if GYMNASIUM:
    import gymnasium as gym
else:
    import gym

spaces = gym.spaces
ENV_NAME = "replay_env"
EPISODE_LENGTHS = (25, 1, 7, 19, 12)
ROWS = sum(EPISODE_LENGTHS)


def parse_space(text):
    """Builds a space from the spelling used in `options`. `Image` is a uint8 Box, and `Box64` a float64 one."""

    def box(low, high, shape=None):
        if shape is None:
            low, high = np.array(low, np.float32), np.array(high, np.float32)
        return spaces.Box(low, high, shape, np.float32)

    names = {
        "inf": np.inf,
        "Box": box,
        "Image": lambda *shape: spaces.Box(0, 255, shape, np.uint8),
        "Box64": lambda low, high: spaces.Box(np.array(low), np.array(high), dtype=np.float64),
        "Discrete": spaces.Discrete,
        "MultiDiscrete": spaces.MultiDiscrete,
        "Tuple": lambda *parts: spaces.Tuple(parts),
        "Dict": lambda **parts: spaces.Dict(OrderedDict(parts)),
    }
    return eval(text, {"__builtins__": {}}, names)  # The text comes from the recorders' own tables.


def leaves(space, path=()):
    """Returns each leaf of a nested space with its keys, in the space's own order."""
    if not isinstance(space, (spaces.Dict, spaces.Tuple)):
        return [(path, space)]
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, part in parts for leaf in leaves(part, (*path, key))]


def flatten(space, value):
    """Returns one observation or action as the flat vector that test cases store."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([flatten(part, value[key]) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flatten(part, item) for part, item in zip(space.spaces, value)])
    return np.ravel(value).astype(np.float64)


def draw(space, rng, narrow=False, outlier=False, key=None):
    """Draws a random observation. `narrow` ones need a filter, and an `outlier` is over 10 deviations out.

    A mask whose space reaches past 1 holds fractions.
    """
    if isinstance(space, spaces.Dict):
        return OrderedDict((k, draw(s, rng, narrow, outlier, k)) for k, s in space.spaces.items())
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, rng, narrow, outlier) for part in space.spaces)
    if isinstance(space, spaces.Discrete):
        return int(rng.randint(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return np.array([rng.randint(n) for n in space.nvec], space.dtype)
    if key == "action_mask":
        mask = (rng.rand(*space.shape) < 0.5).astype(np.float32)
        mask[rng.randint(mask.size)] = 1
        return mask * rng.uniform(0.01, 1, mask.shape).astype(np.float32) ** 2 * 2 if space.high.max() > 1 else mask
    if space.dtype == np.uint8:
        return rng.randint(0, 256, space.shape).astype(np.uint8)
    share = rng.rand(*space.shape)
    if narrow:
        share = np.clip(0.3 + 0.035 * rng.randn(*space.shape), 0, 1)
        if outlier and share.size:
            share.flat[rng.randint(share.size)] = 0.95
    return (space.low + share * (space.high - space.low)).astype(space.dtype)


class Script:
    """Holds the observations that the environment will emit, and the actions it has received so far."""

    current = None

    def __init__(self, agents, rng, narrow=False, outliers=False):
        self.agents = agents  # This maps each agent's id to its observation and action spaces.
        self.obs = {
            agent: [draw(pair[0], rng, narrow, outliers and row % 9 == 4) for row in range(ROWS)]
            for agent, pair in agents.items()
        }
        self.reward = rng.uniform(-2, 2, ROWS).astype(np.float32)
        self.start = np.zeros(ROWS, bool)
        self.start[np.cumsum((0, *EPISODE_LENGTHS[:-1]))] = True
        self.received = []
        Script.current = self

    def observe(self):
        row = len(self.received) % ROWS
        return {agent: rows[row] for agent, rows in self.obs.items()}

    def step(self, actions):
        reward = float(self.reward[len(self.received) % ROWS])
        self.received.append({a: flatten(self.agents[a][1], v) for a, v in actions.items()})
        return self.observe(), reward, bool(self.start[len(self.received) % ROWS])

    def play(self, sample):
        """Calls `sample` until every observation has got an action, with the filter's statistics frozen."""
        self.received = []
        push, RunningStat.push = RunningStat.push, lambda *args: None
        try:
            while len(self.received) < ROWS:
                sample()
        finally:
            RunningStat.push = push


class ReplayEnv(gym.Env):
    def __init__(self):
        ((self.agent, pair),) = Script.current.agents.items()
        self.observation_space, self.action_space = pair

    def reset(self, *, seed=None, options=None):
        obs = Script.current.observe()[self.agent]
        return (obs, {}) if GYMNASIUM else obs

    def step(self, action):
        obs, reward, done = Script.current.step({self.agent: action})
        if GYMNASIUM:
            return obs[self.agent], reward, done, False, {}
        return obs[self.agent], reward, done, {}


class ReplayMultiAgentEnv(MultiAgentEnv):
    def __init__(self):
        agents = Script.current.agents
        self.agents = self.possible_agents = list(agents)
        self._agent_ids = set(agents)
        if RAY >= (2, 40):
            self.observation_spaces = {agent: pair[0] for agent, pair in agents.items()}
            self.action_spaces = {agent: pair[1] for agent, pair in agents.items()}
        else:
            self.observation_space, self.action_space = agents[self.agents[0]]
        if (2, 33) <= RAY < (2, 40):  # In Ray 2.33 to 2.39, the new stack takes per-agent spaces only as a Dict.
            self.observation_space = spaces.Dict({agent: pair[0] for agent, pair in agents.items()})
            self.action_space = spaces.Dict({agent: pair[1] for agent, pair in agents.items()})
        super().__init__()

    def reset(self, *, seed=None, options=None):
        obs = Script.current.observe()
        return (obs, {}) if GYMNASIUM else obs

    def step(self, actions):
        obs, reward, done = Script.current.step(actions)
        rewards = dict.fromkeys(obs, reward)
        if GYMNASIUM:
            return obs, rewards, {"__all__": done}, {"__all__": False}, {}
        return obs, rewards, {"__all__": done}, {}

    def close(self):
        pass


def make_env(config):
    return ReplayEnv() if len(Script.current.agents) == 1 else ReplayMultiAgentEnv()


def policy_of(agent, *args, **kwargs):
    """Returns the id of an agent's policy, which is the agent's own name."""
    return agent


register_env(ENV_NAME, make_env)
