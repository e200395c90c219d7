"""Describes how RLlib turns an observation into the network's input: by flattening, and then by its filter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.policy.common_layers import one_hot
from sb2jvm.policy.layers import Affine, Branches, LayerList, RoundToFloat, Select, Truncate
from sb2jvm.policy.spaces import (
    Box,
    Dict,
    Field,
    LeafSpace,
    MultiBinary,
    MultiDiscrete,
    Tuple,
    fields,
    one_hot_encoded_size,
)
from sb2jvm.trainers.rllib import previous_step, releases
from sb2jvm.trainers.rllib.context import PolicyContext
from sb2jvm.trainers.rllib.filters import filter_steps
from sb2jvm.trainers.rllib.saved_policy import unsupported_feature_error
from sb2jvm.trainers.rllib.spaces import has_sorted_keys, sorted_fields

_ATARI_SCREEN_SHAPE = (210, 160, 3)
_ATARI_RAM_SHAPE = (128,)


@dataclass
class InputPreprocessing:
    """Holds the `steps` that compute the network's flat input, and each observation field's range in that input."""

    steps: LayerList
    ranges_by_field: dict[tuple[str, ...], range]
    preprocessed: bool
    notes: list[str]


def build_input_preprocessing(context: PolicyContext, traced: bool = False) -> InputPreprocessing:
    saved, space = context.saved, context.observation_space
    _refuse_custom_preprocessing(context)
    preprocessed = _uses_preprocessor(context)
    flattened = preprocessed or (saved.connectors is not None and saved.connectors.flatten)
    # RLlib's default ModelV2 one-hot encodes an unpreprocessed observation, but an RLModule or traced model does not.
    encoded = flattened or not (saved.new_stack or traced)
    if preprocessed:
        order = _fields_in_preprocessor_order(context)
    elif encoded:
        order = sorted_fields(space)
    else:
        order = fields(space)

    parts, places, notes, size = [], {}, [], 0
    for field in order:
        chain = _encode_field(context, field.space, preprocessed) if encoded else []
        width = one_hot_encoded_size(field.space) if chain else field.size
        parts.append((field, chain))
        places[field.path], size = range(size, size + width), size + width
        if chain and not one_hot(field.space):
            notes.append("Maps 128 inputs to (x - 128) / 128, as RLlib does: it takes them for Atari RAM.")

    steps = _concatenate_fields(parts)
    if extras := previous_step.inputs_added_by_connector(context):
        if not flattened:
            raise unsupported_feature_error("The connector PrevActionsPrevRewards without FlattenObservations")
        steps = [Branches([steps, *(chain for chain, _ in extras)])]
        size += sum(width for _, width in extras)
    if saved.filter:
        if saved.filter.mean.size != size:
            raise Refusal(f"The filter has {saved.filter.mean.size} inputs, but {space} gives {size}. Check the space.")
        filtering = filter_steps(saved.filter, context.ray_release)
        made_floats = bool(steps) or (saved.new_stack and flattened)
        if not made_floats:
            _refuse_filter_on_integers(context)
        steps = [*steps, *_float32_rounding_steps(context, preprocessed, flattened), *filtering]
        notes.append(f"Normalises observations with the MeanStdFilter in {saved.filter.origin}.")
    return InputPreprocessing(steps, places, preprocessed, notes)


def _concatenate_fields(parts: list[tuple[Field, LayerList]]) -> LayerList:
    if len(parts) == 1:
        return parts[0][1]
    if any(chain for _, chain in parts):
        names = [".".join(field.path) for field, _ in parts]
        return [Branches([[Select(field.indices), *chain] for field, chain in parts], names)]
    indices = [index for field, _ in parts for index in field.indices]
    return [] if indices == sorted(indices) else [Select(indices)]


def _float32_rounding_steps(context: PolicyContext, preprocessed: bool, flattened: bool) -> LayerList:
    """Returns a step that rounds to float32 if RLlib's flattening does so before the filter sees a wider Box."""
    space = context.observation_space
    boxes = [field.space for field in fields(space) if isinstance(field.space, Box)]
    if all(np.can_cast(box.dtype, np.float32) for box in boxes):
        return []
    if preprocessed:
        narrows = isinstance(space, Dict | Tuple) and context.ray_release[releases.FLATTENS_TO_FLOAT32]
    else:
        narrows = flattened
    return [RoundToFloat()] if narrows else []


def _uses_preprocessor(context: PolicyContext) -> bool:
    saved, config = context.saved, context.config
    if saved.connectors is not None:
        return saved.connectors.flatten and not saved.new_stack
    if (
        config.get("preprocessor_pref", "deepmind") is None
        and context.ray_release[releases.PREF_NONE_DISABLES_PREPROCESSOR]
    ):
        return False
    if "_disable_preprocessor_api" in config:
        return not config["_disable_preprocessor_api"]
    return not (context.algorithm == "PG" and context.ray_release[releases.PG_SKIPS_PREPROCESSOR])


def _fields_in_preprocessor_order(context: PolicyContext) -> list[Field]:
    """Returns the fields in DictFlatteningPreprocessor's order, which sorts a plain dict but not an OrderedDict."""
    space = context.observation_space
    if not has_sorted_keys(space) and not context.order_confirmed:
        as_saved = [(type(each.space), each.size) for each in fields(space)]
        as_sorted = [(type(each.space), each.size) for each in sorted_fields(space)]
        if as_saved == as_sorted:  # If the two orders had different shapes, a plain dict would have crashed training.
            raise Refusal(
                Message(
                    "The keys of {space} are not sorted, so the network's input depends on the environment. State the "
                    "space with {--observation-space}: with sorted keys if the environment returns a plain dict, and "
                    "in its own order if it returns an OrderedDict.",
                    space=space,
                )
            )
    return fields(space)


def _encode_field(context: PolicyContext, leaf: LeafSpace, preprocessed: bool) -> LayerList:
    raw = preprocessed and isinstance(leaf, MultiDiscrete) and not context.ray_release[releases.ONE_HOT_MULTI_DISCRETE]
    if one_hot(leaf) and not raw:
        return one_hot(leaf)
    if preprocessed and leaf.shape == _ATARI_SCREEN_SHAPE:
        raise unsupported_feature_error(f"RLlib takes {leaf} for an Atari screen and resizes it. Atari preprocessing")
    if not preprocessed or leaf.shape != _ATARI_RAM_SHAPE or not context.scales_atari_ram:
        return []
    if (
        isinstance(leaf, Box)
        and leaf.dtype == "uint8"
        and context.ray_release[releases.ATARI_RAM_SHIFT_UNDERFLOWS_UINT8]
    ):
        return [Affine(shift=-128), Truncate(256), Affine(1 / 128)]
    return [Affine(1 / 128, -1)]


def _refuse_filter_on_integers(context: PolicyContext) -> None:
    """Refuses a filter on integer observations in the Ray releases that cast its result back to integers."""
    space = context.observation_space
    whole = isinstance(space, MultiBinary | MultiDiscrete) or (isinstance(space, Box) and "float" not in space.dtype)
    graph = isinstance(context.saved.weights, Mapping) and not context.saved.is_torch
    if whole and context.ray_release[releases.TF_INPUT_KEEPS_DTYPE if graph else releases.FILTER_KEEPS_DTYPE]:
        raise unsupported_feature_error(f"MeanStdFilter on {space}, where RLlib rounds its result off,")


def _refuse_custom_preprocessing(context: PolicyContext) -> None:
    config, space = context.config, context.observation_space
    if context.model_config.get("custom_preprocessor"):
        raise unsupported_feature_error(f"The custom_preprocessor {context.model_config['custom_preprocessor']}")
    if config.get("observation_fn") or (config.get("multiagent") or {}).get("observation_fn"):
        raise unsupported_feature_error("An observation_fn, which changes what the policy sees,")
    named_like_atari = re.search(r"^ALE/|NoFrameskip|Deterministic-v|^[A-Z]\w+-v4$", str(config.get("env")))
    atari = named_like_atari or config.get("is_atari") or config.get("_is_atari")
    screen = isinstance(space, Box) and space.shape[:2] == (context.model_config.get("dim", 84),) * 2
    if atari and screen and config.get("preprocessor_pref", "deepmind") == "deepmind":
        raise unsupported_feature_error(f"RLlib wraps {config.get('env')} in its Atari preprocessing, which")
