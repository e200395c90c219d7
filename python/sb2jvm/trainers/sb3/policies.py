"""Describes a model's policy in the model's own spaces, and adds the wrappers of its environment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sb2jvm.checking.probe_result import TracedNetwork
from sb2jvm.errors import CustomNetwork, naming_trainer_in_refusals
from sb2jvm.loading.pickled_objects import full_name
from sb2jvm.policy import spaces
from sb2jvm.policy.description import NetworkParts, Policy
from sb2jvm.policy.heads import ContinuousHead, Head
from sb2jvm.policy.layers import LayerList
from sb2jvm.trainers.sb3 import algorithms, inputs
from sb2jvm.trainers.sb3.actions import action_head, box_action_head
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint
from sb2jvm.trainers.sb3.context import VecWrapperContext
from sb2jvm.trainers.sb3.networks import stock_network
from sb2jvm.trainers.training_record import NEVER_TRAINED_NOTE


def stock_policy(checkpoint: Checkpoint) -> Policy:
    """Describes the policy with the built-in network that the trainer builds from the saved settings."""
    algorithm = algorithms.algorithm_from_stock_policy_class(checkpoint.data)
    if algorithm is None:
        raise CustomNetwork(f"The policy class {full_name(checkpoint.data['policy_class'])} is your own")
    with naming_trainer_in_refusals(TRAINER_NAME, algorithm.name):
        network = stock_network(checkpoint, algorithm.family)
        head = action_head(checkpoint, algorithm, network)
        return _assemble_policy(checkpoint, algorithm, inputs.preprocessing_steps(checkpoint), network.body, head)


def traced_policy(checkpoint: Checkpoint, traced: TracedNetwork, report: Mapping[str, Any]) -> Policy:
    """Describes the policy with a traced network. `report` says how the policy turned its outputs into actions."""
    algorithm = algorithms.algorithm_from_stock_policy_class(checkpoint.data)
    if algorithm is None:
        recurrent = "state" in traced.layer.graph.inputs
        algorithm = algorithms.algorithm_from_attributes(checkpoint.data, report["masked"], recurrent)
    network, space = NetworkParts([], *traced.output_selectors), checkpoint.action_space
    head: Head
    if isinstance(space, spaces.Box):
        head = box_action_head(space, network, report["tanh"], report["rescales"])
    elif report["decides"]:
        head = ContinuousHead([])
    else:
        head = action_head(checkpoint, algorithm, network)
    return _assemble_policy(checkpoint, algorithm, [], traced.input_selection_and_network_layers(), head)


def _assemble_policy(
    checkpoint: Checkpoint, algorithm: algorithms.Algorithm, encoding: LayerList, network: LayerList, head: Head
) -> Policy:
    notes = [NEVER_TRAINED_NOTE] if checkpoint.never_trained else []
    own_spaces = checkpoint.observation_space, checkpoint.action_space
    for saved in own_spaces:
        if str(saved) != str(inputs.without_discrete_start(saved)):
            notes.append(f"The trainer ignores the start of {saved} and counts from 0, and so does the export.")
    if checkpoint.policy_kwargs.get("sde_net_arch") is not None:
        notes.append("Cannot sample, since the exploration network of sde_net_arch is not exported.")
    observation_space, action_space = map(inputs.without_discrete_start, own_spaces)
    policy = Policy(TRAINER_NAME, algorithm.name, observation_space, action_space, encoding, network, [head], notes)
    return replace(policy, training_return=checkpoint.training_return)


def with_vec_env_wrapper_steps(policy: Policy, checkpoint: Checkpoint, context: VecWrapperContext) -> Policy:
    """Returns the policy with the steps of the wrappers that nearby files show, or that the user's options state."""
    own_space, unwrapping = context.env_space_and_wrapper_steps(checkpoint)
    space, wrappers = inputs.without_discrete_start(own_space), context.wrappers
    return replace(
        policy,
        observation_space=space,
        steps=[*unwrapping, *policy.steps],
        notes=[*wrappers.notes(space), *notes_on_image_inputs(space), *policy.notes],
        side_files=wrappers.statistics_and_config_paths,
    )


def notes_on_image_inputs(space: spaces.Space) -> list[str]:
    notes = []
    for field in spaces.fields(space):
        if inputs.is_image(field.space):
            image = f"the image {field.path[0]}" if field.path else "images"
            notes.append(f"Takes {image} shaped {'x'.join(map(str, field.space.shape))}, from 0 to 255.")
    return notes
