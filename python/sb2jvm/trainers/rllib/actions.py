"""Describes the steps from an RLlib network's outputs to the action that the environment receives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.common_layers import clip_to_bounds, rescale_to_bounds
from sb2jvm.policy.heads import CategoricalHead, ContinuousHead, Head, MaskLocation
from sb2jvm.policy.layers import (
    Activation,
    Branches,
    Clip,
    Constant,
    Conv,
    Dense,
    ElementwiseFunction,
    Layer,
    LayerList,
    Select,
)
from sb2jvm.policy.spaces import (
    Box,
    Discrete,
    Field,
    LeafSpace,
    MultiBinary,
    choice_counts,
    fields,
    one_hot_encoded_size,
)
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.saved_policy import ClipOrRescaleStep, unsupported_feature_error
from sb2jvm.trainers.rllib.spaces import has_sorted_keys, sorted_fields

_TANH = Activation(ElementwiseFunction.TANH)


@dataclass
class ActorNetwork:
    """Holds the layers that compute the action distribution's inputs, or only a Box's means if `log_std` is set.

    `outputs_action` is true for a traced network that outputs the action itself, before RLlib clips or rescales it.
    """

    layers: LayerList
    log_std: Array | None = None
    log_std_limit: float = np.inf
    masks: Sequence[MaskLocation] = ()
    outputs_action: bool = False


def output_width(chain: LayerList) -> int:
    """Returns how many numbers the layers output, going by the last layer whose output size is known."""
    for layer in reversed(chain):
        if isinstance(layer, Branches):
            return sum(map(output_width, layer.chains))
        if isinstance(layer, Imported):
            return sum(layer.sizes)
        if isinstance(layer, Constant):
            return layer.values.size
        if isinstance(layer, Dense):
            return int(layer.weight.shape[1])
        if isinstance(layer, Conv):
            return len(layer.kernel)
    return 0


def distribution_input_count(context: PolicyContext, leaf: LeafSpace) -> int:
    """Returns how many of the action distribution's inputs belong to one part of the action space."""
    has_deviations = isinstance(leaf, Box) and context.family != "DDPG"
    return 2 * one_hot_encoded_size(leaf) if has_deviations else one_hot_encoded_size(leaf)


def action_heads(context: PolicyContext, network: ActorNetwork) -> tuple[list[Head], list[str]]:
    """Returns an output head for each part of the action space, in order, and notes for the export's summary."""
    space = context.action_space
    if network.outputs_action:
        return [_head_for_traced_action(context, field) for field in fields(space)], []
    _check_network_fits_action_space(context, network)
    heads: dict[tuple[str, ...], Head] = {}
    notes: list[str] = []
    start = 0
    for index, field in enumerate(sorted_fields(space)):
        if isinstance(field.space, Box):
            heads[field.path] = _box_action_head(context, network, field.space, start, notes)
        else:
            assert not isinstance(field.space, MultiBinary)
            scores = [Select(range(start, start + one_hot_encoded_size(field.space)))]
            mask = network.masks[index] if network.masks else None
            heads[field.path] = CategoricalHead(scores, choice_counts(field.space), context.family != "DQN", mask)
        start += distribution_input_count(context, field.space)
    return [heads[field.path] for field in fields(space)], notes


def _head_for_traced_action(context: PolicyContext, field: Field) -> Head:
    output = _clip_and_rescale_layers(context, field.space) if isinstance(field.space, Box) else []
    return ContinuousHead([Select(field.indices)], None, output)


def _check_network_fits_action_space(context: PolicyContext, network: ActorNetwork) -> None:
    space = context.action_space
    if context.config.get("_use_beta_distribution"):
        raise unsupported_feature_error("SAC's _use_beta_distribution")
    if not has_sorted_keys(space):
        context.ray_release.require_supported_behavior(releases.SORTS_DICT_ACTION_KEYS)
    allowed = {"DQN": (Discrete,), "SAC": (Discrete, Box), "DDPG": (Box,)}.get(context.family, (object,))
    leaves = [field.space for field in fields(space)]
    whole = leaves[0] if context.acts_for_group else space
    if not isinstance(whole, allowed) or any(isinstance(leaf, MultiBinary) for leaf in leaves):
        raise Refusal(f"These weights are those of a {context.algorithm} policy, which cannot act in {space}.")
    if network.masks and (len(network.masks) != len(leaves) or any(isinstance(leaf, Box) for leaf in leaves)):
        raise unsupported_feature_error(f"An action mask with the action space {space}")
    needed = sum(distribution_input_count(context, leaf) for leaf in leaves)
    found = output_width(network.layers) + (0 if network.log_std is None else network.log_std.size)
    if found != needed:
        raise Refusal(
            f"The network gives {found} numbers, but the action space {space} needs {needed}. Check the space."
        )


def _box_action_head(
    context: PolicyContext, network: ActorNetwork, space: Box, start: int, notes: list[str]
) -> ContinuousHead:
    size = space.low.size
    mean, steps = [Select(range(start, start + size))], _clip_and_rescale_step_names(context, space)
    output = _clip_and_rescale_layers(context, space)
    if output:
        verbs = " and then ".join(f"{step}s" for step in steps)
        notes.append(f"{verbs.capitalize()} Box actions to their bounds.")
    unit = bool(np.all(space.low == -1) and np.all(space.high == 1))
    if context.family == "DDPG":
        has_bounded_entry = bool(np.any(np.isfinite(space.low) & np.isfinite(space.high)))
        if not (has_bounded_entry or context.ray_release[releases.DDPG_ALWAYS_SQUASHES]):
            return ContinuousHead(mean, None, output)
        if "rescale" in steps and not unit:
            notes.append("Rescales the action twice, as this release's actor and sampler do between them.")
        return ContinuousHead(mean, None, [_TANH, *rescale_to_bounds(space), *output])

    log_std = Select(range(start + size, start + 2 * size)) if network.log_std is None else Constant(network.log_std)
    if context.family != "SAC" or not (context.saved.new_stack or _normalizes_actions(context)):
        return ContinuousHead(
            mean,
            [log_std, Clip(-network.log_std_limit, network.log_std_limit), Activation(ElementwiseFunction.EXP)],
            output,
        )
    # SAC's minimum log std affects only sampling, so an unknown Ray release gets the latest possible value.
    floor = context.ray_release.behavior_in_newest_release(releases.SAC_MIN_LOG_STD)
    std = [log_std, Clip(floor, 2), Activation(ElementwiseFunction.EXP)]
    if context.saved.new_stack and context.ray_release[releases.RL_MODULE_SAC_SKIPS_TANH]:
        notes.append("Leaves tanh out of the deterministic action, as this release's SAC does.")
        return ContinuousHead(mean, std, output, sample_output=[_TANH, *output])
    if steps == ["clip", "rescale"] and (np.any(space.low > -1) or np.any(space.high < 1)):
        notes.append("Clips the action before rescaling it, as this release's SAC does, so part of the range is lost.")
    return ContinuousHead(mean, std, [_TANH, *output])


def _normalizes_actions(context: PolicyContext) -> bool:
    if "normalize_actions" in context.config:
        return bool(context.config["normalize_actions"])
    return context.family == "SAC" or context.ray_release[releases.NORMALIZES_ACTIONS_BY_DEFAULT]


def _clip_and_rescale_step_names(context: PolicyContext, space: Box) -> Sequence[ClipOrRescaleStep]:
    if context.saved.connectors is not None:
        return context.saved.connectors.action_steps
    clips = context.config.get("clip_actions", context.ray_release[releases.CLIPS_ACTIONS_BY_DEFAULT])
    clip: list[ClipOrRescaleStep] = ["clip"] if clips else []
    if not _normalizes_actions(context):
        return clip
    if not context.ray_release[releases.RESCALES_ACTIONS_IN_WRAPPER]:
        return ["rescale"]
    # RLlib's sampler clips first. NormalizeActionWrapper then rescales, but only if the action space is one Box.
    return [*clip, "rescale"] if space is context.action_space else clip


def _clip_and_rescale_layers(context: PolicyContext, space: Box) -> list[Layer]:
    """Returns the layers that clip or rescale a Box action to its bounds."""
    layers: list[Layer] = []
    for step in _clip_and_rescale_step_names(context, space):
        if step == "clip":
            layers += clip_to_bounds(space)
        elif space.bounded or not context.ray_release[releases.SKIPS_RESCALING_UNBOUNDED_ACTIONS]:
            layers += [*rescale_to_bounds(space), *clip_to_bounds(space)]
    return layers
