"""This module defines the entry for ONNX actor files in the table of supported trainers."""

from dataclasses import dataclass
from pathlib import Path

from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import UNSEEN_WRAPPER_MISMATCH_CAUSE, OpenedPolicy, Trainer
from sb2jvm.wrappers.files import from_files

_ACCEPTED_OPTIONS = (
    {"observation_space", "action_space", "returns", "mean_and_log_std", "state", "output_name", "fixed"}
    | {"mask", "mask_key", "image_layout", "frame_axis"}
    | from_files.WRAPPER_OPTION_NAMES
)


@dataclass
class _OnnxActor(OpenedPolicy):
    path: Path
    options: Options

    def stock_policy(self) -> Policy:
        # The import is late since it loads the `onnx` package, which would slow the start of other exports.
        from sb2jvm.trainers.actor.onnx_options import describe_onnx_actor

        return describe_onnx_actor(self.path, self.options)


ONNX_ACTOR_TRAINER = Trainer(
    "a bare ONNX network",
    frozenset(_ACCEPTED_OPTIONS),
    lambda source, _: source.kind == "onnx",
    lambda source, options: _OnnxActor(source.path, options),
    mismatch_causes=(
        f"{UNSEEN_WRAPPER_MISMATCH_CAUSE}, and was not in the environment that export_actor got.",
        "The trainer has a step outside the actor, such as a normaliser; or the word for its result is the wrong one.",
        "The rows hold sampled actions, or a normaliser was still learning during the recording.",
    ),
)
