"""Tests each step and layer against its definition, on values that no recorded checkpoint happens to have."""

import math

import numpy as np
import pytest

from onnx_replay import replay
from sb2jvm import Refusal
from sb2jvm.formats.onnx import serialize
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy import common_layers, layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.policy.layers import Activation, ElementwiseFunction

X = np.random.default_rng(0).normal(0, 3, (40, 6)).astype(np.float32)
WIDE = X.astype(np.float64)
LIMITS = np.array([1.0, 2, 3, 1, 2, 3])


def exported_actions(head, width, rows, steps=(), sampling=False):
    observations = spaces.Box.from_shape(rows["obs"].shape[1:])
    policy = Policy("none", "steps", observations, spaces.Box.from_shape((width,)), steps, [], [head])
    rows = {"episode_start": np.zeros(len(rows["obs"]), bool), **rows}
    return replay(serialize(lower_policy(policy, sampling).graph, {}), rows)["action"]


def assert_steps_compute(steps, expected, **rows):
    actual = exported_actions(ContinuousHead([]), expected.shape[1], {"obs": X, **rows}, steps)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# These formulas define the activations as torch.nn documents them. `a` is the layer's alpha.
FUNCTIONS = {
    ElementwiseFunction.LINEAR: lambda x, a: x,
    ElementwiseFunction.TANH: lambda x, a: np.tanh(x),
    ElementwiseFunction.SIGMOID: lambda x, a: sigmoid(x),
    ElementwiseFunction.RELU: lambda x, a: x.clip(0),
    ElementwiseFunction.RELU6: lambda x, a: x.clip(0, 6),
    ElementwiseFunction.LEAKY_RELU: lambda x, a: np.where(x > 0, x, a * x),
    ElementwiseFunction.ELU: lambda x, a: np.where(x > 0, x, a * np.expm1(x)),
    ElementwiseFunction.SELU: lambda x, a: 1.050700987 * np.where(x > 0, x, 1.673263242 * np.expm1(x)),
    ElementwiseFunction.SOFTPLUS: lambda x, a: np.log1p(np.exp(a * x)) / a,
    ElementwiseFunction.SOFTSIGN: lambda x, a: x / (1 + abs(x)),
    ElementwiseFunction.HARD_SIGMOID: lambda x, a: (a * x + 0.5).clip(0, 1),
    ElementwiseFunction.HARD_SWISH: lambda x, a: x * (x + 3).clip(0, 6) / 6,
    ElementwiseFunction.SWISH: lambda x, a: x * sigmoid(a * x),
    ElementwiseFunction.MISH: lambda x, a: x * np.tanh(np.log1p(np.exp(x))),
    ElementwiseFunction.GELU: lambda x, a: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    ElementwiseFunction.GELU_TANH: lambda x, a: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    ElementwiseFunction.SIGN: lambda x, a: np.sign(x),
    ElementwiseFunction.EXP: lambda x, a: np.exp(x),
    ElementwiseFunction.SQRT: lambda x, a: np.sqrt(x),
    ElementwiseFunction.SQUARE: lambda x, a: x * x,
}


@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_activation_is_its_definition(function):
    assert_steps_compute([Activation(function, 0.3)], FUNCTIONS[function](WIDE, 0.3))


@pytest.mark.parametrize("number", [-1, 0, 1, 2])
def test_only_a_step_that_changes_nothing_is_left_out(number):
    assert_steps_compute([layers.Affine(number, number)], WIDE * number + number)
    assert_steps_compute([layers.Normalize(number, number or 1)], (WIDE - number) / (number or 1))


@pytest.mark.parametrize("low", [-np.inf, -1, -LIMITS, np.where(LIMITS > 1, -np.inf, -1)])
@pytest.mark.parametrize("high", [np.inf, 1, LIMITS, np.where(LIMITS > 2, np.inf, 1)])
def test_a_clip_keeps_each_entrys_own_bounds(low, high):
    assert_steps_compute([layers.Clip(low, high)], WIDE.clip(low, high))


@pytest.mark.parametrize("low", [-LIMITS, -1, 0])
def test_a_unit_action_is_mapped_onto_the_bounds(low):
    assert_steps_compute(
        common_layers.rescale_to_bounds(spaces.Box.from_shape((6,), low, LIMITS)), low + (WIDE + 1) / 2 * (LIMITS - low)
    )


@pytest.mark.parametrize("indices", [[1, 2, 3], [0, 2, 4], [3, 2, 1], [5], [0, 0]])
def test_entries_are_selected_in_the_order_given(indices):
    assert_steps_compute([layers.Select(indices)], WIDE[:, indices])


def test_frames_are_stacked_along_an_inner_axis():
    frames = WIDE.reshape(-1, 2, 3)
    older = np.concatenate([np.zeros((1, 2, 3)), frames[:-1]])
    assert_steps_compute([layers.FrameStack(2, (2, 3))], np.concatenate([older, frames], axis=2).reshape(-1, 12))


def test_same_padding_adds_nothing_where_the_windows_fit():
    halving = layers.Conv(np.ones((1, 1, 2, 2)), np.zeros(1), (2, 2), "same")
    assert_steps_compute(
        [layers.Select(range(4)), layers.Reshape((1, 2, 2)), halving, layers.Reshape()], WIDE[:, :4].sum(1)[:, None]
    )
    corner = layers.Conv(np.ones((1, 1, 1, 1)), np.zeros(1), (1, 1), "same")
    assert_steps_compute([layers.Reshape((1, 2, 3)), corner, layers.Reshape()], WIDE)


def test_a_constant_needs_only_one_observed_number():
    assert_steps_compute([layers.Constant(LIMITS)], np.tile(LIMITS, (len(X), 1)), obs=X[:, :1])


def test_a_network_reads_the_whole_mask():
    mask = X[:, :3] > 0
    assert_steps_compute([layers.MaskValues(3)], mask, mask=mask)


def test_any_noise_at_all_makes_a_sample():
    head = ContinuousHead([], [layers.Constant(np.ones(6))], sample_output=[Activation(ElementwiseFunction.TANH)])
    for size, expected in ((0, WIDE), (0.01, np.tanh(WIDE + 0.01))):
        actual = exported_actions(head, 6, {"obs": X, "noise": np.full(X.shape, size)}, sampling=True)
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_field_of_no_size_takes_no_place():
    space = spaces.Dict(
        {
            "before": spaces.Box.from_shape((2,)),
            "empty": spaces.Box.from_shape((0, 3)),
            "rest": spaces.Box.from_shape((4,)),
        }
    )
    steps = common_layers.layers_per_field(
        space, lambda field: [layers.Normalize(np.ones(field.size), np.full(field.size, 2.0)), layers.Clip(-1, 1)]
    )
    assert_steps_compute(steps, ((WIDE - 1) / 2).clip(-1, 1))


@pytest.mark.parametrize("step", [layers.Affine(np.inf), layers.Dense(np.full((6, 6), np.inf)), layers.Clip(np.nan, 1)])
def test_a_number_that_is_not_finite_is_refused(step):
    with pytest.raises(Refusal, match="NaN or infinity"):
        assert_steps_compute([step], WIDE)


@pytest.mark.parametrize("step", [layers.Affine(np.ones(5)), layers.Select(range(2, 7)), layers.Select([6, 0])])
def test_a_step_that_does_not_fit_is_refused(step):
    with pytest.raises(Refusal, match="do not fit"):
        assert_steps_compute([step], WIDE)


@pytest.mark.parametrize(
    ("space", "low", "high"),
    [
        (spaces.Discrete(3), [0], [2]),
        (spaces.Discrete(3, start=-1), [-1], [1]),
        (spaces.MultiDiscrete((2, 4), (5, 0)), [5, 0], [6, 3]),
        (spaces.MultiBinary((2,)), [0, 0], [1, 1]),
    ],
)
def test_bounds_are_inclusive(space, low, high):
    assert [bound.tolist() for bound in spaces.bounds(space)] == [low, high]
