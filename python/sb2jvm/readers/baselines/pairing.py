"""Finds the side files that belong to a checkpoint. docs/wrappers.md gives the rule."""

import re
from collections.abc import Callable
from pathlib import Path

from sb2jvm.errors import Refusal, Undecided
from sb2jvm.loading.source import Source
from sb2jvm.readers.baselines.statistics import is_candidate
from sb2jvm.readers.baselines.zoo import CONFIG_NAME, ZooConfig, load_config
from sb2jvm.readers.detection import baselines_reader

_STEPS = re.compile(r"(.*)_(\d+)_steps")


def find_config(checkpoint: Path) -> ZooConfig | None:
    """The zoo's `X/config.yml`, for `X` or for the `best_model` beside it."""
    found = [path for path in [_own_folder(checkpoint) / CONFIG_NAME] if path.is_file()]
    if not found and _stem(checkpoint) == "best_model":
        found = sorted(checkpoint.parent.glob(f"*/{CONFIG_NAME}"))
    if len(found) > 1:
        raise Refusal(f"{checkpoint} lies beside several zoo folders:{_listed(found)}\nMove it away from the others.")
    return load_config(found[0]) if found else None


def find_statistics(checkpoint: Path, config: ZooConfig | None) -> Path | None:
    """The checkpoint's statistics, or None if it has none. Where that is in doubt, a refusal."""
    if config:
        return _declared_statistics(checkpoint, config)
    if own := _candidates(_own_folder(checkpoint)):
        return _only(own, checkpoint)
    near = _candidates(checkpoint.parent)
    if steps := _STEPS.fullmatch(_stem(checkpoint)):
        callback_name = re.compile(rf"{re.escape(steps[1])}_vecnormalize_{steps[2]}_steps")
        if matching := [path for path in near if callback_name.fullmatch(path.stem)]:
            return _only(matching, checkpoint)
    return _unclaimed_statistics(checkpoint, near, numbered=bool(steps))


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


def _unclaimed_statistics(checkpoint: Path, near: list[Path], numbered: bool) -> Path | None:
    """Statistics that no name ties to the checkpoint are its own only if the two are alone in the folder."""
    folders = _zoo_folders(checkpoint.parent)
    models = _files(checkpoint.parent, _is_checkpoint) if near or folders else []
    others = [path for path in models if not _same_model(path, checkpoint)]
    if len(near) == 1 and not others:
        return near[0]
    # A zoo folder without its checkpoint may be this one's, renamed; one beside a numbered checkpoint is its run's.
    claimed = set() if numbered else {_own_folder(path) for path in others}
    folders = [folder for folder in folders if folder not in claimed]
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


def _same_model(path: Path, checkpoint: Path) -> bool:
    """The checkpoint itself, or the zip that it was unpacked from."""
    return path.samefile(checkpoint) or (checkpoint.is_dir() and path.stem == checkpoint.name)


def _zoo_folders(folder: Path) -> list[Path]:
    return sorted({path.parent for name in (CONFIG_NAME, "ret_rms.pkl") for path in folder.glob(f"*/{name}")})


def _is_checkpoint(path: Path) -> bool:
    try:
        return baselines_reader(Source(path)) is not None
    except Refusal:
        return True  # A damaged zip may be the one that the statistics belong to.


def _candidates(folder: Path) -> list[Path]:
    return _files(folder, is_candidate)


def _files(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    # macOS leaves a "._" twin of each file on foreign disks and in zips.
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in entries if not path.name.startswith("._") and path.is_file() and wanted(path)]


def _only(candidates: list[Path], checkpoint: Path) -> Path:
    if len(candidates) > 1:
        raise _doubt(candidates, checkpoint)
    return candidates[0]


def _doubt(candidates: list[Path], checkpoint: Path) -> Undecided:
    return undecided(f"These VecNormalize statistics may or may not belong to {checkpoint}:{_listed(candidates)}")


def _listed(paths: list[Path]) -> str:
    more = f"\n  and {len(paths) - 20} more" if len(paths) > 20 else ""
    return "".join(f"\n  {path}" for path in paths[:20]) + more
