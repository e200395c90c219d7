"""Decides which VecNormalize statistics belong to a checkpoint. docs/wrappers.md describes the procedure."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sb2jvm.errors import Message, NeedsOptions, Option, Refusal
from sb2jvm.loading.baselines import ModelAttributes, is_sb3_model
from sb2jvm.loading.input_path import InputPath
from sb2jvm.wrappers.files.evidence import StatisticsFit, looks_normalized_by, rate_statistics
from sb2jvm.wrappers.files.folders import STEP_NUMBERED_NAME_PATTERN, FolderDistance, NearbyFolder, NearbyFolders
from sb2jvm.wrappers.files.last_step import LastTrainingStep, ModelFacts
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics
from sb2jvm.wrappers.files.zoo import BEST_MODEL_FILE_STEM, ZooConfig

GYMNASIUM_NORMALIZER_WARNING = Message(
    "If Gymnasium's NormalizeObservation did the normalising, no file holds its statistics and {--no-vec-normalize} "
    "gives wrong actions: pass the model with its environment to sb2jvm.export."
)
_PASS_VEC_NORMALIZE_ADVICE = Message(
    "Name the right file with {--vec-normalize}, or pass {--no-vec-normalize} if observations were not normalised."
)
_MAX_LISTED_FILES = 10
_MAX_OPENED_FILES = 200


class UndecidedStatistics(NeedsOptions):
    """Signals that the files do not show which VecNormalize statistics are the model's, or whether it had any."""

    def __init__(self, cause: str, advice: str = _PASS_VEC_NORMALIZE_ADVICE) -> None:
        super().__init__(cause + "\n" + advice, {Option("vec_normalize"): cause + "\n  " + advice})


class StatisticsCandidate(NamedTuple):
    """Describes a statistics file near the checkpoint, and its fit. `statistics` is None for an unreadable file."""

    path: Path
    folder: NearbyFolder
    statistics: Statistics | None
    match: StatisticsFit
    reason: str

    @property
    def normalizes_only_rewards(self) -> bool:
        return self.statistics is not None and not self.statistics.moments


class StatisticsSearch:
    """Searches for one checkpoint's VecNormalize statistics. Each file is opened at most once, on demand."""

    def __init__(self, around: NearbyFolders, model: ModelFacts) -> None:
        self._around, self._model, self._last = around, model, model.last
        self._opened, self._load_last_step = cache(self._load_and_rate), cache(_load_last_step)
        self._found: Iterator[StatisticsCandidate] = itertools.islice(self._open_nearby_files(), _MAX_OPENED_FILES)

    def find_statistics(self, config: ZooConfig | None) -> Statistics | None:
        """Returns the model's statistics, or None if nothing suggests it had any. Raises an error in case of doubt."""
        model, suspicion = self._model, self._model.vec_normalize_sign
        # An RL Zoo config without `normalize` rules statistics out, unless the model proves that it had VecNormalize.
        if config and config.normalize_kwargs is None:
            if not (model.normalized or (model.wrapped and not self._last.off_policy)):
                return None
            config = None
        if model.wrapped is False and not config:
            return None
        named = self._find_by_file_name(config)
        if named and named.match >= StatisticsFit.UNKNOWN:
            return named.statistics
        if config:
            if not (config.normalize_kwargs or {}).get("norm_obs", True):
                return None
            suspicion = f"{config.path} turns normalisation on, but its folder holds no statistics that decide."
        named_statistics = named.statistics if named else None
        found = self.find_by_last_observation() or named_statistics or self._find_by_step_count()
        if found:
            return found

        doubtful = [each for each in self._all_candidates() if self._may_belong_to_model(each)]
        if not doubtful and not config and (rewards_only := self._find_reward_only_statistics()):
            return rewards_only
        if suspicion or doubtful:
            raise self._undecided_statistics_error(suspicion, doubtful)
        for folder in (self._around.own.path, self._around.beside.path):
            if model.normalized is None and os.path.isfile(folder / "ret_rms.pkl"):
                raise UndecidedStatistics(f"{folder} holds VecNormalize's ret_rms.pkl, but no obs_rms.pkl that fits.")
        return None

    def find_by_last_observation(self) -> Statistics | None:
        """Returns the nearest statistics that reproduce the model's last observation, if there are any."""
        if not self._last.steps or self._model.wrapped is False:
            return None
        return next((each.statistics for each in self._all_candidates() if each.match is StatisticsFit.EXACT), None)

    def _all_candidates(self) -> Iterator[StatisticsCandidate]:
        self._found, from_the_start = itertools.tee(self._found)
        return from_the_start

    def _open_nearby_files(self) -> Iterator[StatisticsCandidate]:
        for folder in self._around:
            for path in folder.statistics_paths():
                yield self._opened(path, folder)

    def _load_and_rate(self, path: Path, folder: NearbyFolder) -> StatisticsCandidate:
        try:
            statistics = load_statistics(path)
        except Refusal as refusal:
            reason = str(refusal).removeprefix(f"{path} ").rstrip(".")
            return StatisticsCandidate(path, folder, None, StatisticsFit.UNKNOWN, reason)
        match, reason = rate_statistics(statistics, self._last)
        ours, theirs = (
            STEP_NUMBERED_NAME_PATTERN.fullmatch(self._around.stem),
            STEP_NUMBERED_NAME_PATTERN.fullmatch(path.stem),
        )
        unproven_and_apart = match < StatisticsFit.EXACT and folder.place > FolderDistance.BESIDE
        if misfit := statistics.describe_shape_mismatch(self._model.space, self._last.original):
            match, reason = StatisticsFit.OTHER_SHAPE, misfit
        elif unproven_and_apart and not statistics.may_have_action_space(self._model.action_space):
            match, reason = StatisticsFit.IMPOSSIBLE, "their environment has other actions"
        elif match is StatisticsFit.UNKNOWN and ours and theirs and ours[2] != theirs[2]:
            match, reason = StatisticsFit.OTHER_STEP, f"named for step {theirs[2]}, and the model for step {ours[2]}"
        elif match is StatisticsFit.OTHER_STEP and theirs:
            saved_with = self._load_last_step(path.with_name(f"{_paired_model_name(path)}.zip"))
            if saved_with.is_same_run(self._last) and saved_with.steps == self._last.steps:
                match = StatisticsFit.SAME_STEP
        return StatisticsCandidate(path, folder, statistics, match, reason)

    def _find_by_file_name(self, config: ZooConfig | None) -> StatisticsCandidate | None:
        """Returns the statistics that the RL Zoo's layout or a callback's file name assigns, unless contradicted."""
        if config:
            folder = next(each for each in self._around if each.path == config.path.parent)
            paths = folder.statistics_paths()
        else:
            folder = self._around.beside
            paths = (path for path in folder.statistics_paths() if _paired_model_name(path) == self._around.stem)
        only = _first_if_all_normalize_alike(self._opened(path, folder) for path in paths)
        return only if only and only.match > StatisticsFit.CONTRADICTED else None

    def _find_by_step_count(self) -> Statistics | None:
        """Returns the statistics whose step count is nearest to the model's, unless they fit another run as well."""
        if self._model.normalized is False:
            return None

        by_rank: dict[tuple[int, int], list[StatisticsCandidate]] = {}
        for each in self._all_candidates():
            if self._lies_near_enough(each) and not self._find_other_run_that_fits(each, each.match):
                by_rank.setdefault((-each.match, each.folder.place), []).append(each)
        best = _first_if_all_normalize_alike(by_rank[min(by_rank)]) if by_rank else None
        return best.statistics if best else None

    def _lies_near_enough(self, candidate: StatisticsCandidate) -> bool:
        """Returns whether the statistics' folder is near enough to use them. Weaker evidence needs a nearer folder."""
        if candidate.statistics is None or candidate.normalizes_only_rewards:
            return False
        if candidate.match is StatisticsFit.UNKNOWN:
            in_same_folder = (each for each in self._all_candidates() if each.folder is candidate.folder)
            return (
                candidate.folder.place <= FolderDistance.BESIDE
                and _first_if_all_normalize_alike(in_same_folder) is not None
            )
        if candidate.match is StatisticsFit.CLOSE_STEP:
            return not candidate.folder.belongs_to_other_checkpoint
        return candidate.match is StatisticsFit.SAME_STEP

    def _find_reward_only_statistics(self) -> Statistics | None:
        """Returns a nearby VecNormalize that normalised only rewards, saved at any step of the model's run."""
        if self._model.normalized:
            return None
        for each in self._all_candidates():
            possible = each.match > StatisticsFit.CONTRADICTED
            near = each.normalizes_only_rewards and possible and not each.folder.belongs_to_other_checkpoint
            if near and (
                self._last.saved_mid_training or not self._find_other_run_that_fits(each, StatisticsFit.EXACT)
            ):
                return each.statistics
        return None

    def _may_belong_to_model(self, candidate: StatisticsCandidate) -> bool:
        """Returns whether these statistics may be the model's, so that exporting without them would be a guess."""
        folder, ruled_out = candidate.folder, self._model.normalized is False
        if candidate.statistics is None:
            return not folder.belongs_to_other_checkpoint
        if candidate.normalizes_only_rewards or candidate.match is StatisticsFit.IMPOSSIBLE:
            return False
        if candidate.match is StatisticsFit.OTHER_SHAPE:  # A wrapper outside VecNormalize may have changed the shape.
            return not ruled_out and folder.place <= FolderDistance.BESIDE and not any(self._other_checkpoints(folder))
        if self._last.had_no_vec_normalize:  # The model may have gained a VecNormalize when training was resumed.
            lenient = self._last.saved_mid_training and not folder.belongs_to_other_checkpoint
            least = StatisticsFit.OTHER_STEP if lenient else StatisticsFit.CLOSE_STEP
            rival_match = max(candidate.match, StatisticsFit.CLOSE_STEP)
            return candidate.match >= least and not self._find_other_run_that_fits(candidate, rival_match)
        looks_normalized = looks_normalized_by(candidate.statistics, self._last)
        if looks_normalized or ruled_out:
            return bool(looks_normalized)
        if not folder.belongs_to_other_checkpoint:
            return looks_normalized is None or not self._find_other_run_that_fits(candidate, StatisticsFit.EXACT)
        # Statistics beside a run's final model may also belong to a model that a callback saved in another folder.
        # If their folder has a file with this model's name, though, they are from another run.
        name = self._around.checkpoint.name
        of_another_run = any(os.path.exists(each.path / name) for each in (folder, *folder.subfolders))
        by_callback = self._was_saved_mid_training() or bool(STEP_NUMBERED_NAME_PATTERN.fullmatch(self._around.stem))
        return by_callback and looks_normalized is None and not of_another_run

    def _was_saved_mid_training(self) -> bool:
        return self._last.saved_mid_training or self._around.stem == BEST_MODEL_FILE_STEM

    def _find_other_run_that_fits(self, candidate: StatisticsCandidate, match: StatisticsFit) -> Path | None:
        """Returns a checkpoint of another training run that the statistics fit at least as well as `match`."""
        for index, path in enumerate(self._other_checkpoints(candidate.folder)):
            if candidate.statistics is None or index == _MAX_OPENED_FILES:
                return path if match < StatisticsFit.EXACT else None
            theirs = self._load_last_step(path)
            if not theirs.is_same_run(self._last) and rate_statistics(candidate.statistics, theirs)[0] >= match:
                return path
        return None

    def _other_checkpoints(self, folder: NearbyFolder) -> Iterator[Path]:
        """Yields the other checkpoints that have as good a claim to this folder's statistics as the exported model."""
        searched: Iterable[NearbyFolder] = self._around
        if folder.place <= FolderDistance.BESIDE:
            searched = [folder]
        elif folder.belongs_to_other_checkpoint:
            searched = [folder, *folder.subfolders]
        checkpoints = itertools.chain.from_iterable(each.checkpoint_paths() for each in searched)
        return self._around.exclude_exported_checkpoint(
            itertools.chain(folder.sibling_checkpoints_named_like_folder, checkpoints)
        )

    def _undecided_statistics_error(self, suspicion: str, doubtful: list[StatisticsCandidate]) -> UndecidedStatistics:
        checkpoint = self._around.checkpoint
        possible = doubtful or [each for each in self._all_candidates() if each.match > StatisticsFit.OTHER_SHAPE]
        listed = [each for each in possible if not each.folder.belongs_to_other_checkpoint]
        if not listed and (doubtful or self._last.saved_mid_training):
            listed = possible
        lines = [f"{suspicion} These statistics may or may not belong to {checkpoint}:".lstrip()]
        if not listed:
            lines = [f"{suspicion} No statistics that may be its own lie around {checkpoint}."]
        for each in listed[:_MAX_LISTED_FILES]:
            least_match = each.match if each.match > StatisticsFit.UNKNOWN else StatisticsFit.EXACT
            rival = self._find_other_run_that_fits(each, least_match) if each.statistics else None
            also = f"; they fit {rival} as well" if rival else ""
            lines.append(f"    {each.path}: {each.reason}{also}.")
        if len(listed) > _MAX_LISTED_FILES:
            lines.append(f"    and {len(listed) - _MAX_LISTED_FILES} more")

        later = [each.path for each in listed if each.statistics and each.statistics.steps > self._last.steps > 0]
        advice = (
            _PASS_VEC_NORMALIZE_ADVICE + " " + GYMNASIUM_NORMALIZER_WARNING if suspicion else _PASS_VEC_NORMALIZE_ADVICE
        )
        if later and self._was_saved_mid_training():
            advice = Message(
                "The model was saved during training, and later statistics make it act otherwise than it did then. To "
                "use them anyway, pass {option}. To keep a best model with its own statistics, call sb2jvm.export in "
                "EvalCallback's callback_on_new_best.",
                option=Option("vec_normalize", str(later[0]) if len(later) == 1 else "FILE"),
            )
            if not self._model.wrapped:
                advice += Message(" If observations were not normalised, pass {--no-vec-normalize}.")
        return UndecidedStatistics("\n".join(lines), advice)


def _first_if_all_normalize_alike(candidates: Iterable[StatisticsCandidate]) -> StatisticsCandidate | None:
    """Returns the first candidate if it is readable and all the other candidates normalise alike; otherwise None."""
    remaining = iter(candidates)
    first = next(remaining, None)
    if first is None or first.statistics is None:
        return None
    alike = all(each.statistics and each.statistics.normalizes_like(first.statistics) for each in remaining)
    return first if alike else None


def _paired_model_name(statistics: Path) -> str:
    """Returns the model name that a checkpoint callback pairs with this statistics file, or "" if there is none."""
    numbered = STEP_NUMBERED_NAME_PATTERN.fullmatch(statistics.stem)
    return f"{numbered[1].removesuffix('_vecnormalize')}_{numbered[2]}_steps" if numbered else ""


def _load_last_step(checkpoint: Path) -> LastTrainingStep:
    """Returns another checkpoint's last training step, or the defaults if that checkpoint is damaged or absent."""
    source = InputPath(checkpoint)
    with suppress(Refusal, ValueError, TypeError, LookupError):
        if is_sb3_model(source):
            last = LastTrainingStep.from_attributes(ModelAttributes(source.archive))
            return replace(last, saved_at=checkpoint.stat().st_mtime)
    return LastTrainingStep()
