"""What a route to running code supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from sb2jvm.checking.script import ScriptPlan
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

TRACE_CAUSES = (
    "A trace holds only what the framework's tensors compute. Look for an `if`, a loop or NumPy code that depends on "
    "the observation, for noise or dropout that stays on, and for methods that change the observation or the action "
    "outside the network."
)


@dataclass(eq=False)
class Played:
    """For each row of a script, the flat action that Java's environment received, and the network's output."""

    actions: Array
    scores: Array


class Player(ABC):
    """The user's real policy, which acts on given observations and offers a description of itself."""

    source: str
    """Whose actions these are, for messages: "model.predict", say."""
    script_plan: ScriptPlan
    stock_causes: str | None = None
    """Why the stock network may differ from the real one. If this is None, such a network is traced instead."""
    stock_scores = 0
    """How many entries at the start of the network's output are the scores of the stock policy's only head."""

    @abstractmethod
    def play(self, script: Rows) -> Played: ...

    def stock_policy(self) -> Policy | None:
        """The policy with the network that the trainer builds, unless the user's code or changes are in that."""
        return None

    @abstractmethod
    def traced_policy(self) -> Policy:
        """The policy with a trace of the network. It is asked for only after `play`."""
