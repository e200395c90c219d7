"""Looks for the reason why an export's actions differ from those that were recorded in real episodes."""

from collections.abc import Iterator
from dataclasses import replace

from sb2jvm.checking.agreement import run_graph_on_rows
from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.diagram import one_line_summary
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy.description import Policy
from sb2jvm.verify.mismatch import RecordingMismatch
from sb2jvm.verify.recording_faults import diagnose_recording_fault
from sb2jvm.verify.rows import Rows
from sb2jvm.verify.stages import diagnose_differing_stage

_MAX_WRAPPER_STEPS_TO_OMIT = 6


class MismatchDiagnosis:
    """Explains why an export differs from recorded rows. Each method returns "" if it finds no cause."""

    def __init__(self, policy: Policy, rows: Rows) -> None:
        self._policy, self._lowered = policy, lower_policy(policy)
        graph = self._lowered.graph
        self._replayed = run_graph_on_rows(graph, rows)
        manifest = Manifest.from_policy(policy, self._lowered, "")
        self._difference = RecordingMismatch(
            manifest, rows, self._replayed.actions, lambda rows: run_graph_on_rows(graph, rows).actions
        )

    def describe_recording_mistake(self) -> str:
        """Describes a mistake in how the rows were recorded, such as actions that are shifted by one step."""
        return diagnose_recording_fault(self._difference, self._replayed.near_ties)

    def describe_differing_stage(self) -> str:
        """Describes the first stage of the export, such as normalising, that differs from the recording."""
        if not self._difference.differing_steps.any():
            return ""
        return self._describe_steps_absent_from_recording() or diagnose_differing_stage(self._difference)

    def _describe_steps_absent_from_recording(self) -> str:
        diagram, difference = self._lowered.diagram, self._difference
        for side, shortened in self._policies_without_outer_steps():
            try:
                lowered = lower_policy(shortened)
            except Refusal:  # The remaining steps do not fit each other's shapes.
                continue
            if not difference.steps_with_same_action(
                run_graph_on_rows(lowered.graph, difference.rows).actions, difference.expected
            ).all():
                continue
            count = len(diagram) - len(lowered.diagram)
            steps = (
                one_line_summary(diagram[1 : 1 + count] if side == "observation" else diagram[-count:]) or "rearrange"
            )
            return (
                f"The difference begins in the {side}'s steps: without `{steps}`, the export gives every action. So "
                "the rows come from outside the wrapper that does this, or the play had no such wrapper."
            )
        return ""

    def _policies_without_outer_steps(self) -> Iterator[tuple[str, Policy]]:
        """Yields the policy without the 1, 2, ... observation or action steps that are nearest to the environment."""
        policy = self._policy
        for count in range(1, _MAX_WRAPPER_STEPS_TO_OMIT + 1):
            if count <= len(policy.steps):
                yield "observation", replace(policy, steps=policy.steps[count:])
            if count <= len(policy.action_steps):
                yield "action", replace(policy, action_steps=policy.action_steps[:-count])
