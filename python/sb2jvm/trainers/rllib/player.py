"""Runs a live RLlib Algorithm's torch network between copies of its connectors, to trace and check the export."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes
from sb2jvm.checking.failures import refusal_for_known_failure
from sb2jvm.checking.live_torch import EvalMode, in_eval_mode
from sb2jvm.checking.plan import ProbePlan, space_as_json
from sb2jvm.checking.probe import spaces as gym_values
from sb2jvm.checking.probe.episodes import TestEpisodes
from sb2jvm.checking.probe.user_code import CheckpointUnpickler, KnownFailure, UserCode
from sb2jvm.checking.stock_modules import is_unmodified_stock_network
from sb2jvm.errors import Refusal
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.live_player import LivePlayer, PolicyInput, PolicyOutput
from sb2jvm.trainers.network_variables import restoring_variables_of
from sb2jvm.trainers.rllib.probe import offline_ray
from sb2jvm.trainers.rllib.trainer import RllibPolicy
from sb2jvm.wrappers.live import InspectedWrappers

_TRACED_NOTE = "The network was traced from the Algorithm's own code."


@contextmanager
def open_algorithm_player(
    algorithm: Any, opened: RllibPolicy, wrapped: InspectedWrappers, scratch: Path
) -> Iterator[LivePlayer]:
    plan, saved = opened.tracing_plan(), opened.context.saved
    # The code that records the network's output reads its spaces from a file of test episodes, so one is written.
    np.savez(scratch / "episodes.npz", **draw_test_episodes(plan.episode_plan, most_rows=1))  # type: ignore[arg-type]
    spaces = {
        "observation_space": space_as_json(plan.observation_space),
        "action_space": space_as_json(plan.action_space),
    }
    job = {**plan.job, **spaces}
    episodes = TestEpisodes(offline_ray.gym, job, scratch)
    network = _torch_network(algorithm, opened)
    is_stock = is_unmodified_stock_network(network)
    if saved.new_stack:
        saved.weights = network.get_state()  # The saved weights are the learner's, which may be newer.
    try:
        with (
            restoring_variables_of(network, is_stock),
            in_eval_mode(network) as eval_mode,
            _open_policy_recorder(algorithm, opened, job, episodes) as recorder,
        ):
            yield _AlgorithmPlayer(opened, plan, wrapped, is_stock, eval_mode, episodes, recorder)
    except KnownFailure as error:
        raise refusal_for_known_failure(error.message_pieces()) from error


def _torch_network(algorithm: Any, opened: RllibPolicy) -> Any:
    saved = opened.context.saved
    return algorithm.get_module(saved.policy) if saved.new_stack else algorithm.get_policy(saved.policy).model


class _AlgorithmPlayer(LivePlayer):
    source = "the Algorithm"

    def __init__(
        self,
        opened: RllibPolicy,
        plan: ProbePlan,
        wrapped: InspectedWrappers,
        is_stock: bool,
        eval_mode: EvalMode,
        episodes: TestEpisodes,
        recorder: Any,
    ) -> None:
        super().__init__(wrapped)
        moments = wrapped.moments if wrapped.steps else plan.moments
        self.episode_plan = EpisodePlan(wrapped.observation_space, plan.heads, moments)
        self._opened = opened
        self._is_stock = is_stock
        self._eval_mode = eval_mode
        self._episodes = episodes
        self._recorder = recorder

    def act(self, policy_input: PolicyInput) -> PolicyOutput:
        episodes = self._episodes
        observation = gym_values.nest_like_space(episodes.observation_space, (part[()] for part in policy_input.fields))
        action, memory = self._recorder.act(observation, policy_input.memory, policy_input.reward)
        episodes.before_step(policy_input.is_first)
        flat_action = gym_values.concatenate_flat(gym_values.leaf_values(episodes.action_space, action))
        return PolicyOutput(flat_action, gym_values.concatenate_flat(episodes.outputs), memory)

    def stock_policy(self) -> Policy | None:
        try:
            return self.add_wrapper_steps(self._opened.policy_assuming_no_user_code()) if self._is_stock else None
        except Refusal:  # Tracing may still work for a network that cannot be built from the checkpoint.
            return None

    def traced_policy(self) -> Policy:
        recorder = self._recorder
        traced = self._eval_mode.trace(recorder.example_tensors(), recorder.forward, quick=True)
        windows = {} if self._opened.context.saved.new_stack else recorder.windows.sizes_and_delays()
        decides = recorder.decides or self._opened.context.family == "DDPG"
        policy = self.add_wrapper_steps(self._opened.policy_from_trace(traced, decides, windows))
        return replace(policy, notes=[*policy.notes, _TRACED_NOTE])


@contextmanager
def _open_policy_recorder(
    algorithm: Any, opened: RllibPolicy, job: dict[str, Any], episodes: TestEpisodes
) -> Iterator[Any]:
    """Yields an object that acts as the Algorithm's sampler does, and can repeat its last step for tracing."""
    network = _torch_network(algorithm, opened)
    if opened.context.saved.new_stack:
        from sb2jvm.trainers.rllib.probe.module import ModulePlayer

        yield ModulePlayer(network, job, episodes, CheckpointUnpickler(UserCode(None)))
        return
    from ray.rllib.utils.policy import local_policy_inference

    from sb2jvm.trainers.rllib.probe.policy import has_custom_distribution, zero_noise
    from sb2jvm.trainers.rllib.probe.rllib_eager import EagerPolicyRecorder

    for module in network.modules():
        if hasattr(module, "_f_epsilon"):
            module._f_epsilon = zero_noise
    policy, episode_numbers = (
        _copy_policy_sharing_its_model(algorithm.get_policy(opened.context.saved.policy)),
        itertools.count(),
    )

    class ConnectorPolicyRecorder(EagerPolicyRecorder):
        def act(self, observation: object, episode: str | None, reward: float) -> tuple[object, str]:
            """Returns the action and the episode's id, under which the connectors keep the recurrent state."""
            episode = episode or str(next(episode_numbers))
            ((action, _, _),) = local_policy_inference(policy, episode, "agent", observation, reward)
            return action, episode

    recorder = ConnectorPolicyRecorder(policy, episodes, has_custom_distribution(policy, job))
    with recorder.intercept_model_calls():
        yield recorder


def _copy_policy_sharing_its_model(policy: Any) -> Any:
    """Returns a copy of the policy that shares its model, but has its own counters, exploration and connectors."""
    from ray.rllib.connectors.util import restore_connectors_for_policy

    twin = copy.copy(policy)
    twin.exploration = copy.copy(policy.exploration)
    twin.agent_connectors = restore_connectors_for_policy(twin, policy.agent_connectors.to_state())
    twin.action_connectors = restore_connectors_for_policy(twin, policy.action_connectors.to_state())
    twin.config = {**policy.config, "explore": False}
    return twin
