"""Runs a policy in the user's own process, behind the wrappers of a live environment, so that it can be checked."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sb2jvm.checking.agreement import ActionsDiffer, observations_as_graph_inputs, require_agreement
from sb2jvm.checking.edge_cases import are_generated, usual_rows
from sb2jvm.checking.episodes import EpisodePlan, normalizer_mean_and_std
from sb2jvm.checking.player import WHY_A_TRACE_MAY_DIFFER, Player, PolicyFailedOnRow, RecordedSteps
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows
from sb2jvm.wrappers.live import InspectedWrappers

_BATCH_DEPENDENCE_TOLERANCE = 1e-3
BATCH_DEPENDENCE = (
    "The network's result for one environment depends on the others in its batch, as that of `x / x.max()` or of "
    "attention without batch_first=True does. So no export gives the actions of training."
)


def depends_on_batch(alone: Array, in_batch: Array) -> bool:
    """Returns whether a network's results for one row, alone and in a batch, differ by more than rounding."""
    return bool(np.abs(alone - in_batch).max() > _BATCH_DEPENDENCE_TOLERANCE * max(np.abs(alone).max(), 1))


@dataclass(eq=False)
class PolicyInput:
    """Holds everything that a policy receives in one step, after all the environment's wrappers have run."""

    fields: Sequence[Array]
    """This holds one array for each field of the observation."""
    memory: Any
    """This is the recurrent state that the previous step returned, or None at the start of an episode."""
    is_first: bool
    mask: Array
    reward: float
    """This is the reward of the previous step."""
    is_judged: bool = True
    """This is false for a member of a vector environment that must be stepped, but whose actions are not compared."""

    @property
    def flat_observation(self) -> Array:
        return np.concatenate([np.ravel(field) for field in self.fields], dtype=np.float64)


@dataclass(eq=False)
class PolicyOutput:
    """Holds the result of one policy step: the flat action, the network's output, and the next recurrent state."""

    action: Array
    scores: Array
    memory: Any = None


def rows_with_policy_outputs(rows: Rows, policy_outputs: Sequence[PolicyOutput]) -> RecordedSteps:
    """Returns the rows with the network's outputs, and with the column `own_action`: the action before any wrapper."""
    own_actions = np.array([policy_output.action for policy_output in policy_outputs], np.float64)
    return RecordedSteps(
        {**rows, "own_action": own_actions}, np.array([policy_output.scores for policy_output in policy_outputs])
    )


class LivePlayer(Player):
    """Runs a policy behind a live environment's wrappers. A subclass's `act` uses the outermost wrapper's spaces."""

    edge_case_advice = "If it never does, narrow the space's bounds, or let real episodes judge with play=env."
    fewest_observations_to_rule_out_ties = 50  # A user with fewer observations can pass `play=`.
    reads_mask = False
    judges_one_environment = False
    """This is true if `act` keeps its own recurrent state, and so can follow only one environment of a vector."""

    def __init__(self, wrapped: InspectedWrappers) -> None:
        self.wrapped = wrapped

    @abstractmethod
    def act(self, policy_input: PolicyInput) -> PolicyOutput: ...

    def run_episodes(self, episodes: Rows) -> RecordedSteps:
        fields = spaces.fields(self.wrapped.actor_observation_space)
        policy_outputs: list[PolicyOutput] = []

        def act_on_row(flat: Array, row: int) -> Array:
            is_first = bool(episodes["episode_start"][row])
            memory = None if is_first else policy_outputs[-1].memory
            parts = [_extract_field(field, flat) for field in fields]
            policy_input = PolicyInput(
                parts, memory, is_first, episodes["mask"][row], float(episodes["prev_reward"][row])
            )
            policy_outputs.append(self.act(policy_input))
            return policy_outputs[-1].action

        try:
            actions = self.wrapped.run_episodes(episodes, act_on_row)
        except Refusal as refusal:
            raise PolicyFailedOnRow(refusal.message, len(policy_outputs)) from refusal
        except Exception as error:
            message = (
                f"{self.source} failed on a generated observation ({describe_error(error)}). The observation space "
                f"allows that observation, but your environment may never emit it. {self.edge_case_advice}"
            )
            raise PolicyFailedOnRow(message, len(policy_outputs)) from error
        return rows_with_policy_outputs({**episodes, "action": actions}, policy_outputs)

    def add_wrapper_steps(self, policy: Policy) -> Policy:
        wrapped = self.wrapped
        return replace(
            policy,
            observation_space=wrapped.observation_space,
            action_space=wrapped.action_space,
            steps=[*wrapped.steps, *policy.steps],
            action_steps=wrapped.action_steps,
            notes=[*wrapped.notes, *policy.notes],
            java_work=wrapped.java_work,
        )

    def cause_of_difference(self, policy: Policy, played: RecordedSteps) -> str:
        """Returns advice that names the likely place of a difference: the action wrappers, network or observation."""
        if self._agrees_before_action_wrappers(policy, played):
            return (
                "The export and the policy choose the same action, so a wrapper then changes it in another way than "
                "the export does. Pass that wrapper as java_replaces, and do its work in Java."
            )
        if are_generated(played.rows):
            return WHY_A_TRACE_MAY_DIFFER
        if self.has_passed_generated_observations:
            finding = (
                "The export is right on generated observations. Unless it misses a rare case, or the network magnifies "
                "float32's rounding errors, the policy gets"
            )
        else:
            finding = (
                "Your code rejects generated observations, so the network was not checked apart from real play. "
                f"{WHY_A_TRACE_MAY_DIFFER} Otherwise the policy gets"
            )
        return (
            f"{finding} another observation in real play than the export computes. A wrapper may change it in place, "
            "read something that changes, or need more digits than float32 has. A normaliser in `play` may hold other "
            "statistics. The environment may reuse its array, or emit another type or order of keys than it declares. "
            "Mend that, or pass the wrapper as java_replaces and do its work in Java."
        )

    def _agrees_before_action_wrappers(self, policy: Policy, played: RecordedSteps) -> bool:
        own_space = self.wrapped.actor_action_space
        lowered = lower_policy(replace(policy, action_space=own_space, action_steps=()))
        rows = {**played.rows, "action": played.rows["own_action"]}
        usable = np.asarray(np.isfinite(rows["action"]).all(axis=1))
        try:
            agreed = require_agreement(lowered, SpaceLayout.from_space(own_space), rows, self.source, "", usable)
        except ActionsDiffer:
            return False
        # A usual row that only rounding excuses does not show the same action.
        return bool(agreed.compared[usable & usual_rows(rows)].all())


class ExportedGraphPlayer(LivePlayer):
    """Runs the graph of a policy that was already checked in another process, so that its wrappers can be checked."""

    source = "the checked network under the real wrappers"

    def __init__(self, policy: Policy, heads: Sequence[range], wrapped: InspectedWrappers) -> None:
        super().__init__(wrapped)
        self._policy = policy
        self._graph = graph = lower_policy(policy).graph
        self._engine = NumpyEngine(graph)
        self._first_state = np.zeros((1, graph.inputs.get("state", 0)), np.float32)
        self.episode_plan = EpisodePlan(wrapped.observation_space, heads, normalizer_mean_and_std(self.traced_policy()))

    def act(self, policy_input: PolicyInput) -> PolicyOutput:
        inputs = {
            **observations_as_graph_inputs(self._graph, policy_input.flat_observation[None]),
            "state": self._first_state if policy_input.memory is None else policy_input.memory,
            "prev_reward": np.full((1, 1), policy_input.reward, np.float32),
        }
        tensors = self._engine.run(inputs)
        return PolicyOutput(tensors["action"][0], np.empty(0), tensors.get("next_state"))

    def traced_policy(self) -> Policy:
        return self.add_wrapper_steps(self._policy)


def _extract_field(field: spaces.Field, flat: Array) -> Array:
    leaf = field.space
    dtype = leaf.dtype if isinstance(leaf, spaces.Box) else "int64"
    if dtype == "float16":  # SubprocVecEnv does not round a wrapper's observation to the declared float16.
        dtype = "float32"
    return flat[field.offset : field.indices.stop].astype(dtype).reshape(leaf.shape)
