"""Generates the observations on which an export is likeliest to fail, as one episode for each kind of edge case."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from sb2jvm.checking.episodes import EpisodePlan, draw_usual_rows, episode_start_flags, fit_to_space, is_float_space
from sb2jvm.graph.model import Graph
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.verify.rows import Rows

_ROWS_PER_KIND_OF_EDGE_CASE = 24
_TINY_VALUES_EPISODE_LENGTH = 8
_MAX_REAL_OBSERVATIONS = 64
_DRIFTING_EPISODE_LENGTH = 300
_MAX_NUMBERS_PER_KIND_OF_EDGE_CASE = 1 << 17
_MIN_EPISODE_LENGTH = 3
# A bound beyond this size counts as no bound, since spaces often use the type's largest number for infinity.
_BOUND_TREATED_AS_INFINITE = 1e15
_SUBSTITUTE_FOR_INFINITE_BOUND = 100
# Unbounded entries are tested up to these sizes. Types wider than float32 may hold timestamps or map coordinates.
_LARGEST_TESTED_FLOAT32, _LARGEST_TESTED_IN_WIDER_TYPES = 1e5, 2e9
_MAX_MULTIPLE_OF_REAL_MAGNITUDE = 100
_REARRANGING_OPS = ("Reshape", "Transpose", "Slice", "Gather", "Identity")


def draw_edge_cases(plan: EpisodePlan, played: Array | None = None) -> Rows:
    """Returns episodes of extreme, round and tied observations.

    `played` holds the observations of real episodes, if there are any. Real observations limit the size of the
    generated values, and replace the round, tied and padded ones. The column `strict` marks the rows on which rounding
    must not excuse a large difference.
    """
    generator = _EdgeCaseGenerator(plan, played)
    draw = generator.draw_episode
    episodes = [draw(generator.values_across_range), draw(generator.slightly_jittered_values)]
    episodes += [draw(generator.large_values), draw(generator.large_and_close_values)]
    if played is None:
        episodes += [draw(generator.values_at_bounds), draw(generator.values_with_zeros), draw(generator.tied_values)]
        episodes += [draw(generator.whole_number_values), draw(generator.values_with_few_decimals)]
    episodes.append(draw(generator.slowly_drifting_values, _DRIFTING_EPISODE_LENGTH))
    if played is None:
        episodes.append(draw(generator.tiny_values, _TINY_VALUES_EPISODE_LENGTH))
        # Many networks reject an observation without entities, so those rows get an episode of their own.
        episodes += [generator.draw_padded_episode(), generator.draw_padded_episode(empty=True)]
    real = plan.real_observations
    if len(real):
        episodes.append(
            draw(lambda usual: _sample_rows(real, len(usual)), min(len(real), _MAX_REAL_OBSERVATIONS), strict=True)
        )
    return concatenate_rows(episodes)


def are_generated(rows: Rows) -> bool:
    """Returns whether the rows were generated and not recorded in real play. Only the former have the column `edge`."""
    return "edge" in rows


def usual_rows(rows: Rows) -> Array:
    """Returns a mask of the rows that are no edge cases. Every row of real play is usual."""
    return ~rows["edge"] if are_generated(rows) else np.ones(len(rows["obs"]), bool)


def draw_episode_at_thresholds(plan: EpisodePlan, graph: Graph, in_code: Sequence[float]) -> Rows | None:
    """Returns an episode of the numbers that the graph or the user's code compares with, or None if that is only 0."""
    in_code = [number for number in in_code if abs(number) < _BOUND_TREATED_AS_INFINITE]
    numbers = np.unique(np.concatenate([np.array(in_code, np.float32), *_compared_constants(graph)]))
    numbers = numbers[(numbers != 0) & (np.abs(numbers) < _BOUND_TREATED_AS_INFINITE)]
    if not numbers.size:
        return None
    # A traced wrapper's `x <= c` becomes `x < d`, where d is the next float32, so both neighbours are drawn too.
    numbers = np.concatenate([numbers, np.nextafter(numbers, -np.inf), np.nextafter(numbers, np.inf)])
    generator = _EdgeCaseGenerator(plan, None)
    # A float32 threshold is converted through text, to get the 0.1 that the user wrote and not 0.10000000149.
    as_written = numbers.astype(str).astype(np.float64)
    return generator.draw_episode(
        lambda usual: generator.mix_in_special_values(usual, generator.random.choice(as_written, usual.shape))
    )


def _compared_constants(graph: Graph) -> Iterator[Array]:
    """Yields the constant operands of the graph's comparisons. A traced wrapper's constant has the form `0 * x + c`."""
    constants, zeros = dict(graph.constants), set()
    for node in graph.nodes:
        known = [constants[name] for name in node.inputs if name in constants]
        if node.op == "Mul" and known and not known[0].any():
            zeros.add(node.outputs[0])
        elif node.op == "Add" and node.inputs[0] in zeros and known:
            constants[node.outputs[0]] = known[0]
        elif node.op in _REARRANGING_OPS and node.inputs[0] in constants:
            constants[node.outputs[0]] = constants[node.inputs[0]]
        elif node.op == "Greater":
            yield from map(np.ravel, known)


def _sample_rows(rows: Array, most: int) -> Array:
    """Returns at most `most` rows from all over the array, in their order. The same rows are chosen each time."""
    return np.asarray(rows[np.sort(np.random.default_rng(0).choice(len(rows), min(most, len(rows)), replace=False))])


def pick_real_observations(space: spaces.Space, batches: Iterable[Array | Mapping[str, Array] | None]) -> Array:
    """Returns some distinct observations from each batch that has the space's fields and shapes, as flat rows.

    Each batch has an axis for the environments, and may have an axis for the steps before that axis.
    """
    fields, found = spaces.fields(space), []
    for batch in batches:
        by_name = batch if isinstance(batch, Mapping) else {"": batch}
        columns = []
        for field in fields:
            part, shape = by_name.get(".".join(field.path)), field.space.shape
            if isinstance(part, np.ndarray) and shape in (part.shape[1:], part.shape[2:]):
                columns.append(_sample_rows(part.reshape(-1, field.size), _MAX_REAL_OBSERVATIONS))
        if len(columns) == len(fields):
            found.append(np.hstack(columns, dtype=np.float64))
    rows = np.vstack([np.empty((0, spaces.flat_size(space))), *found])
    distinct = {row.tobytes(): index for index, row in enumerate(rows) if np.isfinite(row).all()}
    return np.asarray(rows[list(distinct.values())])


def concatenate_rows(parts: Sequence[Rows]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _EdgeCaseGenerator:
    """Generates edge cases. The method for each kind turns an array of usual observations into edge cases."""

    def __init__(self, plan: EpisodePlan, played: Array | None) -> None:
        self.random = np.random.default_rng(1)
        self._plan = plan
        fields = spaces.fields(plan.space)
        self._arrays = [each for each in fields if not isinstance(each.space, spaces.Discrete)]
        bounds = [spaces.bounds(each.space) for each in fields]
        low, high = (np.concatenate(side, dtype=np.float64) for side in zip(*bounds, strict=True))
        self._largest = np.where(
            spaces.entries_wider_than_float32(plan.space), _LARGEST_TESTED_IN_WIDER_TYPES, _LARGEST_TESTED_FLOAT32
        )
        bounded = (low > -_BOUND_TREATED_AS_INFINITE) & (high < _BOUND_TREATED_AS_INFINITE)
        self._largest = np.where(bounded, np.maximum(-low, high), self._largest)
        self._low = np.where(
            low > -_BOUND_TREATED_AS_INFINITE, low, np.minimum(high, 0) - _SUBSTITUTE_FOR_INFINITE_BOUND
        )
        self._high = np.where(
            high < _BOUND_TREATED_AS_INFINITE, high, np.maximum(low, 0) + _SUBSTITUTE_FOR_INFINITE_BOUND
        )
        if played is not None:
            limit = _MAX_MULTIPLE_OF_REAL_MAGNITUDE * np.abs(played).max(
                axis=0, initial=0.01, where=np.isfinite(played)
            )
            self._largest = np.minimum(self._largest, limit)
            self._low, self._high = self._low.clip(-limit, limit), self._high.clip(-limit, limit)

    def draw_episode(
        self, kind: Callable[[Array], Array], length: int = _ROWS_PER_KIND_OF_EDGE_CASE, strict: bool = False
    ) -> Rows:
        """Returns an episode of one kind of edge case. Masks and Discrete fields keep their usual values."""
        affordable = max(_MAX_NUMBERS_PER_KIND_OF_EDGE_CASE // len(self._low), _MIN_EPISODE_LENGTH)
        rows = draw_usual_rows(self._plan, episode_start_flags([min(length, affordable)]), self.random)
        rows["obs"] = rows["obs"].astype(np.float64)
        rows["strict"] = np.full(len(rows["obs"]), strict)
        values = kind(rows["obs"])
        for field in self._arrays:
            if not self._plan.is_mask_field(field):
                columns = slice(field.offset, field.indices.stop)
                part = values[:, columns]
                rows["obs"][:, columns] = fit_to_space(
                    field.space, part if is_float_space(field.space) else part.round()
                )
        return rows

    def draw_padded_episode(self, empty: bool = False) -> Rows:
        """Returns observations that are lists of entities with zeros as padding, and whose masks mark the entities.

        The padding follows the entities or, in every third row, precedes them. In every fourth row only the masks show
        the padding. An `empty` observation has no entity.
        """
        rows = self.draw_episode(lambda usual: usual, 2 if empty else _ROWS_PER_KIND_OF_EDGE_CASE)
        count = len(rows["obs"])
        filled_shares = np.zeros(count) if empty else np.linspace(0.1, 1, count) ** 2
        for field in self._arrays:
            is_mask = self._plan.is_mask_field(field)
            if not field.space.shape or (is_mask and self._plan.may_be_action_mask(field)):
                continue
            slots = field.space.shape[0]
            is_filled = np.arange(slots) < filled_shares[:, None] * slots
            is_filled[2::3] = is_filled[2::3, ::-1]
            is_filled = is_filled.repeat(field.size // slots, axis=1)
            columns = slice(field.offset, field.indices.stop)
            if is_mask:
                rows["obs"][:, columns] = is_filled
            else:
                is_filled[1::4] = True
                rows["obs"][:, columns] = fit_to_space(field.space, np.where(is_filled, rows["obs"][:, columns], 0))
        return rows

    def mix_in_special_values(self, usual: Array, special: Array) -> Array:
        """Returns the usual observations with all, half or a fifth of each row's entries replaced by special values."""
        shares = np.resize([1, 0.5, 0.2], (len(usual), 1))
        return np.where(self.random.random(usual.shape) < shares, special, usual)

    def values_across_range(self, usual: Array) -> Array:
        return self.random.uniform(self._low, self._high, usual.shape)

    def slightly_jittered_values(self, usual: Array) -> Array:
        return usual * self.random.uniform(0.999, 1.001, usual.shape)

    def tiny_values(self, usual: Array) -> Array:
        return np.asarray(usual * np.geomspace(1e-3, 1e-6, len(usual))[:, None])

    def large_values(self, usual: Array) -> Array:
        large = self._growing_magnitudes(len(usual)) * self.random.uniform(-1, 1, usual.shape)
        return self.mix_in_special_values(usual, large)

    def large_and_close_values(self, usual: Array) -> Array:
        """Returns large entries with small differences between them, like a position and a goal on a large map."""
        return np.asarray(self._growing_magnitudes(len(usual)) * 0.9 + self.random.normal(size=usual.shape))

    def _growing_magnitudes(self, count: int) -> Array:
        """Returns magnitudes that grow from row to row, up to the largest value that is tested for each entry."""
        return np.asarray(self._largest ** np.linspace(0.2, 1, count)[:, None])

    def values_at_bounds(self, usual: Array) -> Array:
        corners = np.where(self.random.random(usual.shape) < 0.5, self._low, self._high)
        corners[:2] = self._low, self._high
        return corners

    def values_with_zeros(self, usual: Array) -> Array:
        return self.mix_in_special_values(usual, np.zeros(1))

    def tied_values(self, usual: Array) -> Array:
        widest = np.resize([1, 2, 4], (len(usual), 1))
        return self.random.integers(-widest, widest + 1, usual.shape).astype(np.float64)

    def whole_number_values(self, usual: Array) -> Array:
        return self.mix_in_special_values(usual * 3, self.values_across_range(usual)).round()

    def values_with_few_decimals(self, usual: Array) -> Array:
        steps = np.resize([10, 20, 100], (len(usual), 1))
        return np.asarray((usual * steps).round() / steps)

    def slowly_drifting_values(self, usual: Array) -> Array:
        """Returns observations that stay constant and then move slowly, so that actions repeat and counters grow."""
        progress = np.linspace(-1, 1, len(usual)).clip(0)[:, None]
        return np.asarray(usual[0] + progress * (usual[1] - usual[0]))
