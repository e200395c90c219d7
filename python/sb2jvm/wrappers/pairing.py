"""Decides which VecNormalize statistics are a checkpoint's own. docs/wrappers.md gives the procedure."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sb2jvm.errors import Refusal, Undecided
from sb2jvm.loading.baselines import Attributes, is_sb3_model
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.source import Source
from sb2jvm.policy import spaces
from sb2jvm.wrappers.evidence import Evidence, LastStep, Strength, resembles, weigh
from sb2jvm.wrappers.folders import NUMBERED, Folder, Neighbourhood, Place
from sb2jvm.wrappers.statistics import Statistics, load_statistics
from sb2jvm.wrappers.zoo import BEST_MODEL, ZooConfig

_MOST_OPENED = 200
_MOST_LISTED = 10
_ADVICE = "Name the right file with --vec-normalize, or pass --no-vec-normalize if observations were not normalised."


@dataclass(eq=False)
class Clues:
    """What a model's own file shows of VecNormalize. That of Stable-Baselines 2 shows only the spaces."""

    space: spaces.Space
    action_space: spaces.Space
    last: LastStep = field(default_factory=LastStep)
    wrapped: bool | None = None
    """Whether there was a VecNormalize, if only for rewards, where that is certain."""
    normalized: bool | None = None
    """Whether observations were normalised, where that is certain."""
    suspicion: str = ""
    """A sign of VecNormalize, as a sentence."""


class Doubt(Undecided):
    """The files do not decide which statistics are the model's, or whether it had any."""

    def __init__(self, cause: str, advice: str = _ADVICE) -> None:
        super().__init__(f"{cause}\n{advice}", {"--vec-normalize": f"{cause}\n  {advice}"})


@dataclass(eq=False)
class _Candidate:
    path: Path
    folder: Folder
    statistics: Statistics | None
    """None if the file cannot be read."""
    evidence: Evidence
    fits: bool = True

    @property
    def strength(self) -> Strength:
        return self.evidence.strength

    @property
    def normalizes(self) -> bool:
        return self.statistics is None or bool(self.statistics.moments)


class Search:
    """Looks for one checkpoint's statistics. Files are opened from the nearest on, and only as far as needed."""

    def __init__(self, around: Neighbourhood, clues: Clues) -> None:
        self._around, self._clues = around, clues
        self._opened: dict[Path, _Candidate] = {}
        self._last_steps: dict[Path, LastStep] = {}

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
        return next((each.statistics for each in self._walk() if each.strength is Strength.PROOF), None)

    def _declared(self, config: ZooConfig) -> Statistics | None:
        """The only statistics beside the zoo's config."""
        folder = Folder(config.path.parent, Place.OWN, self._clues.last.steps)
        found = _distinct([self._open(path, folder) for path in folder.statistics()])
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
        found = _distinct([self._open(path, folder) for path in folder.statistics() if path.stem in stems])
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

        def rank(candidate: _Candidate) -> tuple[int, int]:
            return -candidate.strength, candidate.folder.place

        eligible = sorted(filter(self._is_eligible, self._candidates), key=rank)
        for _, equals in itertools.groupby(eligible, rank):
            if claims := _distinct([each for each in equals if not self._rival(each, each.strength)]):
                return claims[0].statistics if len(claims) == 1 else None
        return None

    def _is_eligible(self, candidate: _Candidate) -> bool:
        """The weaker the evidence, the nearer the statistics must lie."""
        if candidate.statistics is None or not candidate.fits or not candidate.normalizes:
            return False
        if candidate.strength is Strength.UNKNOWN:
            alone = len(_distinct([each for each in self._candidates if each.folder is candidate.folder])) == 1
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

    def _is_of_other_run(self, candidate: _Candidate) -> bool:
        """An earlier save of a run is as good as its last. Two finished models are two runs."""
        owner = self._rival(candidate, Strength.PROOF)
        return bool(owner) and (self._clues.last.finished or not self._clues.last.steps)

    def _raises_doubt(self, candidate: _Candidate) -> bool:
        """Whether it would be a guess to export without these statistics."""
        statistics, folder = candidate.statistics, candidate.folder
        if statistics is None:
            return not folder.is_anothers
        if not statistics.moments:
            return False
        if not candidate.fits:  # It may be a wrapper between the two that changed the shape.
            unproven = self._clues.normalized is not False
            return unproven and folder.place <= Place.BESIDE and not any(self._other_checkpoints(candidate))
        resemblance = resembles(statistics, self._clues.last)
        if resemblance or self._clues.normalized is False:
            return bool(resemblance)
        if not folder.is_anothers:
            return resemblance is None or not self._rival(candidate, Strength.PROOF)
        # A callback's folder often lies beside that of the run's final model. Another run has such a file itself.
        saved_by_callback = self._around.stem == BEST_MODEL or bool(NUMBERED.fullmatch(self._around.stem))
        name = self._around.checkpoint.name
        other_run = any(os.path.exists(each.path / name) for each in (folder, *folder.subfolders))
        return saved_by_callback and resemblance is None and not other_run

    def _rival(self, candidate: _Candidate, strength: Strength) -> Path | None:
        """Another checkpoint that has at least this strong a claim to the statistics."""
        if candidate.statistics is None:
            return None
        for index, path in enumerate(self._other_checkpoints(candidate)):
            if index == _MOST_OPENED:
                return None if strength is Strength.PROOF else path
            last = self._last_step_of(path)
            if not last.is_twin_of(self._clues.last) and weigh(candidate.statistics, last).strength >= strength:
                return path
        return None

    def _other_checkpoints(self, candidate: _Candidate) -> Iterator[Path]:
        """Those that would look for statistics in the candidate's place as readily as this checkpoint does."""
        around, folder = self._around, candidate.folder
        if folder.place <= Place.BESIDE:
            folders = [folder]
        elif folder.is_anothers:
            folders = [folder, *folder.subfolders]
        else:
            folders = list(around.folders())
        return around.others(itertools.chain(folder.namesakes, *(each.checkpoints() for each in folders)))

    def _last_step_of(self, checkpoint: Path) -> LastStep:
        if checkpoint not in self._last_steps:
            source = Source(checkpoint)
            try:
                last = LastStep.of(Attributes(source.archive)) if is_sb3_model(source) else LastStep()
            except (Refusal, ValueError, TypeError):  # A damaged neighbour proves nothing, and stops nothing.
                last = LastStep()
            self._last_steps[checkpoint] = last
        return self._last_steps[checkpoint]

    @cached_property
    def _candidates(self) -> list[_Candidate]:
        return list(self._walk())

    def _walk(self) -> Iterator[_Candidate]:
        found = ((path, folder) for folder in self._around.folders() for path in folder.statistics())
        return itertools.starmap(self._open, itertools.islice(found, _MOST_OPENED))

    def _open(self, path: Path, folder: Folder) -> _Candidate:
        if path not in self._opened:
            try:
                statistics = load_statistics(path)
            except Refusal as refusal:
                cause = str(refusal).removeprefix(f"{path} ").removesuffix(".")
                self._opened[path] = _Candidate(path, folder, None, Evidence(Strength.UNKNOWN, cause))
            else:
                self._opened[path] = self._weighed(statistics, folder)
        return self._opened[path]

    def _weighed(self, statistics: Statistics, folder: Folder) -> _Candidate:
        if misfit := _misfit(statistics, self._clues):
            return _Candidate(statistics.path, folder, statistics, Evidence(Strength.AGAINST, misfit), fits=False)
        evidence = weigh(statistics, self._clues.last)
        unproven_and_apart = evidence.strength is not Strength.PROOF and folder.place > Place.BESIDE
        if unproven_and_apart and not _has_actions(statistics, self._clues.action_space):
            other_actions = Evidence(Strength.AGAINST, "their environment has other actions")
            return _Candidate(statistics.path, folder, statistics, other_actions, fits=False)
        ours, theirs = NUMBERED.fullmatch(self._around.stem), NUMBERED.fullmatch(statistics.path.stem)
        if evidence.strength is Strength.UNKNOWN and ours and theirs and ours[2] != theirs[2]:
            evidence = Evidence(Strength.AGAINST, f"named for step {theirs[2]}, and the model for step {ours[2]}")
        return _Candidate(statistics.path, folder, statistics, evidence)

    def _doubt(self, suspicion: str, doubtful: list[_Candidate]) -> Doubt:
        checkpoint, last = self._around.checkpoint, self._clues.last
        listed = [each for each in doubtful if not each.folder.is_anothers] or doubtful
        if not listed:
            fitting = [each for each in self._candidates if each.fits and each.statistics]
            listed = [each for each in fitting if last.early or not each.folder.is_anothers]
        if not listed:
            return Doubt(f"{suspicion} No statistics that may be its own lie around {checkpoint}.")
        lines = [f"{suspicion} These statistics may or may not belong to {checkpoint}:".lstrip()]
        lines += [f"    {each.path}: {self._reason(each)}." for each in listed[:_MOST_LISTED]]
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

    def _reason(self, candidate: _Candidate) -> str:
        if owner := self._rival(candidate, Strength.PROOF):
            return f"{candidate.evidence.reason}; they were saved with {owner}"
        if candidate.strength > Strength.UNKNOWN and (rival := self._rival(candidate, candidate.strength)):
            return f"{candidate.evidence.reason}; they fit {rival} as well"
        return candidate.evidence.reason


def _misfit(statistics: Statistics, clues: Clues) -> str:
    """Why the statistics are not of the model's input, or of one frame of it; empty if they may be."""
    inputs = {each.path: each for each in spaces.fields(clues.space)}
    shapes = {path: mean.shape for path, (mean, _) in statistics.moments.items()}
    sizes = {path: mean.size for path, (mean, _) in statistics.moments.items()}
    if not statistics.moments:
        shapes = {path: rows.shape[1:] for path, rows in statistics.last_input.items()}
        sizes = {path: rows[0].size for path, rows in statistics.last_input.items()}
    if not shapes.keys() <= inputs.keys():
        return f"their fields are not those of {clues.space}"
    for path, size in sizes.items():
        given = clues.last.original.get(path)
        stacks = inputs[path].size % max(size, 1) == 0 and len(shapes[path]) == len(inputs[path].space.shape)
        if not stacks or (given is not None and given[0].size != size):
            return f"shaped {shapes[path]}, but the model takes {inputs[path].space.shape}"
    return ""


def _has_actions(statistics: Statistics, space: spaces.Space) -> bool:
    """Whether the statistics' environment may have had this action space."""
    try:
        return str(read_space(statistics.action_space)) == str(space)
    except (Refusal, LookupError, ValueError):
        return True


def _distinct(candidates: list[_Candidate]) -> list[_Candidate]:
    """The candidates, with the copies of any one left out."""
    kept: list[_Candidate] = []
    for each in candidates:
        if not any(
            each.statistics and other.statistics and each.statistics.acts_like(other.statistics) for other in kept
        ):
            kept.append(each)
    return kept
