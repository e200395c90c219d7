"""Opens a Stable-Baselines3 model. A trace starts at the tensor that `_predict` gets, before `preprocess_obs`."""

from functools import cached_property

from sb2jvm.checking.plan import Plan
from sb2jvm.checking.probe_result import ProbeResult, Traced
from sb2jvm.errors import concerning
from sb2jvm.loading.baselines import is_sb3_model
from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.interface import UNSEEN_WRAPPER, Traceable, Trainer
from sb2jvm.trainers.sb3 import policies, tracing
from sb2jvm.trainers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.trainers.sb3.context import PolicyContext
from sb2jvm.trainers.sb3.context_from_files import context_from_files
from sb2jvm.wrappers.files import from_files


class Sb3Model(Traceable):
    """What `model.save` wrote."""

    def __init__(self, source: Source, options: Options) -> None:
        self._path = source.path
        self._options = options
        self._checkpoint = Checkpoint.of(source.archive)

    @cached_property
    def _context(self) -> PolicyContext:
        return context_from_files(self._checkpoint, self._path, self._options)

    def stock_policy(self) -> Policy:
        """The network is read first, so that nobody is asked for facts about one that cannot be exported."""
        policy = policies.stock_policy(self._checkpoint)
        with concerning(TRAINER, policy.algorithm):
            return policies.surrounded(policy, self._checkpoint, self._context)

    def plan(self) -> Plan:
        return tracing.plan(self._checkpoint, self._context)

    def traced_policy(self, traced: Traced, recording: ProbeResult) -> Policy:
        policy = policies.traced_policy(self._checkpoint, traced, recording.report)
        return policies.surrounded(policy, self._checkpoint, self._context)


_OPTIONS = from_files.OPTIONS | {"image_layout", "frame_axis"}
_CAUSES = (
    f"{UNSEEN_WRAPPER}, such as Gymnasium's NormalizeObservation or RescaleAction. A saved model does not show it: "
    "load the model with its environment, and pass it to sb2jvm.export.",
    *from_files.CAUSES,
)

SB3 = Trainer(TRAINER, _OPTIONS, lambda source, _: is_sb3_model(source), Sb3Model, _CAUSES)
