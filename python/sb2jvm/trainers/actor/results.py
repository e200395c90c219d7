"""What an actor's result is, by the user's word for each part of the action, and how it becomes that action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Head, Mask
from sb2jvm.policy.layers import Activation, Affine, Clip, Function, Select

Returns: TypeAlias = str | Sequence["Returns"] | Mapping[str, "Returns"]

_MEANINGS = {
    "action": "the action itself, which is used as it is",
    "unclipped": "a continuous action, which is clipped to the bounds",
    "unit": "a continuous action, which is clipped to -1..1 and then mapped onto the bounds",
    "tanh": "a continuous action before its tanh, which is applied and then mapped onto the bounds",
    "logits": "a logit for each discrete choice; the best wins, and Java can also sample",
    "values": "a Q-value, probability or other score for each discrete choice; the best wins",
}
RETURNS_HELP = "".join(f"\n    {word:<10} {meaning}" for word, meaning in _MEANINGS.items())

_SPACES = {
    "action": (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    "unclipped": (spaces.Box,),
    "unit": (spaces.Box,),
    "tanh": (spaces.Box,),
    "logits": (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    "values": (spaces.Discrete, spaces.MultiDiscrete),
}
_BOUNDS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Meaning:
    """All that the user says of an actor's result."""

    words: Returns | None
    mean_and_log_std: bool = False
    """Whether the means of a continuous action are followed by as many log deviations."""
    within_bounds: bool = False
    """Whether the user wrote the action space's bounds, so that an `action` outside them is a contradiction."""


@dataclass(frozen=True)
class Part:
    """One field of the action space, and the user's word for it."""

    space: spaces.Leaf
    word: str
    entries: range
    """Where the part lies in the actor's flat result."""
    mask_entries: range
    """Where the part's choices lie in a mask, which has no entries for continuous parts."""
    log_std_count: int = 0
    """How many log deviations follow `entries` in the result. The export ignores them."""
    within_bounds: bool = False

    def head(self, mask: Mask | None) -> Head:
        """The part's step in the graph. `mask` says where the whole mask starts."""
        own, space = [Select(self.entries)], self.space
        if self.word == "action":
            return Continuous(own)
        if isinstance(space, spaces.Box):
            if self.word == "unclipped":
                return Continuous(own, output=clip_to(space))
            squashing = Activation(Function.TANH) if self.word == "tanh" else Clip(-1, 1)
            return Continuous(own, output=[squashing, *rescale_to(space)])
        if isinstance(space, spaces.MultiBinary):
            return Bernoulli(own)
        first = spaces.bounds(space)[0]
        own_mask = mask and Mask(mask.source, mask.offset + self.mask_entries.start)
        from_start = [Affine(1, first)] if first.any() else []
        return Choice(own, spaces.choices(space), self.word == "logits", own_mask, from_start)

    def action(self, result: Array, allowed: Array | None) -> Array:
        """The same step in NumPy, against which the graph is checked."""
        own = result[self.entries]
        low, high = spaces.bounds(self.space)
        if self.word == "action":
            return own
        if self.word == "unclipped":
            return np.asarray(np.clip(own, low, high))
        if self.word in ("unit", "tanh"):
            squashed = np.tanh(own) if self.word == "tanh" else np.clip(own, -1, 1)
            return np.asarray(low + (squashed + 1) / 2 * (high.astype(np.float64) - low))
        if isinstance(self.space, spaces.MultiBinary):
            return own > 0
        if allowed is not None:
            own = np.where(allowed[self.mask_entries] > 0, own, -np.inf)
        return np.asarray(low + [scores.argmax() for scores in self.each_choice(own)])

    @property
    def choice_sizes(self) -> tuple[int, ...]:
        """The count of scores for each discrete choice; empty for a part that is no choice among scores."""
        if self.word != "action" and isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            return spaces.choices(self.space)
        return ()

    def each_choice(self, scores: Array) -> list[Array]:
        return np.split(scores, np.cumsum(self.choice_sizes)[:-1], axis=-1)


def parts_of(returns: Meaning | Returns | None, space: spaces.Space) -> list[Part]:
    meaning = returns if isinstance(returns, Meaning) else Meaning(returns)
    if meaning.words is None:
        raise Refusal(
            Message(
                "Trainers differ in what an actor's result is, so {--returns} must say it:{returns_help}",
                returns_help=RETURNS_HELP,
            )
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
    parts: list[Part] = []
    start = mask_start = 0
    for field, word in zip(fields, _words(meaning.words, space), strict=True):
        _refuse_misfit(word, field)
        is_scored = word != "action" and isinstance(field.space, spaces.Discrete | spaces.MultiDiscrete)
        size = spaces.encoded_size(field.space) if is_scored else field.size
        entries = range(start, start + size)
        mask_entries = range(mask_start, mask_start + size if is_scored else mask_start)
        log_std_count = size if meaning.mean_and_log_std and isinstance(field.space, spaces.Box) else 0
        parts.append(Part(field.space, word, entries, mask_entries, log_std_count, meaning.within_bounds))
        start, mask_start = entries.stop + log_std_count, mask_entries.stop
    return parts


def refuse_other_size(parts: Sequence[Part], size: int, space: spaces.Space) -> None:
    needed = parts[-1].entries.stop + parts[-1].log_std_count
    if size == needed:
        return
    words = ", ".join(dict.fromkeys(part.word for part in parts))
    means = sum(len(part.entries) for part in parts if isinstance(part.space, spaces.Box))
    advice: str
    if any(part.log_std_count for part in parts):
        advice = Message(
            "With {--mean-and-log-std}, that counts a log deviation for each of the {means} means.", means=means
        )
    elif size == spaces.flat_size(space):
        advice = Message("If the result is the action itself, say {--returns action}.")
    elif size == spaces.encoded_size(space):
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


def refuse_other_meaning(parts: Sequence[Part], results: Array) -> None:
    """Refuses a word that the actor's results contradict. `results` has a row for each observation of the check."""
    results = results[~np.isnan(results).any(axis=1)]
    if not len(results):
        return
    for part in parts:
        own = results[:, part.entries]
        if part.word == "action" and isinstance(part.space, spaces.Box):
            if part.within_bounds:
                _refuse_out_of_bounds(part.space, own)
        elif part.word == "action":
            low, high = spaces.bounds(part.space)
            if (outside := (own != own.round()) | (own < low) | (own > high)).any():
                raise Refusal(
                    Message(
                        "The actor's result holds {value:g}, which is not in {space}, so it is not the action itself. "
                        "For scores, say {--returns logits} or {--returns values}.",
                        value=own[outside][0],
                        space=part.space,
                    )
                )
        elif part.word == "logits" and isinstance(part.space, spaces.MultiBinary) and ((own >= 0) & (own <= 1)).all():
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


def with_probabilities_as_values(part: Part, results: Array) -> Part:
    """Takes `logits` that add up to 1 as `values`: probabilities give the same best choice, but other samples."""
    own = results[~np.isnan(results).any(axis=1)][:, part.entries]
    if part.word != "logits" or not part.choice_sizes or (own < 0).any():
        return part
    adds_up = all(np.allclose(scores.sum(axis=1), 1, atol=1e-3) for scores in part.each_choice(own))
    return replace(part, word="values") if adds_up else part


def _words(returns: Returns, space: spaces.Space) -> list[str]:
    """The user's word for each field of the space."""
    count = len(spaces.fields(space))
    if isinstance(returns, str):
        return _words(returns.split(","), space) if "," in returns else [returns.strip()] * count
    if isinstance(returns, Mapping):
        if isinstance(space, spaces.Dict) and returns.keys() == space.spaces.keys():
            return [word for key, part in space.spaces.items() for word in _words(returns[key], part)]
    elif isinstance(returns, Sequence):
        if len(returns) == count and all(isinstance(word, str) for word in returns):
            return [str(word).strip() for word in returns]
        if isinstance(space, spaces.Tuple) and len(returns) == len(space.spaces):
            return [word for each, part in zip(returns, space.spaces, strict=True) for word in _words(each, part)]
    raise Refusal(
        Message(
            "{--returns} is {returns!r:.200}, but takes one word, or one for each part of the action space {space}. "
            "The words are:{returns_help}",
            returns=returns,
            space=space,
            returns_help=RETURNS_HELP,
        )
    )


def _refuse_misfit(word: str, field: spaces.Field) -> None:
    if word not in _MEANINGS:
        raise Refusal(
            Message(
                "{--returns} has no word {word!r:.50}. The words are:{returns_help}",
                word=word,
                returns_help=RETURNS_HELP,
            )
        )
    if not isinstance(field.space, _SPACES[word]):
        fitting = ", ".join(each for each, kinds in _SPACES.items() if isinstance(field.space, kinds))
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
