"""What a route to running code supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

TRACE_CAUSES = (
    "A trace holds only what the framework's tensors compute. Look for NumPy code or a value from elsewhere that "
    "changes, for noise or dropout that stays on, and for methods that change the observation or the action outside "
    "the network."
)


class PlayFailed(Refusal):
    """The user's code raised an error at this row of the test episodes, or on the way there from the row before."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


@dataclass(eq=False)
class Played:
    """Rows that a player acted on, with the flat `action` that Java's environment received."""

    rows: Rows
    scores: Array
    """The network's output for each row."""


@dataclass(frozen=True)
class PlayRequest:
    """The user's `play` and `episodes`."""

    env: Any
    episodes: int


@dataclass(eq=False)
class RealPlay:
    """What a player did in the user's real environment."""

    played: Played
    episodes: int
    """How many episodes ended."""

    @property
    def episodes_in_words(self) -> str:
        if self.episodes < 2:
            return "a real episode" if self.episodes else "the start of a real episode"
        return f"{self.episodes} real episodes"


class Player(ABC):
    """The user's real policy, which acts on given observations and offers a description of itself."""

    source: str
    """Whose actions these are, for messages: "model.predict", say."""
    episode_plan: EpisodePlan
    stock_causes: str | None = None
    """Why the stock network may differ from the real one. If this is None, such a network is traced instead."""
    stock_scores = 0
    """How many entries at the start of the network's output are the scores of the stock policy's only head."""
    way_on_from_edge_cases = "If it never does, state narrower bounds for the observation space."

    @abstractmethod
    def play(self, episodes: Rows) -> Played: ...

    def stock_policy(self) -> Policy | None:
        """The policy with the network that the trainer builds, unless the user's code or changes are in that."""
        return None

    @abstractmethod
    def traced_policy(self) -> Policy:
        """The policy with a trace of the network. It is asked for only after `play`."""

    def cause_of_difference(self, policy: Policy, played: Played) -> str:
        """What to look for where the policy does not give the actions that were played."""
        return TRACE_CAUSES
