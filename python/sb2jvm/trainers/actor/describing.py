"""Puts an actor between its wrappers and the heads that its result needs, and checks the whole against the actor."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sb2jvm.checking.check import checked_policy
from sb2jvm.checking.player import PlayRequest
from sb2jvm.errors import Message, Refusal
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.actor import results
from sb2jvm.trainers.actor.masking import Masking
from sb2jvm.trainers.actor.network import ActorNetwork, Setting
from sb2jvm.trainers.actor.player import Act, ActorPlayer
from sb2jvm.trainers.actor.results import Meaning, Returns
from sb2jvm.trainers.real_play import play_episodes
from sb2jvm.wrappers.live import Wrapped


def describe_actor(
    open_actor: Callable[[Setting], AbstractContextManager[ActorNetwork]],
    wrapped: Wrapped,
    returns: Meaning | Returns | None,
    mask: bool | str,
    sampling: bool = False,
    act: Act | None = None,
    play: PlayRequest | None = None,
) -> Policy:
    """`mask` is true for a mask that Java passes, or the key of the observation that holds one."""
    parts = results.parts_of(returns, wrapped.actor_action_space)
    masking = Masking(mask, wrapped, parts)
    actors_spaces = wrapped.actor_observation_space, wrapped.actor_action_space
    setting = Setting(*actors_spaces, masking.path, act is not None, wrapped.has_known_order)
    with open_actor(setting) as network:
        player = ActorPlayer(network, wrapped, parts, masking, act)
        policy = checked_policy(player, play_episodes(player, play))
    if sampling and any(part.word != "logits" for part in player.parts):
        raise Refusal(
            Message(
                "Java samples an actor's action only from logits: not from values, probabilities or a continuous "
                "action. Return the logits and say {--returns logits}, or export without {--sampling}."
            )
        )
    return policy
