"""Sends a traced observation outwards through an environment's wrappers, and a traced action back inwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.checking.plan import MeanAndStdByField
from sb2jvm.checking.probe.spaces import leaf_values
from sb2jvm.errors import Refusal, describe_error
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.numpy_tracer.traced_array import TracedArray, as_array
from sb2jvm.numpy_tracer.vectors import TracedVector, Untraceable
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import LayerList, Normalize
from sb2jvm.wrappers.live import library_wrappers as library
from sb2jvm.wrappers.live.effects import WrapperEffect, fixes_dict_key_order, trace_effect
from sb2jvm.wrappers.live.env_layers import EnvLayer, EnvLayers, ExportTreatment
from sb2jvm.wrappers.live.java_replaces import ExportedWrapperCounts
from sb2jvm.wrappers.live.live_spaces import GymSpace, gym_space_class_name, without_non_numeric_fields
from sb2jvm.wrappers.live.normalizers import is_normalizer
from sb2jvm.wrappers.live.sides import SIDES, Side
from sb2jvm.wrappers.live.values import NonNumericField, arrays_of, cast_to_space, concatenate_flat, traced_input


class UnexportableWrapper(Exception):
    """Says that a wrapper's work on observations or actions cannot be exported.

    `depth` counts the wrappers outside it.
    """

    def __init__(self, reason: str, depth: int, sides: Sequence[Side]) -> None:
        super().__init__(reason)
        self.depth = depth
        self.sides = sides


@dataclass(eq=False)
class WrapperSteps:
    """Holds the steps that do the exported wrappers' work, and the Gymnasium spaces that the Java program uses."""

    layers: EnvLayers
    depths: ExportedWrapperCounts
    observation_space: Any
    action_space: Any
    actor_observation_space: spaces.Space
    flatten: Callable[[Any], Array]
    """This function flattens the outermost wrapper's observation in the order of the policy's space."""
    steps: LayerList
    action_steps: LayerList
    moments: MeanAndStdByField
    wrappers_run_in_check: list[tuple[int, list[Side]]]
    """These are the wrappers that run in the check, innermost first. Each has its depth, and what of it is exported."""
    inside: EnvLayers
    """These are the exported wrappers that change an observation or an action, innermost first."""
    normalizers: EnvLayers
    assumed_neutral_wrappers: EnvLayers
    """These wrappers are assumed to change nothing, which only real episodes can confirm."""
    has_known_order: bool
    """This is false if a Dict observation may reach the policy with its keys in another order than its space's."""


def trace_wrappers(layers: EnvLayers, depths: ExportedWrapperCounts, seen_as: GymSpace) -> WrapperSteps:
    observation_space = _original_observation_space(layers[depths["observation"] :: -1])
    action_space = layers[depths["action"]].action_space
    source, observation = traced_input(observation_space)
    playing, inside, normalizers, assumed, action_effects = [], [], [], [], []
    blame_last_change: Callable[[], AbstractContextManager[None]] = nullcontext
    has_known_order = layers[depths["observation"]].casts
    for depth in reversed(range(max(depths.values()))):
        layer = layers[depth]
        sides = [side for side in SIDES if depth < depths[side]]
        changed = [side for side in sides if side in layer.changes]
        blame = partial(_blaming_wrapper, depth, changed or sides)
        reaching = observation
        with blame():
            effect = _exported_effect(layer, layers[depth + 1], observation, sides)
            if effect and effect.on_observation:
                observation = effect.on_observation(observation)
                has_known_order = has_known_order or fixes_dict_key_order(
                    layer, effect.on_observation, reaching, observation
                )
        if effect is None:
            assumed.append(layer)
            continue
        if observation is not reaching:
            blame_last_change = blame
        if observation is not reaching and is_normalizer(layer):
            normalizers.append(layer)
        if effect.on_action:
            action_effects.append((blame, effect.on_action))
        if observation is not reaching or effect.on_action:
            inside.append(layer)
        if layer.casts and "observation" in sides:
            with blame():
                observation = cast_to_space(layer.observation_space, observation)
            has_known_order = True
        if changed or layer.casts:
            playing.append((depth, sides))

    action_source, action = traced_input(layers[0].action_space, is_action=True)
    for blame, on_action in reversed(action_effects):
        with blame():
            action = on_action(action)
    # If the final observation fits no space, the refusal blames the last wrapper that changed the observation.
    with blame_last_change():
        actor_space, flatten = _policy_space_and_flattener(
            without_non_numeric_fields(layers[0].observation_space), observation, seen_as
        )
        steps = flatten(observation).flat_vector().steps_from(source)
    with action_effects[0][0]() if action_effects else nullcontext():
        action_steps = concatenate_flat(leaf_values(action_space, action)).flat_vector().steps_from(action_source)
    has_known_order = has_known_order and _field_paths(_infer_space(observation)) == _field_paths(actor_space)
    moments = _normalizer_moments(read_space(without_non_numeric_fields(observation_space)), arrays_of(observation))
    return WrapperSteps(
        layers,
        depths,
        observation_space,
        action_space,
        actor_space,
        flatten,
        steps,
        action_steps,
        moments,
        playing,
        inside,
        normalizers,
        assumed,
        has_known_order,
    )


@contextmanager
def _blaming_wrapper(depth: int, sides: Sequence[Side]) -> Iterator[None]:
    try:
        yield
    except Untraceable as reason:
        raise UnexportableWrapper(str(reason), depth, sides) from reason
    except Refusal:
        raise
    except Exception as error:
        raise UnexportableWrapper(f"does what sb2jvm cannot record ({describe_error(error)})", depth, sides) from error


def _exported_effect(layer: EnvLayer, inner: EnvLayer, observation: object, sides: list[Side]) -> WrapperEffect | None:
    """Returns a wrapper's effect on the exported `sides` only. The Java program does the wrapper's other work."""
    if "observation" not in sides:
        observation = traced_input(inner.observation_space)[1]
    effect = _wrapper_effect(layer, inner, observation, [side for side in sides if side in layer.changes])
    if effect and "observation" not in sides:
        effect.on_observation = None
    if effect and "action" not in sides:
        effect.on_action = None
    return effect


def _wrapper_effect(layer: EnvLayer, inner: EnvLayer, observation: object, sides: list[Side]) -> WrapperEffect | None:
    """Returns a wrapper's effect on observations and actions, or None if only real play can show that it has none."""
    if not sides:
        return WrapperEffect()
    if layer.needs_play and not layer.played:
        raise Untraceable(*layer.needs_play)
    if layer.treatment is ExportTreatment.RULE and layer.copy:
        if rule := library.OBSERVATION_RULES.get(layer.library_name):
            return WrapperEffect(on_observation=partial(rule, layer.copy()))
        return WrapperEffect(on_action=partial(library.ACTION_RULES[layer.library_name], layer.copy()))
    changes = [layer.changes[side] for side in sides]
    certain = [change for change in changes if change.is_certain]
    try:
        if layer.treatment is ExportTreatment.IMPOSSIBLE:
            raise Untraceable(str((certain or changes)[0]))
        for change in changes:
            if change.escapes_tracing and not layer.played:
                raise Untraceable(str(change))
        return trace_effect(layer, inner, observation)
    except Untraceable:
        if layer.played and not certain:
            return None
        raise


def _original_observation_space(layers: Sequence[EnvLayer]) -> Any:
    """Returns the original observation space of the first environment in the list, which the later entries wrap.

    TimeFeatureWrapper and VecNormalize overwrite the space of the environment inside them, and this undoes that.
    """
    space = layers[0].observation_space
    for layer in layers:
        if layer.library_name == "TimeFeatureWrapper" and layer is not layers[0]:
            timed = layer.observation_space
            timed = timed["observation"] if gym_space_class_name(timed) == "Dict" else timed
            space = _with_subspace_replaced(
                space, timed, type(timed)(timed.low[:-1], timed.high[:-1], dtype=timed.dtype)
            )
        for image, normalised in layer.overwritten_images:
            space = _with_subspace_replaced(space, normalised, image)
    return space


def _with_subspace_replaced(space: Any, old: object, new: object) -> Any:
    if gym_space_class_name(space) == "Dict":
        return type(space)([(key, new if part is old else part) for key, part in space.spaces.items()])
    return new if space is old else space


def _policy_space_and_flattener(
    declared: GymSpace, observation: object, seen_as: GymSpace
) -> tuple[spaces.Space, Callable[[Any], Any]]:
    """Returns the policy's observation space, and the function that flattens an observation of that space.

    A wrapper need not declare the space that it emits, so the traced values win where they differ from the declared
    space.
    """
    space = declared if seen_as is None else seen_as
    if not _fits_space(space, observation):
        if seen_as is not None:
            raise Refusal(
                f"The model takes {read_space(seen_as)}, but its environment gives {_infer_space(observation)}. "
                "Give the model the environment that it was trained in."
            )
        return _infer_space(observation), lambda value: concatenate_flat(arrays_of(value))
    actor_space = read_space(space)
    own = {}
    for each, part in zip(spaces.fields(actor_space), map(as_array, leaf_values(space, observation)), strict=True):
        declares_floats = isinstance(each.space, spaces.Box) and np.dtype(each.space.dtype).kind == "f"
        own[each.path] = _infer_space(part) if part.dtype.kind == "f" and not declares_floats else each.space
    return spaces.replace_leaf_spaces(actor_space, own), lambda value: concatenate_flat(leaf_values(space, value))  # type: ignore[arg-type]


def _fits_space(space: Any, value: Any) -> bool:
    if gym_space_class_name(space) == "Dict":
        same_keys = isinstance(value, Mapping) and _numeric_fields(value).keys() == space.spaces.keys()
        return same_keys and all(_fits_space(part, value[key]) for key, part in space.spaces.items())
    if gym_space_class_name(space) == "Tuple":
        return (
            isinstance(value, tuple | list) and len(value) == len(space) and all(map(_fits_space, space.spaces, value))
        )
    return not isinstance(value, Mapping | tuple) and as_array(value).shape == tuple(space.shape)


def _field_paths(space: spaces.Space) -> list[tuple[str, ...]]:
    return [field.path for field in spaces.fields(space)]


def _numeric_fields(value: Mapping[object, object]) -> dict[object, object]:
    return {key: part for key, part in value.items() if not isinstance(part, NonNumericField)}


def _infer_space(value: object) -> spaces.Space:
    if isinstance(value, Mapping):
        return spaces.Dict({str(key): _infer_space(part) for key, part in _numeric_fields(value).items()})
    if isinstance(value, tuple):
        return spaces.Tuple(tuple(map(_infer_space, value)))
    return spaces.Box.from_shape(as_array(value).shape, dtype=as_array(value).dtype.name)


def _normalizer_moments(space: spaces.Space, results: list[Any]) -> MeanAndStdByField:
    """Returns the mean and deviation of each observation field that reaches a normaliser unchanged."""
    mean, deviation = np.full((2, spaces.flat_size(space)), np.nan)
    pending = [result.vector for result in results if isinstance(result, TracedArray)]
    met: set[TracedVector] = set()
    while pending:
        vector = pending.pop()
        if vector in met or vector.parent is None:
            continue
        met.add(vector)
        pending += [vector.parent, *vector.operands]
        step, origins = next(iter(vector.steps), None), vector.parent.input_indices
        if isinstance(step, Normalize) and origins is not None and (step.measured or np.any(step.mean)):
            known = origins >= 0
            mean[origins[known]] = np.broadcast_to(step.mean, vector.size)[known]
            deviation[origins[known]] = np.abs(np.broadcast_to(step.std, vector.size))[known]
    moments = {}
    for field in spaces.fields(space):
        if isinstance(field.space, spaces.Box) and np.isfinite(mean[field.indices]).all():
            moments[field.path] = mean[field.indices], deviation[field.indices]
    return moments
