"""Works out a saved model's wrappers from the files around it and the user's options, which must agree."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.options import Options
from sb2jvm.policy.spaces import Box
from sb2jvm.wrappers.files.evidence import StatisticsFit, frame_count_if_last_obs_matches, rate_statistics
from sb2jvm.wrappers.files.folders import FolderDistance, NearbyFolders
from sb2jvm.wrappers.files.last_step import ModelFacts
from sb2jvm.wrappers.files.pairing import GYMNASIUM_NORMALIZER_WARNING, StatisticsSearch, UndecidedStatistics
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics
from sb2jvm.wrappers.files.vector import VecEnvWrappers
from sb2jvm.wrappers.files.zoo import ZooConfig, find_zoo_config

WRAPPER_OPTION_NAMES = frozenset({"vec_normalize", "no_vec_normalize", "clip_obs", "frame_stack"})
MISMATCH_CAUSES = (
    "The VecNormalize statistics are missing, are other ones, or were still learning during the recording.",
    "The rows hold sampled actions: record with deterministic=True.",
)
"""These are the reasons why a Stable-Baselines 2 or 3 export may give other actions than the recorded ones."""

_NO_STATISTICS_FOUND_NOTE = (
    "No VecNormalize statistics were found, so observations go to the model as they are. "
    f"If it was trained with them, export again with {Option('vec_normalize', 'FILE')}."
)
_NORMALIZING_TURNED_OFF_NOTE = (
    f"Does not normalise observations ({Option('no_vec_normalize')}), despite the model's signs of VecNormalize."
)


def find_wrappers(
    checkpoint: Path | None, model: ModelFacts, options: Options
) -> tuple[VecEnvWrappers, dict[Option, str]]:
    """Returns a model's wrappers, and a question for each option still needed. Without a path, only options count."""
    if options.vec_normalize and options.no_vec_normalize:
        raise Refusal(Message("{--vec-normalize} and {--no-vec-normalize} contradict each other. Pass one of them."))
    if checkpoint:
        checkpoint = Path(os.path.abspath(checkpoint)) if checkpoint.name in ("", "..") else checkpoint
        model = replace(model, last=replace(model.last, saved_at=checkpoint.stat().st_mtime))
    wrappers, missing = _wrappers_near(checkpoint, model, options)
    if checkpoint and checkpoint.is_symlink() and not wrappers.statistics_and_config_paths:
        at_target, missing_at_target = _wrappers_near(checkpoint.resolve(), model, options)
        if at_target.statistics_and_config_paths or missing_at_target:
            wrappers, missing = at_target, missing_at_target
    if options.clip_obs is not None and not wrappers.normalizes and not missing:
        raise Refusal(
            Message("{--clip-obs} goes with statistics, and there are none. Name them with {--vec-normalize}.")
        )
    return wrappers, missing


def find_onnx_actor_wrappers(
    actor: Path, input_size: int | None, options: Options
) -> tuple[VecEnvWrappers, dict[Option, str]]:
    """Returns the wrappers of an ONNX actor. If statistics lie nearby, the user must say whether they apply.

    `input_size` is the count of numbers in the actor's observation, where that is known.
    """
    wrappers, missing = find_wrappers(
        None, ModelFacts(Box.from_shape((1,)), Box.from_shape((1,)), normalized=False), options
    )
    if options.vec_normalize or options.no_vec_normalize:
        return wrappers, missing
    around, nearby = NearbyFolders(actor, 0), []
    for folder in around:
        across = folder.place is FolderDistance.NEIGHBOUR and folder.parent is not around.beside
        for path in folder.statistics_paths():
            if across and (folder.belongs_to_other_checkpoint or any(folder.path.glob("*.onnx"))):
                break
            with suppress(Refusal):
                size = sum(mean.size for mean, _ in load_statistics(path).moments.values())
                if size and (input_size or size) % size == 0:
                    nearby.append(str(path))
    if nearby:
        missing = UndecidedStatistics(f"VecNormalize statistics lie near {actor}: {', '.join(nearby[:10])}.").facts
    return wrappers, missing


def _wrappers_near(
    checkpoint: Path | None, model: ModelFacts, options: Options
) -> tuple[VecEnvWrappers, dict[Option, str]]:
    around = NearbyFolders(checkpoint, model.last.steps) if checkpoint else None
    config = find_zoo_config(around) if around else None
    missing: dict[Option, str] = {}
    try:
        statistics = _choose_statistics(StatisticsSearch(around, model) if around else None, config, model, options)
    except UndecidedStatistics as undecided:
        statistics, missing = None, undecided.facts

    remarks = []
    if statistics and statistics.moments:
        in_zoo_layout = bool(config or (around and statistics.path.resolve().parent == around.own.path.resolve()))
        statistics = _with_clip_and_epsilon(statistics, config, options.clip_obs)
        if statistics.bare and not in_zoo_layout:
            missing[Option("clip_obs")] = (
                f"{statistics.path} holds a mean and a variance, but not the clip_obs that VecNormalize was given. "
                "Its default is 10."
            )
        match, reason = rate_statistics(statistics, model.last)
        if match is StatisticsFit.IMPOSSIBLE:
            raise Refusal(f"The statistics in {statistics.path} cannot be the model's: {reason}.")
        named_for_step = statistics.path.stem.endswith(f"_{model.last.steps}_steps")
        doubtful = match < StatisticsFit.UNKNOWN and not (named_for_step and match is StatisticsFit.OTHER_STEP)
        if doubtful or (match is StatisticsFit.CLOSE_STEP and model.last.saved_mid_training):
            remarks.append(f"The model may have acted with other statistics than {statistics.path.name}: {reason}.")
    elif options.no_vec_normalize and model.vec_normalize_sign:
        remarks.append(f"{_NORMALIZING_TURNED_OFF_NOTE} {GYMNASIUM_NORMALIZER_WARNING}")
    elif not (options.no_vec_normalize or config or statistics or model.normalized is False):
        remarks.append(_NO_STATISTICS_FOUND_NOTE)
    return VecEnvWrappers(statistics, _frame_stack_size(statistics, config, model, options), config, remarks), missing


def _choose_statistics(
    search: StatisticsSearch | None, config: ZooConfig | None, model: ModelFacts, options: Options
) -> Statistics | None:
    """Returns the statistics that the options name, unless the files disprove them; or else those the search finds."""
    if not (options.vec_normalize or options.no_vec_normalize):
        if model.vec_normalize_sign and not search:
            raise UndecidedStatistics(f"{model.vec_normalize_sign} " + GYMNASIUM_NORMALIZER_WARNING)
        return search.find_statistics(config) if search else None

    stated = load_statistics(options.vec_normalize) if options.vec_normalize else None
    if stated and stated.is_blank:
        raise Refusal(
            Message(
                "The statistics in {path} are blank: they never saw an observation. They were saved from a new "
                "VecNormalize, not from the one that trained the model. Pass that one's file, or {--no-vec-normalize} "
                "if observations were not normalised. If the trained statistics were never saved, no right export is "
                "possible.",
                path=stated.path,
            )
        )
    if stated and frame_count_if_last_obs_matches(stated, model.last):
        return stated
    if stated and stated.moments and model.wrapped is False:
        raise Refusal(
            Message(
                "The model was trained without VecNormalize, so the statistics in {path} are not its own. "
                "Leave {--vec-normalize} out.",
                path=stated.path,
            )
        )
    proven = search.find_by_last_observation() if search else None
    if proven:
        contradicts_options = not proven.normalizes_like(stated) if stated else bool(proven.moments)
        if contradicts_options:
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


def _with_clip_and_epsilon(statistics: Statistics, config: ZooConfig | None, clip: float | None) -> Statistics:
    """Completes a bare `RunningMeanStd` with the settings in the RL Zoo's config, or with the clip from --clip-obs."""
    if clip is not None and not clip > 0:
        raise Refusal(Message("{--clip-obs} is {clip:g}, but must be above 0.", clip=clip))
    source = statistics.path
    if statistics.bare and config and (settings := config.normalize_kwargs) is not None:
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
                "Going by {source}, clip_obs is {saved:g}, not {stated:g}. Leave {--clip-obs} out.",
                source=source,
                saved=statistics.clip,
                stated=clip,
            )
        )
    return statistics if clip is None else replace(statistics, clip=clip, bare=False)


def _frame_stack_size(
    statistics: Statistics | None, config: ZooConfig | None, model: ModelFacts, options: Options
) -> int:
    """Returns the number of stacked frames, from the RL Zoo's config, statistics of one frame, or --frame-stack."""
    if config and config.frame_stack:
        shown, source = config.frame_stack, config.path
    elif statistics and statistics.moments and (count := frame_count_if_last_obs_matches(statistics, model.last)) > 1:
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
