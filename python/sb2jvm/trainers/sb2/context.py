"""The spaces, the wrappers and the steps up to the input placeholder, which stock and traced networks share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Message, MissingFacts, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Head
from sb2jvm.policy.layers import Chain
from sb2jvm.trainers.sb2 import algorithms, inputs
from sb2jvm.trainers.sb2.checkpoint import Checkpoint
from sb2jvm.wrappers.files.from_files import find_wrappers
from sb2jvm.wrappers.files.last_step import SavedModel
from sb2jvm.wrappers.files.vector import Wrappers
from sb2jvm.wrappers.steps import cast_to, emitted_as

TRAINER = "Stable-Baselines 2"


@dataclass(eq=False)
class PolicyContext:
    """A model's surroundings. `steps` lead from the environment's `observation_space` to the `model_space`."""

    algorithm: algorithms.Algorithm
    her: bool
    wrappers: Wrappers
    observation_space: spaces.Space
    model_space: spaces.Leaf
    action_space: spaces.Leaf
    steps: Chain

    @classmethod
    def of(cls, checkpoint: Checkpoint, path: Path, options: Options) -> PolicyContext:
        data = checkpoint.data
        model_space, action_space = model_spaces(checkpoint)
        wrappers, missing = find_wrappers(path, SavedModel(model_space, action_space), options)
        if missing:
            raise MissingFacts(TRAINER, "", missing)
        observation_space, steps = wrappers.unwrap(model_space)
        if her := algorithms.uses_her(data):
            if wrappers.frames > 1:
                raise Refusal(
                    Message("Stable-Baselines 2 cannot stack the frames of a HER model. Leave {--frame-stack} out.")
                )
            observation_space, joining = inputs.join_goals(data)
            steps = [*joining, *steps]
        return cls(algorithms.identify(data), her, wrappers, observation_space, model_space, action_space, steps)

    def casting(self) -> Chain:
        """The cast that feeding the input placeholder does, since that has the space's type."""
        return cast_to(self.model_space) if self.wrappers.normalizes else emitted_as(self.model_space)

    def policy(self, encoding: Chain, network: Chain, head: Head, *notes: str) -> Policy:
        return Policy(
            TRAINER,
            f"HER with {self.algorithm.name}" if self.her else self.algorithm.name,
            self.observation_space,
            self.action_space,
            [*self.steps, *encoding],
            network,
            [head],
            [*self.wrappers.notes(self.observation_space), *notes, algorithms.tensors_note(self.algorithm, self.her)],
            self.wrappers.side_files,
        )


def model_spaces(checkpoint: Checkpoint) -> tuple[spaces.Leaf, spaces.Leaf]:
    """The observation and action spaces, as the policy sees them."""
    return _leaf(checkpoint.data["observation_space"]), _leaf(checkpoint.data["action_space"])


def _leaf(record: Any) -> spaces.Leaf:
    space = read_space(record)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        raise Refusal(f"Stable-Baselines 2 has no policy for {space}.")
    return space
