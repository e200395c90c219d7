"""Builds the ONNX nodes for action heads. Sampling adds the caller's noise, so the graph itself is never random."""

from dataclasses import dataclass, field

from sb2jvm.graph.builder import Builder, Tensor, shape_error
from sb2jvm.graph.layer_dispatch import lower_under_diagram_title
from sb2jvm.policy.heads import BernoulliHead, CategoricalHead, ContinuousHead, Head

_MASKED_SCORE = -1e30


def has_distribution(head: Head) -> bool:
    if isinstance(head, CategoricalHead):
        return head.stochastic
    return isinstance(head, BernoulliHead) or head.std is not None


def nan_where_scores_have_nan(builder: Builder, indices: Tensor, scores: Tensor) -> Tensor:
    """Returns the argmax indices, or NaN if any score is NaN. The native engines' ArgMax would hide that fault."""
    total = builder.node(
        "ReduceSum", builder.node("Tanh", scores), builder.add_int_constant([1]), shape=(1,), keepdims=1
    )
    return builder.node("Add", indices, builder.node("Sub", total, total))


@dataclass
class ActionHeadBuilder:
    """Converts action heads to ONNX nodes, and collects their actions, distributions and noise inputs."""

    builder: Builder
    sampling: bool
    actions: list[Tensor] = field(default_factory=list)
    raw_actions: list[Tensor] = field(default_factory=list)
    distribution: dict[str, list[Tensor]] = field(default_factory=lambda: {"probs": [], "mean": [], "std": []})
    noise_layout: list[tuple[str, int]] = field(default_factory=list)
    """This lists the distribution and the size of each part of the graph's noise input."""

    def add_head(self, head: Head, features: Tensor) -> None:
        match head:
            case CategoricalHead():
                self._postprocess_and_store_action(head, self._lower_discrete_head(head, features))
            case BernoulliHead():
                self._postprocess_and_store_action(head, self._lower_bernoulli_head(head, features))
            case ContinuousHead():
                self._lower_continuous_head(head, features)

    def _postprocess_and_store_action(self, head: Head, raw: Tensor) -> None:
        self.raw_actions.append(raw)
        self.actions.append(lower_under_diagram_title("action", head.output, self.builder, raw))

    def _reserve_noise_input(self, kind: str, size: int) -> Tensor:
        start = sum(count for _, count in self.noise_layout)
        self.noise_layout.append((kind, size))
        return self.builder.slice_graph_input("noise", start, size)

    def _lower_discrete_head(self, head: CategoricalHead, features: Tensor) -> Tensor:
        builder = self.builder
        scores = lower_under_diagram_title(
            "masked argmax of" if head.mask else "argmax of", head.scores, builder, features
        )
        if scores.shape != (sum(head.sizes),):
            raise shape_error(f"The action space has {sum(head.sizes)} choices", scores)
        if head.mask:
            mask = builder.slice_graph_input(
                "obs" if head.mask.source == "observation" else "mask", head.mask.offset, scores.size
            )
            if head.mask.weighs:
                scores = builder.node("Add", scores, builder.node("Log", mask))
            scores = builder.node(
                "Where",
                builder.apply_with_constant("Greater", mask, 0),
                scores,
                builder.add_float_constant(_MASKED_SCORE),
            )
        if self.sampling:
            for logits in builder.split(scores, head.sizes):
                self.distribution["probs"].append(builder.node("Softmax", logits, axis=1))
            scores = builder.node("Add", scores, self._reserve_noise_input("gumbel", scores.size))
        best = [builder.node("ArgMax", x, shape=(1,), axis=1, keepdims=1) for x in builder.split(scores, head.sizes)]
        return nan_where_scores_have_nan(builder, builder.concat([builder.to_float(index) for index in best]), scores)

    def _lower_bernoulli_head(self, head: BernoulliHead, features: Tensor) -> Tensor:
        builder = self.builder
        logits = lower_under_diagram_title("sign of", head.logits, builder, features)
        if self.sampling:
            column = builder.reshape(logits, (logits.size, 1))
            pairs = builder.node("Sigmoid", builder.concat([builder.node("Neg", column), column], axis=1))
            self.distribution["probs"].append(builder.reshape(pairs, (pairs.size,)))
            logits = builder.node("Add", logits, self._reserve_noise_input("logistic", logits.size))
        # Unlike a comparison, Sign and Relu pass on a NaN logit, which the Java library then reports as an error.
        return builder.node("Relu", builder.node("Sign", logits))

    def _lower_continuous_head(self, head: ContinuousHead, features: Tensor) -> None:
        builder = self.builder
        mean = lower_under_diagram_title("mean", head.mean, builder, features)
        if not self.sampling or head.std is None:
            self._postprocess_and_store_action(head, mean)
            return
        std = lower_under_diagram_title("deviation", head.std, builder, features)
        if std.shape != mean.shape:
            raise shape_error(f"The action's deviation needs {mean.size} numbers", std)
        self.distribution["mean"].append(mean)
        self.distribution["std"].append(std)
        noise = self._reserve_noise_input("normal", mean.size)
        sample = builder.node("Add", mean, builder.node("Mul", std, noise))
        self._postprocess_and_store_action(head, sample)
        if head.sample_output is not None:
            largest = builder.node("ReduceMax", builder.node("Abs", noise), shape=(1,), axes=[1], keepdims=1)
            drawn = lower_under_diagram_title("sampled action", head.sample_output, builder, sample)
            noisy = builder.apply_with_constant("Greater", largest, 0)
            self.actions[-1] = builder.node("Where", noisy, drawn, self.actions[-1], shape=drawn.shape)
