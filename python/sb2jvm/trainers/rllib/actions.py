"""From the network's outputs to the action that the environment receives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.graph.imported import Imported
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.heads import Choice, Continuous, Head, Mask
from sb2jvm.policy.layers import Activation, Branches, Chain, Clip, Constant, Conv, Dense, Function, Layer, Select
from sb2jvm.policy.spaces import Box, Discrete, Field, Leaf, MultiBinary, choices, encoded_size, fields
from sb2jvm.trainers.rllib import releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.saved_policy import ActionStep, unsupported
from sb2jvm.trainers.rllib.spaces import is_sorted, sorted_fields

_TANH = Activation(Function.TANH)


@dataclass
class ActingModel:
    """Layers that end in the action distribution's inputs. With `log_std`, they give only a Box's means.

    A traced network that `decides` gives the action itself, before the sampler clips or rescales it.
    """

    layers: Chain
    log_std: Array | None = None
    log_std_limit: float = np.inf
    masks: Sequence[Mask] = ()
    decides: bool = False


def output_width(chain: Chain) -> int:
    """How many numbers a chain gives, going by its last dense layer, constant, convolution or branches."""
    for layer in reversed(chain):
        if isinstance(layer, Branches):
            return sum(map(output_width, layer.chains))
        if isinstance(layer, Imported):
            return sum(layer.sizes)
        if isinstance(layer, Constant):
            return layer.values.size
        if isinstance(layer, Dense | Conv):
            return int(layer.weight.shape[1] if isinstance(layer, Dense) else len(layer.kernel))
    return 0


def output_size(context: PolicyContext, leaf: Leaf) -> int:
    """How many of the distribution's inputs belong to one leaf of the action space."""
    has_deviations = isinstance(leaf, Box) and context.family != "DDPG"
    return 2 * encoded_size(leaf) if has_deviations else encoded_size(leaf)


def action_heads(context: PolicyContext, network: ActingModel) -> tuple[list[Head], list[str]]:
    """The heads, in the order of the action space, and notes for the summary."""
    space = context.action_space
    if network.decides:
        return [_decided(context, field) for field in fields(space)], []
    _check(context, network)
    heads: dict[tuple[str, ...], Head] = {}
    notes: list[str] = []
    start = 0
    for index, field in enumerate(sorted_fields(space)):
        if isinstance(field.space, Box):
            heads[field.path] = _continuous(context, network, field.space, start, notes)
        else:
            assert not isinstance(field.space, MultiBinary)
            scores = [Select(range(start, start + encoded_size(field.space)))]
            mask = network.masks[index] if network.masks else None
            heads[field.path] = Choice(scores, choices(field.space), context.family != "DQN", mask)
        start += output_size(context, field.space)
    return [heads[field.path] for field in fields(space)], notes


def _decided(context: PolicyContext, field: Field) -> Head:
    space, output = field.space, []
    if isinstance(space, Box):
        output = [layer for step in _steps(context, space) for layer in _bound(context, step, space)]
    return Continuous([Select(field.indices)], None, output)


def _check(context: PolicyContext, network: ActingModel) -> None:
    space = context.action_space
    if context.config.get("_use_beta_distribution"):
        raise unsupported("SAC's _use_beta_distribution")
    if not is_sorted(space):
        context.release.require(releases.SORTS_ACTION_KEYS)
    allowed = {"DQN": (Discrete,), "SAC": (Discrete, Box), "DDPG": (Box,)}.get(context.family, (object,))
    leaves = [field.space for field in fields(space)]
    whole = leaves[0] if context.acts_for_group else space
    if not isinstance(whole, allowed) or any(isinstance(leaf, MultiBinary) for leaf in leaves):
        raise Refusal(f"These weights are those of a {context.algorithm} policy, which cannot act in {space}.")
    if network.masks and (len(network.masks) != len(leaves) or any(isinstance(leaf, Box) for leaf in leaves)):
        raise unsupported(f"An action mask with the action space {space}")
    needed = sum(output_size(context, leaf) for leaf in leaves)
    found = output_width(network.layers) + (0 if network.log_std is None else network.log_std.size)
    if found != needed:
        raise Refusal(
            f"The network gives {found} numbers, but the action space {space} needs {needed}. Check the space."
        )


def _continuous(context: PolicyContext, network: ActingModel, space: Box, start: int, notes: list[str]) -> Continuous:
    size = space.low.size
    mean, steps = [Select(range(start, start + size))], _steps(context, space)
    output = [layer for step in steps for layer in _bound(context, step, space)]
    if output:
        notes.append(f"{' and then '.join(f'{step}s' for step in steps).capitalize()} Box actions to their bounds.")
    unit = bool(np.all(space.low == -1) and np.all(space.high == 1))
    if context.family == "DDPG":
        has_bounded_entry = bool(np.any(np.isfinite(space.low) & np.isfinite(space.high)))
        if not (has_bounded_entry or context.release[releases.DDPG_ALWAYS_SQUASHES]):
            return Continuous(mean, None, output)
        if "rescale" in steps and not unit:
            notes.append("Rescales the action twice, as this release's actor and sampler do between them.")
        return Continuous(mean, None, [_TANH, *rescale_to(space), *output])

    log_std = Select(range(start + size, start + 2 * size)) if network.log_std is None else Constant(network.log_std)
    if context.family != "SAC" or not (context.saved.new_stack or _normalizes(context)):
        return Continuous(
            mean, [log_std, Clip(-network.log_std_limit, network.log_std_limit), Activation(Function.EXP)], output
        )
    # The least deviation affects only samples, so an unknown release gets that of the latest possible one.
    floor = context.release.latest(releases.SAC_LEAST_LOG_STD)
    std = [log_std, Clip(floor, 2), Activation(Function.EXP)]
    if context.saved.new_stack and context.release[releases.MODULE_SAC_SKIPS_TANH]:
        notes.append("Leaves tanh out of the deterministic action, as this release's SAC does.")
        return Continuous(mean, std, output, sample_output=[_TANH, *output])
    if steps == ["clip", "rescale"] and (np.any(space.low > -1) or np.any(space.high < 1)):
        notes.append("Clips the action before rescaling it, as this release's SAC does, so part of the range is lost.")
    return Continuous(mean, std, [_TANH, *output])


def _normalizes(context: PolicyContext) -> bool:
    if "normalize_actions" in context.config:
        return bool(context.config["normalize_actions"])
    return context.family == "SAC" or context.release[releases.NORMALIZE_BY_DEFAULT]


def _steps(context: PolicyContext, space: Box) -> Sequence[ActionStep]:
    if context.saved.connectors is not None:
        return context.saved.connectors.action_steps
    clips = context.config.get("clip_actions", context.release[releases.CLIP_BY_DEFAULT])
    clip: list[ActionStep] = ["clip"] if clips else []
    if not _normalizes(context):
        return clip
    if not context.release[releases.WRAPPER_RESCALES]:
        return ["rescale"]
    # The sampler clips first, and the wrapper then rescales, but only an action space that is one Box.
    return [*clip, "rescale"] if space is context.action_space else clip


def _bound(context: PolicyContext, step: ActionStep, space: Box) -> Sequence[Layer]:
    if step == "clip":
        return clip_to(space)
    if not space.bounded and context.release[releases.SKIPS_UNBOUNDED]:
        return []
    return [*rescale_to(space), *clip_to(space)]
