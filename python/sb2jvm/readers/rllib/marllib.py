"""MARLlib's own models. Only the entry `obs` of an agent's observation reaches its actor."""

from collections.abc import Mapping

from sb2jvm.errors import CustomNetwork, Refusal
from sb2jvm.policy.heads import Mask
from sb2jvm.policy.layers import Branches, Chain, Layer, Select
from sb2jvm.policy.spaces import Tuple, fields
from sb2jvm.readers.rllib import models
from sb2jvm.readers.rllib.actions import Network
from sb2jvm.readers.rllib.observations import Inputs
from sb2jvm.readers.rllib.setup import Setup
from sb2jvm.readers.rllib.torch_models import slim_fc
from sb2jvm.readers.torch_weights import TorchWeights


def marllib_network(setup: Setup, inputs: Inputs) -> Network:
    assert isinstance(setup.saved.weights, Mapping)
    weights, space = TorchWeights(setup.saved.weights), setup.observation_space
    settings = setup.model.get("custom_model_config", {})
    if setup.model.get("custom_model") == "DDPG_Model":
        raise Refusal(f"MARLlib's {setup.algorithm} is not supported.")
    if "conv_layer" in settings.get("model_arch_args", {}):
        raise Refusal("MARLlib's convolutional encoder is not supported.")
    if setup.saved.filter:
        raise Refusal("MARLlib with an observation_filter is not supported.")

    # QMIX, VDN and IQL group the agents into a Tuple, and run one network on each.
    joint = setup.family == "DQN"
    agents = [(str(index),) for index in range(len(space.spaces))] if joint and isinstance(space, Tuple) else [()]
    entries = {field.path: field for field in fields(space)}
    if (*agents[0], "obs") not in entries:
        raise Refusal(f"MARLlib's models read the entry obs of a Dict, and {space} has none.")
    actor = _actor(weights, models.setting(setup.model, "fcnet_activation"), joint)
    chains = [[Select(inputs.places[(*agent, "obs")]), *actor] for agent in agents]
    masks = [entries.get((*agent, "action_mask")) for agent in agents]
    if masks[0] and not joint and setup.saved.config is None:
        raise Refusal("Only params.json says whether the policy obeys action_mask. Put it back beside the checkpoint.")

    models.refuse_unknown(weights.unused(models.TRAINING_ONLY))
    network = Network(chains[0] if len(chains) == 1 else [Branches(chains)])
    if joint or settings.get("mask_flag"):
        network.masks = [Mask("observation", mask.offset) for mask in masks if mask]
    return network


def _actor(weights: TorchWeights, function: object, joint: bool) -> Chain:
    owner, head = (
        (weights.at("encoder"), weights.at("q_value")) if joint else map(weights.at, ("p_encoder", "p_branch"))
    )
    if not owner or not head:
        raise CustomNetwork("The weights are not those of MARLlib's own models")
    # Early releases have no module around the encoder's layers.
    chain: list[Layer] = [
        layer for each in (owner.at("encoder") or owner).numbered() for layer in slim_fc(each, function)
    ]
    if core := weights.at("rnn"):
        hidden = core.take("weight_hh" if joint else "weight_hh_l0")
        chain += [core.gru_cell()] if joint else core.grus() if len(hidden) == 3 * hidden.shape[1] else core.lstms()
    elif joint:
        chain.append(weights.at("mlp").dense())
    return [*chain, *slim_fc(head)]
