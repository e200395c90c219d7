"""Reads a live environment, without stepping, resetting or changing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.checking.plan import Moments
from sb2jvm.errors import Refusal
from sb2jvm.numpy_tracer.terms import same_steps
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Chain, Normalize
from sb2jvm.wrappers.live.levels import EnvLayer, take_apart
from sb2jvm.wrappers.live.live_spaces import described
from sb2jvm.wrappers.live.passage import Blocked, WrapperSteps, pass_through
from sb2jvm.wrappers.live.playing import Act, play

_LEAST_SEEN = 32
"""A normaliser that has seen fewer observations than this is not the one that a policy was trained with."""


def _play_bare(script: Mapping[str, Array], act: Act) -> Array:
    actions = [np.ravel(act(np.array(row, np.float64), index)) for index, row in enumerate(script["obs"])]
    return np.array(actions, np.float32)


@dataclass(eq=False)
class Wrapped:
    """What lies between the environment that Java stands in for and the actor.

    `steps` lead from `observation_space` to `actor_observation_space`, and `action_steps` from `actor_action_space`
    to `action_space`. `moments` say where Java's observations usually lie, if a normaliser shows that.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    actor_observation_space: spaces.Space
    actor_action_space: spaces.Space
    steps: Chain = ()
    action_steps: Chain = ()
    notes: Sequence[str] = ()
    moments: Moments = field(default_factory=dict)
    play: Callable[[Mapping[str, Array], Act], Array] = _play_bare
    """The flat action that Java's environment receives for each row of a script's `obs` and `episode_start`."""


def inspect_env(env: Any, java_replaces: Any = None, seen_as: Any = None, trained_steps: int | None = None) -> Wrapped:
    """`env` is an environment, or a pair of spaces: Gymnasium's or sb2jvm's.

    A model that has an observation space of its own passes it as `seen_as`. `trained_steps` is how many steps it has
    taken in each environment, and so how many observations its normaliser can have seen.
    """
    if isinstance(env, tuple | list):
        if java_replaces is not None:
            raise Refusal("java_replaces names a wrapper, but env is a pair of spaces. Leave it out.")
        observation_space, action_space = map(described, env)
        return Wrapped(observation_space, action_space, observation_space, action_space)
    if isinstance(java_replaces, type):
        java_replaces = java_replaces.__name__
    members = [_up_to(levels, java_replaces) for levels in take_apart(env, java_replaces)]
    first, *others = (_passage(levels, seen_as) for levels in members)
    _check_statistics(first, _LEAST_SEEN if trained_steps is None else min(trained_steps, _LEAST_SEEN))
    _check_alike(first, others)
    return Wrapped(
        described(first.java.observation_space),
        described(first.java.action_space),
        first.actor_observation_space,
        described(members[0][0].action_space),
        first.steps,
        first.action_steps,
        _notes(first, others),
        first.moments,
        partial(play, first.java, first.playing, first.flatten, members[0][0].action_space),
    )


def _up_to(levels: list[EnvLayer], java_replaces: Any) -> list[EnvLayer]:
    """The levels from the outermost to the one that Java stands in for."""
    if java_replaces is None and levels[-1].hides_more:
        raise Refusal(
            f"{levels[-1].name} is no Gymnasium wrapper, so sb2jvm cannot see what lies within it. Pass "
            f'java_replaces="{levels[-1].name}" if Java stands in for all of it, or pass the Gymnasium environment.'
        )
    if java_replaces is None:
        return levels
    by_name = isinstance(java_replaces, str)
    matches = [level.name == java_replaces if by_name else level.identity == id(java_replaces) for level in levels]
    name = java_replaces if by_name else f"this {type(java_replaces).__name__}"
    if not any(matches):
        names = ", ".join(level.name for level in levels)
        raise Refusal(f"java_replaces is {name}, which is no part of the environment. That consists of {names}.")
    if sum(matches) > 1:
        raise Refusal(
            f"The environment has {sum(matches)} wrappers named {name}. Pass the one that Java stands in for as "
            "java_replaces: the object itself, or the name of a subclass that you give it."
        )
    return levels[: matches.index(True) + 1]


def _passage(levels: list[EnvLayer], seen_as: Any) -> WrapperSteps:
    """A refusal names the outermost wrapper that cannot go inside, so that one more attempt is enough."""
    blocked, remaining = None, levels
    while True:
        try:
            passage = pass_through(remaining[::-1], seen_as)
            break
        except Blocked as error:
            blocked, remaining = error, levels[: error.depth + 1]
    if blocked is None:
        return passage
    name = remaining[-1].name
    way_on = f'java_replaces="{name}"'
    if sum(level.name == name for level in levels) > 1:
        way_on = f"that {name} object as java_replaces"
    hint = ""
    if remaining[-1].lacks_source:
        hint = " If it changes only rewards, define it in a file: sb2jvm sees that in the source, which it lacks here."
    raise Refusal(
        f"The wrapper {name} cannot go inside the export: it {blocked}. Pass {way_on}, and Java stands in for that "
        "wrapper and all within it: Java passes observations as the wrapper gives them, and gets the actions that "
        f"the wrapper takes.{hint}"
    ) from blocked.__cause__


def _check_statistics(passage: WrapperSteps, least: int) -> None:
    for level, statistics in passage.normalizers:
        # Statistics that were assigned, and never updated, have no count.
        assigned = statistics.count < 1 and (np.any(statistics.mean != 0) or np.any(statistics.var != 1))
        # An untrained model's own VecNormalize is blank too, and no action depends on a lost one.
        needed = least if level.library_name == "VecNormalize" else max(least, 1)
        if statistics.count < needed and not assigned:
            raise Refusal(
                f"The wrapper {level.name} has seen only {int(statistics.count)} observations, so it does not hold "
                "the statistics that the policy was trained with. Export with the environment that trained the "
                "policy, or give this wrapper the `obs_rms` of that environment."
            )


def _check_alike(first: WrapperSteps, others: Sequence[WrapperSteps]) -> None:
    def is_statistics(layer: Any) -> bool:
        return isinstance(layer, Normalize) and layer.measured

    for number, other in enumerate(others, 1):
        if not same_steps([first.steps, first.action_steps], [other.steps, other.action_steps], is_statistics):
            raise Refusal(
                f"The wrappers of environment {number} do not compute what those of environment 0 do, and an export "
                "holds one set. Pass as java_replaces the object that Java stands in for, from the environment "
                "that you want, or the name of the vector environment's class."
            )


def _notes(first: WrapperSteps, others: Sequence[WrapperSteps]) -> list[str]:
    java = first.java.name
    if not first.inside:
        return [f"Java stands in for {java}. No wrapper around it changes observations or actions."]
    notes = [f"Java stands in for {java}. Inside the export, from there outwards: {', '.join(first.inside)}."]
    for name, count in {level.name: statistics.count for level, statistics in first.normalizers}.items():
        seen = f"after {int(count)} observations" if count >= 1 else "as they were assigned"
        notes.append(f"Normalises with the statistics of {name}, {seen}.")
    if not all(same_steps(first.steps, other.steps) for other in others):
        notes.append("Each environment has statistics of its own. The export holds those of environment 0.")
    if first.remembers:
        notes.append("The wrappers remember earlier steps: pass one observation a call, and reset for each episode.")
    return notes
