"""Finds the side files that belong to a checkpoint. docs/wrappers.md gives the rule."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from sb2jvm.errors import Refusal, Undecided
from sb2jvm.loading.baselines import is_model
from sb2jvm.loading.source import Source
from sb2jvm.wrappers.statistics import is_candidate
from sb2jvm.wrappers.zoo import CONFIG_NAME, ZooConfig, load_config, written_by_zoo

_STEPS = re.compile(r"(.*)_(\d+)_steps")
_BEST = "best_model"


def find_config(checkpoint: Path) -> ZooConfig | None:
    """The zoo's `X/config.yml`, for `X` or for the `best_model` beside it; on the Hub it lies beside `X` itself."""
    found = [path for path in [_own_folder(checkpoint) / CONFIG_NAME] if path.is_file()]
    if not found and _stem(checkpoint) == _BEST:
        runs = _folders_of(_other_checkpoints(checkpoint))
        below = (folder / CONFIG_NAME for folder in _zoo_folders(checkpoint.parent))
        found = [path for path in below if written_by_zoo(path) or (path.parent in runs and path.is_file())]
    beside = checkpoint.parent / CONFIG_NAME
    if not found and written_by_zoo(beside) and not _other_checkpoints(checkpoint):
        found = [beside]
    return load_config(found[0]) if len(found) == 1 else None


def find_statistics(checkpoint: Path, config: ZooConfig | None) -> Path | None:
    """The checkpoint's statistics, or None if it has none. Where that is in doubt, a refusal."""
    if config:
        return _declared_statistics(checkpoint, config)
    if own := _candidates(_own_folder(checkpoint)):
        return _only(own, checkpoint)
    near = _candidates(checkpoint.parent)
    if steps := _STEPS.fullmatch(_stem(checkpoint)):
        # CheckpointCallback's name, and that of the zoo's SaveVecNormalizeCallback.
        names = f"{steps[1]}_vecnormalize_{steps[2]}_steps", steps[0]
        if matching := [path for path in near if path.stem in names]:
            return _only(matching, checkpoint)
        if any((other := _STEPS.fullmatch(path.stem)) and other[2] != steps[2] for path in near):
            raise _doubt(near, checkpoint)  # Those of another step are stale, even if they are alone.
    return _unclaimed_statistics(checkpoint, near, snapshot=bool(steps) or _stem(checkpoint) == _BEST)


def undecided(cause: str) -> Undecided:
    """The refusal for statistics that cannot be paired safely."""
    advice = "Name the right file with --vec-normalize, or pass --no-vec-normalize if observations were not normalised."
    return Undecided(f"{cause}\n{advice}", {"--vec-normalize": cause})


def _declared_statistics(checkpoint: Path, config: ZooConfig) -> Path | None:
    if config.normalize is None:
        return None
    if found := _candidates(config.path.parent):
        return _only(found, checkpoint)
    if config.normalize.get("norm_obs", True):
        raise undecided(f"{config.path} turns normalisation on, but its folder holds no statistics.")
    return None


def _unclaimed_statistics(checkpoint: Path, near: list[Path], snapshot: bool) -> Path | None:
    """Statistics that no name ties to the checkpoint are its own only if the two are alone in the folder."""
    zoo = _zoo_folders(checkpoint.parent)
    others = _other_checkpoints(checkpoint) if near or zoo or snapshot else []
    if len(near) == 1 and not others:
        return near[0]
    # A zoo folder without its checkpoint may be this one's, renamed. A snapshot shares the folder of its run's model.
    folders = sorted(zoo | _folders_of(others) if snapshot else zoo - _folders_of(others))
    if candidates := near + [path for folder in folders for path in _candidates(folder)]:
        raise _doubt(candidates, checkpoint)
    for folder in (_own_folder(checkpoint), checkpoint.parent):
        if (folder / "ret_rms.pkl").is_file():
            raise undecided(f"{folder} holds ret_rms.pkl, so VecNormalize was used, but no obs_rms.pkl.")
    return None


def _stem(checkpoint: Path) -> str:
    return checkpoint.name if checkpoint.is_dir() else checkpoint.stem


def _own_folder(checkpoint: Path) -> Path:
    return checkpoint.parent / _stem(checkpoint)


def _folders_of(checkpoints: list[Path]) -> set[Path]:
    return set(map(_own_folder, checkpoints))


def _other_checkpoints(checkpoint: Path) -> list[Path]:
    return _entries(checkpoint.parent, lambda path: _is_checkpoint(path) and not _same_model(path, checkpoint))


def _same_model(path: Path, checkpoint: Path) -> bool:
    """The checkpoint itself, or one of a zip and the folder that it was unpacked to."""
    return path.samefile(checkpoint) or (path.is_dir() != checkpoint.is_dir() and _stem(path) == _stem(checkpoint))


def _zoo_folders(folder: Path) -> set[Path]:
    """Those that hold a checkpoint, as a repository from the Hub does, belong to that one."""
    marked = {path.parent for name in (CONFIG_NAME, "ret_rms.pkl") for path in folder.glob(f"*/{name}")}
    return {each for each in marked if not _entries(each, _is_checkpoint)}


def _is_checkpoint(path: Path) -> bool:
    if not (os.path.isfile(path) or os.path.isfile(path / "data")):
        return False
    try:
        return is_model(Source(path))
    except Refusal:
        return True  # A damaged zip may be the one that the statistics belong to.


def _candidates(folder: Path) -> list[Path]:
    return _entries(folder, lambda path: os.path.isfile(path) and is_candidate(path))


def _entries(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    # macOS leaves a "._" twin of each file on foreign disks and in zips.
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in entries if not path.name.startswith("._") and wanted(path)]


def _only(candidates: list[Path], checkpoint: Path) -> Path:
    if len(candidates) > 1:
        raise _doubt(candidates, checkpoint)
    return candidates[0]


def _doubt(candidates: list[Path], checkpoint: Path) -> Undecided:
    return undecided(f"These VecNormalize statistics may or may not belong to {checkpoint}:{_listed(candidates)}")


def _listed(paths: list[Path]) -> str:
    more = f"\n  and {len(paths) - 20} more" if len(paths) > 20 else ""
    return "".join(f"\n  {path}" for path in paths[:20]) + more
