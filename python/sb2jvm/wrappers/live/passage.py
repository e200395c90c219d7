"""Sends a recorded observation out through an environment's levels, and a recorded action back in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.checking.plan import Moments
from sb2jvm.checking.probe.spaces import leaves
from sb2jvm.errors import Refusal
from sb2jvm.numpy_tracer.terms import Term, Unrecordable
from sb2jvm.numpy_tracer.traced_array import TracedArray, as_array
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import Chain, Normalize
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.levels import EnvLayer, Treatment
from sb2jvm.wrappers.live.live_spaces import described, kind_of
from sb2jvm.wrappers.live.recording import Effect, record
from sb2jvm.wrappers.live.values import arrays_of, cast, flattened, recorded_input


class Blocked(Exception):
    """A level cannot go inside the export. `depth` counts the levels around it."""

    def __init__(self, reason: str, depth: int) -> None:
        super().__init__(reason)
        self.depth = depth


@dataclass(eq=False)
class WrapperSteps:
    """The steps that do the work of the levels around `java`."""

    java: EnvLayer
    actor_observation_space: spaces.Space
    flatten: Callable[[Any], Array]
    """Lays out the outermost level's observation as the actor's space says."""
    steps: Chain
    action_steps: Chain
    moments: Moments
    playing: list[EnvLayer] = field(default_factory=list)
    """The levels that take part when a script is played, from Java's outwards."""
    inside: list[str] = field(default_factory=list)
    normalizers: list[tuple[EnvLayer, Any]] = field(default_factory=list)
    remembers: bool = False


def pass_through(levels: Sequence[EnvLayer], seen_as: Any) -> WrapperSteps:
    """`levels` run from Java's outwards."""
    java = replace(levels[0], observation_space=_own_space(levels))
    source, observation = recorded_input(java.observation_space)
    playing, changing, action_effects = [], [], []
    for index in range(1, len(levels)):
        level, blocking = levels[index], partial(_blocking, len(levels) - 1 - index)
        with blocking():
            effect = _effect(level, levels[index - 1], observation)
            before = observation
            if effect.on_observation:
                observation = effect.on_observation(observation)
            if effect.on_action:
                action_effects.append((blocking, effect.on_action))
            changes = observation is not before or effect.on_action is not None
            if level.casts:
                observation = cast(level.observation_space, observation)
        if changes:
            changing.append(level)
        if level.copy or level.casts:
            playing.append(level)

    action_source, action = recorded_input(levels[-1].action_space, is_action=True)
    for blocking, on_action in reversed(action_effects):
        with blocking():
            action = on_action(action)
    with _blocking(len(levels) - 1 - max(map(levels.index, changing), default=0), bool(changing)):
        actor_space, flatten = _actor_view(levels[-1].observation_space, observation, seen_as)
        result = flatten(observation)
        received = flattened(leaves(java.action_space, action))
    java_space = described(java.observation_space)
    return WrapperSteps(
        java,
        actor_space,
        flatten,
        result.flat_term().chain_from(source),
        received.flat_term().chain_from(action_source),
        _moments(java_space, arrays_of(observation)),
        playing,
        [level.name for level in changing],
        [(level, statistics) for level in changing for statistics in _statistics(level)],
        any(level.treatment is Treatment.RULE and level.library_name in library.REMEMBERING for level in changing),
    )


@contextmanager
def _blocking(depth: int, blames_wrapper: bool = True) -> Iterator[None]:
    try:
        yield
    except Unrecordable as reason:
        raise Blocked(str(reason), depth) from reason
    except Refusal:
        raise
    except Exception as error:
        if not blames_wrapper:
            raise
        raise Blocked(f"does what sb2jvm cannot record ({type(error).__name__}: {error})", depth) from error


def _effect(level: EnvLayer, inner: EnvLayer, observation: Any) -> Effect:
    if level.treatment is Treatment.IMPOSSIBLE:
        raise Unrecordable(level.obstacle)
    if level.copy is None:
        return Effect()
    if level.treatment is Treatment.RECORDED:
        return record(level, inner, observation)
    if rule := library.OBSERVATION_RULES.get(level.library_name):
        return Effect(on_observation=partial(rule, level.copy()))
    return Effect(on_action=partial(library.ACTION_RULES[level.library_name], level.copy()))


def _own_space(levels: Sequence[EnvLayer]) -> Any:
    """Java's observation space. Two wrappers overwrite the space of the environment within, which this undoes."""
    space = levels[0].observation_space
    for level in levels:
        if level.library_name == "TimeFeatureWrapper" and level is not levels[0]:
            timed = level.observation_space
            timed = timed["observation"] if kind_of(timed) == "Dict" else timed
            space = _replaced(space, timed, type(timed)(timed.low[:-1], timed.high[:-1], dtype=timed.dtype))
        for image, normalised in level.overwritten_images:
            space = _replaced(space, normalised, image)
    return space


def _replaced(space: Any, old: Any, new: Any) -> Any:
    if kind_of(space) == "Dict":
        return type(space)([(key, new if part is old else part) for key, part in space.spaces.items()])
    return new if space is old else space


def _actor_view(declared: Any, observation: Any, seen_as: Any) -> tuple[spaces.Space, Callable[[Any], Any]]:
    """The actor's observation space, and the function that flattens its values.

    A wrapper need not declare the space that it gives, so the values count where they differ from the declared one.
    """
    space = declared if seen_as is None else seen_as
    if not _fits(space, observation):
        if seen_as is not None:
            raise Refusal(
                f"The model takes {described(seen_as)}, but its environment gives {_space_of(observation)}. "
                "Give the model the environment that it was trained in."
            )
        return _space_of(observation), lambda value: flattened(arrays_of(value))
    actor_space = described(space)
    own = {}
    for each, part in zip(spaces.fields(actor_space), map(as_array, leaves(space, observation)), strict=True):
        declares_floats = isinstance(each.space, spaces.Box) and np.dtype(each.space.dtype).kind == "f"
        own[each.path] = _space_of(part) if part.dtype.kind == "f" and not declares_floats else each.space
    return spaces.with_leaves(actor_space, own), lambda value: flattened(leaves(space, value))  # type: ignore[arg-type]


def _fits(space: Any, value: Any) -> bool:
    if kind_of(space) == "Dict":
        same_keys = isinstance(value, Mapping) and value.keys() == space.spaces.keys()
        return same_keys and all(_fits(part, value[key]) for key, part in space.spaces.items())
    if kind_of(space) == "Tuple":
        return isinstance(value, tuple | list) and len(value) == len(space) and all(map(_fits, space.spaces, value))
    return not isinstance(value, Mapping | tuple) and as_array(value).shape == tuple(space.shape)


def _space_of(value: Any) -> spaces.Space:
    if isinstance(value, Mapping):
        return spaces.Dict({str(key): _space_of(part) for key, part in value.items()})
    if isinstance(value, tuple):
        return spaces.Tuple(tuple(map(_space_of, value)))
    return spaces.Box.of(as_array(value).shape, dtype=as_array(value).dtype.name)


def _statistics(level: EnvLayer) -> list[Any]:
    if level.library_name not in ("NormalizeObservation", "VecNormalize") or level.copy is None:
        return []
    statistics = vars(level.copy()).get("obs_rms", {})
    return list(statistics.values()) if isinstance(statistics, dict) else [statistics]


def _moments(space: spaces.Space, results: list[Any]) -> Moments:
    """The statistics of the normalisers that read Java's entries as they are."""
    mean, deviation = np.full((2, spaces.flat_size(space)), np.nan)
    pending = [result.term for result in results if isinstance(result, TracedArray)]
    met: set[Term] = set()
    while pending:
        term = pending.pop()
        if term in met or term.parent is None:
            continue
        met.add(term)
        pending += [term.parent, *term.operands]
        step, origins = next(iter(term.chain), None), term.parent.origins
        if isinstance(step, Normalize) and origins is not None and (step.measured or np.any(step.mean)):
            known = origins >= 0
            mean[origins[known]] = np.broadcast_to(step.mean, term.size)[known]
            deviation[origins[known]] = np.abs(np.broadcast_to(step.std, term.size))[known]
    return {
        each.path: (mean[each.indices], deviation[each.indices])
        for each in spaces.fields(space)
        if isinstance(each.space, spaces.Box) and np.isfinite(mean[each.indices]).all()
    }
