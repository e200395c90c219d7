"""An actor as a player: its network, and the heads that its result needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sb2jvm.checking.player import TRACE_CAUSES, Played
from sb2jvm.checking.script import ScriptPlan, moments_of
from sb2jvm.errors import Refusal
from sb2jvm.graph.model import Graph
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.actor import results
from sb2jvm.trainers.actor.masking import Masking
from sb2jvm.trainers.actor.network import TRAINER, ActorNetwork
from sb2jvm.trainers.actor.results import Part
from sb2jvm.trainers.live_player import Decision, LivePlayer
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.verify.rows import Rows
from sb2jvm.wrappers.live import Wrapped

_PROBING_SCALES = (0.1, 1, 1, 10, 100, 1e3, 1e4, 1e6)
_PROBING_STEPS = 3


class ActorPlayer(LivePlayer):
    source = "the actor"

    def __init__(self, network: ActorNetwork, wrapped: Wrapped, parts: Sequence[Part], masking: Masking) -> None:
        super().__init__(wrapped)
        layer = network.traced.layer
        results.refuse_other_size(parts, sum(layer.sizes), wrapped.actor_action_space)
        _refuse_constant_result(layer.graph)
        self.parts = parts
        self._network = network
        self._masking = masking
        moments = {**moments_of(self.traced_policy()), **wrapped.moments}
        self.script_plan = ScriptPlan(wrapped.observation_space, masking.heads, moments, masking.path)

    def act(self, observation: Array, memory: Any, mask: Array, reward: float) -> Decision:
        result, memory = self._network.step(observation, memory)
        allowed = self._masking.allowed(observation, mask)
        return Decision(np.concatenate([part.action(result, allowed) for part in self.parts]), result, memory)

    def play(self, script: Rows) -> Played:
        """The results also show whether the user's word for them is right."""
        played = super().play(script)
        results.refuse_other_meaning(self.parts, played.scores)
        self.parts = [results.with_probabilities_as_values(part, played.scores) for part in self.parts]
        return played

    def traced_policy(self) -> Policy:
        network, wrapped = self._network, self.wrapped
        policy = Policy(
            TRAINER,
            network.kind,
            wrapped.actor_observation_space,
            wrapped.actor_action_space,
            [],
            network.traced.chain(),
            [part.head(self._masking.mask) for part in self.parts],
            [f"Takes the actor's result as: {', '.join(part.word for part in self.parts)}."],
            network.side_files,
        )
        return self.behind_wrappers(policy)


def _refuse_constant_result(graph: Graph) -> None:
    """Inputs of every size are tried, since an unknown normaliser may saturate the network at ordinary ones."""
    engine, random = NumpyEngine(graph), np.random.default_rng(0)
    scales = np.array(_PROBING_SCALES)[:, None]
    inputs = {"state": np.zeros((len(scales), graph.inputs.get("state", 0)), np.float32)}
    for _ in range(_PROBING_STEPS):
        inputs["obs"] = (random.normal(size=(len(scales), graph.inputs["obs"])) * scales).round(1).astype(np.float32)
        inputs["obs"][1] = random.integers(0, 2, graph.inputs["obs"])
        inputs["obs"][2] = random.integers(0, 4, graph.inputs["obs"])
        tensors = engine.run(inputs)
        if (tensors["result"] != tensors["result"][0]).any():
            return
        inputs["state"] = tensors.get("next_state", inputs["state"])
    raise Refusal(f"The actor's result ignores the observation: it is always {tensors['result'][0]}. {TRACE_CAUSES}")
