"""Prepares the settings and files with which a Stable-Baselines3 checkpoint runs under `--python`."""

import re
from dataclasses import replace
from pathlib import Path

from sb2jvm.checking.plan import ProbePlan, space_as_json
from sb2jvm.loading.archives import Archive
from sb2jvm.policy import spaces
from sb2jvm.trainers.sb3.checkpoint import TRAINER_NAME, Checkpoint
from sb2jvm.trainers.sb3.context import VecWrapperContext, mean_or_variance_as_chw
from sb2jvm.trainers.sb3.inputs import is_image, without_discrete_start
from sb2jvm.wrappers.tracing import logit_ranges, mean_and_std_by_field, wrapper_settings_for_probe

_PROBE_SCRIPT_PATH = Path(__file__).parent / "probe" / "policy.py"
_SYSTEM_INFO_FILE = "system_info.txt"


def make_tracing_plan(checkpoint: Checkpoint, context: VecWrapperContext) -> ProbePlan:
    archive, actions = checkpoint.archive, checkpoint.action_space
    frames = _with_uncast_fields_as_float32(
        without_discrete_start(context.env_space_and_wrapper_steps(checkpoint)[0]), context
    )
    job = {
        "model_space": space_as_json(checkpoint.observation_space),
        "python": _python_version_of_checkpoint(archive),
        "wrappers": _wrapper_settings_for_probe(checkpoint, context, frames),
    }
    files = {name: archive.read(name) for name in ("data", "policy.pth")}
    held = [checkpoint.data.get(name) for name in ("_last_obs", "_last_original_obs")]
    return ProbePlan(
        TRAINER_NAME,
        _PROBE_SCRIPT_PATH,
        frames,
        actions,
        job,
        logit_ranges(actions),
        mean_and_std_by_field(context.wrappers, frames),
        files,
        held,
    )


def _with_uncast_fields_as_float32(frames: spaces.Space, context: VecWrapperContext) -> spaces.Space:
    """Returns the space with float32 for each Box that training did not cast, since the probe's DummyVecEnv casts."""
    leaves = {}
    for field in spaces.fields(frames):
        leaf = field.space
        if isinstance(leaf, spaces.Box) and not (is_image(leaf) or field.path in context.cast):
            leaf = replace(leaf, dtype="float32")
        leaves[field.path] = leaf
    return spaces.replace_leaf_spaces(frames, leaves)


def _python_version_of_checkpoint(archive: Archive) -> list[int] | None:
    found = _SYSTEM_INFO_FILE in archive and re.search(rb"Python: (\d+)\.(\d+)", archive.read(_SYSTEM_INFO_FILE))
    return [int(number) for number in found.groups()] if found else None


def _wrapper_settings_for_probe(
    checkpoint: Checkpoint, context: VecWrapperContext, frames: spaces.Space
) -> dict[str, object]:
    wrappers, transposed = context.wrappers, context.transposed
    job = wrapper_settings_for_probe(wrappers, frames)
    saved = wrappers.statistics.moments if wrappers.statistics else {}
    means = {
        field.space: saved[field.path][0]
        for field in spaces.fields(checkpoint.observation_space)
        if field.path in transposed and field.path in saved
    }
    # Images are transposed last, as the trainer does, unless the normaliser's statistics are of transposed images.
    transposes_first = any(mean_or_variance_as_chw(mean, image) is mean for image, mean in means.items())
    if transposed:
        job["order"].insert(0 if transposes_first else len(job["order"]), "transpose")
    orders = {}
    for path, axis in context.stack_axes.items():
        # After transposing, an image's height is the second axis.
        first_axis = 1 if path in transposed and not transposes_first else 0
        orders[path] = "first" if axis == first_axis else "last"
    job["channels_order"] = [orders[()] if () in orders else {path[0]: order for path, order in orders.items()}]
    return job
