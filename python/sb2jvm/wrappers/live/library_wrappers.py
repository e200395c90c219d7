"""Lists what the wrappers of Gymnasium 0.29 and 1.x, Stable-Baselines3, sb3-contrib and SuperSuit do, by name.

A wrapper that is in none of these tables is traced like a user's. Tracing serves `ClipAction`, `FilterObservation`,
`RescaleObservation` and all other wrappers that are plain NumPy code.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sb2jvm.checking.probe.spaces import leaf_values, nest_like_space
from sb2jvm.numpy_tracer.traced_array import ArrayTraits, TracedArray, as_array
from sb2jvm.numpy_tracer.vectors import Untraceable
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.layers import FrameStack, StepCount
from sb2jvm.wrappers import steps
from sb2jvm.wrappers.live.live_spaces import GymEnv, GymSpace, gym_space_class_name
from sb2jvm.wrappers.live.nesting import closure_variables
from sb2jvm.wrappers.live.sides import SIDES, Side
from sb2jvm.wrappers.live.values import (
    arrays_of,
    cast_array,
    cast_to_space,
    concatenate_flat,
    look_up_rows,
    map_arrays,
    map_leaves,
    mixed_radix_place_values,
    one_hot,
)

ARRAY_CONVERTERS = ("ArrayConversion", "NumpyToTorch", "JaxToNumpy", "JaxToTorch")
AUTORESET_WRAPPERS = ("Autoreset", "AutoResetWrapper")
PASS_THROUGH_WRAPPERS = {
    *("Wrapper", "VectorWrapper", "VectorEnvWrapper", "VecEnvWrapper", "Recorder", "VecRecorder", "ActionMasker"),
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", *AUTORESET_WRAPPERS, "StepAPICompatibility"),
    *("Monitor", "VecMonitor", "VecCheckNan", "RecordEpisodeStatistics", "DictInfoToList", "VectorListInfo"),
    *("RecordVideo", "VecVideoRecorder", "RenderCollection", "HumanRendering", "AddWhiteNoise", "ObstructView"),
    *("RewardWrapper", "VectorRewardWrapper", "VectorizeTransformReward", "TransformReward", "NormalizeReward"),
    *("ClipReward", "ClipRewardEnv", *ARRAY_CONVERTERS, "AtariWrapper"),
    *("SB3VecEnvWrapper", "aec_to_parallel_wrapper", "parallel_to_aec_wrapper", "BaseWrapper", "BaseParallelWrapper"),
    *("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper", "CaptureStdoutWrapper"),
    *("aec_reward_lambda", "ClipRewardV1", "black_death_v3", "nan_noop_v0", "nan_zeros_v0", "nan_random_v0"),
}
"""These wrappers change the numbers of neither observations nor actions.

`AtariWrapper` only holds other wrappers, which are judged on their own. SuperSuit's `nan_` wrappers change only an
action of NaN, which Java never returns.
"""

_SKIPS_FRAMES_REASON = SIDES, "takes several steps for one action"
_TAKES_OWN_STEPS_REASON = SIDES, "takes steps of its own"
_REPEATS_ACTIONS_REASON = SIDES[1:], "repeats actions at random"
_RENDERS_REASON = SIDES[:1], "renders the environment"
_RESIZES_IMAGES_REASON = SIDES[:1], "resizes images in native code"
_ROUNDS_GREYSCALE_REASON = SIDES[:1], "rounds its greys in a way that float32 cannot"
UNEXPORTABLE_WRAPPERS: dict[str, tuple[tuple[Side, ...], str]] = {
    **dict.fromkeys(
        ("AtariPreprocessing", "MaxAndSkipObservation", "MaxAndSkipEnv", "RepeatAction"), _SKIPS_FRAMES_REASON
    ),
    **dict.fromkeys(("frame_skip_par", "frame_skip_aec", "frame_skip_gym"), _SKIPS_FRAMES_REASON),
    **dict.fromkeys(("NoopResetEnv", "FireResetEnv", "EpisodicLifeEnv"), _TAKES_OWN_STEPS_REASON),
    **dict.fromkeys(("StickyAction", "StickyActionEnv", "sticky_actions_v0"), _REPEATS_ACTIONS_REASON),
    **dict.fromkeys(("AddRenderObservation", "PixelObservationWrapper"), _RENDERS_REASON),
    **dict.fromkeys(("ResizeObservation", "WarpFrame", "resize_v1"), _RESIZES_IMAGES_REASON),
    **dict.fromkeys(("GrayscaleObservation", "GrayScaleObservation"), _ROUNDS_GREYSCALE_REASON),
}
"""These wrappers cannot go inside an export. Each entry says what the wrapper changes, and gives the reason."""


def _flatten_leaf_value(leaf: Any, x: Any) -> Any:
    """Does the work of `gymnasium.spaces.flatten` for a value of a space other than Dict or Tuple."""
    if gym_space_class_name(leaf) in ("Discrete", "MultiDiscrete"):
        counts = leaf.n if gym_space_class_name(leaf) == "Discrete" else leaf.nvec
        return one_hot(x - getattr(leaf, "start", 0), counts).relabel_dtype(leaf.dtype)
    return cast_array(leaf, x).ravel()


def _flatten_value(space: GymSpace, observation: object) -> Any:
    return concatenate_flat(leaf_values(space, map_leaves(_flatten_leaf_value, space, observation)))


def _flatten_observation(wrapper: Any, observation: Any) -> Any:
    return _flatten_value(wrapper.env.observation_space, observation)


def _normalize_array(x: TracedArray, statistics: Any, epsilon: float, clip: float | None = None) -> TracedArray:
    mean, variance = (np.broadcast_to(each, x.shape).astype(np.float64) for each in (statistics.mean, statistics.var))
    return (
        x.apply_steps(steps.normalization_steps(mean, variance, epsilon, clip))
        .relabel_dtype(np.float32)
        .with_traits(from_integers=False)
    )


def _normalize_observation(wrapper: Any, observation: Any) -> Any:
    return _normalize_array(observation, wrapper.obs_rms, wrapper.epsilon)


def _vec_normalize(wrapper: Any, observation: Any) -> Any:
    def normalize_field(x: TracedArray, statistics: Any) -> TracedArray:
        return _normalize_array(x, statistics, wrapper.epsilon, wrapper.clip_obs)

    if not wrapper.norm_obs:
        return observation
    if not isinstance(wrapper.obs_rms, dict):
        return normalize_field(observation, wrapper.obs_rms)
    keys = vars(wrapper).get("norm_obs_keys") or wrapper.obs_rms
    return {key: normalize_field(x, wrapper.obs_rms[key]) if key in keys else x for key, x in observation.items()}


def _stack_frames(x: TracedArray, count: int, padding: Any) -> TracedArray:
    """Stacks the last `count` frames along a new first axis."""
    origins = np.concatenate([np.full(x.size * (count - 1), -1), x.input_indices()])
    padding = padding if isinstance(padding, str) else np.ravel(padding).astype(np.float64)
    return x.apply_steps(steps.frame_stack_step(count, (x.size,), -1, padding), (count, *x.shape), origins)


def _stack_each_field(space: GymSpace, observation: object, count: int, paddings: list[Any]) -> Any:
    pairs = zip(leaf_values(space, observation), paddings, strict=True)
    return nest_like_space(space, (_stack_frames(as_array(x), count, padding) for x, padding in pairs))


def _frame_stack_observation(wrapper: Any, observation: Any) -> Any:
    space = wrapper.env.observation_space
    paddings = leaf_values(space, wrapper.padding_value)
    if wrapper.padding_type == "reset":
        paddings = ["first"] * len(paddings)
    return _stack_each_field(space, cast_to_space(space, observation), wrapper.stack_size, paddings)


def _delay_observation(wrapper: Any, observation: Any) -> Any:
    space = wrapper.observation_space
    stacks = _stack_each_field(
        space, observation, wrapper.delay + 1, list(map(_zeros_within_bounds, leaf_values(space, space)))
    )
    return map_arrays(lambda stack: stack[0], stacks)


def _zeros_within_bounds(leaf: GymSpace) -> Array:
    """Returns what Gymnasium's `create_zero_array` does: zeros, clipped to the space's bounds."""
    if gym_space_class_name(leaf) == "Box":
        return np.asarray(np.clip(0, leaf.low, leaf.high))
    return np.asarray(np.zeros(leaf.shape) + getattr(leaf, "start", 0))


def _concatenate_frames(frame: TracedArray, count: int, axis: int, padding: Any = 0.0) -> TracedArray:
    """Concatenates the last `count` frames along an axis that the frames already have."""
    older = [np.full(frame.shape, -1)] * (count - 1)
    origins = np.concatenate([*older, frame.input_indices().reshape(frame.shape)], axis)
    return frame.apply_steps(steps.frame_stack_step(count, frame.shape, axis, padding), origins.shape, origins.ravel())


def _vec_frame_stack(wrapper: GymEnv, observation: Any) -> Any:
    def stack_field(stack_space: GymSpace, frame: Any) -> Any:
        axis = int(np.argmax(np.not_equal(stack_space.shape, frame.shape)))
        return _concatenate_frames(cast_array(stack_space, frame), stack_space.shape[axis] // frame.shape[axis], axis)

    return map_leaves(stack_field, wrapper.observation_space, observation)


def _supersuit_frame_stack(wrapper: Any, frame: TracedArray, padding: Any = 0.0) -> TracedArray:
    """Stacks frames as SuperSuit does, along their first or last axis. A frame with two axes first gets a third."""
    settings, space = closure_variables(wrapper.modifier.modify_obs), wrapper.observation_space
    axis = settings["stack_dim"]
    if gym_space_class_name(space) != "Box" or (frame.ndim == 2 and axis == 0):
        raise Untraceable("stacks discrete values, or two-dimensional frames along their first axis")
    frame = cast_array(space, frame[..., None] if frame.ndim == 2 else frame)
    return _concatenate_frames(frame, settings["stack_size"], axis % frame.ndim, padding)


def _supersuit_delay(wrapper: Any, observation: Any) -> Any:
    return _stack_frames(observation, closure_variables(wrapper.modifier.reset)["delay"] + 1, 0.0)[0]


def _vec_transpose_image(wrapper: Any, observation: Any) -> Any:
    if vars(wrapper).get("skip"):
        return observation
    if not isinstance(observation, dict):
        return _to_channels_first(observation)
    return {key: _to_channels_first(x) if key in wrapper.image_space_keys else x for key, x in observation.items()}


def _to_channels_first(image: TracedArray) -> Any:
    height, width, channels = image.shape
    vector = image.flat_vector()
    match vector.steps:
        case [FrameStack(count, (_, _, depth), 2) as stack] if vector.parent and count * depth == channels:
            # Transposing one frame before stacking moves fewer numbers than transposing the whole stack.
            frame = _to_channels_first(image.new_array_from_vector(vector.parent, stack.shape))
            return frame.apply_steps([replace(stack, shape=frame.shape, axis=0)], (channels, height, width))
    if channels == 1:
        return image.reshape(channels, height, width)
    origins = image.transpose(2, 0, 1).input_indices()
    return image.apply_steps(steps.channels_first_steps(image.shape), (channels, height, width), origins)


def _traced_step_count(observation: object) -> TracedArray:
    anchor: TracedArray = arrays_of(observation)[0]
    vector = anchor.vector.ancestry()[0].followed_by([StepCount()], 1)
    return TracedArray.from_vector(vector, np.arange(1), np.int32, ArrayTraits("time"))


def _time_aware_observation(wrapper: Any, observation: Any) -> Any:
    time: Any = _traced_step_count(observation)
    # Gymnasium 0.29's TimeAwareObservation has no settings, and appends the step count.
    if "max_timesteps" not in vars(wrapper):
        return np.append(observation, time)
    if wrapper.normalize_time:
        time = (time / wrapper.max_timesteps).astype(np.float32)
    timed = wrapper._append_data_func(observation, time)
    if not wrapper.flatten:
        return timed
    # TimeAwareObservation keeps the space that it flattens only in the closure of `_obs_postprocess_func`.
    return _flatten_value(wrapper._obs_postprocess_func.__closure__[0].cell_contents, timed)


def _append_time_feature(wrapper: Any, observation: Any) -> Any:
    remaining = np.ones(1) if wrapper._test_mode else 1 - _traced_step_count(observation) / wrapper._max_steps
    remaining = remaining.astype(wrapper.dtype)
    if isinstance(observation, dict):
        return {**observation, "observation": np.append(observation["observation"], remaining)}
    return np.append(observation, remaining)


def _discretize_observation(wrapper: Any, observation: Any) -> Any:
    """Bins an observation as DiscretizeObservation does, by counting the inner bin edges that each entry reaches."""
    owners = np.repeat(np.arange(wrapper.n_dims), wrapper.bins - 1)
    reached = observation.ravel()[owners] >= np.concatenate(wrapper.bin_edges)
    weights = np.eye(wrapper.n_dims) if wrapper.multidiscrete else mixed_radix_place_values(wrapper.bins)
    return (reached @ weights[owners]).relabel_dtype(np.int64)


def _discretize_action(wrapper: Any, action: Any) -> Any:
    counts, space = wrapper.bins, wrapper.env.action_space
    if not wrapper.multidiscrete:
        # Adding 0.5 keeps each quotient away from a whole number, so that float32 rounding cannot change its floor.
        above = (action + 0.5) // (mixed_radix_place_values(counts) * counts)
        action = (action + 0.5) // mixed_radix_place_values(counts) - above * counts
    centres = np.eye(len(counts))[np.repeat(np.arange(len(counts)), counts)]
    centres *= np.concatenate(wrapper.bin_centers).astype(space.dtype)[:, None]
    return look_up_rows(action, counts, centres).reshape(space.shape).relabel_dtype(space.dtype)


def _rescale_action(wrapper: Any, action: Any) -> Any:
    if "func" in vars(wrapper):
        return wrapper.func(action)
    # Gymnasium 0.29's RescaleAction has no `func`, and clips the rescaled action.
    low, high = wrapper.env.action_space.low, wrapper.env.action_space.high
    share = (action - wrapper.min_action) / (wrapper.max_action - wrapper.min_action)
    return np.clip(low + (high - low) * share, low, high)


WrapperRule = Callable[[Any, Any], Any]
"""A rule takes a copy of a wrapper and a traced observation or action, and returns what the wrapper passes on."""

OBSERVATION_RULES: dict[str, WrapperRule] = {
    "FlattenObservation": _flatten_observation,
    "DtypeObservation": lambda wrapper, observation: observation.astype(wrapper.dtype),
    "NormalizeObservation": _normalize_observation,
    "FrameStackObservation": _frame_stack_observation,
    "FrameStack": lambda wrapper, observation: _stack_frames(observation, wrapper.num_stack, "first"),
    "DelayObservation": _delay_observation,
    "TimeAwareObservation": _time_aware_observation,
    "TimeFeatureWrapper": _append_time_feature,
    "DiscretizeObservation": _discretize_observation,
    "VecNormalize": _vec_normalize,
    "VecFrameStack": _vec_frame_stack,
    "VecTransposeImage": _vec_transpose_image,
    "frame_stack_v1": _supersuit_frame_stack,
    "frame_stack_v2": partial(_supersuit_frame_stack, padding="first"),
    "delay_observations_v0": _supersuit_delay,
}
ACTION_RULES: dict[str, WrapperRule] = {"DiscretizeAction": _discretize_action, "RescaleAction": _rescale_action}
STATEFUL_WRAPPERS = {
    *("FrameStackObservation", "FrameStack", "VecFrameStack", "DelayObservation"),
    *("TimeAwareObservation", "TimeFeatureWrapper", "frame_stack_v1", "frame_stack_v2", "delay_observations_v0"),
}
AGENT_DEPENDENT_WRAPPERS = {"agent_indicator_v0", "pad_observations_v0", "pad_action_space_v0"}
"""These wrappers exist to treat the agents of one environment differently."""


def side_changed_by_rule(name: str) -> Side | None:
    """Returns "observation" or "action" for a wrapper that has a hand-written rule, and None for any other."""
    if name in OBSERVATION_RULES:
        return "observation"
    return "action" if name in ACTION_RULES else None
