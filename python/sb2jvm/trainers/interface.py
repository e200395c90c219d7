"""What every trainer provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.checking.plan import Plan
from sb2jvm.checking.probe_result import ProbeResult, Traced
from sb2jvm.errors import Message, Option, Refusal, Undecided
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy

UNSEEN_WRAPPER = "A wrapper that changes observations or actions lay between the recorder and the policy"
WRAPPER_FOR_JAVA = (
    f"{UNSEEN_WRAPPER}. A checkpoint does not show it, so Java must do that step: record outside the wrapper."
)


class Opened(ABC):
    """A policy that a trainer has opened."""

    @abstractmethod
    def stock_policy(self) -> Policy:
        """The description that the files give. Raises `CustomNetwork` where the network is in the user's code."""


class Traceable(Opened):
    """An opened policy that the real trainer can play, and trace."""

    @abstractmethod
    def plan(self) -> Plan:
        """How a probe loads and plays this policy."""

    @abstractmethod
    def traced_policy(self, traced: Traced, recording: ProbeResult) -> Policy:
        """The trainer's steps and heads, around a traced network."""


@dataclass(frozen=True)
class Trainer:
    """A row of the table of trainers."""

    name: str
    options: frozenset[str]
    """The fields of `Options` that have a meaning for this trainer, `python` and `code` aside."""
    recognises: Callable[[Source, Options], bool]
    """Tells this trainer's files by their content."""
    open: Callable[[Source, Options], Opened]
    causes: Sequence[str]
    """Why an export of this trainer may differ from recorded rows, likeliest first."""


def choose_policy(
    available: Iterable[str], stated: str | None, checkpoint: Path, words: tuple[str, str] = ("policy", "policies")
) -> str:
    """The one policy that a checkpoint holds, or that --policy names. `words` are the trainer's for one and several."""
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
        raise Undecided(message, {Option("policy"): listed})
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
