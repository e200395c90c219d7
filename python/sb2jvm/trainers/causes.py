"""Explains why the actions of an exported policy may differ from the actions that the user recorded."""

from sb2jvm.formats.manifest import Manifest
from sb2jvm.trainers.table import trainer_named
from sb2jvm.verify.rows import Rows

_MISMATCH_CAUSES_FOR_LIVE_EXPORTS = (
    "The Recorder did not lie directly around the environment that Java stands in for.",
    "The recording had other wrappers than the environment that the export was made with.",
    "A normaliser was still learning during the recording, or has learnt since.",
    "The rows hold sampled actions: record deterministic ones, and call `clear` after training.",
)


def likely_mismatch_causes(manifest: Manifest, rows: Rows, stage: str = "") -> str:
    """Returns a list of likely causes for a mismatch in actions. `stage` says where the mismatch begins, if known."""
    from sb2jvm.trainers.actor.trainer import ONNX_ACTOR_TRAINER

    trainer = trainer_named(manifest.trainer)
    # The causes that a trainer lists concern facts missing from its files, so they do not fit a live export.
    causes = list(
        _MISMATCH_CAUSES_FOR_LIVE_EXPORTS
        if manifest.is_live and trainer is not ONNX_ACTOR_TRAINER
        else trainer.mismatch_causes
    )
    causes.append("The rows come from other weights.")
    if manifest.mask_size and ("mask" not in rows or rows["mask"].all()):
        causes.insert(0, "The policy acted under a mask, and the rows hold none: record the array `mask` too.")
    if manifest.state_size:
        causes.append("The policy has state, and `episode_start` does not mark each row at which that was reset.")
    lines = [stage] if stage else []
    lines.append("Likely causes:")
    return "\n".join(lines + [f"  - {cause}" for cause in causes])
