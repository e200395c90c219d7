"""Looks for the cause of a difference between a policy's description and rows of real play."""

from collections.abc import Iterator
from dataclasses import replace

from sb2jvm.checking.agreement import replay
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.diagram import outline
from sb2jvm.graph.lowering import lower
from sb2jvm.policy.description import Policy
from sb2jvm.verify.difference import Difference
from sb2jvm.verify.recording_faults import recording_fault
from sb2jvm.verify.rows import Rows
from sb2jvm.verify.stages import differing_stage

_MOST_STEPS_LEFT_OUT = 6


class Diagnosis:
    """Each method gives a few sentences, or "" if the rows show nothing of its kind."""

    def __init__(self, policy: Policy, rows: Rows) -> None:
        self._policy, self._lowered = policy, lower(policy)
        graph = self._lowered.graph
        self._replayed = replay(graph, rows)
        manifest = Manifest.of(policy, self._lowered, "")
        self._difference = Difference(manifest, rows, self._replayed.actions, lambda rows: replay(graph, rows).actions)

    def recording_fault(self) -> str:
        """A fault of the rows themselves, such as a shift by one step."""
        return recording_fault(self._difference, self._replayed.near_ties)

    def stage(self) -> str:
        """The first stage of the export that differs from the real play."""
        if not self._difference.differing.any():
            return ""
        return self._needless_steps() or differing_stage(self._difference)

    def _needless_steps(self) -> str:
        diagram, difference = self._lowered.diagram, self._difference
        for side, shortened in self._without_outer_steps():
            try:
                lowered = lower(shortened)
            except Refusal:  # The steps that are left do not fit together.
                continue
            if not difference.same(replay(lowered.graph, difference.rows).actions, difference.expected).all():
                continue
            count = len(diagram) - len(lowered.diagram)
            steps = outline(diagram[1 : 1 + count] if side == "observation" else diagram[-count:]) or "rearrange"
            return (
                f"The difference begins in the {side}'s steps: without `{steps}`, the export gives every action. So "
                "the rows come from outside the wrapper that does this, or the play had no such wrapper."
            )
        return ""

    def _without_outer_steps(self) -> Iterator[tuple[str, Policy]]:
        """The policy without the steps that lie nearest to the environment: first one, then two, and so on."""
        policy = self._policy
        for count in range(1, _MOST_STEPS_LEFT_OUT + 1):
            if count <= len(policy.steps):
                yield "observation", replace(policy, steps=policy.steps[count:])
            if count <= len(policy.action_steps):
                yield "action", replace(policy, action_steps=policy.action_steps[:-count])
