"""Runs generated episodes under copies of the user's real wrappers, to get the actions that the check expects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.numpy_tracer.vectors import Untraceable
from sb2jvm.policy.arrays import Array
from sb2jvm.wrappers.live.copies import SingleEnv, WrapperRunner
from sb2jvm.wrappers.live.env_layers import EnvLayer
from sb2jvm.wrappers.live.sides import Side
from sb2jvm.wrappers.live.values import cast_to_space, concatenate_flat, space_value_from_row, value_nearest_to_zero
from sb2jvm.wrappers.live.wrapper_steps import WrapperSteps

ActFunction: TypeAlias = Callable[[Array, int], Array]
"""This function takes the policy's flat observation and the number of the step, and returns the policy's flat action.
"""


def run_through_wrapper_copies(traced: WrapperSteps, episodes: Mapping[str, Array], act: ActFunction) -> Array:
    """Returns the flat action that the innermost environment receives for each generated observation."""
    generated_env = _GeneratedEnv(traced, episodes["obs"])
    env: SingleEnv = generated_env
    for depth, sides in traced.wrappers_run_in_check:
        layer = traced.layers[depth]
        if layer.copy:
            env = _WrapperCopyEnv(layer, traced.layers[depth + 1], sides, env)
        if layer.casts and "observation" in sides:
            env = _CastingEnv(layer, env)
    for row, starts in enumerate(episodes["episode_start"]):
        if starts or not row:
            observation = env.reset()
        action = np.ravel(act(traced.flatten(observation).astype(np.float64), row))
        observation = env.step(space_value_from_row(traced.layers[0].action_space, action, is_action=True))[0]
    return np.array(generated_env.received, np.float64)


class _GeneratedEnv:
    """Emits the generated observations in order, and keeps the actions that it receives.

    No episode ends by itself. The caller resets, and the reset emits the current observation again.
    """

    def __init__(self, traced: WrapperSteps, rows: Array) -> None:
        self.received: list[Array] = []
        self._traced = traced
        self._rows = rows

    def reset(self) -> Any:
        return space_value_from_row(self._traced.observation_space, self._rows[len(self.received) % len(self._rows)])

    def step(self, action: object) -> tuple[Any, Any, bool]:
        self.received.append(concatenate_flat(leaf_values(self._traced.action_space, action)))
        return self.reset(), 0.0, False


class _CastingEnv:
    """Casts an inner environment's observations to its space's dtype, as a vector environment's buffer does."""

    def __init__(self, layer: EnvLayer, inner: SingleEnv) -> None:
        self._space = layer.observation_space
        self._inner = inner

    def reset(self) -> Any:
        return cast_to_space(self._space, self._inner.reset())

    def step(self, action: object) -> tuple[Any, Any, bool]:
        return cast_to_space(self._space, self._inner.step(action)[0]), 0.0, False


class _UnexportedSideBypass:
    """Sits inside a wrapper of which only the observation work, or only the action work, is exported.

    The value that is not exported goes around the wrapper, which gets zeros in its place.
    """

    def __init__(self, inner_layer: EnvLayer, sides: Sequence[Side], inner: SingleEnv) -> None:
        self.observation: Any = None
        self.action: Any = None
        self._space = inner_layer.observation_space
        self._sides = sides
        self._inner = inner

    def reset(self) -> Any:
        return self._observation_for_wrapper(self._inner.reset())

    def step(self, action: object) -> tuple[Any, Any, bool]:
        observation = self._inner.step(action if "action" in self._sides else self.action)[0]
        return self._observation_for_wrapper(observation), 0.0, False

    def _observation_for_wrapper(self, observation: object) -> Any:
        self.observation = observation
        return observation if "observation" in self._sides else value_nearest_to_zero(self._space)


class _WrapperCopyEnv:
    """Runs a copy of one wrapper around an inner environment."""

    def __init__(self, layer: EnvLayer, inner_layer: EnvLayer, sides: Sequence[Side], inner: SingleEnv) -> None:
        assert layer.copy is not None
        self._layer = layer
        self._sides = sides
        self._wrapper = layer.copy()
        self._bypass = _UnexportedSideBypass(inner_layer, sides, inner)
        self._runner = WrapperRunner(self._wrapper, layer.api, self._bypass)

    def reset(self) -> Any:
        return self._outgoing_observation(self._call_or_refuse(self._runner.reset))

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        space = self._layer.action_space
        if "action" not in self._sides:
            self._bypass.action, action = action, value_nearest_to_zero(space, is_action=True)
        elif self._layer.library_name == "RescaleAction" and "func" not in vars(self._wrapper):
            # Gymnasium 0.29's RescaleAction asserts that the action is within its bounds, so the action is clipped
            # first.
            action = np.clip(action, space.low, space.high)
        return self._outgoing_observation(self._call_or_refuse(self._runner.step, action)[0]), 0.0, False

    def _outgoing_observation(self, observation: object) -> Any:
        return observation if "observation" in self._sides else self._bypass.observation

    def _call_or_refuse(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            with np.errstate(all="ignore"):
                return method(*arguments)
        except Refusal:
            raise
        except (Exception, Untraceable) as error:
            name = self._layer.name
            raise Refusal(
                f"A copy of the wrapper {name} failed on made-up observations ({describe_error(error)}), so "
                "the export cannot be checked. If the environment never emits such values, pass play=env, and real "
                f'episodes will judge. Or pass java_replaces="{name}" if Java stands in for that wrapper.'
            ) from error
