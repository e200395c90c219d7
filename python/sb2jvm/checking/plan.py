"""What a trainer tells the probe that it brings."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sb2jvm.checking.edge_cases import rows_with_layout
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.episodes import Moments as Moments
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array


@dataclass(eq=False)
class Plan:
    """The spaces are the environment's. `job` and `files` go to the probe."""

    trainer: str
    probe: Path
    """The file, in a folder named `probe`, whose `run(job, folder)` plays test episodes in the user's interpreter."""
    observation_space: spaces.Space
    action_space: spaces.Space
    job: Mapping[str, Any]
    heads: Sequence[range]
    """Where the scores of each discrete choice lie among the network's outputs."""
    moments: Moments = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    held_observations: Sequence[Array | Mapping[str, Array] | None] = ()
    """Batches of real observations that the checkpoint holds."""

    @property
    def episode_plan(self) -> EpisodePlan:
        real = rows_with_layout(self.observation_space, self.held_observations)
        return EpisodePlan(self.observation_space, self.heads, self.moments, real_observations=real)


def spans(sizes: Iterable[int]) -> list[range]:
    """Where blocks of these sizes lie, side by side."""
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def for_probe(space: spaces.Space) -> dict[str, Any]:
    """A space as `probe.spaces.build` takes it."""
    details: dict[str, Any]
    match space:
        case spaces.Box():
            low, high = (bound[: 1 if (bound == bound[0]).all() else None].tolist() for bound in spaces.bounds(space))
            details = {"low": low, "high": high, "shape": space.shape, "dtype": space.dtype}
        case spaces.Discrete():
            details = {"size": space.n}
        case spaces.MultiDiscrete():
            details = {"size": space.nvec}
        case spaces.MultiBinary():
            details = {"size": space.shape[0] if len(space.shape) == 1 else space.shape}
        case spaces.Tuple():
            details = {"parts": [for_probe(part) for part in space.spaces]}
        case spaces.Dict():
            details = {"parts": [(key, for_probe(part)) for key, part in space.spaces.items()]}
    return {"kind": type(space).__name__, **details}
