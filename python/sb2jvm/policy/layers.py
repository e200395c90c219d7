"""Steps and layers. Each takes one row and gives one row; shapes never mention the batch.

Rows are flat except between a `Reshape` to an image and the `Reshape` back.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Literal, TypeAlias

from sb2jvm.policy.arrays import Array, Numbers, Shape


class Layer:
    """The base of all steps and layers. Each subclass has one lowering in `sb2jvm.graph`."""


Chain: TypeAlias = Sequence[Layer]
"""Layers applied in order. An empty chain passes its input on."""


# Structure


@dataclass(eq=False)
class Select(Layer):
    """Picks entries, in the order given."""

    indices: Sequence[int]


@dataclass(eq=False)
class Branches(Layer):
    """Gives every chain the same input, and joins their flat results. `names` label the chains in the diagram."""

    chains: Sequence[Chain]
    names: Sequence[str] = ()


@dataclass(eq=False)
class Combine(Layer):
    """Gives both chains the same input, and combines their results entry by entry. A comparison gives 1 or 0.

    `Mod` and `FloorDiv` are Python's `%` and `//`. With `wide`, the operators in `WIDE` also use the digits that
    float32 loses of a wide observation.
    """

    WIDE: ClassVar = ("Add", "Sub", "Div", "Greater", "Equal", "Mod", "FloorDiv")

    operator: Literal["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Greater", "Equal", "Mod", "FloorDiv"]
    left: Chain
    right: Chain
    wide: bool = False


@dataclass(eq=False)
class Where(Layer):
    """Gives all three chains the same input. An entry comes from `then` where `condition` is positive."""

    condition: Chain
    then: Chain
    otherwise: Chain


@dataclass(eq=False)
class Residual(Layer):
    """Adds the chain's result to its input."""

    chain: Chain


@dataclass(eq=False)
class Reshape(Layer):
    """Reshapes a row in row-major order. One dimension may be -1, so the default flattens the row."""

    shape: Shape = (-1,)


@dataclass(eq=False)
class Transpose(Layer):
    order: tuple[int, ...]


# Sources ignore their input. They serve as branches, or as the start of a head's chain.


@dataclass(eq=False)
class Constant(Layer):
    values: Array


@dataclass(eq=False)
class PreviousAction(Layer):
    """Gives the heads' result of the last step, before their `output` chains. At an episode's start it gives zeros."""

    size: int


@dataclass(eq=False)
class PreviousReward(Layer):
    pass


@dataclass(eq=False)
class StepCount(Layer):
    """Gives the number of steps that the episode has had before this one."""


@dataclass(eq=False)
class MaskValues(Layer):
    """Gives the caller's whole mask, for a network that reads it."""

    size: int


# Steps


@dataclass(eq=False)
class OneHot(Layer):
    """Entry `i` becomes a block of `sizes[i]` numbers; a value out of range gives zeros."""

    sizes: Sequence[int]


@dataclass(eq=False)
class Normalize(Layer):
    """`(x - mean) / std`. Give float64 statistics as they are: lowering keeps their precision.

    `measured` says that the numbers are statistics of what training saw, which the observation check then relies on.
    """

    mean: Numbers
    std: Numbers
    measured: bool = True


@dataclass(eq=False)
class Affine(Layer):
    """`x * scale + shift`."""

    scale: Numbers = 1.0
    shift: Numbers = 0.0


@dataclass(eq=False)
class Clip(Layer):
    """Limits each entry to the bounds, which may be infinite."""

    low: Numbers
    high: Numbers


@dataclass(eq=False)
class Truncate(Layer):
    """NumPy's cast to an integer type: drops the fraction, and wraps within `modulus` if there is one."""

    modulus: int | None = None


@dataclass(eq=False)
class Overflow(Layer):
    """Wraps whole numbers around, as an integer type of 8 or 16 bits does when it overflows."""

    dtype: str


@dataclass(eq=False)
class WithinPeriod(Layer):
    """Takes whole periods off each entry until few are left, using all the digits of the entry and of the period."""

    period: Array


@dataclass(eq=False)
class RoundToHalf(Layer):
    """Rounds to the 11 significant bits of float16, but keeps the range of float32."""


@dataclass(eq=False)
class RoundToFloat(Layer):
    """A cast to float32. It changes nothing, except that a later `Normalize` no longer gets a double's digits."""


@dataclass(eq=False)
class Reduce(Layer):
    """Splits a flat row into runs of `length` entries, and gives each run's sum, maximum, or first maximum's index."""

    operator: Literal["Sum", "Max", "ArgMax"]
    length: int


@dataclass(eq=False)
class FrameStack(Layer):
    """Joins the last `count` frames along `axis` of their `shape`, newest last.

    `padding` stands for the frames before an episode's start: the numbers of one flat frame, or the episode's `first`.
    """

    count: int
    shape: Shape
    axis: int = -1
    padding: Numbers | Literal["first"] = 0.0


# Networks


@dataclass(eq=False)
class Dense(Layer):
    """`x @ weight + bias`: the weight is inputs by outputs."""

    weight: Array
    bias: Array | None = None


class Function(Enum):
    """An elementwise function. Its value is its name in the diagram."""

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

    function: Function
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
    """A convolution of a CHW image.

    The kernel's axes are outputs, inputs, height and width. The pads are top, left, bottom and right.
    """

    kernel: Array
    bias: Array
    strides: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] | Literal["same"] = (0, 0, 0, 0)


@dataclass(eq=False)
class MaxPool(Layer):
    """Takes the maximum of each window of a CHW image."""

    window: tuple[int, int]
    strides: tuple[int, int]
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)


@dataclass(eq=False)
class ChannelMeans(Layer):
    """Gives the mean of each channel of a CHW image."""


@dataclass(eq=False)
class Lstm(Layer):
    """One step of an LSTM. Weights are inputs by 4 * units.

    `gates` orders the blocks: i(nput), f(orget), g (the candidate) and o(utput). With `norms`, the input's
    product, the hidden state's product and the new cell (as the output reads it) are each normalised.
    """

    input_weight: Array
    hidden_weight: Array
    bias: Array
    gates: str = "ifgo"
    gate_activation: Activation | None = None
    norms: tuple[LayerNorm, LayerNorm, LayerNorm] | None = None


@dataclass(eq=False)
class Gru(Layer):
    """One step of torch's GRU. Weights are inputs by 3 * units, in the order reset, update, candidate."""

    input_weight: Array
    hidden_weight: Array
    input_bias: Array
    hidden_bias: Array
