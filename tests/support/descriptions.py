"""A Hypothesis strategy for random policy descriptions. It draws the structure; a seed gives the weights."""

import numpy as np
from hypothesis import strategies as st

from sb2jvm.policy import chains, layers, spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Mask

ACTIVATIONS = [
    *(
        layers.Activation(layers.Function(name))
        for name in ["tanh", "sigmoid", "relu", "relu6", "selu", "softsign", "gelu", "gelu_tanh", "mish"]
    ),
    *(
        layers.Activation(layers.Function(name), 0.3)
        for name in ["leaky_relu", "elu", "softplus", "hard_sigmoid", "swish"]
    ),
    layers.Activation(layers.Function.HARD_SWISH),
]
# On both sides of every vector length and unrolling factor.
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129])


class Designer:
    """Each method gives a chain and the width that it ends in."""

    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(draw(st.integers(0, 2**16)))

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def weights(self, *shape):
        return self.random.normal(0, shape[0] ** -0.5, shape)

    def dense(self, inputs, outputs):
        return layers.Dense(self.weights(inputs, outputs), self.pick(self.random.normal(0, 0.3, outputs), None))

    def norm(self, width):
        return layers.LayerNorm(self.random.uniform(0.5, 1.5, width), self.random.normal(0, 0.3, width), 1e-2)

    def vector(self):
        width, frames = self.draw(WIDTHS), self.pick(1, 3)
        normalize = [layers.Normalize(self.weights(width), self.random.uniform(0.5, 2, width)), layers.Clip(-1.5, 2)]
        chain = [*self.pick([], normalize, [layers.Truncate(4)]), *[layers.FrameStack(frames, (width,))] * (frames > 1)]
        return spaces.Box.of((width,), -3, 3), chain, width * frames

    def discrete(self):
        space = spaces.MultiDiscrete(tuple(self.draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))))
        return space, chains.one_hot(space), sum(space.nvec)

    def image(self):
        height, width, depth, frames = self.pick(6, 9, 12), self.pick(7, 10), self.pick(1, 3), self.pick(1, 2)
        space = spaces.Box.of((height, width, depth), 0, 2)
        chain = [*[layers.FrameStack(frames, space.shape)] * (frames > 1), *chains.from_hwc((height, width, -1))]
        window, filters, stride = self.pick(1, 2, 3), self.pick(1, 5, 16), self.pick(1, 2)
        pads = self.pick((0, 0, 0, 0), (1, 0, 0, 2))
        kernel = self.weights(window**2 * depth * frames, filters).T.reshape(filters, -1, window, window)
        chain += [layers.Conv(kernel, self.weights(filters), (stride, 1), pads), self.pick(*ACTIVATIONS)]
        height, width = (height + pads[0] - window) // stride + 1, width + pads[3] - window + 1
        if self.pick(False, True):
            chain.append(layers.MaxPool((3, 3), (2, 2), (1, 1, 1, 1)))
            height, width = (height + 1) // 2, (width + 1) // 2
        return space, [*chain, *self.pick([layers.Reshape()], chains.flatten_hwc())], filters * height * width

    def hidden(self, inputs):
        width = self.draw(WIDTHS)
        return [self.dense(inputs, width), *self.pick([], [self.norm(width)]), self.pick(*ACTIVATIONS)], width

    def residual(self, inputs):
        chain, width = self.hidden(inputs)
        return [layers.Residual([*chain, self.dense(width, inputs)])], inputs

    def with_reward(self, inputs):
        return [layers.Branches([[layers.PreviousReward()], []])], inputs + 1

    def lstm(self, inputs):
        units = self.draw(WIDTHS)
        weights = self.weights(inputs, 4 * units), self.weights(units, 4 * units), self.weights(4 * units)
        norms = self.pick(None, (self.norm(4 * units), self.norm(4 * units), self.norm(units)))
        gate = self.pick(None, layers.Activation(layers.Function.HARD_SIGMOID, 0.2))
        return [layers.Lstm(*weights, self.pick("ifgo", "ifog", "igfo"), gate, norms)], units

    def gru(self, inputs):
        units = self.draw(WIDTHS)
        shapes = (inputs, 3 * units), (units, 3 * units), (3 * units,), (3 * units,)
        return [layers.Gru(*(self.weights(*shape) for shape in shapes))], units

    def continuous(self, inputs):
        size = self.draw(WIDTHS)
        space = spaces.Box(-self.random.uniform(0.5, 2, size), self.random.uniform(0.5, 2, size))
        output = self.pick(
            [], chains.clip_to(space), [layers.Activation(layers.Function.TANH), *chains.rescale_to(space)]
        )
        return space, Continuous([self.dense(inputs, size)], [layers.Constant(np.ones(size))], output)

    def choice(self, inputs):
        sizes = tuple(self.draw(st.lists(st.integers(2, 5), min_size=1, max_size=3)))
        mask = self.pick(None, Mask("optional"))
        return spaces.MultiDiscrete(sizes), Choice([self.dense(inputs, sum(sizes))], sizes, mask=mask)

    def bernoulli(self, inputs):
        return spaces.MultiBinary((3,)), Bernoulli([self.dense(inputs, 3)])


@st.composite
def policies(draw):
    design = Designer(draw)
    kinds = draw(st.lists(st.sampled_from(["vector", "discrete", "image"]), min_size=1, max_size=2))
    parts = [getattr(design, kind)() for kind in kinds]
    observation_space = spaces.Tuple(tuple(space for space, _, _ in parts))
    steps = chains.each_field(observation_space, lambda field: parts[int(field.path[0])][1])
    network, width = [], sum(width for _, _, width in parts)
    for kind in draw(st.lists(st.sampled_from(["hidden", "residual", "with_reward", "lstm", "gru"]), max_size=3)):
        chain, width = getattr(design, kind)(width)
        network += chain
    discrete = draw(st.lists(st.sampled_from(["choice", "bernoulli"]), max_size=1))
    heads = [getattr(design, kind)(width) for kind in ["continuous", *discrete]]
    action_space = spaces.Tuple(tuple(space for space, _ in heads))
    return Policy("none", "random", observation_space, action_space, steps, network, [head for _, head in heads])
