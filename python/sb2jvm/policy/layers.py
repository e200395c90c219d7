"""Defines the preprocessing steps and network layers that a policy is described with.

Each layer takes and gives one row, which is one item of a batch, so shapes leave out the batch dimension. A row is a
flat vector, except between a `Reshape` to an image and the `Reshape` back.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Literal, TypeAlias

from sb2jvm.policy.arrays import Array, ArrayOrFloat, Shape


class Layer:
    """This is the base of all steps and layers. For each subclass, a function in `sb2jvm.graph` builds ONNX nodes."""


LayerList: TypeAlias = Sequence[Layer]
"""These layers are applied in order. An empty list leaves its input unchanged."""


# The following layers route, combine and rearrange values.


@dataclass(eq=False)
class Select(Layer):
    """Picks the input's entries at these indices, in the order given."""

    indices: Sequence[int]


@dataclass(eq=False)
class Branches(Layer):
    """Runs several lists of layers on one input, and concatenates the results. `names` label the diagram's lines."""

    chains: Sequence[LayerList]
    names: Sequence[str] = ()


@dataclass(eq=False)
class BinaryOperation(Layer):
    """Runs the `left` and `right` layers on one input, and applies a binary operator to their results.

    A comparison gives 1 or 0. `Mod` and `FloorDiv` are Python's `%` and `//`. If `wide` is true, the operators in
    `WIDE` also use the digits that a float64 or int64 observation loses when it is rounded to float32.
    """

    WIDE: ClassVar = ("Add", "Sub", "Div", "Greater", "Equal", "Mod", "FloorDiv")

    operator: Literal["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Greater", "Equal", "Mod", "FloorDiv"]
    left: LayerList
    right: LayerList
    wide: bool = False


@dataclass(eq=False)
class Where(Layer):
    """Runs three lists of layers on one input, and selects from their results like `np.where(condition > 0, ...)`."""

    condition: LayerList
    then: LayerList
    otherwise: LayerList


@dataclass(eq=False)
class Residual(Layer):
    """Is a skip connection: it runs the inner layers, and adds their result to their input."""

    chain: LayerList


@dataclass(eq=False)
class Reshape(Layer):
    """Reshapes a row in row-major order. One dimension may be -1, so the default flattens the row."""

    shape: Shape = (-1,)


@dataclass(eq=False)
class Transpose(Layer):
    order: tuple[int, ...]


# The following layers ignore their input. They start a parallel branch, or the layers of an action head.


@dataclass(eq=False)
class Constant(Layer):
    values: Array


@dataclass(eq=False)
class PreviousAction(Layer):
    """Gives the previous step's action before any clipping or rescaling, or zeros at an episode's start."""

    size: int


@dataclass(eq=False)
class PreviousReward(Layer):
    pass


@dataclass(eq=False)
class StepCount(Layer):
    """Gives the number of steps that the episode has had before this one."""


@dataclass(eq=False)
class MaskValues(Layer):
    """Gives the whole action mask that the caller passed, for a network that takes the mask as an input."""

    size: int


# The following layers preprocess observations and postprocess actions.


@dataclass(eq=False)
class OneHot(Layer):
    """One-hot encodes entry `i` as a block of `sizes[i]` numbers. A value out of range gives zeros."""

    sizes: Sequence[int]


@dataclass(eq=False)
class Normalize(Layer):
    """Computes `(x - mean) / std`. Pass float64 statistics unrounded, since the export keeps their precision.

    `measured` is true if the numbers are statistics of the observations in training, and false if they are a fixed
    scaling. Java's observation check compares its inputs only with measured statistics.
    """

    mean: ArrayOrFloat
    std: ArrayOrFloat
    measured: bool = True


@dataclass(eq=False)
class Affine(Layer):
    """Computes `x * scale + shift`."""

    scale: ArrayOrFloat = 1.0
    shift: ArrayOrFloat = 0.0


@dataclass(eq=False)
class Clip(Layer):
    """Limits each entry to the bounds, which may be infinite."""

    low: ArrayOrFloat
    high: ArrayOrFloat


@dataclass(eq=False)
class Truncate(Layer):
    """Drops the fraction like NumPy's cast to an integer, and takes the result modulo `modulus` if one is given."""

    modulus: int | None = None


@dataclass(eq=False)
class Overflow(Layer):
    """Wraps whole numbers around, as an integer type of 8 or 16 bits does when it overflows."""

    dtype: str


@dataclass(eq=False)
class WithinPeriod(Layer):
    """Reduces large angles modulo their period, without losing digits of the angle or of the period."""

    period: Array


@dataclass(eq=False)
class RoundToHalf(Layer):
    """Rounds to the 11 significant bits of float16, but keeps the range of float32."""


@dataclass(eq=False)
class RoundToFloat(Layer):
    """Marks a cast to float32, after which a `Normalize` no longer uses the extra digits of a float64 observation."""


@dataclass(eq=False)
class Reduce(Layer):
    """Splits a vector into groups of `length` consecutive entries, and gives each group's sum, max or argmax."""

    operator: Literal["Sum", "Max", "ArgMax"]
    length: int


@dataclass(eq=False)
class FrameStack(Layer):
    """Concatenates the last `count` frames along `axis` of their `shape`, with the newest frame last.

    `padding` fills the places of frames before an episode's start. It is either the values of one flat frame, or
    "first" to repeat the episode's first frame.
    """

    count: int
    shape: Shape
    axis: int = -1
    padding: ArrayOrFloat | Literal["first"] = 0.0


# The following layers make up neural networks.


@dataclass(eq=False)
class Dense(Layer):
    """Computes `x @ weight + bias`. The weight's shape is (inputs, outputs)."""

    weight: Array
    bias: Array | None = None


class ElementwiseFunction(Enum):
    """Lists the elementwise functions. Each member's value is the name that the diagram of layers shows."""

    LINEAR = "linear"
    TANH = "tanh"
    SIGMOID = "sigmoid"
    RELU = "relu"
    RELU6 = "relu6"
    LEAKY_RELU = "leaky_relu"
    ELU = "elu"
    SELU = "selu"
    SOFTPLUS = "softplus"
    SOFTSIGN = "softsign"
    HARD_SIGMOID = "hard_sigmoid"
    HARD_SWISH = "hard_swish"
    SWISH = "swish"
    MISH = "mish"
    GELU = "gelu"
    GELU_TANH = "gelu_tanh"
    SIGN = "sign"
    ABS = "abs"
    FLOOR = "floor"
    SIN = "sin"
    COS = "cos"
    LOG = "log"
    EXP = "exp"
    SQRT = "sqrt"
    SQUARE = "square"


@dataclass(eq=False)
class Activation(Layer):
    """Applies a function to each entry.

    `alpha` is the slope of `leaky_relu` and `hard_sigmoid`, the scale of `elu`, and the beta of `swish` and
    `softplus`. `leaky_relu` and `hard_sigmoid` must state it, since frameworks disagree.
    """

    function: ElementwiseFunction
    alpha: float = 1.0


@dataclass(eq=False)
class Softmax(Layer):
    """Takes the softmax over the last dimension."""


@dataclass(eq=False)
class LayerNorm(Layer):
    gain: Array
    bias: Array
    epsilon: float


@dataclass(eq=False)
class Conv(Layer):
    """Convolves a channels-first image.

    The kernel's axes are outputs, inputs, height and width. The pads are top, left, bottom and right.
    """

    kernel: Array
    bias: Array
    strides: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] | Literal["same"] = (0, 0, 0, 0)


@dataclass(eq=False)
class MaxPool(Layer):
    """Takes the maximum of each window of a channels-first image."""

    window: tuple[int, int]
    strides: tuple[int, int]
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)


@dataclass(eq=False)
class ChannelMeans(Layer):
    """Gives the mean of each channel of a channels-first image."""


@dataclass(eq=False)
class Lstm(Layer):
    """Runs one time step of an LSTM. Each weight's shape is (inputs, 4 * units).

    `gates` gives the order of the weights' four blocks: i(nput), f(orget), g (the candidate) and o(utput). `norms` are
    the layer norms of the input's product, of the hidden state's product, and of the new cell before the output gate.
    """

    input_weight: Array
    hidden_weight: Array
    bias: Array
    gates: str = "ifgo"
    gate_activation: Activation | None = None
    norms: tuple[LayerNorm, LayerNorm, LayerNorm] | None = None


@dataclass(eq=False)
class Gru(Layer):
    """Runs one time step of torch's GRU. Weights are (inputs, 3 * units), in the order reset, update, candidate."""

    input_weight: Array
    hidden_weight: Array
    input_bias: Array
    hidden_bias: Array
