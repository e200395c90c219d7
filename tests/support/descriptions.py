"""Generates random policies for Hypothesis, which draws their structure and a seed for their weights."""

import numpy as np
from hypothesis import strategies as st

from sb2jvm.policy import common_layers, layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, ContinuousHead, MaskLocation

ACTIVATIONS = [
    *(
        layers.Activation(layers.ElementwiseFunction(name))
        for name in ["tanh", "sigmoid", "relu", "relu6", "selu", "softsign", "gelu", "gelu_tanh", "mish"]
    ),
    *(
        layers.Activation(layers.ElementwiseFunction(name), 0.3)
        for name in ["leaky_relu", "elu", "softplus", "hard_sigmoid", "swish"]
    ),
    layers.Activation(layers.ElementwiseFunction.HARD_SWISH),
]
# These layer widths lie just below, at and just above the SIMD vector lengths and loop unrolling factors.
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129])


class RandomPolicyParts:
    """Draws the random parts of a policy: observation spaces with their preprocessing, layers and action heads."""

    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(draw(st.integers(0, 2**16)))

    def one_of(self, *options):
        return self.draw(st.sampled_from(options))

    def random_weights(self, *shape):
        return self.random.normal(0, shape[0] ** -0.5, shape)

    def dense_layer(self, inputs, outputs):
        return layers.Dense(
            self.random_weights(inputs, outputs), self.one_of(self.random.normal(0, 0.3, outputs), None)
        )

    def layer_norm(self, width):
        return layers.LayerNorm(self.random.uniform(0.5, 1.5, width), self.random.normal(0, 0.3, width), 1e-2)

    def vector_observation(self):
        width, frames = self.draw(WIDTHS), self.one_of(1, 3)
        normalize = [
            layers.Normalize(self.random_weights(width), self.random.uniform(0.5, 2, width)),
            layers.Clip(-1.5, 2),
        ]
        chain = [
            *self.one_of([], normalize, [layers.Truncate(4)]),
            *[layers.FrameStack(frames, (width,))] * (frames > 1),
        ]
        return spaces.Box.from_shape((width,), -3, 3), chain, width * frames

    def discrete_observation(self):
        space = spaces.MultiDiscrete(tuple(self.draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))))
        return space, common_layers.one_hot(space), sum(space.nvec)

    def image_observation(self):
        height, width, depth, frames = self.one_of(6, 9, 12), self.one_of(7, 10), self.one_of(1, 3), self.one_of(1, 2)
        space = spaces.Box.from_shape((height, width, depth), 0, 2)
        chain = [
            *[layers.FrameStack(frames, space.shape)] * (frames > 1),
            *common_layers.flat_hwc_to_chw((height, width, -1)),
        ]
        window, filters, stride = self.one_of(1, 2, 3), self.one_of(1, 5, 16), self.one_of(1, 2)
        pads = self.one_of((0, 0, 0, 0), (1, 0, 0, 2))
        kernel = self.random_weights(window**2 * depth * frames, filters).T.reshape(filters, -1, window, window)
        chain += [layers.Conv(kernel, self.random_weights(filters), (stride, 1), pads), self.one_of(*ACTIVATIONS)]
        height, width = (height + pads[0] - window) // stride + 1, width + pads[3] - window + 1
        if self.one_of(False, True):
            chain.append(layers.MaxPool((3, 3), (2, 2), (1, 1, 1, 1)))
            height, width = (height + 1) // 2, (width + 1) // 2
        return (
            space,
            [*chain, *self.one_of([layers.Reshape()], common_layers.flatten_chw_in_hwc_order())],
            filters * height * width,
        )

    def hidden_layer(self, inputs):
        width = self.draw(WIDTHS)
        return [
            self.dense_layer(inputs, width),
            *self.one_of([], [self.layer_norm(width)]),
            self.one_of(*ACTIVATIONS),
        ], width

    def residual_block(self, inputs):
        chain, width = self.hidden_layer(inputs)
        return [layers.Residual([*chain, self.dense_layer(width, inputs)])], inputs

    def previous_reward_input(self, inputs):
        return [layers.Branches([[layers.PreviousReward()], []])], inputs + 1

    def lstm_layer(self, inputs):
        units = self.draw(WIDTHS)
        weights = (
            self.random_weights(inputs, 4 * units),
            self.random_weights(units, 4 * units),
            self.random_weights(4 * units),
        )
        norms = self.one_of(None, (self.layer_norm(4 * units), self.layer_norm(4 * units), self.layer_norm(units)))
        gate = self.one_of(None, layers.Activation(layers.ElementwiseFunction.HARD_SIGMOID, 0.2))
        return [layers.Lstm(*weights, self.one_of("ifgo", "ifog", "igfo"), gate, norms)], units

    def gru_layer(self, inputs):
        units = self.draw(WIDTHS)
        shapes = (inputs, 3 * units), (units, 3 * units), (3 * units,), (3 * units,)
        return [layers.Gru(*(self.random_weights(*shape) for shape in shapes))], units

    def continuous_head(self, inputs):
        size = self.draw(WIDTHS)
        space = spaces.Box(-self.random.uniform(0.5, 2, size), self.random.uniform(0.5, 2, size))
        output = self.one_of(
            [],
            common_layers.clip_to_bounds(space),
            [layers.Activation(layers.ElementwiseFunction.TANH), *common_layers.rescale_to_bounds(space)],
        )
        return space, ContinuousHead([self.dense_layer(inputs, size)], [layers.Constant(np.ones(size))], output)

    def discrete_head(self, inputs):
        sizes = tuple(self.draw(st.lists(st.integers(2, 5), min_size=1, max_size=3)))
        mask = self.one_of(None, MaskLocation("optional"))
        return spaces.MultiDiscrete(sizes), CategoricalHead([self.dense_layer(inputs, sum(sizes))], sizes, mask=mask)

    def bernoulli_head(self, inputs):
        return spaces.MultiBinary((3,)), BernoulliHead([self.dense_layer(inputs, 3)])


@st.composite
def random_policies(draw):
    design = RandomPolicyParts(draw)
    observations = [design.vector_observation, design.discrete_observation, design.image_observation]
    parts = [make() for make in draw(st.lists(st.sampled_from(observations), min_size=1, max_size=2))]
    observation_space = spaces.Tuple(tuple(space for space, _, _ in parts))
    steps = common_layers.layers_per_field(observation_space, lambda field: parts[int(field.path[0])][1])
    network, width = [], sum(width for _, _, width in parts)
    blocks = [
        design.hidden_layer,
        design.residual_block,
        design.previous_reward_input,
        design.lstm_layer,
        design.gru_layer,
    ]
    for make in draw(st.lists(st.sampled_from(blocks), max_size=3)):
        chain, width = make(width)
        network += chain
    discrete = draw(st.lists(st.sampled_from([design.discrete_head, design.bernoulli_head]), max_size=1))
    heads = [make(width) for make in [design.continuous_head, *discrete]]
    action_space = spaces.Tuple(tuple(space for space, _ in heads))
    return Policy("none", "random", observation_space, action_space, steps, network, [head for _, head in heads])
