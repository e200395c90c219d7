"""This module turns an actor's result into an action, according to what the user's `returns` says the result is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.common_layers import clip_to_bounds, rescale_to_bounds
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, ContinuousHead, Head, MaskLocation
from sb2jvm.policy.layers import Activation, Affine, Clip, ElementwiseFunction, Select

ResultKind: TypeAlias = str | Sequence["ResultKind"] | Mapping[str, "ResultKind"]

_KIND_DESCRIPTIONS = {
    "action": "the action itself, which is used as it is",
    "unclipped": "a continuous action, which is clipped to the bounds",
    "unit": "a continuous action, which is clipped to -1..1 and then mapped onto the bounds",
    "tanh": "a continuous action before its tanh, which is applied and then mapped onto the bounds",
    "logits": "a logit for each discrete choice; the best wins, and Java can also sample",
    "values": "a Q-value, probability or other score for each discrete choice; the best wins",
}
RETURNS_OPTION_HELP = "".join(f"\n    {word:<10} {meaning}" for word, meaning in _KIND_DESCRIPTIONS.items())

_ALLOWED_SPACES_BY_RESULT_KIND = {
    "action": (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    "unclipped": (spaces.Box,),
    "unit": (spaces.Box,),
    "tanh": (spaces.Box,),
    "logits": (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    "values": (spaces.Discrete, spaces.MultiDiscrete),
}
_BOUNDS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class ResultMeaning:
    """This holds what the user states about an actor's result, such as whether it is logits or a squashed action."""

    returns: ResultKind | None
    mean_and_log_std: bool = False
    """This is true if the means of a continuous action are followed by as many log standard deviations."""
    within_bounds: bool = False
    """This is true if the user typed the action space's bounds, so that an `action` result outside them is refused."""


@dataclass(frozen=True)
class ActionPart:
    """This is one field of the action space. `kind` is the value of `returns` for the field, such as `logits`."""

    space: spaces.LeafSpace
    kind: str
    entries: range
    """These are the indices of this action field's numbers in the actor's flat result."""
    mask_entries: range
    """These are the indices of this action field's choices in the mask. A continuous field has none."""
    log_std_count: int = 0
    """This many log standard deviations follow the field's means in the actor's result. The export ignores them."""
    within_bounds: bool = False

    def action_head(self, mask: MaskLocation | None) -> Head:
        """Returns the head that computes this action field in the export. `mask` says where the whole mask starts."""
        own, space = [Select(self.entries)], self.space
        if self.kind == "action":
            return ContinuousHead(own)
        if isinstance(space, spaces.Box):
            if self.kind == "unclipped":
                return ContinuousHead(own, output=clip_to_bounds(space))
            squashing = Activation(ElementwiseFunction.TANH) if self.kind == "tanh" else Clip(-1, 1)
            return ContinuousHead(own, output=[squashing, *rescale_to_bounds(space)])
        if isinstance(space, spaces.MultiBinary):
            return BernoulliHead(own)
        first = spaces.bounds(space)[0]
        own_mask = MaskLocation(mask.source, mask.offset + self.mask_entries.start) if mask else None
        from_start = [Affine(1, first)] if first.any() else []
        return CategoricalHead(own, spaces.choice_counts(space), self.kind == "logits", own_mask, from_start)

    def compute_action(self, result: Array, allowed: Array | None) -> Array:
        """Computes this action field from the actor's result in NumPy, as the reference for checking the export."""
        own = result[self.entries]
        low, high = spaces.bounds(self.space)
        if self.kind == "action":
            return own
        if self.kind == "unclipped":
            return np.asarray(np.clip(own, low, high))
        if self.kind in ("unit", "tanh"):
            squashed = np.tanh(own) if self.kind == "tanh" else np.clip(own, -1, 1)
            return np.asarray(low + (squashed + 1) / 2 * (high.astype(np.float64) - low))
        if isinstance(self.space, spaces.MultiBinary):
            return own > 0
        if allowed is not None:
            own = np.where(allowed[self.mask_entries] > 0, own, -np.inf)
        return np.asarray(low + [scores.argmax() for scores in self.split_scores_per_categorical(own)])

    @property
    def categorical_sizes(self) -> tuple[int, ...]:
        """Returns the size of each categorical in this field, or () if the field is not chosen by scores."""
        if self.kind != "action" and isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            return spaces.choice_counts(self.space)
        return ()

    def split_scores_per_categorical(self, scores: Array) -> list[Array]:
        return np.split(scores, np.cumsum(self.categorical_sizes)[:-1], axis=-1)


def decode_action(parts: Sequence[ActionPart], result: Array, allowed: Array | None) -> Array:
    return np.concatenate([part.compute_action(result, allowed) for part in parts])


def split_into_action_parts(meaning: ResultMeaning, space: spaces.Space) -> list[ActionPart]:
    if meaning.returns is None:
        raise Refusal(
            Message("Trainers differ in what an actor's result is, so {--returns} must say it:") + RETURNS_OPTION_HELP
        )
    fields = spaces.fields(space)
    if meaning.mean_and_log_std and sum(isinstance(field.space, spaces.Box) for field in fields) != 1:
        raise Refusal(
            Message(
                "{--mean-and-log-std} is for an action space with exactly one Box, and this is {space}. "
                "Pass an actor that gives no deviations, or export RLlib's checkpoint if the actor is from RLlib.",
                space=space,
            )
        )
    parts: list[ActionPart] = []
    start = mask_start = 0
    for field, word in zip(fields, _result_kind_of_each_field(meaning.returns, space), strict=True):
        _refuse_kind_unfit_for_space(word, field)
        is_scored = word != "action" and isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete)
        size = spaces.one_hot_encoded_size(field.space) if is_scored else field.size
        entries = range(start, start + size)
        mask_entries = range(mask_start, mask_start + size if is_scored else mask_start)
        log_std_count = size if meaning.mean_and_log_std and isinstance(field.space, spaces.Box) else 0
        parts.append(ActionPart(field.space, word, entries, mask_entries, log_std_count, meaning.within_bounds))
        start, mask_start = entries.stop + log_std_count, mask_entries.stop
    return parts


def refuse_wrong_result_size(parts: Sequence[ActionPart], size: int, space: spaces.Space) -> None:
    needed = parts[-1].entries.stop + parts[-1].log_std_count
    if size == needed:
        return
    words = ", ".join(dict.fromkeys(part.kind for part in parts))
    means = sum(len(part.entries) for part in parts if isinstance(part.space, spaces.Box))
    advice: str
    if any(part.log_std_count for part in parts):
        advice = Message("With {--mean-and-log-std}, that counts a log deviation for each of the {n} means.", n=means)
    elif size == spaces.flat_size(space):
        advice = Message("If the result is the action itself, say {--returns action}.")
    elif size == spaces.one_hot_encoded_size(space):
        advice = Message("If it holds a score for each choice, say {--returns logits} or {--returns values}.")
    elif size == needed + means:
        advice = Message(
            "If the means are followed by their log deviations, add {--mean-and-log-std}. RLlib's own ONNX export is "
            "like that, but lacks RLlib's filters, so export RLlib's checkpoint if you have it."
        )
    else:
        advice = "Check the spaces. The result must hold nothing else, such as a critic's value."
    raise Refusal(
        f"The actor's result has {size} numbers, but the action space {space} takes {needed} as {words}. " + advice
    )


def refuse_results_unfit_for_kind(parts: Sequence[ActionPart], results: Array) -> None:
    """Refuses a `returns` that the actor's results contradict. `results` has a row for each test observation."""
    results = results[~np.isnan(results).any(axis=1)]
    if not len(results):
        return
    for part in parts:
        own = results[:, part.entries]
        if part.kind == "action" and isinstance(part.space, spaces.Box):
            if part.within_bounds:
                _refuse_out_of_bounds(part.space, own)
        elif part.kind == "action":
            low, high = spaces.bounds(part.space)
            outside = (own != own.round()) | (own < low) | (own > high)
            if outside.any():
                raise Refusal(
                    Message(
                        "The actor's result holds {value:g}, which is not in {space}, so it is not the action itself. "
                        "For scores, say {--returns logits} or {--returns values}.",
                        value=own[outside][0],
                        space=part.space,
                    )
                )
        elif part.kind == "logits" and isinstance(part.space, spaces.MultiBinary) and ((own >= 0) & (own <= 1)).all():
            raise Refusal(
                "The actor's result always lies between 0 and 1, as probabilities do. As logits, they would switch "
                f"on every entry of {part.space}. Return the logits, from before the sigmoid."
            )


def _refuse_out_of_bounds(space: spaces.Box, actions: Array) -> None:
    low, high = spaces.bounds(space)
    outside = ~np.isclose(actions, np.clip(actions, low, high), rtol=_BOUNDS_TOLERANCE, atol=_BOUNDS_TOLERANCE)
    if outside.any():
        raise Refusal(
            Message(
                "The actor's result holds {value:g}, which is outside the action space {space}, so it is not the "
                "action itself. If the environment got the result clipped to the bounds, as Godot's do, say "
                "{--returns unclipped}. If it got the result as it is, state the Box with the bounds -inf and inf.",
                value=actions[outside][0],
                space=space,
            )
        )


def treat_probabilities_as_values(part: ActionPart, results: Array) -> ActionPart:
    """Treats `logits` that sum to 1 as `values`, since probabilities give the same best choice but other samples."""
    own = results[~np.isnan(results).any(axis=1)][:, part.entries]
    if part.kind != "logits" or not part.categorical_sizes or (own < 0).any():
        return part
    adds_up = all(np.allclose(scores.sum(axis=1), 1, atol=1e-3) for scores in part.split_scores_per_categorical(own))
    return replace(part, kind="values") if adds_up else part


def _result_kind_of_each_field(returns: ResultKind, space: spaces.Space) -> list[str]:
    """Returns the kind of result, such as `logits`, that `returns` states for each field of the action space."""
    count = len(spaces.fields(space))
    if isinstance(returns, str):
        if "," in returns:
            return _result_kind_of_each_field(returns.split(","), space)
        return [returns.strip()] * count
    kinds = []
    if isinstance(returns, Mapping):
        if isinstance(space, spaces.Dict) and returns.keys() == space.spaces.keys():
            for key, subspace in space.spaces.items():
                kinds += _result_kind_of_each_field(returns[key], subspace)
            return kinds
    elif isinstance(returns, Sequence):
        if len(returns) == count and all(isinstance(word, str) for word in returns):
            return [str(word).strip() for word in returns]
        if isinstance(space, spaces.Tuple) and len(returns) == len(space.spaces):
            for stated, subspace in zip(returns, space.spaces, strict=True):
                kinds += _result_kind_of_each_field(stated, subspace)
            return kinds
    raise Refusal(
        Message(
            "{--returns} is {returns!r:.200}, but takes one word, or one for each part of the action space {space}. "
            "The words are:{returns_help}",
            returns=returns,
            space=space,
            returns_help=RETURNS_OPTION_HELP,
        )
    )


def _refuse_kind_unfit_for_space(word: str, field: spaces.Field) -> None:
    if word not in _KIND_DESCRIPTIONS:
        raise Refusal(Message("{--returns} has no word {word!r:.50}. The words are:", word=word) + RETURNS_OPTION_HELP)
    if not isinstance(field.space, _ALLOWED_SPACES_BY_RESULT_KIND[word]):
        fitting = ", ".join(
            each for each, kinds in _ALLOWED_SPACES_BY_RESULT_KIND.items() if isinstance(field.space, kinds)
        )
        each_part = Message(" {--returns} also takes a list, with a word for each part.") if field.path else ""
        raise Refusal(f"The word {word} does not fit an action in {field.space}. These do: {fitting}." + each_part)
    if word in ("unit", "tanh") and isinstance(field.space, spaces.Box) and not field.space.bounded:
        raise Refusal(
            Message(
                "The word {word} maps the result onto the bounds of {space}, and those are infinite. "
                "If a wrapper such as ClipAction or RescaleAction bounds the action, say {--returns action}.",
                word=word,
                space=field.space,
            )
        )
