"""Runs a checkpoint with its real trainer, in the interpreter that `--python` names, so that it can be checked."""

from dataclasses import replace

from sb2jvm.checking.launching import run_probe
from sb2jvm.checking.player import Player, RecordedSteps
from sb2jvm.errors import CustomNetwork, Message, Option
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.progress import progress
from sb2jvm.trainers.interface import TraceablePolicy
from sb2jvm.verify.rows import Rows

_TRACED_NOTE = f"The network was traced from the checkpoint's own code ({Option('python')})."


class ProbePlayer(Player):
    source = "the trainer"
    stock_difference_causes = Message(
        "Check the options that state facts, such as {--activation}, and that the interpreter has the release that "
        "trained the model, unpatched."
    )

    def __init__(self, opened: TraceablePolicy, options: Options) -> None:
        self._opened = opened
        self._options = options
        self._plan = opened.tracing_plan()
        self.episode_plan = self._plan.episode_plan
        self._stock: Policy | None
        try:
            self._stock = opened.stock_policy()
        except CustomNetwork:
            self._stock = None
        self._needs_trace = self._stock is None

    def run_episodes(self, episodes: Rows) -> RecordedSteps:
        self._result = run_probe(self._plan, self._options, episodes, trace=self._needs_trace)
        return RecordedSteps({**episodes, "action": self._result.actions}, self._result.outputs)

    def stock_policy(self) -> Policy | None:
        return self._stock

    def traced_policy(self) -> Policy:
        # The import is late because it loads the `onnx` package, which takes longer than a whole export from files.
        from sb2jvm.checking.networks import import_probe_network

        self._needs_trace = False
        with progress("Reading the traced network"):
            policy = self._opened.traced_policy(import_probe_network(self._result), self._result)
        return replace(policy, notes=[*policy.notes, _TRACED_NOTE])
