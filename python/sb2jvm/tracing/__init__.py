"""The `--python` route: the real trainer loads the checkpoint in the user's interpreter, and runs its code.

The module for each trainer makes a `Plan` from its reader's knowledge. A probe then records the trainer's actions, and
traces the network if the reader could not build it. Nothing is exported that differs from those actions.
"""

import importlib
from dataclasses import replace
from pathlib import Path

from sb2jvm import readers
from sb2jvm.errors import Refusal, concerning, reading
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.progress import progress
from sb2jvm.tracing.comparison import checked
from sb2jvm.tracing.launching import run_probe
from sb2jvm.tracing.networks import import_traced
from sb2jvm.tracing.plan import Plan
from sb2jvm.tracing.recording import Recording
from sb2jvm.verify.rows import Rows

_TRAINERS = ("sb2", "sb3", "rllib")


def read(checkpoint: Path, options: Options) -> Policy:
    """Describe a policy of any network, checked against the trainer and with some of its actions stored."""
    plan = plan_for(checkpoint, options)
    recording = run_probe(plan, options, trace=plan.stock is None)
    with progress("Comparing the export with the trainer"):
        return checked(plan.stock or traced_policy(plan, recording), recording)


def trainer_rows(checkpoint: Path, options: Options) -> Rows:
    """The trainer's own actions on varied observations, without near ties."""
    recording = run_probe(plan_for(checkpoint, options), options, trace=False)
    return recording.rows(recording.decisive(sequential=True))


def plan_for(checkpoint: Path, options: Options) -> Plan:
    if options.python is None:
        raise Refusal("--code is run by the real trainer. Add --python with the interpreter that trained the model.")
    source = Source(checkpoint)
    with reading(checkpoint):
        reader = readers.chosen(source, replace(options, python=None, code=None))
        name = reader.__name__.rpartition(".")[2]
        if name not in _TRAINERS:
            raise Refusal(f"{checkpoint} is from {reader.TRAINER}, which is read without --python. Leave it out.")
        with concerning(reader.TRAINER):
            plan: Plan = importlib.import_module(f"{__name__}.{name}").plan(source, options)
    return plan


def traced_policy(plan: Plan, recording: Recording) -> Policy:
    with reading("What the trainer traced"):
        policy = plan.around(import_traced(recording), recording)
    return replace(policy, notes=[*policy.notes, "The network was traced from the checkpoint's own code (--python)."])
