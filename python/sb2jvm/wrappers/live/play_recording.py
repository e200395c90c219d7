"""Records the observations and actions of the environment that Java replaces, while real episodes are played."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.env_layers import EnvLayer, EnvLayers, layers_by_sub_environment
from sb2jvm.wrappers.live.inspection import InspectedWrappers
from sb2jvm.wrappers.live.live_spaces import GymEnv, without_non_numeric_fields
from sb2jvm.wrappers.live.nesting import SubEnvironment, env_api_of, has_worker_processes, sub_environments_of
from sb2jvm.wrappers.live.recording_hooks import (
    RecordedValue,
    RecordedValuesBySide,
    RecordingHooks,
    RecordingPoint,
    autoresets_in_next_step,
)
from sb2jvm.wrappers.live.sides import SIDES, Side
from sb2jvm.wrappers.live.workers import WorkerError, call_in_workers

_HOOKS_ATTRIBUTE_IN_WORKER = "sb2jvm_taps"
"""An environment in a worker process keeps its recording hooks in the attribute of this name."""


class PlayRecording:
    """Gives the steps that were recorded in real play. Only the sub-environments in `members` judge the export."""

    def __init__(
        self, members: list[int], wrapped: InspectedWrappers, read_log: Callable[[], RecordedValuesBySide]
    ) -> None:
        self.members = members
        self._widths = spaces.flat_size(wrapped.observation_space), spaces.flat_size(wrapped.action_space)
        self._read_log = read_log

    def rows(self) -> list[dict[str, Array]]:
        """Returns the columns `obs`, `action`, `episode_start`, `reward` and `step`, for each judging sub-environment.

        A row's `step` counts the calls of the outermost `step` method before the call in which the action was taken.
        """
        log = self._read_log()
        rows = []
        for member in self.members:
            seen, done = (log.get((side, member), []) for side in SIDES)
            rows.append(self._columns_of(seen, done))
        return rows

    def _columns_of(self, seen: list[RecordedValue], done: list[RecordedValue]) -> dict[str, Array]:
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
def recording_real_play(env: Any, wrapped: InspectedWrappers) -> Iterator[PlayRecording]:
    """Records real play during a `with` block, with normalisers frozen.

    `env` must be wrapped as the exported one is.
    """
    members = sub_environments_of(env)
    layers = layers_by_sub_environment(env, with_copies=False)
    judged = _sub_environments_to_compare(members, wrapped)
    places = _find_recording_points(layers.get(judged[0], layers[0]), wrapped)
    vector = members[0].objects[-1]
    with ExitStack() as stack:
        hooks = RecordingHooks(env)
        stack.callback(hooks.close)
        remote_places = hooks.install(places)
        if not has_worker_processes(vector) or layers[0][-1].hidden:
            yield PlayRecording(judged, wrapped, lambda: hooks.log)
            return
        stack.callback(_remove_hooks_from_all_workers, vector)
        _call_workers_or_refuse(vector, _install_hooks_in_worker, remote_places, autoresets_in_next_step(vector))

        def read_log() -> RecordedValuesBySide:
            log = dict(hooks.log)
            for number, workers_log in enumerate(_call_workers_or_refuse(vector, _read_log_in_worker)):
                log.update({(side, number): entries for (side, _), entries in workers_log.items()})
            return log

        yield PlayRecording(judged, wrapped, read_log)


def _sub_environments_to_compare(members: Sequence[SubEnvironment], wrapped: InspectedWrappers) -> list[int]:
    """Returns the numbers of the sub-environments whose wrappers must compute the same as the export."""
    outermost = members[0].objects[0]
    count = outermost.num_envs if env_api_of(members[0].objects).is_vectorized else len(members)
    if wrapped.member is None:
        return list(range(count))
    agent = wrapped.layers[-1].agent
    alike = [number for number, member in enumerate(members) if agent is not None and member.agent == agent]
    return alike or [wrapped.member if wrapped.member < count else 0]


def _find_recording_points(layers: EnvLayers, wrapped: InspectedWrappers) -> list[RecordingPoint]:
    """Finds where to record in the played environment, whose monitors and vector class may not be the exported ones."""
    # VecTransposeImage is ignored: Stable-Baselines3 adds it by itself, and `predict` transposes where it is missing.
    changing = {layer.name for layer in (*layers, *wrapped.layers) if layer.changes} - {"VecTransposeImage"}

    def names_of_changing_wrappers(some_layers: EnvLayers) -> list[str]:
        return [layer.name for layer in some_layers if layer.name in changing]

    if wrapped.layers and names_of_changing_wrappers(layers) != names_of_changing_wrappers(wrapped.layers):
        own, wanted = (", ".join(names_of_changing_wrappers(each)) or "none" for each in (layers, wrapped.layers))
        raise Refusal(
            "`play` is not wrapped as the exported environment is. Of the wrappers that may change observations or "
            f"actions, `play` has {own}, and the exported environment has {wanted}. Wrap both alike."
        )
    places = []
    for side, expected in zip(SIDES, (wrapped.observation_space, wrapped.action_space), strict=True):
        depth = 0
        if wrapped.layers:
            replaced, around = (
                wrapped.layers[wrapped.depths[side]],
                names_of_changing_wrappers(wrapped.layers[: wrapped.depths[side]]),
            )
            expected = read_space(_space_on_side(replaced, side))
            ends = {replaced.name, *changing}
            while depth < len(layers) - 1 and not (
                names_of_changing_wrappers(layers[:depth]) == around and layers[depth].name in ends
            ):
                depth += 1
        layer = layers[depth]
        if str(found := read_space(_space_on_side(layer, side))) != str(expected):
            raise Refusal(f"`play` does not fit: the {side} space of its {layer.name} is {found}, and not {expected}.")
        namesakes = [each.name for each in layers[:depth]].count(layer.name)
        places.append(RecordingPoint(side, layer.name, namesakes, _space_on_side(layer, side)))
    return places


def _space_on_side(layer: EnvLayer, side: Side) -> Any:
    return without_non_numeric_fields(layer.observation_space) if side == "observation" else layer.action_space


def _call_workers_or_refuse(vector: GymEnv, function: Callable[..., Any], *arguments: object) -> list[Any]:
    try:
        return call_in_workers(vector, function, *arguments)
    except WorkerError as error:
        raise Refusal(f"The workers of `play` cannot be asked ({error}). Pass another environment.") from error


def _install_hooks_in_worker(env: GymEnv, places: list[RecordingPoint], resets_take_a_step: bool) -> None:
    hooks = vars(env)[_HOOKS_ATTRIBUTE_IN_WORKER] = RecordingHooks(env)
    hooks.install(places, resets_take_a_step)


def _read_log_in_worker(env: GymEnv) -> RecordedValuesBySide:
    return dict(vars(env)[_HOOKS_ATTRIBUTE_IN_WORKER].log)


def _remove_hooks_in_worker(env: GymEnv) -> None:
    if hooks := vars(env).pop(_HOOKS_ATTRIBUTE_IN_WORKER, None):
        hooks.close()


def _remove_hooks_from_all_workers(vector: GymEnv) -> None:
    # The errors are ignored because an environment that raised an exception has already ended its worker process.
    with suppress(WorkerError, EOFError, OSError):
        call_in_workers(vector, _remove_hooks_in_worker)
