"""The files of statistics around a checkpoint, each with its evidence and with the other models that claim it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.loading.baselines import Attributes, is_sb3_model
from sb2jvm.loading.gym_spaces import read_space
from sb2jvm.loading.source import Source
from sb2jvm.policy import spaces
from sb2jvm.wrappers.files.evidence import Evidence, LastStep, Strength, weigh
from sb2jvm.wrappers.files.folders import NUMBERED, Folder, Neighbourhood, Place
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics

_MOST_OPENED = 200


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


@dataclass(eq=False)
class Candidate:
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


class Candidates:
    """Iterates from the nearest file on. Each is opened once, and only when it is reached."""

    def __init__(self, around: Neighbourhood, clues: Clues) -> None:
        self._around, self._clues = around, clues
        self._opened: dict[Path, Candidate] = {}
        self._last_steps: dict[Path, LastStep] = {}
        self._found = ((path, folder) for folder in around.folders() for path in folder.statistics())
        self._reached: list[Candidate] = []

    def __iter__(self) -> Iterator[Candidate]:
        for index in range(_MOST_OPENED):
            if index == len(self._reached):
                found = next(self._found, None)
                if found is None:
                    return
                self._reached.append(self.open(*found))
            yield self._reached[index]

    def reason(self, candidate: Candidate) -> str:
        """The evidence in words, with the model that has as good a claim."""
        if owner := self.rival(candidate, Strength.PROOF):
            return f"{candidate.evidence.reason}; they were saved with {owner}"
        if candidate.strength > Strength.UNKNOWN and (rival := self.rival(candidate, candidate.strength)):
            return f"{candidate.evidence.reason}; they fit {rival} as well"
        return candidate.evidence.reason

    def rival(self, candidate: Candidate, strength: Strength) -> Path | None:
        """Another checkpoint that has at least this strong a claim to the statistics."""
        if candidate.statistics is None:
            return None
        for index, path in enumerate(self.other_checkpoints(candidate)):
            if index == _MOST_OPENED:
                return None if strength is Strength.PROOF else path
            last = self._last_step_of(path)
            if not last.is_twin_of(self._clues.last) and weigh(candidate.statistics, last).strength >= strength:
                return path
        return None

    def other_checkpoints(self, candidate: Candidate) -> Iterator[Path]:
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

    def open(self, path: Path, folder: Folder) -> Candidate:
        if path not in self._opened:
            try:
                statistics = load_statistics(path)
            except Refusal as refusal:
                cause = str(refusal).removeprefix(f"{path} ").removesuffix(".")
                self._opened[path] = Candidate(path, folder, None, Evidence(Strength.UNKNOWN, cause))
            else:
                self._opened[path] = self._weighed(statistics, folder)
        return self._opened[path]

    def _weighed(self, statistics: Statistics, folder: Folder) -> Candidate:
        if misfit := _misfit(statistics, self._clues):
            return Candidate(statistics.path, folder, statistics, Evidence(Strength.AGAINST, misfit), fits=False)
        evidence = weigh(statistics, self._clues.last)
        unproven_and_apart = evidence.strength is not Strength.PROOF and folder.place > Place.BESIDE
        if unproven_and_apart and not _has_actions(statistics, self._clues.action_space):
            other_actions = Evidence(Strength.AGAINST, "their environment has other actions")
            return Candidate(statistics.path, folder, statistics, other_actions, fits=False)
        ours, theirs = NUMBERED.fullmatch(self._around.stem), NUMBERED.fullmatch(statistics.path.stem)
        if evidence.strength is Strength.UNKNOWN and ours and theirs and ours[2] != theirs[2]:
            evidence = Evidence(Strength.AGAINST, f"named for step {theirs[2]}, and the model for step {ours[2]}")
        return Candidate(statistics.path, folder, statistics, evidence)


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


def distinct(candidates: list[Candidate]) -> list[Candidate]:
    """The candidates, with the copies of any one left out."""
    kept: list[Candidate] = []
    for each in candidates:
        if not any(
            each.statistics and other.statistics and each.statistics.acts_like(other.statistics) for other in kept
        ):
            kept.append(each)
    return kept
