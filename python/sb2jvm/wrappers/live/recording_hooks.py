"""Temporarily hooks the `step` and `reset` of live environments in this process, to record observations and actions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.live_spaces import GymEnv, descends_from
from sb2jvm.wrappers.live.nesting import env_api_of, name_of, sub_environments_of
from sb2jvm.wrappers.live.normalizers import statistics_frozen
from sb2jvm.wrappers.live.sides import Side
from sb2jvm.wrappers.live.values import concatenate_flat


@dataclass(frozen=True)
class RecordingPoint:
    """Names the wrapper or environment to record at.

    It is found by name, since sub-environments may nest differently.
    """

    side: Side
    name: str
    namesakes_around: int
    space: Any


@dataclass
class RecordedValue:
    """Holds the observation that was acted on, or the action, for one sub-environment in one step."""

    step: int
    numbers: Array
    starts_episode: bool = False
    reward: float = 0.0


RecordedValuesBySide: TypeAlias = dict[tuple[Side, int], list[RecordedValue]]
"""This type holds the recorded observations and actions of each sub-environment."""
_Listener: TypeAlias = Callable[[Any], None]


class RecordingHooks:
    """Records observations and actions into `log`, and keeps every normaliser frozen, until `close` is called."""

    def __init__(self, outermost: GymEnv) -> None:
        self.log: RecordedValuesBySide = defaultdict(list)
        self._outermost = outermost
        self._undoing = ExitStack()
        self._step = -1
        self._emitted: dict[int, Array] = {}
        self._acted_on: dict[int, Array] = {}
        self._starting: set[int] = set()

    def close(self) -> None:
        self._undoing.close()

    def install(self, places: list[RecordingPoint], resets_take_a_step: bool = False) -> list[RecordingPoint]:
        """Hooks the given wrappers, and returns those that were not found because they live in a worker process."""
        members = sub_environments_of(self._outermost)
        for env in {id(each): each for member in members for each in member.objects}.values():
            self._undoing.enter_context(statistics_frozen(env))
        elsewhere = []
        for place in places:
            found: dict[int, list[Any]] = {}
            numbers: dict[int, dict[Any, int]] = defaultdict(dict)
            for number, member in enumerate(members):
                depths = [depth for depth, each in enumerate(member.objects) if name_of(each) == place.name]
                if len(depths) > place.namesakes_around:
                    objects = member.objects[depths[place.namesakes_around] :]
                    found[id(objects[0])] = objects
                    numbers[id(objects[0])].setdefault(member.agent, number)
            for identity, objects in found.items():
                install_hooks = self._hook_turn_based_env if descends_from(objects[0], "AECEnv") else self._hook_env
                install_hooks(place, objects, numbers[identity])
            if not found:
                elsewhere.append(place)
        self._install_step_counter(resets_take_a_step)
        return elsewhere

    def _install_step_counter(self, resets_take_a_step: bool) -> None:
        """Numbers the outermost steps, and pairs each action with the observation emitted before that step began."""
        has_ended = False

        def begin_step(action: object) -> None:
            self._step += 1
            self._acted_on = dict(self._emitted)

        def end_step(result: Any) -> None:
            nonlocal has_ended
            has_ended = resets_take_a_step and any(result[2:4])

        def end_reset(result: object) -> None:
            nonlocal has_ended
            self._step += has_ended
            has_ended = False

        self._undoing.enter_context(_listeners_attached(self._outermost, begin_step, end_step, end_reset))

    def _note_step(self, place: RecordingPoint, member: int, action: Callable[[], list[Any]]) -> None:
        if place.side == "action":
            entry = RecordedValue(self._step, concatenate_flat(action()))
        else:
            entry = RecordedValue(self._step, self._acted_on.get(member, np.zeros(0)), member in self._starting)
            self._starting.discard(member)
        self.log[place.side, member].append(entry)

    def _note_reward(self, member: int, reward: object) -> None:
        entries = self.log["observation", member]
        if entries and entries[-1].step == self._step:
            entries[-1].reward += float(np.asarray(reward).sum())

    def _hook_env(self, place: RecordingPoint, objects: list[Any], numbers: Mapping[Any, int]) -> None:
        """Hooks `objects[0]`. `numbers` maps each agent, or None, to the number of its sub-environment."""
        env, api, first = objects[0], env_api_of(objects), min(numbers.values())
        is_parallel, resets_late = descends_from(env, "ParallelEnv"), autoresets_in_next_step(env)
        # `keys` says where a sub-environment's part of a value lies: under an agent's name, or in a row of the batch.
        keys: dict[int, Any] = {first: None}
        if is_parallel:
            keys = {member: agent for agent, member in numbers.items()}
        elif api.is_vectorized:
            keys = {first + row: row for row in range(env.num_envs)}
        ended: set[int] = set()

        def active_sub_environments(value: Any) -> list[int]:
            return [member for member, key in keys.items() if not is_parallel or key in value]

        def arrays_for_sub_environment(value: Any, member: int, space: Any = None) -> list[Any]:
            if is_parallel:
                return leaf_values(space, value[keys[member]])
            return [part[keys[member]] if api.is_vectorized else part for part in leaf_values(space, value)]

        def note_observation(observation: object) -> None:
            for member in active_sub_environments(observation) if place.side == "observation" else ():
                self._emitted[member] = concatenate_flat(arrays_for_sub_environment(observation, member, place.space))

        def begin_step(action: object) -> None:
            for member in active_sub_environments(action):
                if not (resets_late and member in ended):
                    self._note_step(place, member, lambda: arrays_for_sub_environment(action, member, place.space))  # noqa: B023

        def end_step(result: Any) -> None:
            observation, reward, *ends, _ = result
            note_observation(observation)
            # A vector environment resets a finished sub-environment by itself, so no `reset` call marks the new
            # episode.
            if api.is_vectorized:
                ended.clear()
                ended.update(member for member in keys if any(end[keys[member]] for end in ends))
            if place.side == "observation":
                self._starting.update(ended)
                for member in active_sub_environments(reward):
                    self._note_reward(member, arrays_for_sub_environment(reward, member))

        def end_reset(result: Any) -> None:
            note_observation(result[0] if api.has_gymnasium_signatures else result)
            ended.clear()
            self._starting.update(keys)

        self._undoing.enter_context(_listeners_attached(env, begin_step, end_step, end_reset))

    def _hook_turn_based_env(self, place: RecordingPoint, objects: list[Any], numbers: Mapping[Any, int]) -> None:
        """Hooks a PettingZoo environment whose agents take turns."""
        env, observe = objects[0], objects[0].observe

        def observe_and_note(agent: object) -> Any:
            observation = observe(agent)
            if observation is not None:
                self._emitted[numbers[agent]] = concatenate_flat(leaf_values(place.space, observation))
            return observation

        def begin_step(action: object) -> None:
            if action is not None:  # PettingZoo steps a finished agent with the action None, which is no real action.
                self._note_step(place, numbers[env.agent_selection], lambda: leaf_values(place.space, action))

        def end_step(result: None) -> None:
            for agent, reward in env.rewards.items() if place.side == "observation" else ():
                self._note_reward(numbers[agent], reward)

        if place.side == "observation":
            self._undoing.enter_context(_method_replaced(env, "observe", observe_and_note))
        self._undoing.enter_context(
            _listeners_attached(env, begin_step, end_step, lambda result: self._starting.update(numbers.values()))
        )


def autoresets_in_next_step(vector: Any) -> bool:
    """Returns whether a vector environment spends the step after an episode's end on the reset, as Gymnasium 1 does."""
    # SuperSuit's vector environments have no `single_action_space`, and reset in the same step.
    if not descends_from(vector, "VectorEnv") or not hasattr(vector, "single_action_space"):
        return False
    mode = vector.metadata.get("autoreset_mode")
    if mode is None:
        # Before Gymnasium 1, VectorEnv descended from Env and reset in the same step.
        return not descends_from(vector, "Env")
    return bool(getattr(mode, "value", mode) == "NextStep")


@contextmanager
def _listeners_attached(
    env: GymEnv, begin_step: _Listener, end_step: _Listener, end_reset: _Listener
) -> Iterator[None]:
    """Calls the listeners once for each step and reset, even where `step` itself calls `step_async` and `step_wait`."""
    is_busy = False

    def with_listeners(
        method: Callable[..., Any], before: _Listener | None, after: _Listener | None
    ) -> Callable[..., Any]:
        @wraps(method)  # `wraps` keeps the method's signature, which Gymnasium's environment checker reads.
        def call(*arguments: object, **keywords: object) -> Any:
            nonlocal is_busy
            if is_busy:
                return method(*arguments, **keywords)
            if before:
                before((*arguments, *keywords.values())[0])
            is_busy = True
            try:
                result = method(*arguments, **keywords)
            finally:
                is_busy = False
            if after:
                after(result)
            return result

        return call

    listeners: dict[str, tuple[_Listener | None, _Listener | None]] = {
        "reset": (None, end_reset),
        "step": (begin_step, end_step),
        "step_async": (begin_step, None),
        "step_wait": (None, end_step),
    }
    with ExitStack() as stack:
        for name, (before, after) in listeners.items():
            if hasattr(type(env), name):
                stack.enter_context(_method_replaced(env, name, with_listeners(getattr(env, name), before, after)))
        yield


@contextmanager
def _method_replaced(env: GymEnv, name: str, method: Callable[..., Any]) -> Iterator[None]:
    earlier = vars(env).get(name)
    vars(env)[name] = method
    try:
        yield
    finally:
        del vars(env)[name]
        if earlier is not None:
            vars(env)[name] = earlier
