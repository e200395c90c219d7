"""Java stands in for one agent of a PettingZoo environment. SuperSuit's real wrappers say what is expected."""

from functools import partial

import numpy as np
import pytest
import supersuit as ss
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, wrappers

from sb2jvm import Refusal
from sb2jvm.wrappers.live import inspect_env
from sb2jvm.wrappers.live.play_recording import recording_real_play
from scripted_gym import EPISODE, TORQUES, VECTOR, Noise, assert_matches, assert_reproduced, flat

AGENTS = ["red_0", "red_1", "blue_0"]
PIXELS = spaces.Box(0, 255, (4, 5, 3), np.uint8)
STEPS = 2 * EPISODE + 3


class Agents:
    """Each agent plays a Noise of its own."""

    metadata = {"is_parallelizable": True}  # noqa: RUF012
    render_mode, possible_agents = None, AGENTS

    def __init__(self, seen=(VECTOR,) * 3, done=(TORQUES,) * 3):
        self.games = {agent: Noise(seen[seed], done[seed], seed) for seed, agent in enumerate(AGENTS)}

    def observation_space(self, agent):
        return self.games[agent].observation_space

    def action_space(self, agent):
        return self.games[agent].action_space


class Together(Agents, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents = list(AGENTS)
        return {agent: game.reset()[0] for agent, game in self.games.items()}, {agent: {} for agent in AGENTS}

    def step(self, actions):
        results = {agent: self.games[agent].step(actions[agent]) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not results[agent][2]]
        return tuple({agent: result[part] for agent, result in results.items()} for part in range(5))


class InTurns(Agents, AECEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(AGENTS), AGENTS[0]
        self.latest = {agent: game.reset()[0] for agent, game in self.games.items()}
        self.rewards, self._cumulative_rewards = dict.fromkeys(AGENTS, 0), dict.fromkeys(AGENTS, 0)
        self.terminations, self.truncations = dict.fromkeys(AGENTS, False), dict.fromkeys(AGENTS, False)
        self.infos = {agent: {} for agent in AGENTS}

    def observe(self, agent):
        """What an agent sees changes as the others move, but the policy acts on what it saw before they did."""
        return self.latest[agent] + np.float32(AGENTS.index(self.agent_selection))

    def step(self, action):
        agent = self.agent_selection
        if action is None:
            return self._was_dead_step(action)
        self.latest[agent], reward, is_over, *_ = self.games[agent].step(action)
        self.rewards = {**dict.fromkeys(AGENTS, 0), agent: reward}
        self.terminations = dict.fromkeys(AGENTS, is_over and agent == AGENTS[-1])
        self.agent_selection = AGENTS[(AGENTS.index(agent) + 1) % 3]
        return None


class Shaped(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        for agent, observation in observations.items():
            rewards[agent] += 1 if observation[0] > 0 else 0
        return observations, rewards, *rest


def vectorized(env, *makers):
    for make in makers:
        env = make(env)
    return ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(env), 2, num_cpus=1)


def assert_agent_reproduced(envs, java_replaces=None, number=4):
    """The export and the taps agree with the member of that number. Gives what was looked at."""
    wrapped = inspect_env(envs, java_replaces)
    envs.action_space.seed(0)
    seen, done = [], []
    with recording_real_play(envs, wrapped) as tap:
        observations = envs.reset()[0]
        for _ in range(STEPS):
            actions = np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
            seen.append(flat(envs.observation_space, observations[number]))
            done.append(flat(envs.action_space, actions[number]))
            observations = envs.step(actions)[0]
        rows = tap.rows()[tap.members.index(number)]
    expected = envs.vec_envs[number // 3].par_env.unwrapped.games[AGENTS[number % 3]].recorded()
    assert_matches(wrapped, expected, np.array(seen)[rows["step"]], np.array(done)[rows["step"]])
    np.testing.assert_equal({name: rows[name] for name in expected}, expected)
    np.testing.assert_array_equal(rows["reward"], 1)
    return wrapped


def in_turns():
    return aec_to_parallel(wrappers.OrderEnforcingWrapper(wrappers.ClipOutOfBoundsWrapper(InTurns())))


def pictures():
    return Together((PIXELS,) * 3)


STACKS = {
    "normalize_obs_v0, frame_stack_v1": (Together, ss.black_death_v3, ss.normalize_obs_v0, Shaped, ss.frame_stack_v1),
    "ClipOutOfBoundsWrapper, scale_actions_v0, frame_stack_v2": (
        *(in_turns, partial(ss.scale_actions_v0, scale=0.9), ss.clip_reward_v0),
        partial(ss.frame_stack_v2, stack_size=3),
    ),
    "clip_actions_v0, reshape_v0, delay_observations_v0": (
        *(Together, ss.clip_actions_v0, partial(ss.reshape_v0, shape=(2, 2))),
        partial(ss.delay_observations_v0, delay=2),
    ),
    "color_reduction_v0, frame_stack_v1, dtype_v0, flatten_v0": (
        *(pictures, partial(ss.color_reduction_v0, mode="B"), ss.frame_stack_v1),
        *(partial(ss.dtype_v0, dtype=np.float32), ss.flatten_v0),
    ),
    "frame_stack_v2, frame_stack_v1": (pictures, ss.frame_stack_v2, partial(ss.frame_stack_v1, stack_dim=0)),
    "observation_lambda_v0": (Together, lambda env: ss.observation_lambda_v0(env, lambda x, space: x[::-1] * 2)),
}


@pytest.mark.parametrize("names", STACKS)
def test_supersuits_wrappers_go_inside(names):
    make, *makers = STACKS[names]
    wrapped = assert_agent_reproduced(vectorized(make(), *makers))
    assert "as any one agent" in wrapped.notes[0] and wrapped.notes[0].endswith(f"outwards: {names}.")


def test_supersuits_wrappers_of_a_gymnasium_environment():
    assert_reproduced(ss.frame_stack_v2(ss.normalize_obs_v0(ss.clip_actions_v0(Noise()))))


def test_agents_that_differ_get_an_export_each_or_leave_the_difference_to_java():
    def envs():
        seen, done = (VECTOR, spaces.Box(-3, 3, (2,)), VECTOR), [spaces.Discrete(count) for count in (4, 2, 4)]
        makers = ss.pad_observations_v0, ss.pad_action_space_v0, ss.agent_indicator_v0, ss.frame_stack_v1
        return vectorized(Together(seen, done), *makers)

    sides = '{"observation": "agent_indicator_v0", "action": "pad_action_space_v0"}'
    with pytest.raises(Refusal, match=f'java_replaces="red_0".*java_replaces=({sides}|"agent_indicator_v0")'):
        inspect_env(envs())
    assert "the agent red_1" in assert_agent_reproduced(envs(), "red_1").notes[0]
    wrapped = inspect_env(envs(), "agent_indicator_v0")
    assert wrapped.notes[0].endswith("outwards: frame_stack_v1.")
    assert "pad_action_space_v0" in wrapped.java_work[-2] and "agent_indicator_v0" in wrapped.java_work[-1]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (ss.color_reduction_v0, "color_reduction_v0"),
        (partial(ss.resize_v1, x_size=2, y_size=2), "resize_v1"),
        (partial(ss.sticky_actions_v0, repeat_action_probability=0.01), "sticky_actions_v0"),
        (partial(ss.max_observation_v0, memory=2), "max_observation_v0"),
        (partial(ss.frame_skip_v0, num_frames=2), "frame_skip_par"),
    ],
)
def test_any_other_wrapper_is_refused_and_then_listed_as_javas_work(make, name):
    envs = vectorized(pictures(), make, ss.frame_stack_v1)
    with pytest.raises(Refusal, match=f'{name} cannot go inside.*java_replaces="{name}"'):
        inspect_env(envs, played=True)
    (sentence,) = inspect_env(envs, name).java_work
    assert f"work of {name}" in sentence


def test_wrappers_in_supersuits_workers_are_not_lost():
    envs = ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(ss.normalize_obs_v0(Together())), 2, num_cpus=2)
    try:
        with pytest.raises(Refusal, match="num_cpus=1"):
            inspect_env(envs)
        assert "any wrapper within ProcConcatVec" in inspect_env(envs, "ProcConcatVec").java_work[0]
    finally:
        envs.graceful_shutdown_timeout = 0
        envs.close()
