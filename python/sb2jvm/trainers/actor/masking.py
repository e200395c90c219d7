"""Where an actor's mask of the allowed choices comes from."""

from collections.abc import Sequence

from sb2jvm.checking.plan import spans
from sb2jvm.errors import Message, Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.heads import Mask
from sb2jvm.trainers.actor.results import Part
from sb2jvm.wrappers.live import Wrapped


class Masking:
    """`mask` tells the heads where the mask is. `path` leads to the observation's field, if that holds it."""

    def __init__(self, stated: bool | str, wrapped: Wrapped, parts: Sequence[Part]) -> None:
        self.heads = spans(size for part in parts for size in part.choice_sizes)
        self.mask: Mask | None = None
        self.path: tuple[str, ...] | None = None
        self._in_java = self._at_actor = None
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
            self.mask = Mask("required")
            return
        self._in_java = _field_named(stated, wrapped.observation_space)
        self._at_actor = _field_named(stated, wrapped.actor_observation_space)
        if self._in_java is None:
            raise Refusal(
                Message(
                    "The observation that Java passes, {observation_space}, has no key {stated!r}. "
                    "If the mask is no part of it, say {--mask}, and Java passes the mask beside it.",
                    observation_space=wrapped.observation_space,
                    stated=stated,
                )
            )
        for field in filter(None, (self._in_java, self._at_actor)):
            if field.size != self.heads[-1].stop:
                raise Refusal(
                    f"The mask {stated!r} is {field.space}, but the action has {self.heads[-1].stop} choices, and a "
                    "mask needs one entry for each."
                )
        self.mask, self.path = Mask("observation", self._in_java.offset), self._in_java.path

    def allowed(self, observation: Array, drawn: Array) -> Array | None:
        """The mask as the trainer would read it, from the actor's observation if that still holds it."""
        if self._at_actor:
            return observation[self._at_actor.indices]
        return drawn if self.mask else None


def _field_named(key: str, space: spaces.Space) -> spaces.Field | None:
    return next((field for field in spaces.fields(space) if field.path and ".".join(field.path) == key), None)
