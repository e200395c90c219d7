"""This module builds a policy from an actor, its wrappers and its action heads, and checks it against the actor."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Message, Refusal
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.actor import results
from sb2jvm.trainers.actor.masking import MaskSource
from sb2jvm.trainers.actor.network import ActorContext, ActorNetwork
from sb2jvm.trainers.actor.player import ActFunction, ActorPlayer
from sb2jvm.trainers.actor.results import ResultMeaning
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.wrappers.live import InspectedWrappers


def describe_actor(
    open_actor: Callable[[ActorContext], AbstractContextManager[ActorNetwork]],
    wrapped: InspectedWrappers,
    meaning: ResultMeaning,
    mask: bool | str,
    sampling: bool = False,
    act: ActFunction | None = None,
    play: PlayRequest | None = None,
) -> Policy:
    """Returns the checked policy. `mask` is true if Java passes a mask, or the observation key that holds one."""
    parts = results.split_into_action_parts(meaning, wrapped.actor_action_space)
    masking = MaskSource(mask, wrapped, parts)
    actors_spaces = wrapped.actor_observation_space, wrapped.actor_action_space
    context = ActorContext(*actors_spaces, masking.path, act is not None, wrapped.has_known_order, wrapped.env_count)
    with open_actor(context) as network:
        player = ActorPlayer(network, wrapped, parts, masking, act)
        policy = describe_and_check(player, play_episodes(player, play))
    if sampling and any(part.kind != "logits" for part in player.parts):
        raise Refusal(
            Message(
                "Java samples an actor's action only from logits: not from values, probabilities or a continuous "
                "action. Return the logits and say {--returns logits}, or export without {--sampling}."
            )
        )
    return policy
