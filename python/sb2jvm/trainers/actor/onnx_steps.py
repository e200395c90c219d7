"""This module puts VecNormalize, VecFrameStack and VecTransposeImage before an ONNX actor, as the options state."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sb2jvm.errors import Message, Refusal
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array, Shape
from sb2jvm.policy.common_layers import layers_per_field
from sb2jvm.policy.description import Policy
from sb2jvm.policy.layers import LayerList
from sb2jvm.trainers.actor.onnx_inputs import match_inputs_to_fields, unbatched_shape
from sb2jvm.trainers.actor.onnx_wiring import OnnxActorFile
from sb2jvm.trainers.sb3.context import mean_or_variance_as_chw
from sb2jvm.wrappers.files.vector import VecEnvWrappers
from sb2jvm.wrappers.steps import channels_first_steps

_USUAL_CHANNEL_COUNTS = (1, 3, 4)


class _FrameLayout(NamedTuple):
    """This is one way to stack and transpose the environment's frames into the network's input."""

    frame: Shape
    is_transposed: bool
    """This is true if the environment's frames have their channels last and the network wants them first."""
    axis: int
    """This is the axis of a frame along which frames are stacked: 0 or -1."""

    @property
    def stack_axis_in_network_input(self) -> int:
        if self.is_transposed:
            return 1 if self.axis == 0 else 0
        return self.axis


class PreprocessingFromOptions:
    """This builds the steps before an ONNX actor. The stated `space` may be that of one frame or of the network."""

    def __init__(self, file: OnnxActorFile, space: spaces.Space, wrappers: VecEnvWrappers, options: Options) -> None:
        if options.frame_axis and wrappers.frames == 1:
            raise Refusal(Message("{--frame-axis} goes with stacked frames. Add {--frame-stack N}, or leave it out."))
        fields = spaces.fields(space)
        if options.image_layout and not any(len(field.space.shape) == 3 for field in fields):
            raise Refusal(
                Message(
                    "{--image-layout} is for a Box of three dimensions, and the observation is {space}. "
                    "State an image with its height, width and channels in {--observation-space}.",
                    space=space,
                )
            )
        leaves = {field.path: field.space for field in fields}
        self._transposed: set[tuple[str, ...]] = set()
        axes = {}
        for field in fields:
            if wrappers.frames > 1 or (options.image_layout and len(field.space.shape) == 3):
                network_shape = _network_input_shape(file, field, space)
                layout = _choose_frame_layout(field.space.shape, network_shape, wrappers.frames, options)
                leaves[field.path] = _stacked_and_transposed_space(field.space, layout, wrappers.frames)
                axes[field.path] = layout.stack_axis_in_network_input
                if layout.is_transposed:
                    self._transposed.add(field.path)

        moments = dict(wrappers.statistics.moments) if wrappers.statistics else {}
        for path in self._transposed & moments.keys():
            mean, variance = moments[path]
            moments[path] = mean_or_variance_as_chw(mean, leaves[path]), mean_or_variance_as_chw(variance, leaves[path])
        if wrappers.statistics:
            wrappers = replace(wrappers, statistics=replace(wrappers.statistics, moments=moments))
        self._wrappers = wrappers
        self._frames, self._steps = wrappers.env_space_and_steps(spaces.replace_leaf_spaces(space, leaves), axes)

        if wrappers.statistics:
            clip = wrappers.statistics.clip
            leaves.update({path: spaces.Box.from_shape(leaves[path].shape, -clip, clip) for path in moments})
        self.network_space = spaces.replace_leaf_spaces(space, leaves)
        """This is the space of the network's input, after normalising, stacking and transposing."""

    def prepend_to(self, policy: Policy) -> Policy:
        """Returns the policy with the normalising, stacking and transposing steps placed before its network."""
        if not self._steps and not self._transposed:
            return policy
        leaves = {field.path: field.space for field in spaces.fields(self._frames)}
        for path in self._transposed:
            leaves[path] = _box_with_transformed_bounds(leaves[path], lambda bound: bound.transpose(1, 2, 0))
        space = spaces.replace_leaf_spaces(self._frames, leaves)

        def transpose_steps(field: spaces.Field) -> LayerList:
            return channels_first_steps(field.space.shape) if field.path in self._transposed else []

        return replace(
            policy,
            observation_space=space,
            steps=[*layers_per_field(space, transpose_steps), *self._steps, *policy.steps],
            notes=[*self._wrappers.notes(space), *policy.notes],
            side_files=[*policy.side_files, *self._wrappers.statistics_and_config_paths],
            # The self-test rows are dropped, since they hold the network's inputs and not the raw observations.
            test_rows={},
        )


def _network_input_shape(file: OnnxActorFile, field: spaces.Field, space: spaces.Space) -> Shape:
    """Returns the shape of the ONNX input that takes the given observation field."""
    for name, input_field in match_inputs_to_fields(list(file.observation_inputs), spaces.fields(space), space).items():
        shape = unbatched_shape(file.observation_inputs[name])
        if input_field.path == field.path and shape:
            while len(shape) > max(len(field.space.shape), 1) and shape[0] == 1:
                shape = shape[1:]
            return shape
    raise Refusal(
        Message(
            "{--frame-stack} and {--image-layout} need an input of a fixed shape for each field of {space}, named as "
            "its key. Pass the file and the wrapped environment to sb2jvm.export_actor.",
            space=space,
        )
    )


def _choose_frame_layout(stated: Shape, network_shape: Shape, frames: int, options: Options) -> _FrameLayout:
    """Returns the one frame layout that turns the stated shape into the network's, or else raises `Refusal`."""
    layouts = _possible_frame_layouts(network_shape, frames, options)
    fitting = [layout for layout in layouts if layout.frame == stated]
    is_image = bool(options.image_layout) and len(network_shape) == 3
    # The user may have copied the network's input shape, which says nothing about the shape of one frame.
    if stated == network_shape:
        plausible = layouts
        if is_image:
            plausible = [layout for layout in layouts if _looks_like_image(layout, options.image_layout)]
        if plausible or len(layouts) != 1:
            fitting = plausible
    if len(fitting) == 1:
        return fitting[0]
    if not layouts or (not fitting and stated != network_shape):
        steps = f"{frames} frames" if frames > 1 else "images"
        raise Refusal(
            Message(
                "The network takes {network_shape}, and {steps} shaped {stated} do not give that. Check "
                "{--observation-space}, {--frame-stack} and {--image-layout}. {--frame-stack} stands for "
                "VecFrameStack, which adds no axis. "
                "For another wrapper, pass the file and the wrapped environment to sb2jvm.export_actor.",
                network_shape=network_shape,
                steps=steps,
                stated=stated,
            )
        )
    shapes = " or ".join(dict.fromkeys(str(layout.frame) for layout in layouts))
    raise Refusal(
        Message(
            "The network takes {network_shape}, and the options do not decide how the environment's frames become "
            "that. Give {--observation-space} the shape of one frame: {shapes}. If the environment gives what the "
            "network takes, "
            "leave {--image-layout} out. Or pass the file and the wrapped environment to sb2jvm.export_actor.",
            network_shape=network_shape,
            shapes=shapes,
        )
    )


def _possible_frame_layouts(network_shape: Shape, frames: int, options: Options) -> list[_FrameLayout]:
    """Returns every way to stack and transpose frames into the network's input that the options allow."""
    is_image = bool(options.image_layout) and len(network_shape) == 3
    if frames == 1 or len(network_shape) == 1:
        axes = [-1]
    elif options.frame_axis:
        axes = [0 if options.frame_axis == "first" else -1]
    elif is_image:
        axes = [-1 if options.image_layout == "hwc" else 0]  # VecFrameStack stacks an image's channels.
    else:
        axes = [0, -1]
    stacks = {False: network_shape}
    if is_image and options.image_layout == "hwc":
        stacks[True] = (*network_shape[1:], network_shape[0])
    layouts = []
    for is_transposed, stack in stacks.items():
        for axis in axes:
            frame = list(stack)
            frame[axis], remainder = divmod(stack[axis], frames)
            if not remainder:
                layouts.append(_FrameLayout(tuple(frame), is_transposed, axis))
    return layouts


def _looks_like_image(layout: _FrameLayout, image_layout: str | None) -> bool:
    """Returns whether a frame has 1, 3 or 4 channels on the axis that the user states, and longer other axes."""
    channels, *others = layout.frame[::-1] if image_layout == "hwc" else layout.frame
    return channels in _USUAL_CHANNEL_COUNTS and channels < min(others)


def _stacked_and_transposed_space(stated: spaces.LeafSpace, layout: _FrameLayout, frames: int) -> spaces.LeafSpace:
    if stated.shape != layout.frame:
        return stated
    stack = _box_with_transformed_bounds(stated, lambda bound: np.repeat(bound, frames, layout.axis))
    return (
        _box_with_transformed_bounds(stack, lambda bound: bound.transpose(2, 0, 1)) if layout.is_transposed else stack
    )


def _box_with_transformed_bounds(leaf: spaces.LeafSpace, change: Callable[[Array], Array]) -> spaces.Box:
    if not isinstance(leaf, spaces.Box):
        raise Refusal(f"Only a Box can be stacked or transposed, and the observation holds {leaf}.")
    return spaces.Box(change(leaf.low), change(leaf.high), leaf.dtype)
