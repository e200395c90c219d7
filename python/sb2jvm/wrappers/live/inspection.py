"""Works out what a live environment's wrappers compute, without stepping, resetting or changing the environment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.checking.plan import MeanAndStdByField
from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.numpy_tracer.vectors import Untraceable, same_steps
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import LayerList, Normalize
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.env_layers import (
    EnvLayer,
    EnvLayers,
    EnvSnapshot,
    layers_by_sub_environment,
    set_sb3_action_dtype,
)
from sb2jvm.wrappers.live.generated_episodes import ActFunction, run_through_wrapper_copies
from sb2jvm.wrappers.live.java_replaces import (
    ExportedWrapperCounts,
    count_exported_wrappers,
    describe_work_left_to_java,
    java_replaces_advice,
    split_java_replaces_by_side,
    sub_envs_matching_java_replaces,
)
from sb2jvm.wrappers.live.live_spaces import GymSpace, without_non_numeric_fields
from sb2jvm.wrappers.live.normalizers import TrainingProgress, refuse_undertrained_statistics, statistics_of
from sb2jvm.wrappers.live.shared_variables import find_env_state_read_by_network
from sb2jvm.wrappers.live.sides import SIDES
from sb2jvm.wrappers.live.wrapper_steps import UnexportableWrapper, WrapperSteps, trace_wrappers


def _run_without_wrappers(episodes: Mapping[str, Array], act: ActFunction) -> Array:
    actions = [np.ravel(act(np.array(row, np.float64), index)) for index, row in enumerate(episodes["obs"])]
    return np.array(actions, np.float64)


@dataclass(eq=False)
class InspectedWrappers:
    """Describes the wrappers between the policy and the environment that the Java program replaces.

    `steps` convert from `observation_space` to `actor_observation_space`, and `action_steps` convert from
    `actor_action_space` to `action_space`. `moments` hold the observations' means and deviations, if a normaliser has
    them.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    actor_observation_space: spaces.Space
    actor_action_space: spaces.Space
    steps: LayerList = ()
    action_steps: LayerList = ()
    notes: Sequence[str] = ()
    moments: MeanAndStdByField = field(default_factory=dict)
    run_episodes: Callable[[Mapping[str, Array], ActFunction], Array] = _run_without_wrappers
    """This function runs generated episodes under copies of the wrappers, and returns the environment's actions."""
    java_work: Sequence[str] = ()
    """Each sentence tells the user about a wrapper whose work is not exported, and must be done in Java."""
    layers: EnvLayers = field(default_factory=list)
    """These are the wrappers and the environment that were exported. The list is empty if only spaces were given."""
    depths: ExportedWrapperCounts = field(default_factory=lambda: dict.fromkeys(SIDES, 0))
    member: int | None = None
    """This is the number of the exported sub-environment, if the others may have other wrappers or statistics."""
    has_known_order: bool = False
    """This is true if a Dict observation is known to reach the policy with its keys in the space's order."""
    env_count: int = 1
    local_env_without_play: Any = None
    """This is the environment itself, if it lives in this process and the user did not pass `play=`."""

    def refuse_network_reading_env_state(self, network: object) -> None:
        """Refuses a network that reads the environment's changing state directly, since a trace would freeze it."""
        if self.local_env_without_play is not None and (
            found := find_env_state_read_by_network(network, self.local_env_without_play)
        ):
            raise Refusal(
                f"The network uses `{found[0]}`, which {found[1]} may change while the environment runs, and an export "
                "would keep one value of it. Put it into the observation. If it is in fact constant, pass play=env, "
                "and real episodes will judge the export."
            )


def inspect_env(
    env: Any,
    java_replaces: Any = None,
    seen_as: Any = None,
    training: TrainingProgress | None = None,
    played: bool = False,
    is_policy_recurrent: bool = False,
) -> InspectedWrappers:
    """Turns an environment's wrappers into steps of the export, or refuses.

    `env` is an environment, an `EnvSnapshot` of one, or a pair of spaces: Gymnasium's or sb2jvm's. A model that has its
    own observation space passes it as `seen_as`. `played` says that real episodes will judge the export, so that a
    wrapper which cannot be shown to be harmless is assumed to be harmless.
    """
    if isinstance(env, tuple | list):
        if java_replaces is not None:
            raise Refusal("java_replaces names a wrapper, but env is a pair of spaces. Leave it out.")
        observation_space, action_space = map(read_space, env)
        return InspectedWrappers(observation_space, action_space, observation_space, action_space)
    named = split_java_replaces_by_side(java_replaces)
    members = layers_by_sub_environment(env, list(named.values()), is_policy_recurrent=is_policy_recurrent)
    chosen = sub_envs_matching_java_replaces(members, named)
    # Sub-environments that share all their exported wrappers have the same steps, so those are traced once.
    traced_stacks: dict[tuple[EnvLayer, ...], tuple[int, WrapperSteps]] = {}
    for number, layers in chosen.items():
        for layer in layers:
            layer.played = played
        set_sb3_action_dtype(layers)
        depths = count_exported_wrappers(layers, named)
        exported = tuple(layers[: max(depths.values()) + 1])
        if exported not in traced_stacks:
            traced_stacks[exported] = number, _trace_or_refuse(layers, depths, seen_as)
    (number, first), *others = traced_stacks.values()
    _refuse_autoreset_within_memory(first)
    for layer in first.normalizers:
        refuse_undertrained_statistics(layer, training)
    for other_number, other in others:
        _refuse_differing_sub_environments(first, number, other, other_number)
    has_own_statistics = any(not layer.api.is_vectorized for layer in first.normalizers)
    return InspectedWrappers(
        observation_space=read_space(without_non_numeric_fields(first.observation_space)),
        action_space=read_space(first.action_space),
        actor_observation_space=first.actor_observation_space,
        actor_action_space=read_space(first.layers[0].action_space),
        steps=first.steps,
        action_steps=first.action_steps,
        notes=_summary_notes(first, number, [other for _, other in others]),
        moments=first.moments,
        run_episodes=partial(run_through_wrapper_copies, first),
        java_work=describe_work_left_to_java(first.layers, first.depths),
        layers=first.layers,
        depths=first.depths,
        member=number if has_own_statistics or len(chosen) < len(members) else None,
        has_known_order=first.has_known_order,
        env_count=env.num_envs if first.layers[0].api.is_vectorized and not isinstance(env, EnvSnapshot) else 1,
        local_env_without_play=None if played or isinstance(env, EnvSnapshot) else env,
    )


def _trace_or_refuse(layers: EnvLayers, depths: ExportedWrapperCounts, seen_as: GymSpace) -> WrapperSteps:
    """Traces the wrappers. A refusal names the outermost wrapper that cannot be exported, so one retry is enough."""
    blocked = None
    while True:
        try:
            traced = trace_wrappers(layers, depths, seen_as)
            break
        except UnexportableWrapper as error:
            blocked = error
            depths = {**depths, **dict.fromkeys(error.sides, error.depth)}
    if blocked is None:
        return traced
    raise Refusal(
        f"{_explain_refusal(layers[blocked.depth], blocked)} {java_replaces_advice(layers, depths)}"
    ) from blocked.__cause__


def _explain_refusal(layer: EnvLayer, blocked: UnexportableWrapper) -> str:
    """Says why a wrapper cannot be exported, with what its source shows and any remedy other than `java_replaces`."""
    cause = blocked.__cause__
    remedy, place = (cause.remedy, cause.place) if isinstance(cause, Untraceable) else ("", "")
    sentences = [f"The wrapper {layer.name} cannot go inside the export: it {blocked}.", remedy]
    changes = [layer.changes[side] for side in blocked.sides if side in layer.changes]
    certain = [change for change in changes if change.is_certain]
    is_from_source = any(str(change) == str(blocked) for change in changes)
    has_line = is_from_source or bool(place)
    if certain and certain[0].place and not has_line:
        sentences.append(f"It {certain[0]}.")
    if changes and not (certain or is_from_source):
        sentences.append(f"Nor can sb2jvm show that it changes nothing, since it {changes[0]}.")
    doubts = [change for change in changes if change.escapes_tracing or not certain]
    if doubts and "play=env" not in remedy:
        sentences.append("If that code only reads, pass play=env, and real episodes will judge.")
    return " ".join(filter(None, sentences))


def _refuse_autoreset_within_memory(traced: WrapperSteps) -> None:
    """Refuses a wrapper with a memory around Autoreset, since that memory may outlast an episode, unlike Java's."""
    if traced.layers[0].api.is_vectorized:  # A vector environment resets every wrapper before Autoreset can act.
        return
    remembering = None
    for layer in traced.layers[: traced.depths["observation"]]:
        if layer.library_name in library.STATEFUL_WRAPPERS:
            remembering = layer
        elif remembering and layer.library_name in library.AUTORESET_WRAPPERS:
            raise Refusal(
                f"{layer.name} starts new episodes within {remembering.name}, whose memory then lasts from one episode "
                f"into the next. If your loop resets after each episode, export without {layer.name}. If it never "
                f'does, pass java_replaces="{layer.name}", and do not reset in Java either.'
            )


def _refuse_differing_sub_environments(
    first: WrapperSteps, first_number: int, other: WrapperSteps, other_number: int
) -> None:
    def is_normalizer_step(layer: object) -> bool:
        return isinstance(layer, Normalize) and layer.measured

    def steps_and_sizes(traced: WrapperSteps) -> list[Any]:
        java_spaces = read_space(without_non_numeric_fields(traced.observation_space)), read_space(traced.action_space)
        return [traced.steps, traced.action_steps, [spaces.flat_size(space) for space in java_spaces]]

    if same_steps(steps_and_sizes(first), steps_and_sizes(other), is_normalizer_step):
        return
    agent = first.layers[-1].agent
    if agent is None:
        raise Refusal(
            f"The wrappers of environment {other_number} do not compute what those of environment {first_number} do, "
            "and an export holds one set. Pass as java_replaces the object that Java stands in for, from the "
            "environment that you want, or the name of the vector environment's class."
        )
    # The advice leaves to Java the SuperSuit wrappers that treat agents differently, or else all PettingZoo wrappers.
    depths = dict(first.depths)
    for depth, layer in enumerate(first.layers):
        if layer.library_name in library.AGENT_DEPENDENT_WRAPPERS:
            depths.update({side: min(depth, depths[side]) for side in layer.changes})
    if depths == first.depths:
        depths = dict.fromkeys(SIDES, [layer.agent for layer in first.layers].index(agent))
    raise Refusal(
        f"The wrappers do not compute for the agent {other.layers[-1].agent} what they do for {agent}, and an export "
        f'holds one set. Make an export for each agent, as with java_replaces="{agent}". Or make one for all agents: '
        + java_replaces_advice(first.layers, depths)
    )


def _summary_notes(first: WrapperSteps, number: int, others: Sequence[WrapperSteps]) -> list[str]:
    observed, acting = (first.layers[first.depths[side]] for side in SIDES)
    java = observed.name
    if observed is not acting:
        java = f"the observations of {observed.name} and the actions of {acting.name}"
    if observed.agent is not None:
        java += ", as any one agent" if others else f", as the agent {observed.agent}"
    inside = ", ".join(layer.name for layer in first.inside)
    if inside:
        notes = [f"Java stands in for {java}. Inside the export, from there outwards: {inside}."]
    else:
        notes = [f"Java stands in for {java}. No wrapper around it changes observations or actions."]
    if first.assumed_neutral_wrappers:
        names = ", ".join(layer.name for layer in first.assumed_neutral_wrappers)
        notes.append(f"Only the episodes that were played show that these wrappers change nothing: {names}.")
    for layer in first.normalizers:
        count = max((statistics.count for statistics in statistics_of(layer)), default=0)
        seen = f"after {int(count)} observations" if count >= 1 else "as they were assigned"
        notes.append(f"Normalises with the statistics of {layer.name}, {seen}.")
    if not all(same_steps(first.steps, other.steps) for other in others):
        notes.append(f"Each environment has statistics of its own. The export holds those of environment {number}.")
    if any(layer.library_name in library.STATEFUL_WRAPPERS for layer in first.inside):
        each_agent = "" if observed.agent is None else " Each agent needs a runner of its own."
        notes.append(
            f"The wrappers remember earlier steps: pass one observation a call, and reset for each episode.{each_agent}"
        )
    return notes
