"""From a checkpoint of any trainer to its description: from the files alone, or with the real trainer."""

from dataclasses import replace
from pathlib import Path

from sb2jvm.checking.comparison import checked
from sb2jvm.checking.launching import run_probe
from sb2jvm.errors import CustomNetwork, Refusal, concerning
from sb2jvm.loading.changes import unchanged
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.progress import progress
from sb2jvm.trainers.finding import find_checkpoint
from sb2jvm.trainers.interface import Opened, Traceable
from sb2jvm.trainers.table import trainer_for
from sb2jvm.verify.rows import Rows

_TRACED = "The network was traced from the checkpoint's own code (--python)."


def describe(checkpoint: Path, options: Options) -> Policy:
    with unchanged():
        trainer, opened = open_checkpoint(checkpoint, options)
        with concerning(trainer):
            if options.python and isinstance(opened, Traceable):
                return _checked_by_trainer(opened, options)
            return opened.stock_policy()


def trainer_rows(checkpoint: Path, options: Options) -> Rows:
    """The trainer's own actions on varied observations, without near ties. `options` must name an interpreter."""
    with unchanged():
        opened = open_checkpoint(find_checkpoint(checkpoint, options), options)[1]
        assert isinstance(opened, Traceable)
        recording = run_probe(opened.plan(), options, trace=False)
    return recording.rows(recording.decisive(sequential=True))


def open_checkpoint(checkpoint: Path, options: Options) -> tuple[str, Opened]:
    """The trainer's name, and what it opened."""
    if options.code and not options.python:
        raise Refusal("--code is run by the real trainer. Add --python with the interpreter that trained the model.")
    source = Source(checkpoint)
    trainer = trainer_for(source, options)
    with concerning(trainer.name):
        opened = trainer.open(source, options)
    if options.python and not isinstance(opened, Traceable):
        raise Refusal(f"{checkpoint} is from {trainer.name}, which is read without --python. Leave it out.")
    return trainer.name, opened


def _checked_by_trainer(opened: Traceable, options: Options) -> Policy:
    """The stock or the traced policy, once it gives the trainer's actions, and with some of those stored."""
    # This imports the `onnx` package, which takes longer than a whole export from files.
    from sb2jvm.checking.networks import import_traced

    plan, policy = opened.plan(), _stock_policy(opened)
    recording = run_probe(plan, options, trace=policy is None)
    with progress("Comparing the export with the trainer"):
        if policy is None:
            policy = opened.traced_policy(import_traced(recording), recording)
            policy = replace(policy, notes=[*policy.notes, _TRACED])
        return checked(policy, recording)


def _stock_policy(opened: Opened) -> Policy | None:
    try:
        return opened.stock_policy()
    except CustomNetwork:
        return None
