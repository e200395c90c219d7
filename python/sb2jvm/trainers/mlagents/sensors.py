"""Describes an ML-Agents agent's sensors, and where each lies in the flat observation."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.common_layers import flat_hwc_to_chw
from sb2jvm.policy.layers import LayerList, Reshape
from sb2jvm.trainers.mlagents.actions import single_space_or_dict

_DIMENSION_PATTERN = "[1-9][0-9]{0,8}"


@dataclass
class Sensors:
    """Holds the shape of each sensor as Java passes it: a vector, a buffer of entities, or an image."""

    shapes: dict[str, Shape]
    layout: str | None

    def __post_init__(self) -> None:
        if not self.shapes:
            raise Refusal("Every sensor of the behaviour has size 0, so its action depends on nothing.")
        check_size("The observation", sum(map(math.prod, self.shapes.values())), MAX_SPACE_SIZE, "numbers")
        if self.layout and not self._has_images:
            raise Refusal(
                Message("The behaviour has no visual sensor, so {--image-layout} has no meaning. Leave it out.")
            )

    @property
    def observation_space(self) -> spaces.Space:
        return single_space_or_dict({name: spaces.Box.from_shape(shape) for name, shape in self.shapes.items()})

    @cached_property
    def fields(self) -> list[spaces.Field]:
        return spaces.fields(self.observation_space)

    @property
    def summary_notes(self) -> list[str]:
        order = "channels, height, width"
        if self.layout == "hwc":
            order = f"height, width, channels ({Option('image_layout')})"
        notes = [f"Images are ordered {order}; a camera's pixels run from 0 to 1."] if self._has_images else []
        if any(len(shape) == 2 for shape in self.shapes.values()):
            notes.append("A buffer sensor is one entity after another, with zeros for those that are absent.")
        return notes

    def flat_image_to_chw_layers(self, shape: Shape) -> LayerList:
        return flat_hwc_to_chw(shape) if self.layout == "hwc" else [Reshape(shape)]

    @property
    def _has_images(self) -> bool:
        return any(len(shape) == 3 for shape in self.shapes.values())


def parse_shapes(text: str) -> list[Shape]:
    words = [word.strip() for word in text.lower().split(",")]
    if not all(
        re.fullmatch(f"0|{_DIMENSION_PATTERN}(x{_DIMENSION_PATTERN}x{_DIMENSION_PATTERN})?", word) for word in words
    ):
        raise Refusal(
            Message(
                "{--sensor-shapes} {text!r} is not a list of sensors. Give a vector's size, or an image's channels, "
                "height and width, with commas between the sensors: 3x84x84,8.",
                text=text,
            )
        )
    return [tuple(map(int, word.split("x"))) for word in words]
