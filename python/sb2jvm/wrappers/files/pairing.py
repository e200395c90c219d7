"""Decides which VecNormalize statistics are a checkpoint's own. docs/wrappers.md gives the procedure."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sb2jvm.errors import Message, Option, Refusal, Undecided
from sb2jvm.loading.baselines import Attributes, is_sb3_model
from sb2jvm.loading.source import Source
from sb2jvm.wrappers.files.evidence import Match, looks_normalized_by, weigh
from sb2jvm.wrappers.files.folders import NUMBERED, Folder, NearbyFolders, Place
from sb2jvm.wrappers.files.last_step import LastStep, SavedModel
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics
from sb2jvm.wrappers.files.zoo import BEST_MODEL, ZooConfig

OTHER_NORMALIZER = Message(
    "If Gymnasium's NormalizeObservation did the normalising, no file holds its statistics and {--no-vec-normalize} "
    "gives wrong actions: pass the model with its environment to sb2jvm.export."
)
_ADVICE = Message(
    "Name the right file with {--vec-normalize}, or pass {--no-vec-normalize} if observations were not normalised."
)
_MOST_LISTED = 10
_MOST_OPENED = 200


class UndecidedStatistics(Undecided):
    """The files do not decide which statistics are the model's, or whether it had any."""

    def __init__(self, cause: str, advice: str = _ADVICE) -> None:
        super().__init__(cause + "\n" + advice, {Option("vec_normalize"): cause + "\n  " + advice})


class Candidate(NamedTuple):
    """A file near the checkpoint, and how well it fits. `statistics` is None if the file cannot be read."""

    path: Path
    folder: Folder
    statistics: Statistics | None
    match: Match
    reason: str

    @property
    def rewards_only(self) -> bool:
        return self.statistics is not None and not self.statistics.moments


class Search:
    """Looks for one checkpoint's statistics. Each file is opened once, and only when it is reached."""

    def __init__(self, around: NearbyFolders, model: SavedModel) -> None:
        self._around, self._model, self._last = around, model, model.last
        self._opened, self._last_step_of = cache(self._open), cache(_last_step_of)
        found = (self._opened(path, folder) for folder in around for path in folder.statistics())
        self._found: Iterator[Candidate] = itertools.islice(found, _MOST_OPENED)

    def decide(self, config: ZooConfig | None) -> Statistics | None:
        """The model's statistics, or None if nothing suggests that it had any. Anything else is a question."""
        model, suspicion = self._model, self._model.suspicion
        # A config without `normalize` rules statistics out, unless the model proves that it had the wrapper.
        if config and config.normalize is None:
            if not (model.normalized or (model.wrapped and not self._last.off_policy)):
                return None
            config = None
        if model.wrapped is False and not config:
            return None
        named = self._named(config)
        if named and named.match >= Match.UNKNOWN:
            return named.statistics
        if config:
            if not (config.normalize or {}).get("norm_obs", True):
                return None
            suspicion = f"{config.path} turns normalisation on, but its folder holds no statistics that decide."
        if found := self.proven() or (named and named.statistics) or self._best_by_steps():
            return found

        doubtful = [each for each in self._candidates() if self._raises_doubt(each)]
        if not doubtful and not config and (of_rewards := self._of_rewards()):
            return of_rewards
        if suspicion or doubtful:
            raise self._question(suspicion, doubtful)
        for folder in (self._around.own.path, self._around.beside.path):
            if model.normalized is None and os.path.isfile(folder / "ret_rms.pkl"):
                raise UndecidedStatistics(f"{folder} holds VecNormalize's ret_rms.pkl, but no obs_rms.pkl that fits.")
        return None

    def proven(self) -> Statistics | None:
        """The nearest statistics that give the model's last observation."""
        if not self._last.steps or self._model.wrapped is False:
            return None
        return next((each.statistics for each in self._candidates() if each.match is Match.PROVEN), None)

    def _candidates(self) -> Iterator[Candidate]:
        self._found, from_the_start = itertools.tee(self._found)
        return from_the_start

    def _open(self, path: Path, folder: Folder) -> Candidate:
        try:
            statistics = load_statistics(path)
        except Refusal as refusal:
            return Candidate(path, folder, None, Match.UNKNOWN, str(refusal).removeprefix(f"{path} ").rstrip("."))
        match, reason = weigh(statistics, self._last)
        ours, theirs = NUMBERED.fullmatch(self._around.stem), NUMBERED.fullmatch(path.stem)
        unproven_and_apart = match < Match.PROVEN and folder.place > Place.BESIDE
        if misfit := statistics.misfit(self._model.space, self._last.original):
            match, reason = Match.OTHER_SHAPE, misfit
        elif unproven_and_apart and not statistics.may_act_in(self._model.action_space):
            match, reason = Match.IMPOSSIBLE, "their environment has other actions"
        elif match is Match.UNKNOWN and ours and theirs and ours[2] != theirs[2]:
            match, reason = Match.OTHER_STEP, f"named for step {theirs[2]}, and the model for step {ours[2]}"
        elif match is Match.OTHER_STEP and theirs:
            saved_with = self._last_step_of(path.with_name(f"{_callbacks_stem(path)}.zip"))
            if saved_with.is_same_run(self._last) and saved_with.steps == self._last.steps:
                match = Match.SAME_STEP
        return Candidate(path, folder, statistics, match, reason)

    def _named(self, config: ZooConfig | None) -> Candidate | None:
        """The statistics that the zoo's layout or a callback's name gives the model, unless they are contradicted."""
        if config:
            folder = next(each for each in self._around if each.path == config.path.parent)
            paths = folder.statistics()
        else:
            folder = self._around.beside
            paths = (path for path in folder.statistics() if _callbacks_stem(path) == self._around.stem)
        only = _only(self._opened(path, folder) for path in paths)
        return only if only and only.match > Match.CONTRADICTED else None

    def _best_by_steps(self) -> Statistics | None:
        """The statistics whose step is nearest to the model's, unless another run fits them as well."""
        if self._model.normalized is False:
            return None

        def rank(candidate: Candidate) -> tuple[int, int]:
            return -candidate.match, candidate.folder.place

        eligible = [each for each in self._candidates() if self._lies_near_enough(each)]
        unrivalled = sorted((each for each in eligible if not self._rival(each, each.match)), key=rank)
        only = _only(each for each in unrivalled if rank(each) == rank(unrivalled[0]))
        return only.statistics if only else None

    def _lies_near_enough(self, candidate: Candidate) -> bool:
        """Whether the statistics lie near enough to be taken. The weaker their evidence, the nearer that must be."""
        if candidate.statistics is None or candidate.rewards_only:
            return False
        if candidate.match is Match.UNKNOWN:
            in_same_folder = (each for each in self._candidates() if each.folder is candidate.folder)
            return candidate.folder.place <= Place.BESIDE and _only(in_same_folder) is not None
        if candidate.match is Match.CLOSE_STEP:
            return not candidate.folder.has_other_owner
        return candidate.match is Match.SAME_STEP

    def _of_rewards(self) -> Statistics | None:
        """A nearby wrapper that left observations alone. It acts alike at whichever step of the run it was saved."""
        for each in () if self._model.normalized else self._candidates():
            near = each.rewards_only and each.match > Match.CONTRADICTED and not each.folder.has_other_owner
            if near and (self._last.early or not self._rival(each, Match.PROVEN)):
                return each.statistics
        return None

    def _raises_doubt(self, candidate: Candidate) -> bool:
        """Whether it would be a guess to export without these statistics."""
        folder, ruled_out = candidate.folder, self._model.normalized is False
        if candidate.statistics is None:
            return not folder.has_other_owner
        if candidate.rewards_only or candidate.match is Match.IMPOSSIBLE:
            return False
        if candidate.match is Match.OTHER_SHAPE:  # A wrapper between the two may have changed the shape.
            return not ruled_out and folder.place <= Place.BESIDE and not any(self._other_checkpoints(folder))
        if self._last.unwrapped:  # The model may have gained the wrapper on resuming.
            least = Match.OTHER_STEP if self._last.early and not folder.has_other_owner else Match.CLOSE_STEP
            return candidate.match >= least and not self._rival(candidate, max(candidate.match, Match.CLOSE_STEP))
        looks_normalized = looks_normalized_by(candidate.statistics, self._last)
        if looks_normalized or ruled_out:
            return bool(looks_normalized)
        if not folder.has_other_owner:
            return looks_normalized is None or not self._rival(candidate, Match.PROVEN)
        # A callback's folder often lies beside that of the run's final model. Another run has such a file itself.
        name = self._around.checkpoint.name
        of_another_run = any(os.path.exists(each.path / name) for each in (folder, *folder.subfolders))
        by_callback = self._is_early() or bool(NUMBERED.fullmatch(self._around.stem))
        return by_callback and looks_normalized is None and not of_another_run

    def _is_early(self) -> bool:
        return self._last.early or self._around.stem == BEST_MODEL

    def _rival(self, candidate: Candidate, match: Match) -> Path | None:
        """A checkpoint of another run that the statistics fit at least this well."""
        for index, path in enumerate(self._other_checkpoints(candidate.folder)):
            if candidate.statistics is None or index == _MOST_OPENED:
                return path if match < Match.PROVEN else None
            theirs = self._last_step_of(path)
            if not theirs.is_same_run(self._last) and weigh(candidate.statistics, theirs)[0] >= match:
                return path
        return None

    def _other_checkpoints(self, folder: Folder) -> Iterator[Path]:
        """The checkpoints that would look for statistics in this folder as readily as the model does."""
        searched: Iterable[Folder] = self._around
        if folder.place <= Place.BESIDE:
            searched = [folder]
        elif folder.has_other_owner:
            searched = [folder, *folder.subfolders]
        checkpoints = (path for each in searched for path in each.checkpoints())
        return self._around.others(itertools.chain(folder.namesakes, checkpoints))

    def _question(self, suspicion: str, doubtful: list[Candidate]) -> UndecidedStatistics:
        checkpoint = self._around.checkpoint
        possible = doubtful or [each for each in self._candidates() if each.match > Match.OTHER_SHAPE]
        listed = [each for each in possible if not each.folder.has_other_owner]
        if not listed and (doubtful or self._last.early):
            listed = possible
        lines = [f"{suspicion} These statistics may or may not belong to {checkpoint}:".lstrip()]
        if not listed:
            lines = [f"{suspicion} No statistics that may be its own lie around {checkpoint}."]
        for each in listed[:_MOST_LISTED]:
            rival = each.statistics and self._rival(each, each.match if each.match > Match.UNKNOWN else Match.PROVEN)
            also = f"; they fit {rival} as well" if rival else ""
            lines.append(f"    {each.path}: {each.reason}{also}.")
        if len(listed) > _MOST_LISTED:
            lines.append(f"    and {len(listed) - _MOST_LISTED} more")

        later = [each.path for each in listed if each.statistics and each.statistics.steps > self._last.steps > 0]
        advice = _ADVICE + " " + OTHER_NORMALIZER if suspicion else _ADVICE
        if later and self._is_early():
            advice = Message(
                "The model was saved during training, and later statistics make it act otherwise than it did then. To "
                "use them anyway, pass {option}. To keep a best model with its own statistics, call sb2jvm.export in "
                "EvalCallback's callback_on_new_best.",
                option=Option("vec_normalize", str(later[0]) if len(later) == 1 else "FILE"),
            )
            if not self._model.wrapped:
                advice += Message(" If observations were not normalised, pass {--no-vec-normalize}.")
        return UndecidedStatistics("\n".join(lines), advice)


def _only(candidates: Iterable[Candidate]) -> Candidate | None:
    """The first candidate, if it can be read and all the others are copies of it."""
    remaining = iter(candidates)
    first = next(remaining, None)
    if first is None or first.statistics is None:
        return None
    return first if all(each.statistics and each.statistics.acts_like(first.statistics) for each in remaining) else None


def _callbacks_stem(statistics: Path) -> str:
    """The name that CheckpointCallback, or the zoo's callback, gives the model of these statistics; else empty."""
    numbered = NUMBERED.fullmatch(statistics.stem)
    return f"{numbered[1].removesuffix('_vecnormalize')}_{numbered[2]}_steps" if numbered else ""


def _last_step_of(checkpoint: Path) -> LastStep:
    """Another checkpoint's last step. One that is damaged or absent proves nothing, and stops no export."""
    source = Source(checkpoint)
    with suppress(Refusal, ValueError, TypeError, LookupError):
        if is_sb3_model(source):
            return replace(LastStep.of(Attributes(source.archive)), saved_at=checkpoint.stat().st_mtime)
    return LastStep()
