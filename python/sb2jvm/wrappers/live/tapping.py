"""Records the observations and actions of the environment that Java replaces, while real episodes are played."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.levels import EnvLayer, Levels, take_apart
from sb2jvm.wrappers.live.live_spaces import described, numeric
from sb2jvm.wrappers.live.looking import Wrapped
from sb2jvm.wrappers.live.nesting import Member, convention_of, has_workers, members_of
from sb2jvm.wrappers.live.sides import SIDES, Side
from sb2jvm.wrappers.live.taps import Entry, Log, Place, Taps, resets_in_next_step
from sb2jvm.wrappers.live.workers import WorkerError, in_workers

_IN_WORKER = "sb2jvm_taps"
"""An environment in a worker process keeps its recording hooks in the attribute of this name."""


class Tap:
    """Gives the steps that were recorded in real play. Only the sub-environments in `members` judge the export."""

    def __init__(self, members: list[int], wrapped: Wrapped, read: Callable[[], Log]) -> None:
        self.members = members
        self._widths = spaces.flat_size(wrapped.observation_space), spaces.flat_size(wrapped.action_space)
        self._read = read

    def rows(self) -> list[dict[str, Array]]:
        """Returns the columns `obs`, `action`, `episode_start`, `reward` and `step`, for each judging sub-environment.

        A row's `step` counts the calls of the outermost `step` method before the call in which the action was taken.
        """
        log = self._read()
        rows = []
        for member in self.members:
            seen, done = (log.get((side, member), []) for side in SIDES)
            rows.append(self._rows(seen, done))
        return rows

    def _rows(self, seen: list[Entry], done: list[Entry]) -> dict[str, Array]:
        steps = [entry.step for entry in seen]
        if len(set(steps)) < len(steps) or steps != [entry.step for entry in done]:
            raise Refusal(
                "In play, a wrapper took steps of its own, or several for one action, which no export can do. "
                "Pass that wrapper as java_replaces."
            )
        columns = {}
        for name, side, entries, width in zip(("obs", "action"), SIDES, (seen, done), self._widths, strict=True):
            if sizes := {entry.numbers.size for entry in entries} - {width}:
                raise Refusal(f"In play, an {side} had {min(sizes)} numbers, although its space has {width}.")
            columns[name] = np.array([entry.numbers for entry in entries], np.float64).reshape(len(entries), width)
        return {
            **columns,
            "episode_start": np.array([entry.starts_episode for entry in seen], bool),
            "reward": np.array([entry.reward for entry in seen], np.float64),
            "step": np.array(steps, np.int64),
        }


@contextmanager
def tapped(env: Any, wrapped: Wrapped) -> Iterator[Tap]:
    """Records real play during a `with` block, with normalisers frozen.

    `env` must be wrapped as the exported one is.
    """
    members = members_of(env)
    levels = take_apart(env, with_copies=False)
    judged = _judged(members, wrapped)
    places = _places(levels.get(judged[0], levels[0]), wrapped)
    vector = members[0].objects[-1]
    with ExitStack() as stack:
        taps = Taps(env)
        stack.callback(taps.close)
        remote_places = taps.install(places)
        if not has_workers(vector) or levels[0][-1].hidden:
            yield Tap(judged, wrapped, lambda: taps.log)
            return
        stack.callback(_close_in_workers, vector)
        _asking(vector, _install_in_worker, remote_places, resets_in_next_step(vector))

        def read() -> Log:
            log = dict(taps.log)
            for number, workers_log in enumerate(_asking(vector, _log_in_worker)):
                log.update({(side, number): entries for (side, _), entries in workers_log.items()})
            return log

        yield Tap(judged, wrapped, read)


def _judged(members: Sequence[Member], wrapped: Wrapped) -> list[int]:
    """Returns the numbers of the sub-environments whose wrappers must compute the same as the export."""
    outermost = members[0].objects[0]
    count = outermost.num_envs if convention_of(members[0].objects).batched else len(members)
    if wrapped.member is None:
        return list(range(count))
    agent = wrapped.levels[-1].agent
    alike = [number for number, member in enumerate(members) if agent is not None and member.agent == agent]
    return alike or [wrapped.member if wrapped.member < count else 0]


def _places(levels: Levels, wrapped: Wrapped) -> list[Place]:
    """Finds where to record observations and actions in the played environment, whose monitors and vector class may
    differ.
    """
    # VecTransposeImage is ignored: Stable-Baselines3 adds it by itself, and `predict` transposes where it is missing.
    changing = {level.name for level in (*levels, *wrapped.levels) if level.changes} - {"VecTransposeImage"}

    def names(some_levels: Levels) -> list[str]:
        return [level.name for level in some_levels if level.name in changing]

    if wrapped.levels and names(levels) != names(wrapped.levels):
        own, wanted = (", ".join(names(each)) or "none" for each in (levels, wrapped.levels))
        raise Refusal(
            "`play` is not wrapped as the exported environment is. Of the wrappers that may change observations or "
            f"actions, `play` has {own}, and the exported environment has {wanted}. Wrap both alike."
        )
    places = []
    for side, expected in zip(SIDES, (wrapped.observation_space, wrapped.action_space), strict=True):
        depth = 0
        if wrapped.levels:
            replaced, around = wrapped.levels[wrapped.depths[side]], names(wrapped.levels[: wrapped.depths[side]])
            expected = described(_space_of(replaced, side))
            ends = {replaced.name, *changing}
            while depth < len(levels) - 1 and not (names(levels[:depth]) == around and levels[depth].name in ends):
                depth += 1
        level = levels[depth]
        if str(found := described(_space_of(level, side))) != str(expected):
            raise Refusal(f"`play` does not fit: the {side} space of its {level.name} is {found}, and not {expected}.")
        namesakes = [each.name for each in levels[:depth]].count(level.name)
        places.append(Place(side, level.name, namesakes, _space_of(level, side)))
    return places


def _space_of(level: EnvLayer, side: Side) -> Any:
    return numeric(level.observation_space) if side == "observation" else level.action_space


def _asking(vector: Any, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    try:
        return in_workers(vector, function, *arguments)
    except WorkerError as error:
        raise Refusal(f"The workers of `play` cannot be asked ({error}). Pass another environment.") from error


def _install_in_worker(env: Any, places: list[Place], resets_take_a_step: bool) -> None:
    taps = vars(env)[_IN_WORKER] = Taps(env)
    taps.install(places, resets_take_a_step)


def _log_in_worker(env: Any) -> Log:
    return dict(vars(env)[_IN_WORKER].log)


def _remove_in_worker(env: Any) -> None:
    if taps := vars(env).pop(_IN_WORKER, None):
        taps.close()


def _close_in_workers(vector: Any) -> None:
    # The errors are ignored because an environment that raised an exception has already ended its worker process.
    with suppress(WorkerError, EOFError, OSError):
        in_workers(vector, _remove_in_worker)
