"""This module runs an actor and turns its result into actions, which the export is then checked against."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, normalizer_mean_and_std
from sb2jvm.checking.player import WHY_A_TRACE_MAY_DIFFER, RecordedSteps
from sb2jvm.errors import Message, Option, Refusal, describe_error
from sb2jvm.graph.model import Graph
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.actor import results
from sb2jvm.trainers.actor.masking import MaskSource
from sb2jvm.trainers.actor.network import TRAINER_NAME, ActorNetwork
from sb2jvm.trainers.actor.results import ActionPart
from sb2jvm.trainers.actor.structures import flatten_in_space_order, nest_like_space
from sb2jvm.trainers.live_player import LivePlayer, PolicyInput, PolicyOutput
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows
from sb2jvm.wrappers.live import InspectedWrappers

ActFunction: TypeAlias = Callable[[Any, bool], object]
"""This is the trainer's own function from an observation, and whether it is an episode's first, to the action."""

_CONTINUOUS_RESULT_KINDS = ("action", "unclipped", "unit", "tanh")
_CONSTANT_CHECK_INPUT_SCALES = (0.1, 1, 1, 10, 100, 1e3, 1e4, 1e6)
_CONSTANT_CHECK_STEP_COUNT = 3


class ActorPlayer(LivePlayer):
    """This computes expected actions with the user's `act` if given, and else from the actor's result and `returns`."""

    def __init__(
        self,
        network: ActorNetwork,
        wrapped: InspectedWrappers,
        parts: Sequence[ActionPart],
        masking: MaskSource,
        act: ActFunction | None,
    ) -> None:
        super().__init__(wrapped)
        layer = network.traced.layer
        results.refuse_wrong_result_size(parts, sum(layer.sizes), wrapped.actor_action_space)
        _refuse_constant_result(layer.graph)
        self.source = "`act`" if act else "the actor"
        self.reads_mask = masking.mask is not None and masking.path is None
        self.judges_one_environment = act is not None
        self.parts = parts
        self._network = network
        self._masking = masking
        self._trainers_act = act
        moments = {**normalizer_mean_and_std(self.traced_policy()), **wrapped.moments}
        self.episode_plan = EpisodePlan(wrapped.observation_space, masking.heads, moments, masking.path)

    def act(self, policy_input: PolicyInput) -> PolicyOutput:
        observation = policy_input.flat_observation
        result, memory = self._network.step(observation, policy_input.memory)
        if self._trainers_act and policy_input.is_judged:
            return PolicyOutput(self._call_trainers_act(self._trainers_act, policy_input), result, memory)
        allowed = self._masking.allowed_choices(observation, policy_input.mask)
        return PolicyOutput(results.decode_action(self.parts, result, allowed), result, memory)

    def _call_trainers_act(self, act: ActFunction, policy_input: PolicyInput) -> Array:
        observation_space, action_space = self.wrapped.actor_observation_space, self.wrapped.actor_action_space
        paths = [field.path for field in spaces.fields(observation_space)]
        by_path = {path: part.copy()[()] for path, part in zip(paths, policy_input.fields, strict=True)}
        try:
            returned = act(nest_like_space(observation_space, by_path), policy_input.is_first)
            parts = flatten_in_space_order(action_space, returned)
            action = np.concatenate([np.ravel(part.cpu() if hasattr(part, "cpu") else part) for part in parts])
        except Exception as error:
            raise Refusal(
                f"`act` failed ({describe_error(error)}). It is called as `act(observation, first)`, with one "
                "observation as the outermost wrapper gives it, and returns the action that this wrapper takes."
            ) from error
        if action.size != spaces.flat_size(action_space):
            raise Refusal(f"`act` returns {action.size} numbers, which is not one action of {action_space}.")
        return action

    def run_episodes(self, episodes: Rows) -> RecordedSteps:
        """Plays the test episodes, and refuses if the actor's results contradict what the user stated in `returns`."""
        if self._trainers_act and self.reads_mask:  # `act` takes no mask, so every choice is allowed.
            episodes = {**episodes, "mask": np.ones_like(episodes["mask"])}
        played = super().run_episodes(episodes)
        results.refuse_results_unfit_for_kind(self.parts, played.scores)
        self.parts = [results.treat_probabilities_as_values(part, played.scores) for part in self.parts]
        return played

    def cause_of_difference(self, policy: Policy, played: RecordedSteps) -> str:
        if not self._trainers_act or self._decoded_results_match_act(self.parts, played):
            return super().cause_of_difference(policy, played)
        for kind in _CONTINUOUS_RESULT_KINDS:
            retyped = [replace(part, kind=kind) if isinstance(part.space, spaces.Box) else part for part in self.parts]
            if self._decoded_results_match_act(retyped, played):
                return Message("With {returns}, the actor gives the actions of `act`.", returns=Option("returns", kind))
        return (
            "The actor leaves out something that `act` does, such as normalising, clipping, scaling or carrying a "
            "memory; or `act` samples. Add that step to the actor, or make `act` deterministic."
        )

    def _decoded_results_match_act(self, parts: Sequence[ActionPart], played: RecordedSteps) -> bool:
        """Returns whether the actor's results, decoded as `parts` without a mask, equal the actions of `act`."""
        with np.errstate(all="ignore"):
            actions = [results.decode_action(parts, result, None) for result in played.scores]
        return bool(np.allclose(actions, played.rows["own_action"], rtol=1e-3, atol=1e-3, equal_nan=True))

    def traced_policy(self) -> Policy:
        network, wrapped = self._network, self.wrapped
        policy = Policy(
            TRAINER_NAME,
            network.kind,
            wrapped.actor_observation_space,
            wrapped.actor_action_space,
            [],
            network.traced.input_selection_and_network_layers(),
            [part.action_head(self._masking.mask) for part in self.parts],
            [f"Takes the actor's result as: {', '.join(part.kind for part in self.parts)}."],
            network.side_files,
        )
        return self.add_wrapper_steps(policy)


def _refuse_constant_result(graph: Graph) -> None:
    """Refuses a network that ignores its input. Many magnitudes are tried, since usual ones may saturate it."""
    engine, random = NumpyEngine(graph), np.random.default_rng(0)
    scales = np.array(_CONSTANT_CHECK_INPUT_SCALES)[:, None]
    inputs = {"state": np.zeros((len(scales), graph.inputs.get("state", 0)), np.float32)}
    for _ in range(_CONSTANT_CHECK_STEP_COUNT):
        inputs["obs"] = (random.normal(size=(len(scales), graph.inputs["obs"])) * scales).round(1).astype(np.float32)
        inputs["obs"][1] = random.integers(0, 2, graph.inputs["obs"])
        inputs["obs"][2] = random.integers(0, 4, graph.inputs["obs"])
        tensors = engine.run(inputs)
        if (tensors["result"] != tensors["result"][0]).any():
            return
        inputs["state"] = tensors.get("next_state", inputs["state"])
    raise Refusal(
        f"The actor's result ignores the observation: it is always {tensors['result'][0]}. {WHY_A_TRACE_MAY_DIFFER}"
    )
