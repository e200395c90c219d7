"""Turns a checkpoint of any trainer into a policy description, from its files alone or by running the trainer."""

from pathlib import Path

from sb2jvm.checking.check import describe_and_check
from sb2jvm.checking.episodes import draw_test_episodes
from sb2jvm.checking.launching import run_probe
from sb2jvm.errors import Message, Refusal, naming_trainer_in_refusals
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.modified_files import refusing_modified_files
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.finding import find_checkpoint
from sb2jvm.trainers.interface import OpenedPolicy, TraceablePolicy
from sb2jvm.trainers.probe_player import ProbePlayer
from sb2jvm.trainers.table import trainer_for_checkpoint
from sb2jvm.verify.rows import Rows


def describe_checkpoint(checkpoint: Path, options: Options) -> Policy:
    with refusing_modified_files():
        trainer, opened = open_checkpoint(checkpoint, options)
        with naming_trainer_in_refusals(trainer):
            if options.python and isinstance(opened, TraceablePolicy):
                return describe_and_check(ProbePlayer(opened, options))
            return opened.stock_policy()


def rows_from_real_trainer(checkpoint: Path, options: Options) -> Rows:
    """Returns generated observations with the real trainer's actions, without near ties. It needs `options.python`."""
    with refusing_modified_files():
        opened = open_checkpoint(find_checkpoint(checkpoint, options), options)[1]
        assert isinstance(opened, TraceablePolicy)
        plan = opened.tracing_plan()
        return run_probe(plan, options, draw_test_episodes(plan.episode_plan), trace=False).rows_without_near_ties()


def open_checkpoint(checkpoint: Path, options: Options) -> tuple[str, OpenedPolicy]:
    """Returns the name of the trainer that wrote the checkpoint, and the opened checkpoint."""
    if options.code and not options.python:
        raise Refusal(
            Message("{--code} is run by the real trainer. Add {--python} with the interpreter that trained the model.")
        )
    source = InputPath(checkpoint)
    trainer = trainer_for_checkpoint(source, options)
    with naming_trainer_in_refusals(trainer.name):
        opened = trainer.open(source, options)
    if options.python and not isinstance(opened, TraceablePolicy):
        raise Refusal(
            Message(
                "{checkpoint} is from {name}, which is read without {--python}. Leave it out.",
                checkpoint=checkpoint,
                name=trainer.name,
            )
        )
    return trainer.name, opened
