"""Defines the interface through which sb2jvm reads each trainer's checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.checking.plan import ProbePlan
from sb2jvm.checking.probe_result import ProbeResult, TracedNetwork
from sb2jvm.errors import Message, NeedsOptions, Option, Refusal
from sb2jvm.loading.input_path import InputPath
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy

UNSEEN_WRAPPER_MISMATCH_CAUSE = "A wrapper that changes observations or actions lay between the recorder and the policy"
WRAPPER_LEFT_TO_JAVA_MISMATCH_CAUSE = (
    f"{UNSEEN_WRAPPER_MISMATCH_CAUSE}. A checkpoint does not show it, so Java must do that step: "
    "record outside the wrapper."
)


class OpenedPolicy(ABC):
    """Represents one policy in a checkpoint that a trainer's reader has opened."""

    @abstractmethod
    def stock_policy(self) -> Policy:
        """Describes the policy from its files alone. Raises `CustomNetwork` if the network is in the user's code."""


class TraceablePolicy(OpenedPolicy):
    """Represents an opened policy that the real trainer can load and run, so that its network can be traced."""

    @abstractmethod
    def tracing_plan(self) -> ProbePlan:
        """Returns the instructions for loading and running this policy in the user's Python interpreter."""

    @abstractmethod
    def traced_policy(self, traced: TracedNetwork, recording: ProbeResult) -> Policy:
        """Describes the policy as the traced network plus the trainer's preprocessing and action decoding."""


@dataclass(frozen=True)
class Trainer:
    """Describes how to recognise and open one trainer's checkpoints. table.py lists all trainers."""

    name: str
    options: frozenset[str]
    """These are the fields of `Options` that apply to this trainer. `python` and `code` need not be listed."""
    recognises: Callable[[InputPath, Options], bool]
    """This function tells from a file's content whether this trainer saved it."""
    open: Callable[[InputPath, Options], OpenedPolicy]
    mismatch_causes: Sequence[str]
    """These are the reasons why an export's actions may differ from recorded ones, with the likeliest first."""


def choose_policy_name(
    available: Iterable[str], stated: str | None, checkpoint: Path, words: tuple[str, str] = ("policy", "policies")
) -> str:
    """Returns the name of the checkpoint's only policy, or of the policy that --policy names.

    `words` is the trainer's own term for a policy, in the singular and the plural.
    """
    names, (one, several) = sorted(available), words
    if not names:
        raise Refusal(f"{checkpoint} holds no {one}, so it is incomplete. Copy or save it again.")
    listed = ", ".join(names)
    if stated is None and len(names) > 1:
        message = Message(
            "{checkpoint} holds several {several}. Choose one with {--policy}: {listed}.",
            checkpoint=checkpoint,
            several=several,
            listed=listed,
        )
        raise NeedsOptions(message, {Option("policy"): listed})
    if stated is not None and stated not in names:
        raise Refusal(
            Message(
                "{checkpoint} holds no {one} named {stated!r}. Choose one with {--policy}: {listed}.",
                checkpoint=checkpoint,
                one=one,
                stated=stated,
                listed=listed,
            )
        )
    return stated or names[0]
