"""Builds the layers with which ML-Agents encodes each sensor's observation for the network's body."""

import numpy as np

from sb2jvm.errors import Message, NeedsOptions, Option, Refusal
from sb2jvm.options import Options
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.layers import (
    Activation,
    Branches,
    Clip,
    ElementwiseFunction,
    Layer,
    LayerList,
    MaxPool,
    Normalize,
    Reshape,
    Residual,
    Select,
)
from sb2jvm.policy.spaces import Field
from sb2jvm.trainers.mlagents.sensors import Sensors, parse_shapes
from sb2jvm.trainers.torch_weights import TorchWeights

SWISH = Activation(ElementwiseFunction.SWISH)
_LEAKY_RELU = Activation(ElementwiseFunction.LEAKY_RELU, 0.01)
# The kernel sizes identify the visual encoder (fully_connected, match3, simple or nature_cnn), and thus its strides.
_STRIDES_BY_KERNEL_SIZES: dict[Shape, Shape] = {(): (), (3, 3): (1, 1), (8, 4): (4, 2), (8, 4, 3): (4, 2, 1)}


def encode_sensors(body: TorchWeights, width: int, options: Options) -> tuple[Sensors, LayerList]:
    """Returns the sensors, and the layers that encode them as the `width` inputs of the first hidden layer."""
    processors = body.submodule("observation_encoder", "processors") or body.submodule("processors")
    images = body.submodule("visual_processors").numbered_submodules() or [
        each for each in processors.numbered_submodules() if each.submodule("dense")
    ]
    shapes = _sensor_shapes(processors, len(images), width, options)
    # A sensor of size 0 still counts in the sensors' numbering, but is left out of the exported observation.
    present = {index: shape for index, shape in enumerate(shapes) if all(shape)}
    sensors = Sensors({f"obs_{index}": shape for index, shape in present.items()}, options.image_layout)
    if processors:
        numbered = zip(present, sensors.fields, strict=True)
        chains = [_sensor_layers(processors.submodule(index), field, sensors) for index, field in numbered]
        names = list(sensors.shapes)
    else:
        # Before 0.24, ML-Agents concatenated all vector sensors for one processor, and put the images after them.
        pictures = [field for field in sensors.fields if len(field.space.shape) == 3]
        entries: list[int] = []
        for field in sensors.fields:
            if field not in pictures:
                entries += field.indices
        chains, names = [], []
        if entries:
            chains.append([Select(entries), *_vector_sensor_layers(body.submodule("vector_processors", 0))])
            names.append("vectors")
        for weights, field in zip(images, pictures, strict=True):
            chains.append(_sensor_layers(weights, field, sensors))
            names.append(".".join(field.path))
    if len(chains) == 1:
        return sensors, chains[0][1:]  # A single sensor does not need the first layer, which selects its inputs.
    return sensors, [Branches(chains, names)]


def _sensor_shapes(processors: TorchWeights, images: int, width: int, options: Options) -> list[Shape]:
    """Returns the shape of every sensor, in order. A checkpoint records only the sizes of normalised vectors."""
    normalizers = {index: processors.submodule(index, "normalizer") for index in processors.submodule_indices()}
    saved = {index: np.shape(_normalization_layer(each).mean) for index, each in normalizers.items() if each}
    if options.sensor_shapes is None:
        if not images:
            return list(saved.values()) or [(width,)]
        reason = "every sensor in order, such as 3x84x84,8, since a .pt does not hold an image's size"
        raise NeedsOptions(
            Message(
                "The checkpoint has a visual sensor. State {--sensor-shapes}: {reason}. The .onnx file that ML-Agents "
                "saved with it needs no option.",
                reason=reason,
            ),
            {Option("sensor_shapes"): reason},
        )
    shapes = parse_shapes(options.sensor_shapes)
    for index, shape in saved.items():
        if shape == (0,) and shapes[index : index + 1] != [shape]:  # --sensor-shapes may omit a sensor of size 0.
            shapes.insert(index, shape)
    least = max(processors.submodule_indices(), default=0) + 1
    if sum(len(shape) == 3 for shape in shapes) != images or len(shapes) < least:
        raise Refusal(
            Message(
                "{--sensor-shapes} {sensor_shapes} does not list the checkpoint's sensors: it has {images} image(s), "
                "and at least {least} sensor(s) in all. List a sensor of size 0 as 0.",
                sensor_shapes=options.sensor_shapes,
                images=images,
                least=least,
            )
        )
    return shapes


def _sensor_layers(weights: TorchWeights, field: Field, sensors: Sensors) -> LayerList:
    shape = field.space.shape
    if weights.submodule("dense") and len(shape) == 3:
        return [Select(field.indices), *sensors.flat_image_to_chw_layers(shape), *_visual_encoder_layers(weights)]
    saved = weights.take_array("normalizer.running_mean").shape if weights.submodule("normalizer") else (field.size,)
    if weights.submodule("dense") or shape != saved:
        found = f"a vector of {saved[0]}" if weights else "a vector"
        if weights.submodule("dense"):
            found = "an image"
        raise Refusal(
            Message(
                "{--sensor-shapes} gives {stated} where the checkpoint has {found} ({prefix}). List the sensors in "
                "Unity's order, which is by name.",
                stated="x".join(map(str, shape)),
                found=found,
                prefix=weights.prefix[:-1],
            )
        )
    return [Select(field.indices), *_vector_sensor_layers(weights)]


def _vector_sensor_layers(weights: TorchWeights) -> LayerList:
    normalizer = weights.submodule("normalizer")
    return [_normalization_layer(normalizer), Clip(-5, 5)] if normalizer else []


def _normalization_layer(normalizer: TorchWeights) -> Normalize:
    # The running_variance of ML-Agents' Normalizer is a sum of squares, and no epsilon is added to it.
    variance = normalizer.take_array("running_variance", 1).astype(np.float64) / normalizer.take_array(
        "normalization_steps", 0
    )
    return Normalize(normalizer.take_array("running_mean", 1), np.sqrt(variance))


def _visual_encoder_layers(weights: TorchWeights) -> LayerList:
    if stages := weights.submodule("sequential"):
        return [
            *_resnet_layers(stages),
            SWISH,
            Reshape(),
            weights.submodule("dense").dense(),
            Activation(ElementwiseFunction.RELU),
        ]
    convolutions = weights.submodule("conv_layers").numbered_submodules()
    kernels = tuple(each.take_array("weight", 4).shape[-1] for each in convolutions)
    if kernels not in _STRIDES_BY_KERNEL_SIZES:
        raise Refusal(f"{weights.prefix}conv_layers has kernels of {kernels}, as none of ML-Agents' encoders does.")
    chain: list[Layer] = []
    for each, stride in zip(convolutions, _STRIDES_BY_KERNEL_SIZES[kernels], strict=True):
        chain += [each.conv(stride), _LEAKY_RELU]
    return [*chain, Reshape(), weights.submodule("dense", 0).dense(), _LEAKY_RELU]


def _resnet_layers(stages: TorchWeights) -> LayerList:
    chain: list[Layer] = []
    for stage in stages.numbered_submodules():
        if block := stage.submodule("layers"):
            chain.append(Residual([SWISH, block.submodule(1).conv(pad=1), SWISH, block.submodule(3).conv(pad=1)]))
        else:
            chain += [stage.conv(pad=1), MaxPool((3, 3), (2, 2))]
    return chain
