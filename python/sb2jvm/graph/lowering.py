"""Lowers a whole description to the exported graph."""

from dataclasses import dataclass

from sb2jvm.errors import Message, Refusal
from sb2jvm.graph import activations, imported, networks, normalizing, steps, structure  # noqa: F401  (they register the layers)
from sb2jvm.graph.builder import Builder, misfit
from sb2jvm.graph.chain import lower_chain
from sb2jvm.graph.diagram import Line
from sb2jvm.graph.heads import Heads, has_distribution
from sb2jvm.graph.model import Graph
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import flat_size, wide_entries

_INPUT_ORDER = ("obs", "obs_low", "state", "mask", "prev_reward", "noise")


@dataclass
class Lowered:
    """A policy's graph and its diagram. `noise` has the distribution and length of each part of the input `noise`."""

    graph: Graph
    noise: list[tuple[str, int]]
    diagram: list[Line]
    network_input: str
    """The name of the tensor that the network takes, after the observation's steps."""
    network_output: str
    """The name of the tensor that the network gives to the heads."""


def lower(policy: Policy, sampling: bool = False) -> Lowered:
    if sampling and not all(map(has_distribution, policy.heads)):
        raise Refusal(
            Message(
                "This {algorithm} policy has no distribution to sample from. Export it without {--sampling}.",
                algorithm=policy.algorithm,
            )
        )
    builder = Builder()
    observation = builder.input("obs", flat_size(policy.observation_space))
    builder.wide_entries = wide_entries(policy.observation_space)
    builder.diagram.append(Line(0, "observation", observation.shape))
    network_input = lower_chain(policy.steps, builder, observation)
    features = lower_chain(policy.network, builder, network_input)
    heads = Heads(builder, sampling)
    for head in policy.heads:
        heads.add(head, features)

    action = lower_chain(policy.action_steps, builder, builder.concat(heads.actions))
    if action.shape != (flat_size(policy.action_space),):
        raise misfit(f"The action space {policy.action_space} needs {flat_size(policy.action_space)} numbers", action)
    builder.output("action", action)
    for slot in builder.previous_actions:
        builder.remember(slot, builder.concat(heads.raw_actions))
    if next_state := builder.next_state():
        builder.output("next_state", next_state)
    for name, parts in heads.distribution.items():
        if parts:
            builder.output(name, builder.concat(parts))

    graph = builder.graph.pruned()
    graph.inputs = {name: graph.inputs[name] for name in _INPUT_ORDER if name in graph.inputs}
    return Lowered(graph, heads.noise, builder.diagram, network_input.name, features.name)
