"""Lists the supported trainers, and picks the one that saved a checkpoint."""

import re
from collections.abc import Iterator

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.source import Source
from sb2jvm.options import Options, advice_on_unused
from sb2jvm.trainers.interface import Trainer

_PACKED_CHECKPOINT = re.compile(r"\.(zip|pkl|pt|onnx)$|checkpoint")
_WHAT_TO_PASS = (
    "Pass the file from Stable-Baselines' model.save, RLlib's checkpoint folder, or ML-Agents' .pt file. "
    "For any other trainer, see docs/actors.md"
)


def all_trainers() -> Iterator[Trainer]:
    """Yields the supported trainers in order. The first trainer that recognises a checkpoint opens it.

    Imports take most of an export's time, so a trainer is imported only when the earlier ones did not match.
    """
    from sb2jvm.trainers.sb3.trainer import SB3

    yield SB3

    from sb2jvm.trainers.sb2.trainer import SB2

    yield SB2

    from sb2jvm.trainers.actor.trainer import ONNX_ACTOR
    from sb2jvm.trainers.marllib.trainer import MARLLIB
    from sb2jvm.trainers.mlagents.trainer import ML_AGENTS, ML_AGENTS_ONNX
    from sb2jvm.trainers.rllib.trainer import RLLIB

    yield from (ML_AGENTS_ONNX, ONNX_ACTOR, MARLLIB, RLLIB, ML_AGENTS)


def trainer_for(source: Source, options: Options) -> Trainer:
    """Returns the trainer that saved the checkpoint, and refuses any option that does not apply to that trainer."""
    trainer = next((each for each in all_trainers() if each.recognises(source, options)), None)
    if trainer is None:
        raise _unrecognised_file_refusal(source)
    if unused := options.stated() - trainer.options - {"python", "code"}:
        remedy = "Java must do it, unless `sb2jvm inspect` shows it in an export made without the option"
        advice = advice_on_unused(unused, remedy)
        raise Refusal(
            Message(
                "{path} is from {trainer}, where {unused} has no meaning. {advice}",
                path=source.path,
                trainer=trainer.name,
                unused=Options.listed(unused),
                advice=advice,
            )
        )
    return trainer


def trainer_named(name: str) -> Trainer:
    """Returns the trainer with this name. An export from an unlisted trainer was made from its bare actor network."""
    from sb2jvm.trainers.actor.trainer import ONNX_ACTOR

    return next((each for each in all_trainers() if each.name == name), ONNX_ACTOR)


def _unrecognised_file_refusal(source: Source) -> Refusal:
    from sb2jvm.trainers.actor.other_files import other_trainers_file

    if refusal := other_trainers_file(source):
        return refusal
    if source.kind == "folder":
        return source.mistake(f"is a folder, but no checkpoint that sb2jvm knows. {_WHAT_TO_PASS}")
    if source.kind == "zip" and any(map(_PACKED_CHECKPOINT.search, source.archive.names)):
        return source.mistake("is a zip of several files, and no checkpoint itself. Unpack it, and pass the folder")
    name = source.first_class
    if name in ("VecNormalize", "RunningMeanStd"):
        return source.mistake(
            Message("holds VecNormalize statistics, not a model. Pass the model, and this file with {--vec-normalize}")
        )
    if name.endswith("Buffer"):
        return source.mistake(f"is a replay buffer ({name}), not a model. Pass the model that was saved with it")
    return source.mistake(
        f"is not a checkpoint of Stable-Baselines 2 or 3, RLlib, MARLlib or ML-Agents. {_WHAT_TO_PASS}"
    )
