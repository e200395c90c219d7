"""Defines `Player`, the interface through which the check runs a user's real policy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from sb2jvm.checking.episodes import EpisodePlan
from sb2jvm.errors import Refusal
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.verify.rows import Rows

WHY_A_TRACE_MAY_DIFFER = (
    "A trace holds only what the framework's tensors compute. Look for NumPy code or a value from elsewhere that "
    "changes, for noise or dropout that stays on, and for methods that change the observation or the action outside "
    "the network."
)


class PolicyFailedOnRow(Refusal):
    """Reports that the user's code raised an error at this row of the test episodes, or just before that row."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


@dataclass(eq=False)
class RecordedSteps:
    """Holds the observations that a policy acted on, and the flat actions that came out of its action wrappers."""

    rows: Rows
    scores: Array
    """This is the network's output for each row, such as logits, Q-values or a mean."""


@dataclass(frozen=True)
class PlayRequest:
    """Holds the user's `play` and `episodes` arguments: an environment, and how many episodes to play in it."""

    env: Any
    episodes: int


@dataclass(eq=False)
class RealPlay:
    """Holds the observations and actions of a policy's episodes in the user's real environment."""

    played: RecordedSteps
    episodes: int
    """This is the number of episodes that were played to their end."""

    @property
    def episode_count_in_words(self) -> str:
        if self.episodes < 2:
            return "a real episode" if self.episodes else "the start of a real episode"
        return f"{self.episodes} real episodes"


class Player(ABC):
    """Runs the user's real policy on given observations, and describes that policy for export."""

    source: str
    """Messages use this name for the origin of the expected actions, such as "model.predict"."""
    episode_plan: EpisodePlan
    stock_difference_causes: str | None = None
    """This advice is shown if the trainer's built-in network differs. With None, the network is traced instead."""
    stock_score_count = 0
    """This many of the network's first outputs are the logits, Q-values or mean of a built-in policy."""
    fewest_observations_to_rule_out_ties = 1
    """A network whose result depends on ties in `topk` needs this many real observations without ties."""
    has_passed_generated_observations = False
    """The check sets this once the export has given the player's actions on generated observations."""
    edge_case_advice = "If it never does, state narrower bounds for the observation space."

    @abstractmethod
    def run_episodes(self, episodes: Rows) -> RecordedSteps: ...

    def stock_policy(self) -> Policy | None:
        """Returns the policy as read from its weights, or None if the network is not the trainer's built-in one."""
        return None

    @abstractmethod
    def traced_policy(self) -> Policy:
        """Returns the policy with a traced network. Call `run_episodes` first, to give the trace an example input."""

    def cause_of_difference(self, policy: Policy, played: RecordedSteps) -> str:
        """Returns advice on what to look for when the exported policy does not give the recorded actions."""
        return WHY_A_TRACE_MAY_DIFFER
