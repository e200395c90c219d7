"""Works out a saved model's wrappers from the files around it and the user's options, which must agree."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.options import Options
from sb2jvm.policy.spaces import Box
from sb2jvm.wrappers.files.evidence import Match, proven_frames, weigh
from sb2jvm.wrappers.files.folders import NearbyFolders, Place
from sb2jvm.wrappers.files.last_step import SavedModel
from sb2jvm.wrappers.files.pairing import OTHER_NORMALIZER, Search, UndecidedStatistics
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics
from sb2jvm.wrappers.files.vector import Wrappers
from sb2jvm.wrappers.files.zoo import ZooConfig, find_config

OPTIONS = frozenset({"vec_normalize", "no_vec_normalize", "clip_obs", "frame_stack"})
CAUSES = (
    "The VecNormalize statistics are missing, are other ones, or were still learning during the recording.",
    "The rows hold sampled actions: record with deterministic=True.",
)
"""Why an export of either Stable-Baselines may differ from recorded rows."""

_NONE_FOUND = (
    "No VecNormalize statistics were found, so observations go to the model as they are. "
    f"If it was trained with them, export again with {Option('vec_normalize', 'FILE')}."
)
_OVERRULED = (
    f"Does not normalise observations ({Option('no_vec_normalize')}), despite the model's signs of VecNormalize."
)


def find_wrappers(checkpoint: Path | None, model: SavedModel, options: Options) -> tuple[Wrappers, dict[Option, str]]:
    """The wrappers, and a question for each option that is still needed. With no path, only the options count."""
    if options.vec_normalize and options.no_vec_normalize:
        raise Refusal(Message("{--vec-normalize} and {--no-vec-normalize} contradict each other. Pass one of them."))
    if checkpoint:
        checkpoint = Path(os.path.abspath(checkpoint)) if checkpoint.name in ("", "..") else checkpoint
        model = replace(model, last=replace(model.last, saved_at=checkpoint.stat().st_mtime))
    wrappers, missing = _wrappers_at(checkpoint, model, options)
    if checkpoint and checkpoint.is_symlink() and not wrappers.side_files:
        at_target, missing_at_target = _wrappers_at(checkpoint.resolve(), model, options)
        if at_target.side_files or missing_at_target:
            wrappers, missing = at_target, missing_at_target
    if options.clip_obs is not None and not wrappers.normalizes and not missing:
        raise Refusal(
            Message("{--clip-obs} goes with statistics, and there are none. Name them with {--vec-normalize}.")
        )
    return wrappers, missing


def actor_wrappers(actor: Path, input_size: int | None, options: Options) -> tuple[Wrappers, dict[Option, str]]:
    """The same for another trainer's actor, whose file shows nothing of training: statistics near it are a question.

    `input_size` is the count of numbers in the actor's observation, where that is known.
    """
    wrappers, missing = find_wrappers(None, SavedModel(Box.of((1,)), Box.of((1,)), normalized=False), options)
    if options.vec_normalize or options.no_vec_normalize:
        return wrappers, missing
    around, nearby = NearbyFolders(actor, 0), []
    for folder in around:
        across = folder.place is Place.NEIGHBOUR and folder.parent is not around.beside
        for path in folder.statistics():
            if across and (folder.has_other_owner or any(folder.path.glob("*.onnx"))):
                break
            with suppress(Refusal):
                size = sum(mean.size for mean, _ in load_statistics(path).moments.values())
                if size and (input_size or size) % size == 0:
                    nearby.append(str(path))
    if nearby:
        missing = UndecidedStatistics(f"VecNormalize statistics lie near {actor}: {', '.join(nearby[:10])}.").facts
    return wrappers, missing


def _wrappers_at(checkpoint: Path | None, model: SavedModel, options: Options) -> tuple[Wrappers, dict[Option, str]]:
    around = NearbyFolders(checkpoint, model.last.steps) if checkpoint else None
    config = find_config(around) if around else None
    missing: dict[Option, str] = {}
    try:
        statistics = _statistics(Search(around, model) if around else None, config, model, options)
    except UndecidedStatistics as undecided:
        statistics, missing = None, undecided.facts

    remarks = []
    if statistics and statistics.moments:
        in_zoo_layout = bool(config or (around and statistics.path.resolve().parent == around.own.path.resolve()))
        statistics = _with_settings(statistics, config, options.clip_obs)
        if statistics.bare and not in_zoo_layout:
            missing[Option("clip_obs")] = (
                f"{statistics.path} holds a mean and a variance, but not the clip_obs that VecNormalize was given. "
                "Its default is 10."
            )
        match, reason = weigh(statistics, model.last)
        if match is Match.IMPOSSIBLE:
            raise Refusal(f"The statistics in {statistics.path} cannot be the model's: {reason}.")
        named_for_step = statistics.path.stem.endswith(f"_{model.last.steps}_steps") and match is Match.OTHER_STEP
        if (match < Match.UNKNOWN and not named_for_step) or (match is Match.CLOSE_STEP and model.last.early):
            remarks.append(f"The model may have acted with other statistics than {statistics.path.name}: {reason}.")
    elif options.no_vec_normalize and model.suspicion:
        remarks.append(f"{_OVERRULED} {OTHER_NORMALIZER}")
    elif not (options.no_vec_normalize or config or statistics or model.normalized is False):
        remarks.append(_NONE_FOUND)
    return Wrappers(statistics, _frames(statistics, config, model, options), config, remarks), missing


def _statistics(
    search: Search | None, config: ZooConfig | None, model: SavedModel, options: Options
) -> Statistics | None:
    """The statistics that the options state, unless the files prove that wrong; or else those that the files give."""
    if not (options.vec_normalize or options.no_vec_normalize):
        if model.suspicion and not search:
            raise UndecidedStatistics(f"{model.suspicion} " + OTHER_NORMALIZER)
        return search.decide(config) if search else None

    stated = load_statistics(options.vec_normalize) if options.vec_normalize else None
    if stated and stated.blank:
        raise Refusal(
            Message(
                "The statistics in {path} are blank: they never saw an observation. They were saved from a new "
                "VecNormalize, not from the one that trained the model. Pass that one's file, or {--no-vec-normalize} "
                "if observations were not normalised. If the trained statistics were never saved, no right export is "
                "possible.",
                path=stated.path,
            )
        )
    if stated and proven_frames(stated, model.last):
        return stated
    if stated and stated.moments and model.wrapped is False:
        raise Refusal(
            Message(
                "The model was trained without VecNormalize, so the statistics in {path} are not its own. "
                "Leave {--vec-normalize} out.",
                path=stated.path,
            )
        )
    proven = search.proven() if search else None
    if proven and (not proven.acts_like(stated) if stated else proven.moments):
        raise Refusal(
            f"The statistics in {proven.path} give the model's last observation, so it was trained with them. "
            + Message("Leave {option} out.", option=Option("vec_normalize" if stated else "no_vec_normalize"))
        )
    if model.normalized and not stated:
        raise Refusal(
            Message(
                "The model's last observations are a rescaling of the environment's, so it was trained with "
                "statistics. Pass {--vec-normalize FILE} in place of {--no-vec-normalize}. Without that file, no right "
                "export is possible."
            )
        )
    return stated


def _with_settings(statistics: Statistics, config: ZooConfig | None, clip: float | None) -> Statistics:
    """A bare `RunningMeanStd` takes its settings from the zoo's config, or else its clip from --clip-obs."""
    if clip is not None and not clip > 0:
        raise Refusal(Message("{--clip-obs} is {clip:g}, but must be above 0.", clip=clip))
    source = statistics.path
    if statistics.bare and config and (settings := config.normalize) is not None:
        source = config.path
        statistics = replace(
            statistics,
            moments=statistics.moments if settings.get("norm_obs", True) else {},
            clip=float(settings.get("clip_obs", statistics.clip)),
            epsilon=float(settings.get("epsilon", statistics.epsilon)),
            bare=False,
        )
    if clip not in (None, statistics.clip) and not statistics.bare:
        raise Refusal(
            Message(
                "Going by {source}, clip_obs is {clip:g}, not {clip2:g}. Leave {--clip-obs} out.",
                source=source,
                clip=statistics.clip,
                clip2=clip,
            )
        )
    return statistics if clip is None else replace(statistics, clip=clip, bare=False)


def _frames(statistics: Statistics | None, config: ZooConfig | None, model: SavedModel, options: Options) -> int:
    """The count of stacked frames. Statistics show it if they give only the newest part of the last observation."""
    if config and config.frame_stack:
        shown, source = config.frame_stack, config.path
    elif statistics and statistics.moments and (count := proven_frames(statistics, model.last)) > 1:
        shown, source = count, statistics.path
    else:
        return options.frame_stack or 1
    if options.frame_stack not in (None, shown):
        raise Refusal(
            Message(
                "Going by {source}, the model stacks {shown} frames, not {frame_stack}. Leave {--frame-stack} out.",
                source=source,
                shown=shown,
                frame_stack=options.frame_stack,
            )
        )
    return shown
