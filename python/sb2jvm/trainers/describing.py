"""Turns a checkpoint of any trainer into a policy description, from its files alone or by running the trainer."""

from pathlib import Path

from sb2jvm.checking.check import checked_policy
from sb2jvm.checking.episodes import draw_test_episodes
from sb2jvm.checking.launching import run_probe
from sb2jvm.errors import Message, Refusal, concerning
from sb2jvm.loading.changes import unchanged
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.finding import find_checkpoint
from sb2jvm.trainers.interface import Opened, Traceable
from sb2jvm.trainers.probe_player import ProbePlayer
from sb2jvm.trainers.table import trainer_for
from sb2jvm.verify.rows import Rows


def describe(checkpoint: Path, options: Options) -> Policy:
    with unchanged():
        trainer, opened = open_checkpoint(checkpoint, options)
        with concerning(trainer):
            if options.python and isinstance(opened, Traceable):
                return checked_policy(ProbePlayer(opened, options))
            return opened.stock_policy()


def trainer_rows(checkpoint: Path, options: Options) -> Rows:
    """Returns generated observations with the real trainer's actions, without near ties. It needs `options.python`."""
    with unchanged():
        opened = open_checkpoint(find_checkpoint(checkpoint, options), options)[1]
        assert isinstance(opened, Traceable)
        plan = opened.plan()
        return run_probe(plan, options, draw_test_episodes(plan.episode_plan), trace=False).rows_without_near_ties()


def open_checkpoint(checkpoint: Path, options: Options) -> tuple[str, Opened]:
    """Returns the name of the trainer that wrote the checkpoint, and the opened checkpoint."""
    if options.code and not options.python:
        raise Refusal(
            Message("{--code} is run by the real trainer. Add {--python} with the interpreter that trained the model.")
        )
    source = Source(checkpoint)
    trainer = trainer_for(source, options)
    with concerning(trainer.name):
        opened = trainer.open(source, options)
    if options.python and not isinstance(opened, Traceable):
        raise Refusal(
            Message(
                "{checkpoint} is from {name}, which is read without {--python}. Leave it out.",
                checkpoint=checkpoint,
                name=trainer.name,
            )
        )
    return trainer.name, opened
