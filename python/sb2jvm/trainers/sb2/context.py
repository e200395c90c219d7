"""Describes a model's spaces, wrappers and preprocessing, which built-in and traced networks both need."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from sb2jvm.errors import Message, MissingFacts, Refusal
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Head
from sb2jvm.policy.layers import LayerList
from sb2jvm.trainers.sb2 import algorithms, inputs
from sb2jvm.trainers.sb2.checkpoint import Checkpoint
from sb2jvm.wrappers.files.from_files import find_wrappers
from sb2jvm.wrappers.files.last_step import ModelFacts
from sb2jvm.wrappers.files.vector import VecEnvWrappers
from sb2jvm.wrappers.steps import numpy_cast_steps, observation_buffer_cast_steps

TRAINER_NAME = "Stable-Baselines 2"


@dataclass(eq=False)
class PolicyContext:
    """Holds a model's spaces and wrappers. `steps` turn the environment's observation into one of `model_space`."""

    algorithm: algorithms.Algorithm
    her: bool
    wrappers: VecEnvWrappers
    observation_space: spaces.Space
    model_space: spaces.LeafSpace
    action_space: spaces.LeafSpace
    steps: LayerList

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path, options: Options) -> PolicyContext:
        data = checkpoint.data
        model_space, action_space = read_model_spaces(checkpoint)
        wrappers, missing = find_wrappers(path, ModelFacts(model_space, action_space), options)
        if missing:
            raise MissingFacts(TRAINER_NAME, "", missing)
        observation_space, steps = wrappers.env_space_and_steps(model_space)
        her = algorithms.uses_her(data)
        if her:
            if wrappers.frames > 1:
                raise Refusal(
                    Message("Stable-Baselines 2 cannot stack the frames of a HER model. Leave {--frame-stack} out.")
                )
            observation_space, joining = inputs.her_space_and_flattening_steps(data)
            steps = [*joining, *steps]
        return cls(
            algorithms.identify_algorithm(data), her, wrappers, observation_space, model_space, action_space, steps
        )

    def placeholder_cast_steps(self) -> LayerList:
        """Returns the cast that happens when an observation is fed to the placeholder, which has the space's dtype."""
        return (
            numpy_cast_steps(self.model_space)
            if self.wrappers.normalizes
            else observation_buffer_cast_steps(self.model_space)
        )

    def build_policy(self, encoding: LayerList, network: LayerList, head: Head, *notes: str) -> Policy:
        return Policy(
            TRAINER_NAME,
            f"HER with {self.algorithm.name}" if self.her else self.algorithm.name,
            self.observation_space,
            self.action_space,
            [*self.steps, *encoding],
            network,
            [head],
            [
                *self.wrappers.notes(self.observation_space),
                *notes,
                algorithms.describe_io_tensors(self.algorithm, self.her),
            ],
            self.wrappers.statistics_and_config_paths,
        )


def read_model_spaces(checkpoint: Checkpoint) -> tuple[spaces.LeafSpace, spaces.LeafSpace]:
    """Returns the observation and action spaces, as the policy sees them."""
    return _read_leaf_space(checkpoint.data["observation_space"]), _read_leaf_space(checkpoint.data["action_space"])


def _read_leaf_space(pickled: object) -> spaces.LeafSpace:
    space = read_space(pickled)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        raise Refusal(f"Stable-Baselines 2 has no policy for {space}.")
    return space
