"""Runs an isolated copy of a wrapper on traced values, through every branch and from every state that it can have."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.numpy_tracer.branches import (
    PASS_PLAY_ADVICE,
    BranchCondition,
    TraceSettings,
    Untraceable,
    trace_all_branches,
)
from sb2jvm.numpy_tracer.replacements import traceable_replacements
from sb2jvm.numpy_tracer.traced_array import ArrayTraits, TracedArray
from sb2jvm.numpy_tracer.unknown import UnknownValue, branch_over_alternatives
from sb2jvm.numpy_tracer.vectors import TracedVector
from sb2jvm.wrappers.live.copies import TERMINATED, TRUNCATED, EnvApi, WrapperCopier, WrapperRunner
from sb2jvm.wrappers.live.env_layers import EnvLayer
from sb2jvm.wrappers.live.stubs import InfoStub
from sb2jvm.wrappers.live.values import copy_arrays
from sb2jvm.wrappers.live.wrapper_code import WrapperCode

_EXAMPLE_RESET_SEED = 12345


@dataclass(eq=False)
class ObservationAndAction:
    """Holds the observation and the action that enter or leave a wrapper. None stands for a value that nobody uses."""

    observation: Any
    action: Any


BranchMergeFunction = Callable[
    [ObservationAndAction, BranchCondition, ObservationAndAction, ObservationAndAction], ObservationAndAction
]
"""This function merges the outcomes of an `if`'s two branches. It also gets the call's inputs and the condition."""


class WrapperTracer:
    """Calls `reset` and `step` of a wrapper's copy.

    With `traces_new_arrays`, `np.zeros` and its like give traced arrays.
    """

    def __init__(self, layer: EnvLayer, traces_new_arrays: bool, join: BranchMergeFunction) -> None:
        assert isinstance(layer.copy, WrapperCopier)
        self._layer = layer
        self._join = join
        changers = {} if layer.played else layer.copy.writer_by_variable
        self._shared = {label: _unknown_shared_value(label, changer) for label, changer in changers.items()}
        wrapper, self._isolation = layer.copy.isolated_copy(traceable_replacements(traces_new_arrays), self._shared)
        self._inner = _InnerEnvStub()
        self._runner = WrapperRunner(wrapper, layer.api, self._inner, self._possible_info_keys)
        self._found_state = False
        self._code = WrapperCode(self._isolation.users_functions)
        self._unknown_names = set(map(_variable_name, self._shared))
        """These variables may hold a value from outside the wrapper, which may really be None."""
        self._passes_reset_arguments = False
        parameters = inspect.signature(wrapper.reset).parameters.values()
        named = [each.name for each in parameters if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)]
        self._own_reset_parameters = set(named) - {"seed", "options", "return_info"}

    def trace_from_all_reachable_states(self, trace: Callable[[], None]) -> None:
        """Runs `trace` from every state that the wrapper can reach, and refuses code that no run could cover."""
        self._retrace_until_stable(trace)
        names = self._code.names()
        for label, unknown in self._shared.items():
            if _variable_name(label) in names and (place := self._find_identity_test()):
                raise unknown.refusal(place)
        if self._layer.played:
            return
        if place := self._code.find_exception_handler():
            raise Untraceable("goes on after an exception, which tracing cannot provoke", PASS_PLAY_ADVICE, place)
        if (names & {"seed", "options"} or self._own_reset_parameters) and self._layer.api is not EnvApi.SB3:
            self._passes_reset_arguments = True
            try:
                self._retrace_until_stable(trace)
            except Untraceable as refusal:
                reason = "may act otherwise once `reset` has got a seed or options, or another argument"
                raise Untraceable(reason, PASS_PLAY_ADVICE, refusal.place) from refusal

    def _retrace_until_stable(self, trace: Callable[[], None]) -> None:
        """Repeats `trace` until the wrapper reaches no new state. Only that last round shows all that it can do."""
        self._found_state = True
        while self._found_state:
            self._found_state = False
            try:
                trace()
                self._note_variable_values(is_last=True)
            except Untraceable as refusal:
                self._note_variable_values(is_last=True)
                if not self._found_state:
                    raise self.with_source_line(refusal) from refusal.__cause__

    def with_source_line(self, refusal: Untraceable) -> Untraceable:
        """Returns the refusal with a file and line. If it had none, they are those of the wrapper's main method."""
        if refusal.place or not self._code.location_of_main_method():
            return refusal
        return type(refusal)(str(refusal), refusal.remedy, self._code.location_of_main_method())

    def reset(self, observation: object) -> Any:
        return self._trace_all_branches(ObservationAndAction(observation, None)).observation

    def step(self, action: object, observation: object) -> ObservationAndAction:
        return self._trace_all_branches(ObservationAndAction(observation, action))

    def _trace_all_branches(self, inputs: ObservationAndAction) -> ObservationAndAction:
        setting = TraceSettings(self._layer.played, self._find_identity_test())
        outcome: ObservationAndAction = trace_all_branches(
            partial(self._trace_one_run, inputs), partial(self._join, inputs), setting
        )
        # A newly found `is` test means that the call reached more code, so another round is needed.
        self._found_state |= self._find_identity_test() != setting.is_test_location
        return outcome

    def _trace_one_run(self, inputs: ObservationAndAction) -> ObservationAndAction:
        is_reset = inputs.action is None
        for variable in self._isolation.variables():
            if variable.may_change:
                reason = f"keeps `{variable.name}`, which changes from step to step"
                variable.branch_over_known_values(
                    is_reset, UnknownValue(reason, place=self._code.location_of_first_use(variable.name))
                )
        try:
            if is_reset:
                observation = self._inner.reset_wrapper(self._runner, inputs.observation, **self._reset_arguments())
                return ObservationAndAction(observation, None)
            end = UnknownValue("acts otherwise at an episode's end")
            over = branch_over_alternatives([0, TERMINATED, TRUNCATED], end)
            reward = TracedArray.from_vector(TracedVector.input(1), np.array(0), np.float64, ArrayTraits())
            outcome, has_ended = self._inner.step_wrapper(self._runner, inputs, reward, over)
            if has_ended and self._layer.api is not EnvApi.SB3:
                # No policy acts on an episode's last observation, so that observation does not matter.
                outcome.observation = None
            return outcome
        finally:
            self._note_variable_values(is_last=False)

    def _note_variable_values(self, is_last: bool) -> None:
        for variable in self._isolation.variables():
            self._found_state |= variable.note_value(is_last)
            if isinstance(variable.value, UnknownValue) and variable.value.may_be_none:
                self._unknown_names.add(variable.name)

    def _reset_arguments(self) -> dict[str, object]:
        """Returns no arguments in one run, and a seed and unknown values for all others in another."""
        unknown = UnknownValue("depends on the arguments of `reset`")
        if self._passes_reset_arguments and unknown.derived_unknown():
            options = InfoStub(self._possible_info_keys, "options")
            return {
                "seed": _EXAMPLE_RESET_SEED,
                "options": options,
                **dict.fromkeys(self._own_reset_parameters, unknown),
            }
        return {}

    def _possible_info_keys(self) -> set[str]:
        """Returns the strings in the wrapper's code and variables, any of which it may look up in `info`."""
        candidates = self._code.constants() + [variable.value for variable in self._isolation.variables()]
        for value in list(candidates):
            if isinstance(value, tuple | list | set | frozenset | dict) and not isinstance(value, InfoStub):
                candidates += value
        return {each for each in candidates if isinstance(each, str)}

    def _find_identity_test(self) -> str:
        return self._code.find_identity_test(self._unknown_names)


def _variable_name(label: str) -> str:
    return label.rpartition(".")[2]


def _unknown_shared_value(label: str, changer: str) -> UnknownValue:
    reason = f"uses `{_variable_name(label)}`, which {changer} may change while the environment runs"
    remedy = "If it is in fact constant, pass play=env, and real episodes will judge the export."
    return UnknownValue(reason, remedy, may_act=True)


def run_on_real_arrays(layer: EnvLayer, inputs: ObservationAndAction, member: int) -> ObservationAndAction:
    assert layer.copy is not None
    inner = _InnerEnvStub()
    runner = WrapperRunner(layer.copy(), layer.api, inner, member=member)
    with np.errstate(all="ignore"):
        inner.reset_wrapper(runner, inputs.observation)
        return inner.step_wrapper(runner, inputs, 0.0, 0)[0]


class _InnerEnvStub:
    """Replaces the environment inside a wrapper's copy. Refuses a `reset` or `step` that the wrapper adds or skips."""

    def reset_wrapper(self, runner: WrapperRunner, observation: object, **arguments: object) -> Any:
        self._expected, self._observation = "reset", observation
        return copy_arrays(runner.reset(**arguments))

    def step_wrapper(
        self, runner: WrapperRunner, inputs: ObservationAndAction, reward: object, over: int
    ) -> tuple[ObservationAndAction, bool]:
        """Returns what the wrapper passed on, and whether it reported the episode's end."""
        self._expected, self._observation, self._rest = "step", inputs.observation, (reward, over)
        observation, _, has_ended = runner.step(copy_arrays(inputs.action))
        if self._expected:
            raise Untraceable("does not always step the environment")
        return ObservationAndAction(copy_arrays(observation), self._received), has_ended

    def reset(self) -> Any:
        if self._expected != "reset":
            raise Untraceable("resets the environment by itself")
        return copy_arrays(self._observation)

    def step(self, action: object) -> tuple[Any, Any, int]:
        if self._expected != "step":
            raise Untraceable("takes steps of its own")
        self._expected, self._received = "", copy_arrays(action)
        return copy_arrays(self._observation), *self._rest
