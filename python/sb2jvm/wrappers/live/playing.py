"""Plays a script under copies of the real wrappers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.errors import Refusal
from sb2jvm.numpy_tracer.terms import Unrecordable
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.copies import Player, WrapperRunner
from sb2jvm.wrappers.live.levels import EnvLayer
from sb2jvm.wrappers.live.values import cast, flattened, from_row

Act: TypeAlias = Callable[[Array, int], Array]
"""From the actor's flat observation, and the number of the script's row, to the actor's flat action."""


def play(
    java: EnvLayer,
    wrappers: Sequence[EnvLayer],
    flatten: Callable[[Any], Array],
    action_space: Any,
    script: Mapping[str, Array],
    act: Act,
) -> Array:
    """`wrappers` run from Java's level outwards. `flatten` and `action_space` are the actor's."""
    scripted = _Scripted(java, script["obs"])
    player: Player = scripted
    for level in wrappers:
        player = _Wrapped(level, player)
    for row, starts in enumerate(script["episode_start"]):
        if starts or not row:
            observation = player.reset()
        action = np.ravel(act(flatten(observation).astype(np.float64), row))
        observation = player.step(from_row(action_space, action, is_action=True))[0]
    return np.array(scripted.received, np.float32)


class _Scripted:
    """Emits the script's observations. No episode ends by itself: the next one's reset emits its first row again."""

    def __init__(self, java: EnvLayer, rows: Array) -> None:
        self.received: list[Array] = []
        self._java = java
        self._rows = rows

    def reset(self) -> Any:
        return from_row(self._java.observation_space, self._rows[len(self.received) % len(self._rows)])

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        self.received.append(flattened(leaves(self._java.action_space, action)))
        return self.reset(), 0.0, False


class _Wrapped:
    """One level around a player."""

    def __init__(self, level: EnvLayer, inner: Player) -> None:
        self._level = level
        self._wrapper = level.copy() if level.copy else None
        self._player = WrapperRunner(self._wrapper, level.convention, inner) if level.copy else inner

    def reset(self) -> Any:
        return self._stored(self._calling(self._player.reset))

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        if self._level.library_name == "RescaleAction" and "func" not in vars(self._wrapper):
            # Gymnasium 0.29 asserts that the action is within its bounds, before it clips.
            action = np.clip(action, self._level.action_space.low, self._level.action_space.high)
        return self._stored(self._calling(self._player.step, action)[0]), 0.0, False

    def _stored(self, observation: Any) -> Any:
        return cast(self._level.observation_space, observation) if self._level.casts else observation

    def _calling(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return method(*arguments)
        except Refusal:
            raise
        except (Exception, Unrecordable) as error:
            name = self._level.name
            raise Refusal(
                f"A copy of the wrapper {name} failed on made-up observations ({type(error).__name__}: {error}), so "
                f'the export cannot be checked. Pass java_replaces="{name}" if Java stands in for that wrapper.'
            ) from error
