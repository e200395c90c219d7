"""Why an export's actions may differ from recorded ones."""

from sb2jvm.formats.manifest import Manifest
from sb2jvm.trainers.table import trainer_named
from sb2jvm.verify.rows import Rows


def likely_causes(manifest: Manifest, rows: Rows) -> str:
    causes = [*trainer_named(manifest.trainer).causes, "The rows come from other weights."]
    if manifest.mask_size and ("mask" not in rows or rows["mask"].all()):
        causes.insert(0, "The policy acted under a mask, and the rows hold none: record the array `mask` too.")
    if manifest.state_size:
        causes.append("The policy has state, and `episode_start` does not mark each row at which that was reset.")
    return "Likely causes:" + "".join(f"\n  - {cause}" for cause in causes)
