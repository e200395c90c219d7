"""Draws the observations on which an export is likeliest to fail. Each kind is one episode."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, episode_starts, fitted, holds_fractions, usual_rows
from sb2jvm.graph.model import Graph
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.verify.rows import Rows

_ROWS_OF_A_KIND = 24
_LONG_EPISODE = 300
_NUMBERS_OF_A_KIND = 1 << 17
_FEWEST_ROWS = 3
# Gymnasium writes "no bound" as the type's largest number, too.
_NO_BOUND = 1e15
_USUAL_RANGE = 100
# Timestamps and map coordinates come in types that are wider than float32.
_LARGEST_FLOAT32, _LARGEST_WIDE = 1e5, 2e9
_MARGIN_OVER_REAL_PLAY = 100


def draw_edge_cases(plan: EpisodePlan, played: Array | None = None) -> Rows:
    """`played` holds the observations of real episodes, if there are any.

    Those show how large the environment's values are, and whether they are ever round or equal.
    """
    draws = _Draws(plan, played)
    kinds = [draws.whole_range, draws.unrounded, draws.large, draws.large_and_close]
    if played is None:
        kinds += [draws.bounds, draws.zeros, draws.ties, draws.whole_numbers, draws.round_decimals]
    episodes = [draws.episode(kind) for kind in kinds]
    episodes.append(draws.episode(draws.slow_drift, _LONG_EPISODE))
    if len(real := plan.real_observations):
        episodes.append(draws.episode(lambda usual: real[-len(usual) :], len(real)))
    return joined(episodes)


def draw_thresholds(plan: EpisodePlan, graph: Graph) -> Rows | None:
    """An episode of the numbers with which the graph compares, if it has any but 0."""
    operands = [name for node in graph.nodes if node.op == "Greater" for name in node.inputs]
    constants = [graph.constants[name].ravel() for name in operands if name in graph.constants]
    numbers = np.unique(np.concatenate([np.zeros(1, np.float32), *constants]))
    numbers = numbers[(numbers != 0) & (np.abs(numbers) < _NO_BOUND)]
    if not numbers.size:
        return None
    draws = _Draws(plan, None)
    as_written = numbers.astype(str).astype(np.float64)  # The user's code says 0.1, and not 0.10000000149.
    return draws.episode(lambda usual: draws.sprinkled(usual, draws.random.choice(as_written, usual.shape)))


def rows_with_layout(space: spaces.Space, batches: Iterable[Array | Mapping[str, Array] | None]) -> Array:
    """The last observations of each batch that has the space's fields and shapes, as flat rows.

    A batch has an axis for the environments, and may have one for the steps before that.
    """
    fields, found = spaces.fields(space), []
    for batch in batches:
        by_name = batch if isinstance(batch, Mapping) else {"": batch}
        columns = []
        for field in fields:
            part, shape = by_name.get(".".join(field.path)), field.space.shape
            if isinstance(part, np.ndarray) and shape in (part.shape[1:], part.shape[2:]):
                columns.append(part.reshape(-1, field.size)[-_ROWS_OF_A_KIND:])
        if len(columns) == len(fields):
            found.append(np.hstack(columns, dtype=np.float64))
    rows = np.vstack([np.empty((0, spaces.flat_size(space))), *found])
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])


def joined(parts: Sequence[Rows]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Draws:
    """Each kind of edge case is a method from usual observations to as many others."""

    def __init__(self, plan: EpisodePlan, played: Array | None) -> None:
        self.random = np.random.default_rng(1)
        self._plan = plan
        fields = spaces.fields(plan.space)
        self._boxes = [each for each in fields if isinstance(each.space, spaces.Box) and not plan.is_mask(each)]
        bounds = [spaces.bounds(each.space) for each in fields]
        low, high = (np.concatenate(side, dtype=np.float64) for side in zip(*bounds, strict=True))
        self._largest = np.where(spaces.wide_entries(plan.space), _LARGEST_WIDE, _LARGEST_FLOAT32)
        bounded = (low > -_NO_BOUND) & (high < _NO_BOUND)
        self._largest = np.where(bounded, np.maximum(-low, high), self._largest)
        self._low = np.where(low > -_NO_BOUND, low, np.minimum(high, 0) - _USUAL_RANGE)
        self._high = np.where(high < _NO_BOUND, high, np.maximum(low, 0) + _USUAL_RANGE)
        if played is not None:
            limit = _MARGIN_OVER_REAL_PLAY * np.abs(played).max(axis=0, initial=0.01, where=np.isfinite(played))
            self._largest = np.minimum(self._largest, limit)
            self._low, self._high = self._low.clip(-limit, limit), self._high.clip(-limit, limit)

    def episode(self, kind: Callable[[Array], Array], length: int = _ROWS_OF_A_KIND) -> Rows:
        """Masks and discrete fields keep their usual values, which already cover them."""
        affordable = max(_NUMBERS_OF_A_KIND // len(self._low), _FEWEST_ROWS)
        rows = usual_rows(self._plan, episode_starts([min(length, affordable)]), self.random)
        rows["obs"] = rows["obs"].astype(np.float64)
        values = kind(rows["obs"])
        for box in self._boxes:
            columns = slice(box.offset, box.indices.stop)
            part = values[:, columns]
            rows["obs"][:, columns] = fitted(box.space, part if holds_fractions(box.space) else part.round())
        return rows

    def sprinkled(self, usual: Array, special: Array) -> Array:
        """The rows take turns to have all, half and a few of their entries special."""
        shares = np.resize([1, 0.5, 0.2], (len(usual), 1))
        return np.where(self.random.random(usual.shape) < shares, special, usual)

    def whole_range(self, usual: Array) -> Array:
        return self.random.uniform(self._low, self._high, usual.shape)

    def unrounded(self, usual: Array) -> Array:
        return usual * self.random.uniform(0.999, 1.001, usual.shape)

    def large(self, usual: Array) -> Array:
        return self.sprinkled(usual, self._growing(len(usual)) * self.random.uniform(-1, 1, usual.shape))

    def large_and_close(self, usual: Array) -> Array:
        """The differences between these entries are small, as those between a position and a goal on a map."""
        return np.asarray(self._growing(len(usual)) * 0.9 + self.random.normal(size=usual.shape))

    def _growing(self, count: int) -> Array:
        """Magnitudes that grow from row to row, up to each entry's largest."""
        return np.asarray(self._largest ** np.linspace(0.2, 1, count)[:, None])

    def bounds(self, usual: Array) -> Array:
        corners = np.where(self.random.random(usual.shape) < 0.5, self._low, self._high)
        corners[:2] = self._low, self._high
        return corners

    def zeros(self, usual: Array) -> Array:
        return self.sprinkled(usual, np.zeros(1))

    def ties(self, usual: Array) -> Array:
        widest = np.resize([1, 2, 4], (len(usual), 1))
        return self.random.integers(-widest, widest + 1, usual.shape).astype(np.float64)

    def whole_numbers(self, usual: Array) -> Array:
        return self.sprinkled(usual * 3, self.whole_range(usual)).round()

    def round_decimals(self, usual: Array) -> Array:
        steps = np.resize([10, 20, 100], (len(usual), 1))
        return np.asarray((usual * steps).round() / steps)

    def slow_drift(self, usual: Array) -> Array:
        """The observation holds still and then moves slowly, so that actions repeat and counters run up."""
        progress = np.linspace(-1, 1, len(usual)).clip(0)[:, None]
        return np.asarray(usual[0] + progress * (usual[1] - usual[0]))
