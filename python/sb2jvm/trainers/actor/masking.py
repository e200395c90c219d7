"""This module decides where an actor's action mask comes from: Java's caller, or a field of the observation."""

from collections.abc import Sequence

from sb2jvm.checking.plan import consecutive_index_ranges
from sb2jvm.errors import Message, Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.heads import MaskLocation
from sb2jvm.trainers.actor.results import ActionPart
from sb2jvm.wrappers.live import InspectedWrappers


class MaskSource:
    """This locates the action mask. `mask` tells the heads where it is, and `path` names its observation field."""

    def __init__(self, stated: bool | str, wrapped: InspectedWrappers, parts: Sequence[ActionPart]) -> None:
        choice_sizes: list[int] = []
        for part in parts:
            choice_sizes += part.categorical_sizes
        self.heads = consecutive_index_ranges(choice_sizes)
        self.mask: MaskLocation | None = None
        self.path: tuple[str, ...] | None = None
        self._java_field = self._actor_field = None
        if not stated:
            return
        if not self.heads:
            raise Refusal(
                Message(
                    "A mask rules out discrete choices by their scores, so it needs a Discrete or MultiDiscrete "
                    "action, with {--returns logits} or {--returns values}."
                )
            )
        if not isinstance(stated, str):
            self.mask = MaskLocation("required")
            return
        self._java_field = _field_named(stated, wrapped.observation_space)
        self._actor_field = _field_named(stated, wrapped.actor_observation_space)
        if self._java_field is None:
            raise Refusal(
                Message(
                    "The observation that Java passes, {observation_space}, has no key {stated!r}. "
                    "If the mask is no part of it, say {--mask}, and Java passes the mask beside it.",
                    observation_space=wrapped.observation_space,
                    stated=stated,
                )
            )
        for field in filter(None, (self._java_field, self._actor_field)):
            if field.size != self.heads[-1].stop:
                raise Refusal(
                    f"The mask {stated!r} is {field.space}, but the action has {self.heads[-1].stop} choices, and a "
                    "mask needs one entry for each."
                )
        self.mask, self.path = MaskLocation("observation", self._java_field.offset), self._java_field.path

    def allowed_choices(self, observation: Array, drawn: Array) -> Array | None:
        """Returns the mask that the trainer would use: from the actor's observation if it is there, or else `drawn`."""
        if self._actor_field:
            return observation[self._actor_field.indices]
        return drawn if self.mask else None


def _field_named(key: str, space: spaces.Space) -> spaces.Field | None:
    for field in spaces.fields(space):
        if field.path and ".".join(field.path) == key:
            return field
    return None
