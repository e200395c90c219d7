"""Lowers action heads. Sampling adds the caller's noise, so the graph itself is never random."""

from dataclasses import dataclass, field

from sb2jvm.graph.builder import Builder, Tensor, misfit
from sb2jvm.graph.chain import lower_titled
from sb2jvm.policy.heads import Bernoulli, Choice, Continuous, Head

_MASKED = -1e30


def has_distribution(head: Head) -> bool:
    if isinstance(head, Choice):
        return head.stochastic
    return isinstance(head, Bernoulli) or head.std is not None


def with_nan_of(builder: Builder, indices: Tensor, scores: Tensor) -> Tensor:
    """Make the indices NaN if a score is, so that Java can report it. The native engines' ArgMax would hide it."""
    total = builder.node("ReduceSum", builder.node("Tanh", scores), builder.ints([1]), shape=(1,), keepdims=1)
    return builder.node("Add", indices, builder.node("Sub", total, total))


@dataclass
class Heads:
    """Lowers one head after another, and collects what they add to the graph's inputs and outputs."""

    builder: Builder
    sampling: bool
    actions: list[Tensor] = field(default_factory=list)
    raw_actions: list[Tensor] = field(default_factory=list)
    distribution: dict[str, list[Tensor]] = field(default_factory=lambda: {"probs": [], "mean": [], "std": []})
    noise: list[tuple[str, int]] = field(default_factory=list)

    def add(self, head: Head, features: Tensor) -> None:
        match head:
            case Choice():
                self._finish(head, self._choice(head, features))
            case Bernoulli():
                self._finish(head, self._bernoulli(head, features))
            case Continuous():
                self._continuous(head, features)

    def _finish(self, head: Head, raw: Tensor) -> None:
        self.raw_actions.append(raw)
        self.actions.append(lower_titled("action", head.output, self.builder, raw))

    def _noise(self, kind: str, size: int) -> Tensor:
        start = sum(count for _, count in self.noise)
        self.noise.append((kind, size))
        return self.builder.part("noise", start, size)

    def _choice(self, head: Choice, features: Tensor) -> Tensor:
        builder = self.builder
        scores = lower_titled("masked argmax of" if head.mask else "argmax of", head.scores, builder, features)
        if scores.shape != (sum(head.sizes),):
            raise misfit(f"The action space has {sum(head.sizes)} choices", scores)
        if head.mask:
            mask = builder.part("obs" if head.mask.source == "observation" else "mask", head.mask.offset, scores.size)
            if head.mask.weighs:
                scores = builder.node("Add", scores, builder.node("Log", mask))
            scores = builder.node("Where", builder.arithmetic("Greater", mask, 0), scores, builder.floats(_MASKED))
        if self.sampling:
            for logits in builder.split(scores, head.sizes):
                self.distribution["probs"].append(builder.node("Softmax", logits, axis=1))
            scores = builder.node("Add", scores, self._noise("gumbel", scores.size))
        best = [builder.node("ArgMax", x, shape=(1,), axis=1, keepdims=1) for x in builder.split(scores, head.sizes)]
        return with_nan_of(builder, builder.concat([builder.to_float(index) for index in best]), scores)

    def _bernoulli(self, head: Bernoulli, features: Tensor) -> Tensor:
        builder = self.builder
        logits = lower_titled("sign of", head.logits, builder, features)
        if self.sampling:
            column = builder.reshape(logits, (logits.size, 1))
            pairs = builder.node("Sigmoid", builder.concat([builder.node("Neg", column), column], axis=1))
            self.distribution["probs"].append(builder.reshape(pairs, (pairs.size,)))
            logits = builder.node("Add", logits, self._noise("logistic", logits.size))
        # Unlike a comparison, Sign and Relu keep a NaN, which Java then reports.
        return builder.node("Relu", builder.node("Sign", logits))

    def _continuous(self, head: Continuous, features: Tensor) -> None:
        builder = self.builder
        mean = lower_titled("mean", head.mean, builder, features)
        if not self.sampling or head.std is None:
            self._finish(head, mean)
            return
        std = lower_titled("deviation", head.std, builder, features)
        if std.shape != mean.shape:
            raise misfit(f"The action's deviation needs {mean.size} numbers", std)
        self.distribution["mean"].append(mean)
        self.distribution["std"].append(std)
        noise = self._noise("normal", mean.size)
        sample = builder.node("Add", mean, builder.node("Mul", std, noise))
        self._finish(head, sample)
        if head.sample_output is not None:
            largest = builder.node("ReduceMax", builder.node("Abs", noise), shape=(1,), axes=[1], keepdims=1)
            drawn = lower_titled("sampled action", head.sample_output, builder, sample)
            noisy = builder.arithmetic("Greater", largest, 0)
            self.actions[-1] = builder.node("Where", noisy, drawn, self.actions[-1], shape=drawn.shape)
