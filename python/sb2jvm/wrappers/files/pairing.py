"""Decides which VecNormalize statistics are a checkpoint's own. docs/wrappers.md gives the procedure."""

from __future__ import annotations

import itertools
import os

from sb2jvm.errors import Undecided
from sb2jvm.wrappers.files.candidates import Candidate, Candidates, Clues, distinct
from sb2jvm.wrappers.files.evidence import Strength, resembles
from sb2jvm.wrappers.files.folders import NUMBERED, Neighbourhood, Place
from sb2jvm.wrappers.files.statistics import Statistics
from sb2jvm.wrappers.files.zoo import BEST_MODEL, ZooConfig

_MOST_LISTED = 10
_ADVICE = "Name the right file with --vec-normalize, or pass --no-vec-normalize if observations were not normalised."


class Doubt(Undecided):
    """The files do not decide which statistics are the model's, or whether it had any."""

    def __init__(self, cause: str, advice: str = _ADVICE) -> None:
        super().__init__(f"{cause}\n{advice}", {"--vec-normalize": f"{cause}\n  {advice}"})


class Search:
    """Looks for one checkpoint's statistics."""

    def __init__(self, around: Neighbourhood, clues: Clues) -> None:
        self._around, self._clues = around, clues
        self._candidates = Candidates(around, clues)

    def decide(self, config: ZooConfig | None) -> Statistics | None:
        """The model's statistics, or None if nothing suggests that it had any. Anything else is a `Doubt`."""
        clues, suspicion = self._clues, self._clues.suspicion
        if config:
            if config.normalize is None:
                return None
            if declared := self._declared(config):
                return declared
            if not config.normalize.get("norm_obs", True):
                return None
            suspicion = f"{config.path} turns normalisation on, but its folder holds no statistics that decide."
        elif clues.wrapped is False:
            return None
        if found := self._named_by_callback() or self.proven() or self._best_claim():
            return found
        doubtful = [each for each in self._candidates if self._raises_doubt(each)]
        if not doubtful and not config and (of_rewards := self._of_rewards()):
            return of_rewards
        if suspicion or doubtful:
            raise self._doubt(suspicion, doubtful)
        for folder in (self._around.own.path, self._around.beside.path):
            if clues.normalized is None and os.path.isfile(folder / "ret_rms.pkl"):
                raise Doubt(f"{folder} holds ret_rms.pkl, so VecNormalize was used, but no obs_rms.pkl that fits.")
        return None

    def proven(self) -> Statistics | None:
        """The nearest statistics that give the model's last observation."""
        if not self._clues.last.steps or self._clues.wrapped is False:
            return None
        return next((each.statistics for each in self._candidates if each.strength is Strength.PROOF), None)

    def _declared(self, config: ZooConfig) -> Statistics | None:
        """The only statistics beside the zoo's config."""
        folder = next(each for each in self._around.folders() if each.path == config.path.parent)
        found = distinct([self._candidates.open(path, folder) for path in folder.statistics()])
        statistics = found[0].statistics if len(found) == 1 else None
        if statistics is None or statistics.blank or (statistics.moments and self._clues.last.unwrapped):
            return None
        return statistics

    def _named_by_callback(self) -> Statistics | None:
        """CheckpointCallback's name for the statistics, or that of the zoo's SaveVecNormalizeCallback."""
        numbered, folder, last = NUMBERED.fullmatch(self._around.stem), self._around.beside, self._clues.last
        if not numbered or last.unwrapped:
            return None
        stems = f"{numbered[1]}_vecnormalize_{numbered[2]}_steps", numbered[0]
        found = distinct([self._candidates.open(path, folder) for path in folder.statistics() if path.stem in stems])
        statistics = found[0].statistics if len(found) == 1 else None
        if statistics is None or statistics.blank or not found[0].fits:
            return None
        # A later run without VecNormalize replaces the model, and leaves the statistics.
        replaced = found[0].strength is not Strength.PROOF and resembles(statistics, last) is False
        return None if replaced else statistics

    def _best_claim(self) -> Statistics | None:
        """Statistics that nothing speaks against, that no other model claims as well, and that beat all others."""
        if self._clues.normalized is False:
            return None

        def rank(candidate: Candidate) -> tuple[int, int]:
            return -candidate.strength, candidate.folder.place

        eligible = sorted(filter(self._is_eligible, self._candidates), key=rank)
        for _, equals in itertools.groupby(eligible, rank):
            if claims := distinct([each for each in equals if not self._candidates.rival(each, each.strength)]):
                return claims[0].statistics if len(claims) == 1 else None
        return None

    def _is_eligible(self, candidate: Candidate) -> bool:
        """The weaker the evidence, the nearer the statistics must lie."""
        if candidate.statistics is None or not candidate.fits or not candidate.normalizes:
            return False
        if candidate.strength is Strength.UNKNOWN:
            alone = len(distinct([each for each in self._candidates if each.folder is candidate.folder])) == 1
            return alone and candidate.folder.place <= Place.BESIDE
        if candidate.strength is Strength.CLOSE_STEP:
            return not candidate.folder.is_anothers
        return candidate.strength is Strength.SAME_STEP

    def _of_rewards(self) -> Statistics | None:
        """A nearby wrapper that left observations alone. It acts alike at whichever step it was saved."""
        if self._clues.normalized:
            return None
        for each in self._candidates:
            near = not each.normalizes and not each.folder.is_anothers
            if near and each.fits and not self._is_of_other_run(each):
                return each.statistics
        return None

    def _is_of_other_run(self, candidate: Candidate) -> bool:
        """An earlier save of a run is as good as its last. Two finished models are two runs."""
        owner = self._candidates.rival(candidate, Strength.PROOF)
        return bool(owner) and (self._clues.last.finished or not self._clues.last.steps)

    def _raises_doubt(self, candidate: Candidate) -> bool:
        """Whether it would be a guess to export without these statistics."""
        statistics, folder = candidate.statistics, candidate.folder
        if statistics is None:
            return not folder.is_anothers
        if not statistics.moments:
            return False
        if not candidate.fits:  # It may be a wrapper between the two that changed the shape.
            unproven = self._clues.normalized is not False
            return unproven and folder.place <= Place.BESIDE and not any(self._candidates.other_checkpoints(candidate))
        resemblance = resembles(statistics, self._clues.last)
        if resemblance or self._clues.normalized is False:
            return bool(resemblance)
        if not folder.is_anothers:
            return resemblance is None or not self._candidates.rival(candidate, Strength.PROOF)
        # A callback's folder often lies beside that of the run's final model. Another run has such a file itself.
        stem = self._around.stem
        saved_by_callback = self._clues.last.early or stem == BEST_MODEL or bool(NUMBERED.fullmatch(stem))
        name = self._around.checkpoint.name
        other_run = any(os.path.exists(each.path / name) for each in (folder, *folder.subfolders))
        return saved_by_callback and resemblance is None and not other_run

    def _doubt(self, suspicion: str, doubtful: list[Candidate]) -> Doubt:
        checkpoint, last = self._around.checkpoint, self._clues.last
        listed = [each for each in doubtful if not each.folder.is_anothers] or doubtful
        if not listed:
            fitting = [each for each in self._candidates if each.fits and each.statistics]
            listed = [each for each in fitting if last.early or not each.folder.is_anothers]
        if not listed:
            return Doubt(f"{suspicion} No statistics that may be its own lie around {checkpoint}.")
        lines = [f"{suspicion} These statistics may or may not belong to {checkpoint}:".lstrip()]
        lines += [f"    {each.path}: {self._candidates.reason(each)}." for each in listed[:_MOST_LISTED]]
        if len(listed) > _MOST_LISTED:
            lines.append(f"    and {len(listed) - _MOST_LISTED} more")
        counts = {each.path: each.statistics.count for each in listed if each.statistics}
        later = [path for path, count in counts.items() if count > last.steps + last.environments + 1]
        if not (later and last.steps and (last.early or self._around.stem == BEST_MODEL)):
            return Doubt("\n".join(lines))
        advice = (
            "The model was saved during training. Statistics from later on make it act otherwise than it did then; "
            f"to use them anyway, pass --vec-normalize {later[0] if len(later) == 1 else 'FILE'}. "
            "To keep a best model with its own statistics, call sb2jvm.export in EvalCallback's callback_on_new_best."
        )
        if not self._clues.wrapped:
            advice += " If observations were not normalised, pass --no-vec-normalize."
        return Doubt("\n".join(lines), advice)
