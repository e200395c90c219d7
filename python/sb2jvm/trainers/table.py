"""Lists the supported trainers, and picks the one that saved a checkpoint."""

import re
from collections.abc import Iterator

from sb2jvm.errors import Message, Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options, advice_on_unused_options
from sb2jvm.trainers.interface import Trainer

_CHECKPOINT_IN_ARCHIVE_PATTERN = re.compile(r"\.(zip|pkl|pt|onnx)$|checkpoint")
_WHAT_TO_PASS_ADVICE = (
    "Pass the file from Stable-Baselines' model.save, RLlib's checkpoint folder, or ML-Agents' .pt file. "
    "For any other trainer, see docs/actors.md"
)


def all_trainers() -> Iterator[Trainer]:
    """Yields the supported trainers in order. The first trainer that recognises a checkpoint opens it.

    Imports take most of an export's time, so a trainer is imported only when the earlier ones did not match.
    """
    from sb2jvm.trainers.sb3.trainer import SB3_TRAINER

    yield SB3_TRAINER

    from sb2jvm.trainers.sb2.trainer import SB2_TRAINER

    yield SB2_TRAINER

    from sb2jvm.trainers.actor.trainer import ONNX_ACTOR_TRAINER
    from sb2jvm.trainers.marllib.trainer import MARLLIB_TRAINER
    from sb2jvm.trainers.mlagents.trainer import ML_AGENTS_ONNX_TRAINER, ML_AGENTS_TRAINER
    from sb2jvm.trainers.rllib.trainer import RLLIB_TRAINER

    yield from (ML_AGENTS_ONNX_TRAINER, ONNX_ACTOR_TRAINER, MARLLIB_TRAINER, RLLIB_TRAINER, ML_AGENTS_TRAINER)


def trainer_for_checkpoint(source: InputPath, options: Options) -> Trainer:
    """Returns the trainer that saved the checkpoint, and refuses any option that does not apply to that trainer."""
    trainer = next((each for each in all_trainers() if each.recognises(source, options)), None)
    if trainer is None:
        raise _unrecognised_file_refusal(source)
    if unused := options.names_set_by_user() - trainer.options - {"python", "code"}:
        remedy = "Java must do it, unless `sb2jvm inspect` shows it in an export made without the option"
        advice = advice_on_unused_options(unused, remedy)
        raise Refusal(
            Message(
                "{path} is from {trainer}, where {unused} has no meaning. {advice}",
                path=source.path,
                trainer=trainer.name,
                unused=Options.format_option_list(unused),
                advice=advice,
            )
        )
    return trainer


def trainer_named(name: str) -> Trainer:
    """Returns the trainer with this name. An export from an unlisted trainer was made from its bare actor network."""
    from sb2jvm.trainers.actor.trainer import ONNX_ACTOR_TRAINER

    return next((each for each in all_trainers() if each.name == name), ONNX_ACTOR_TRAINER)


def _unrecognised_file_refusal(source: InputPath) -> Refusal:
    from sb2jvm.trainers.actor.other_files import refusal_with_loading_advice

    if refusal := refusal_with_loading_advice(source):
        return refusal
    if source.kind == "folder":
        return source.wrong_file_refusal(f"is a folder, but no checkpoint that sb2jvm knows. {_WHAT_TO_PASS_ADVICE}")
    if source.kind == "zip" and any(map(_CHECKPOINT_IN_ARCHIVE_PATTERN.search, source.archive.names)):
        return source.wrong_file_refusal(
            "is a zip of several files, and no checkpoint itself. Unpack it, and pass the folder"
        )
    name = source.pickled_class_name
    if name in ("VecNormalize", "RunningMeanStd"):
        return source.wrong_file_refusal(
            Message("holds VecNormalize statistics, not a model. Pass the model, and this file with {--vec-normalize}")
        )
    if name.endswith("Buffer"):
        return source.wrong_file_refusal(
            f"is a replay buffer ({name}), not a model. Pass the model that was saved with it"
        )
    return source.wrong_file_refusal(
        f"is not a checkpoint of Stable-Baselines 2 or 3, RLlib, MARLlib or ML-Agents. {_WHAT_TO_PASS_ADVICE}"
    )
