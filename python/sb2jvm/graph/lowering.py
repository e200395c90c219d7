"""Converts a policy's whole description to the ONNX graph that is exported."""

from dataclasses import dataclass

from sb2jvm.errors import Message, Refusal
from sb2jvm.graph import activations, imported, networks, normalizing, steps, structure  # noqa: F401  (they register the layers)
from sb2jvm.graph.builder import Builder, shape_error
from sb2jvm.graph.diagram import DiagramLine
from sb2jvm.graph.heads import ActionHeadBuilder, has_distribution
from sb2jvm.graph.layer_dispatch import lower_sequence
from sb2jvm.graph.model import Graph
from sb2jvm.policy.description import Policy
from sb2jvm.policy.spaces import entries_wider_than_float32, flat_size

_INPUT_ORDER = ("obs", "obs_low", "state", "mask", "prev_reward", "noise")


@dataclass
class PolicyGraph:
    """Holds a policy's ONNX graph and diagram. `noise` has the distribution and size of each sampling input."""

    graph: Graph
    noise: list[tuple[str, int]]
    diagram: list[DiagramLine]
    network_input: str
    """This names the tensor that the network takes, which is the preprocessed observation."""
    network_output: str
    """This names the tensor that the network gives to the action heads."""


def lower_policy(policy: Policy, sampling: bool = False) -> PolicyGraph:
    if sampling and not all(map(has_distribution, policy.heads)):
        raise Refusal(
            Message(
                "This {algorithm} policy has no distribution to sample from. Export it without {--sampling}.",
                algorithm=policy.algorithm,
            )
        )
    builder = Builder()
    observation = builder.declare_input("obs", flat_size(policy.observation_space))
    builder.wide_entries = entries_wider_than_float32(policy.observation_space)
    builder.diagram.append(DiagramLine(0, "observation", observation.shape))
    network_input = lower_sequence(policy.steps, builder, observation)
    features = lower_sequence(policy.network, builder, network_input)
    heads = ActionHeadBuilder(builder, sampling)
    for head in policy.heads:
        heads.add_head(head, features)

    action = lower_sequence(policy.action_steps, builder, builder.concat(heads.actions))
    if action.shape != (flat_size(policy.action_space),):
        raise shape_error(
            f"The action space {policy.action_space} needs {flat_size(policy.action_space)} numbers", action
        )
    builder.declare_output("action", action)
    for slot in builder.previous_actions:
        builder.set_next_state(slot, builder.concat(heads.raw_actions))
    if next_state := builder.concat_next_state():
        builder.declare_output("next_state", next_state)
    for name, parts in heads.distribution.items():
        if parts:
            builder.declare_output(name, builder.concat(parts))

    graph = builder.graph.without_unused_nodes()
    graph.inputs = {name: graph.inputs[name] for name in _INPUT_ORDER if name in graph.inputs}
    return PolicyGraph(graph, heads.noise_layout, builder.diagram, network_input.name, features.name)
