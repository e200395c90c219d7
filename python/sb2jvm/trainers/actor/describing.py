"""Puts an actor between its wrappers and the heads that its result needs, and checks the whole against the actor."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from sb2jvm.checking.comparison import checked_live
from sb2jvm.checking.plan import Moments, spans
from sb2jvm.checking.probe_result import CAUSES
from sb2jvm.checking.script import draw_script
from sb2jvm.errors import Refusal
from sb2jvm.formats.normalizer import training_statistics
from sb2jvm.graph.model import Graph
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Mask
from sb2jvm.trainers.actor import results
from sb2jvm.trainers.actor.network import TRAINER, ActorNetwork, Setting
from sb2jvm.trainers.actor.results import Part, Returns
from sb2jvm.verify.numpy_engine import NumpyEngine
from sb2jvm.wrappers.live import Wrapped

_PROBING_SCALES = (0.1, 1, 1, 10, 100, 1e3, 1e4, 1e6)
_PROBING_STEPS = 3


def describe_actor(
    open_actor: Callable[[Setting], AbstractContextManager[ActorNetwork]],
    wrapped: Wrapped,
    returns: Returns | None,
    mask: bool | str,
    sampling: bool = False,
) -> Policy:
    """`mask` is true for a mask that Java passes, or the key of the observation that holds one."""
    parts = results.parts_of(returns, wrapped.actor_action_space)
    masking = _Masking(mask, wrapped, parts)
    setting = Setting(wrapped.actor_observation_space, wrapped.actor_action_space, masking.path)
    with open_actor(setting) as network:
        layer = network.traced.layer
        results.refuse_other_size(parts, sum(layer.sizes), wrapped.actor_action_space)
        _refuse_constant_result(layer.graph)
        policy = Policy(
            TRAINER,
            network.kind,
            wrapped.observation_space,
            wrapped.action_space,
            wrapped.steps,
            network.traced.chain(),
            [part.head(masking.mask) for part in parts],
            side_files=network.side_files,
            action_steps=wrapped.action_steps,
        )
        script = draw_script(wrapped.observation_space, masking.heads, {**_moments(policy), **wrapped.moments})
        masking.put_into(script)
        actions, scores = _play(network, wrapped, parts, masking, script)
    results.refuse_other_meaning(parts, scores)
    parts = [results.with_probabilities_as_values(part, scores) for part in parts]
    if sampling and any(part.word != "logits" for part in parts):
        raise Refusal(
            "Java samples an actor's action only from logits: not from values, probabilities or a continuous action. "
            "Return the logits and say --returns logits, or export without --sampling."
        )
    notes = [*wrapped.notes, f"Takes the actor's result as: {', '.join(part.word for part in parts)}."]
    policy = replace(policy, heads=[part.head(masking.mask) for part in parts], notes=notes)
    return checked_live(policy, script, actions, "the actor", scores)


class _Masking:
    """Where a mask comes from: `mask` for the heads, and `path` for the field of an observation."""

    def __init__(self, stated: bool | str, wrapped: Wrapped, parts: Sequence[Part]) -> None:
        self.heads = spans(size for part in parts for size in part.choice_sizes)
        self.mask: Mask | None = None
        self.path: tuple[str, ...] | None = None
        self._in_java = self._at_actor = None
        if not stated:
            return
        if not self.heads:
            raise Refusal(
                "A mask rules out discrete choices by their scores, so it needs a Discrete or MultiDiscrete action, "
                "with --returns logits or --returns values."
            )
        if not isinstance(stated, str):
            self.mask = Mask("required")
            return
        self._in_java = _field_named(stated, wrapped.observation_space)
        self._at_actor = _field_named(stated, wrapped.actor_observation_space)
        if self._in_java is None:
            raise Refusal(
                f"The observation that Java passes, {wrapped.observation_space}, has no key {stated!r}. If the mask is "
                "no part of it, say --mask, and Java passes the mask beside it."
            )
        for field in filter(None, (self._in_java, self._at_actor)):
            if field.size != self.heads[-1].stop:
                raise Refusal(
                    f"The mask {stated!r} is {field.space}, but the action has {self.heads[-1].stop} choices, and a "
                    "mask needs one entry for each."
                )
        self.mask, self.path = Mask("observation", self._in_java.offset), self._in_java.path

    def put_into(self, script: dict[str, Array]) -> None:
        if self._in_java:
            script["obs"][:, self._in_java.indices] = script["mask"]

    def allowed(self, observation: Array, drawn: Array) -> Array | None:
        """The mask as the trainer would read it, from the actor's observation if that still holds it."""
        if self._at_actor:
            return observation[self._at_actor.indices]
        return drawn if self.mask else None


def _field_named(key: str, space: spaces.Space) -> spaces.Field | None:
    return next((field for field in spaces.fields(space) if field.path and ".".join(field.path) == key), None)


def _play(
    network: ActorNetwork, wrapped: Wrapped, parts: Sequence[Part], masking: _Masking, script: dict[str, Array]
) -> tuple[Array, Array]:
    """For each row of the script, the action that Java's environment receives, and the actor's own result."""
    found: list[Array] = []
    state: Any = None

    def act(observation: Array, row: int) -> Array:
        nonlocal state
        result, state = network.step(observation, None if script["episode_start"][row] else state)
        found.append(result)
        allowed = masking.allowed(observation, script["mask"][row])
        return np.concatenate([part.action(result, allowed) for part in parts])

    actions = wrapped.play(script, act)
    return actions, np.array(found)


def _moments(policy: Policy) -> Moments:
    """A normaliser within the actor shows where observations lie. Elsewhere a script would meet only its clip."""
    mean, deviation = training_statistics(policy)
    known = [field for field in spaces.fields(policy.observation_space) if np.isfinite(mean[field.indices]).all()]
    return {field.path: (mean[field.indices], deviation[field.indices]) for field in known}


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
    raise Refusal(f"The actor's result ignores the observation: it is always {tensors['result'][0]}. {CAUSES}")
