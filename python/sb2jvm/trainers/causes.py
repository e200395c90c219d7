"""Why an export's actions may differ from recorded ones, for each trainer."""

from sb2jvm.formats.manifest import Manifest
from sb2jvm.trainers.actor.network import TRAINER as ACTOR
from sb2jvm.trainers.marllib.trainer import MARLLIB
from sb2jvm.trainers.mlagents.trainer import ML_AGENTS
from sb2jvm.trainers.rllib.trainer import RLLIB
from sb2jvm.trainers.sb2.trainer import SB2
from sb2jvm.trainers.sb3.trainer import SB3
from sb2jvm.verify.rows import Rows

_WRAPPER = "A wrapper that changes observations or actions lay between the recorder and the policy"
_WRAPPER_IN_JAVA = f"{_WRAPPER}. A checkpoint does not show it, so Java must do that step: record outside the wrapper."
_VEC_NORMALIZE = "The VecNormalize statistics are missing, are other ones, or were still learning during the recording."
_SAMPLED_BY_PREDICT = "The rows hold sampled actions: record with deterministic=True."
_RLLIB = (
    _WRAPPER_IN_JAVA,
    "The rows hold sampled actions: record with explore=False.",
    "The recording left out a connector, the observation filter or the rescaling of actions.",
    "The observation filter was still learning during the recording.",
)

_CAUSES = {
    SB2.name: (_WRAPPER_IN_JAVA, _VEC_NORMALIZE, _SAMPLED_BY_PREDICT),
    SB3.name: (
        f"{_WRAPPER}, such as Gymnasium's NormalizeObservation or RescaleAction. A saved model does not show it: load "
        "the model with its environment, and pass it to sb2jvm.export.",
        _VEC_NORMALIZE,
        _SAMPLED_BY_PREDICT,
    ),
    RLLIB.name: _RLLIB,
    MARLLIB.name: _RLLIB,
    ML_AGENTS.name: (
        f"{_WRAPPER}, or the sensors are in another order than `sb2jvm inspect` shows.",
        "The rows hold sampled actions: record with deterministic inference.",
    ),
    ACTOR: (
        f"{_WRAPPER}, and was not in the environment that export_actor got.",
        "The trainer has a step outside the actor, such as a normaliser; or the word for its result is the wrong one.",
        "The rows hold sampled actions, or a normaliser was still learning during the recording.",
    ),
}


def likely_causes(manifest: Manifest, rows: Rows) -> str:
    causes = [*_CAUSES.get(manifest.trainer, [f"{_WRAPPER}."]), "The rows come from other weights."]
    if manifest.mask_size and ("mask" not in rows or rows["mask"].all()):
        causes.insert(0, "The policy acted under a mask, and the rows hold none: record the array `mask` too.")
    if manifest.state_size:
        causes.append("The policy has state, and `episode_start` does not mark each row at which that was reset.")
    return "Likely causes:" + "".join(f"\n  - {cause}" for cause in causes)
