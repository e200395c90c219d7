"""From the environment's observation to the network's input: flattening, then the filter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.policy.chains import one_hot
from sb2jvm.policy.layers import Affine, Branches, Chain, RoundToFloat, Select, Truncate
from sb2jvm.policy.spaces import Box, Dict, Field, Leaf, MultiBinary, MultiDiscrete, Tuple, encoded_size, fields
from sb2jvm.trainers.rllib import previous_step, releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.filters import filter_steps
from sb2jvm.trainers.rllib.saved_policy import unsupported
from sb2jvm.trainers.rllib.spaces import is_sorted, sorted_fields

_ATARI_SCREEN = (210, 160, 3)
_ATARI_RAM = (128,)


@dataclass
class Inputs:
    """The network's input. `steps` give one flat vector, and `places` says where each field lies in it."""

    steps: Chain
    places: dict[tuple[str, ...], range]
    preprocessed: bool
    notes: list[str]


def network_inputs(context: PolicyContext, traced: bool = False) -> Inputs:
    saved, space = context.saved, context.observation_space
    _refuse_hidden_steps(context)
    preprocessed = _uses_preprocessor(context)
    flattened = preprocessed or (saved.connectors is not None and saved.connectors.flatten)
    # A stock ModelV2 encodes what the preprocessor did not. An RLModule or a traced model takes it as it is.
    encoded = flattened or not (saved.new_stack or traced)
    if preprocessed:
        order = _preprocessor_order(context)
    elif encoded:
        order = sorted_fields(space)
    else:
        order = fields(space)

    parts, places, notes, size = [], {}, [], 0
    for field in order:
        chain = _encode(context, field.space, preprocessed) if encoded else []
        width = encoded_size(field.space) if chain else field.size
        parts.append((field, chain))
        places[field.path], size = range(size, size + width), size + width
        if chain and not one_hot(field.space):
            notes.append("Maps 128 inputs to (x - 128) / 128, as RLlib does: it takes them for Atari RAM.")

    steps = _join(parts)
    if extras := previous_step.from_connector(context):
        if not flattened:
            raise unsupported("The connector PrevActionsPrevRewards without FlattenObservations")
        steps = [Branches([steps, *(chain for chain, _ in extras)])]
        size += sum(width for _, width in extras)
    if saved.filter:
        if saved.filter.mean.size != size:
            raise Refusal(f"The filter has {saved.filter.mean.size} inputs, but {space} gives {size}. Check the space.")
        filtering = filter_steps(saved.filter, context.release)
        made_floats = bool(steps) or (saved.new_stack and flattened)
        if not made_floats:
            _refuse_whole_numbers(context)
        steps = [*steps, *_narrowing(context, preprocessed, flattened), *filtering]
        notes.append(f"Normalises observations with the MeanStdFilter in {saved.filter.origin}.")
    return Inputs(steps, places, preprocessed, notes)


def _join(parts: list[tuple[Field, Chain]]) -> Chain:
    if len(parts) == 1:
        return parts[0][1]
    if any(chain for _, chain in parts):
        names = [".".join(field.path) for field, _ in parts]
        return [Branches([[Select(field.indices), *chain] for field, chain in parts], names)]
    indices = [index for field, _ in parts for index in field.indices]
    return [] if indices == sorted(indices) else [Select(indices)]


def _narrowing(context: PolicyContext, preprocessed: bool, flattened: bool) -> Chain:
    """The rounding that flattening does: it gives float32, so the filter never sees a wider Box's last digits."""
    space = context.observation_space
    boxes = [field.space for field in fields(space) if isinstance(field.space, Box)]
    if all(np.can_cast(box.dtype, np.float32) for box in boxes):
        return []
    if preprocessed:
        narrows = isinstance(space, Dict | Tuple) and context.release[releases.FLATTENS_TO_FLOAT32]
    else:
        narrows = flattened
    return [RoundToFloat()] if narrows else []


def _uses_preprocessor(context: PolicyContext) -> bool:
    saved, config = context.saved, context.config
    if saved.connectors is not None:
        return saved.connectors.flatten and not saved.new_stack
    if config.get("preprocessor_pref", "deepmind") is None and context.release[releases.PREF_SKIPS_PREPROCESSOR]:
        return False
    if "_disable_preprocessor_api" in config:
        return not config["_disable_preprocessor_api"]
    return not (context.algorithm == "PG" and context.release[releases.PG_SKIPS_PREPROCESSOR])


def _preprocessor_order(context: PolicyContext) -> list[Field]:
    """The fields as DictFlatteningPreprocessor joins them. It sorts a plain dict, but not an OrderedDict."""
    space = context.observation_space
    if not is_sorted(space) and not context.order_confirmed:
        outlines = [[(type(each.space), each.size) for each in walk(space)] for walk in (fields, sorted_fields)]
        if outlines[0] == outlines[1]:  # Otherwise a plain dict would have made the trainer fail.
            raise Refusal(
                Message(
                    "The keys of {space} are not sorted, so the network's input depends on the environment. State the "
                    "space with {--observation-space}: with sorted keys if the environment returns a plain dict, and "
                    "in its own order if it returns an OrderedDict.",
                    space=space,
                )
            )
    return fields(space)


def _encode(context: PolicyContext, leaf: Leaf, preprocessed: bool) -> Chain:
    raw = preprocessed and isinstance(leaf, MultiDiscrete) and not context.release[releases.ONE_HOT_MULTI_DISCRETE]
    if one_hot(leaf) and not raw:
        return one_hot(leaf)
    if preprocessed and leaf.shape == _ATARI_SCREEN:
        raise unsupported(f"RLlib takes {leaf} for an Atari screen and resizes it. Atari preprocessing")
    if not preprocessed or leaf.shape != _ATARI_RAM or not context.scales_atari_ram:
        return []
    if isinstance(leaf, Box) and leaf.dtype == "uint8" and context.release[releases.RAM_WRAPS_AROUND]:
        return [Affine(shift=-128), Truncate(256), Affine(1 / 128)]
    return [Affine(1 / 128, -1)]


def _refuse_whole_numbers(context: PolicyContext) -> None:
    """Refuses a filter on whole numbers in the releases that cast its result back to the observation's type."""
    space = context.observation_space
    whole = isinstance(space, MultiBinary | MultiDiscrete) or (isinstance(space, Box) and "float" not in space.dtype)
    graph = isinstance(context.saved.weights, Mapping) and not context.saved.is_torch
    if whole and context.release[releases.GRAPH_KEEPS_TYPE if graph else releases.FILTER_KEEPS_TYPE]:
        raise unsupported(f"MeanStdFilter on {space}, where RLlib rounds its result off,")


def _refuse_hidden_steps(context: PolicyContext) -> None:
    config, space = context.config, context.observation_space
    if context.model.get("custom_preprocessor"):
        raise unsupported(f"The custom_preprocessor {context.model['custom_preprocessor']}")
    if config.get("observation_fn") or (config.get("multiagent") or {}).get("observation_fn"):
        raise unsupported("An observation_fn, which changes what the policy sees,")
    named_like_atari = re.search(r"^ALE/|NoFrameskip|Deterministic-v|^[A-Z]\w+-v4$", str(config.get("env")))
    atari = named_like_atari or config.get("is_atari") or config.get("_is_atari")
    screen = isinstance(space, Box) and space.shape[:2] == (context.model.get("dim", 84),) * 2
    if atari and screen and config.get("preprocessor_pref", "deepmind") == "deepmind":
        raise unsupported(f"RLlib wraps {config.get('env')} in its Atari preprocessing, which")
