"""Describes the job that a probe must do in the user's interpreter under `--python`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.checking.edge_cases import pick_real_observations
from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.checking.episodes import MeanAndStdByField as MeanAndStdByField
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array


@dataclass(eq=False)
class ProbePlan:
    """Tells how to run one checkpoint in the user's interpreter.

    The spaces are those of the environment. The settings in `job` and the `files` are passed to the probe script.
    """

    trainer: str
    probe: Path
    """This is the script whose `run(job, folder)` runs the test episodes. It must lie in a folder named `probe`."""
    observation_space: spaces.Space
    action_space: spaces.Space
    job: Mapping[str, object]
    heads: Sequence[range]
    """Each range gives the positions of one discrete action's logits among the network's outputs."""
    moments: MeanAndStdByField = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    held_observations: Sequence[Array | Mapping[str, Array] | None] = ()
    """These are batches of real observations from training, which the checkpoint contains."""

    @property
    def episode_plan(self) -> EpisodePlan:
        real = pick_real_observations(self.observation_space, self.held_observations)
        return EpisodePlan(self.observation_space, self.heads, self.moments, real_observations=real)


def consecutive_index_ranges(sizes: Iterable[int]) -> list[range]:
    """Returns the index range of each block when blocks of these sizes are laid end to end."""
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def space_as_json(space: spaces.Space) -> dict[str, object]:
    """Returns a description of the space as JSON data, from which a probe rebuilds the Gym space."""
    details: dict[str, object]
    match space:
        case spaces.Box():
            details = {"shape": space.shape, "dtype": space.dtype}
            for name, bound in zip(("low", "high"), spaces.bounds(space), strict=True):
                is_uniform = (bound == bound[0]).all()
                details[name] = (bound[:1] if is_uniform else bound).tolist()
        case spaces.Discrete():
            details = {"size": space.n}
        case spaces.MultiDiscrete():
            details = {"size": space.nvec}
        case spaces.MultiBinary():
            details = {"size": space.shape[0] if len(space.shape) == 1 else space.shape}
        case spaces.Tuple():
            details = {"parts": [space_as_json(part) for part in space.spaces]}
        case spaces.Dict():
            details = {"parts": [(key, space_as_json(part)) for key, part in space.spaces.items()]}
    return {"kind": type(space).__name__, **details}
