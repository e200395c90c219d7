"""Works out a saved model's wrappers from the files around it and the user's options, which must agree."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sb2jvm.errors import Refusal
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.wrappers.files.candidates import Clues
from sb2jvm.wrappers.files.evidence import Strength, proven_frames, weigh
from sb2jvm.wrappers.files.folders import Neighbourhood
from sb2jvm.wrappers.files.pairing import Doubt, Search
from sb2jvm.wrappers.files.statistics import Statistics, load_statistics
from sb2jvm.wrappers.files.vector import Wrappers
from sb2jvm.wrappers.files.zoo import ZooConfig, find_config

OPTIONS = frozenset({"vec_normalize", "no_vec_normalize", "clip_obs", "frame_stack"})
CAUSES = (
    "The VecNormalize statistics are missing, are other ones, or were still learning during the recording.",
    "The rows hold sampled actions: record with deterministic=True.",
)
"""Why an export of either Stable-Baselines may differ from recorded rows."""


def find_wrappers(checkpoint: Path | None, clues: Clues, options: Options) -> tuple[Wrappers, dict[str, str]]:
    """The wrappers, and a question for each option that is still needed. With no path, only the options count."""
    if options.vec_normalize and options.no_vec_normalize:
        raise Refusal("--vec-normalize and --no-vec-normalize contradict each other. Pass one of them.")
    if checkpoint and checkpoint.name in ("", ".."):
        checkpoint = Path(os.path.abspath(checkpoint))
    wrappers, missing = _wrappers_at(checkpoint, clues, options)
    if checkpoint and checkpoint.is_symlink() and not (wrappers.statistics or wrappers.config):
        at_target, missing_at_target = _wrappers_at(checkpoint.resolve(), clues, options)
        if at_target.statistics or at_target.config or missing_at_target:
            wrappers, missing = at_target, missing_at_target
    if options.clip_obs is not None and not wrappers.normalizes and not missing:
        raise Refusal("--clip-obs goes with statistics, and there are none. Name them with --vec-normalize.")
    return wrappers, missing


def actor_wrappers(actor: Path, input_size: int | None, options: Options) -> tuple[Wrappers, dict[str, str]]:
    """The wrappers that the options state for another trainer's actor, and a question for each option still needed.

    Such a file shows nothing of training, so statistics near it are never taken unasked. `input_size` is the count of
    numbers in the actor's observation, where that is known.
    """
    unknown = spaces.Box.of((input_size or 1,))
    wrappers, missing = find_wrappers(None, Clues(unknown, unknown), options)
    if options.vec_normalize or options.no_vec_normalize:
        return wrappers, missing
    nearby = []
    for folder in Neighbourhood(actor, 0).folders():
        for path in () if folder.is_anothers else folder.statistics():
            with suppress(Refusal):
                size = sum(mean.size for mean, _ in load_statistics(path).moments.values())
                if size and (input_size or size) % size == 0:
                    nearby.append(str(path))
    if nearby:
        missing = Doubt(f"VecNormalize statistics lie near {actor}: {', '.join(nearby[:10])}.").facts
    return replace(wrappers, settled=True), missing


def _wrappers_at(checkpoint: Path | None, clues: Clues, options: Options) -> tuple[Wrappers, dict[str, str]]:
    around = Neighbourhood(checkpoint, clues.last.steps) if checkpoint else None
    config = find_config(around) if around else None
    search = Search(around, clues) if around else None
    missing: dict[str, str] = {}
    try:
        statistics = _statistics(search, config, clues, options)
    except Doubt as doubt:
        statistics, missing = None, doubt.facts
    if statistics and statistics.moments:
        in_own_folder = around is not None and statistics.path.resolve().parent == around.own.path.resolve()
        if statistics.bare and not (config or in_own_folder) and options.clip_obs is None:
            missing["--clip-obs"] = (
                f"{statistics.path} holds a mean and a variance, but not the clip_obs that VecNormalize was given. "
                "Its default is 10."
            )
        statistics = _with_settings(statistics, config, options.clip_obs)
    settled = bool(options.no_vec_normalize or config or statistics) or clues.normalized is False
    overruled = options.no_vec_normalize and bool(clues.suspicion)
    return Wrappers(statistics, _frames(statistics, config, clues, options), settled, config, overruled), missing


def _statistics(search: Search | None, config: ZooConfig | None, clues: Clues, options: Options) -> Statistics | None:
    if options.vec_normalize:
        named = load_statistics(options.vec_normalize)
        _check_named(named, search, clues)
        return named
    if options.no_vec_normalize:
        _check_unnormalized(search, clues)
        return None
    if search:
        return search.decide(config)
    if clues.suspicion:
        raise Doubt(clues.suspicion)
    return None


def _check_named(named: Statistics, search: Search | None, clues: Clues) -> None:
    """Refuses --vec-normalize where the files prove it wrong."""
    if named.blank:
        raise Refusal(
            f"The statistics in {named.path} are blank: they never saw an observation. They were saved from a new "
            "VecNormalize, not from the one that trained the model. Pass that one's file, or --no-vec-normalize if "
            "observations were not normalised. If the trained statistics were never saved, no right export is possible."
        )
    if weigh(named, clues.last).strength is Strength.PROOF:
        return
    if named.moments and clues.wrapped is False:
        raise Refusal(
            f"The model was trained without VecNormalize, so the statistics in {named.path} are not its own. "
            "Leave --vec-normalize out."
        )
    proven = search.proven() if search else None
    if proven and not proven.acts_like(named):
        raise Refusal(
            f"The statistics in {proven.path} give the model's last observation, and those in {named.path} do not. "
            "Leave --vec-normalize out."
        )


def _check_unnormalized(search: Search | None, clues: Clues) -> None:
    """Refuses --no-vec-normalize where the files prove it wrong."""
    proven = search.proven() if search else None
    if proven and proven.moments:
        raise Refusal(
            f"The statistics in {proven.path} give the model's last observation, so it was trained with them. "
            "Leave --no-vec-normalize out."
        )
    if clues.normalized:
        raise Refusal(
            "The model's last observations are a rescaling of the environment's, so it was trained with statistics. "
            "Pass --vec-normalize FILE in place of --no-vec-normalize. Without that file, no right export is possible."
        )


def _with_settings(statistics: Statistics, config: ZooConfig | None, clip: float | None) -> Statistics:
    """A bare `RunningMeanStd` takes its settings from the zoo's config and from --clip-obs."""
    if clip is not None and not clip > 0:
        raise Refusal(f"--clip-obs is {clip:g}, but must be above 0.")
    saved_in = None if statistics.bare else statistics.path
    if statistics.bare and config and config.normalize is not None:
        settings = config.normalize
        saved_in = config.path
        statistics = replace(
            statistics,
            moments=statistics.moments if settings.get("norm_obs", True) else {},
            clip=float(settings.get("clip_obs", statistics.clip)),
            epsilon=float(settings.get("epsilon", statistics.epsilon)),
        )
    if clip is None:
        return statistics
    if saved_in and clip != statistics.clip:
        raise Refusal(f"Going by {saved_in}, clip_obs is {statistics.clip:g}, not {clip:g}. Leave --clip-obs out.")
    return replace(statistics, clip=clip)


def _frames(statistics: Statistics | None, config: ZooConfig | None, clues: Clues, options: Options) -> int:
    """The count of stacked frames. Statistics show it if they give only the newest part of the last observation."""
    if config and config.frame_stack:
        shown, witness = config.frame_stack, config.path
    elif statistics and statistics.moments and (count := proven_frames(statistics, clues.last)) > 1:
        shown, witness = count, statistics.path
    else:
        return options.frame_stack or 1
    if options.frame_stack not in (None, shown):
        raise Refusal(
            f"Going by {witness}, the model stacks {shown} frames, not {options.frame_stack}. Leave --frame-stack out."
        )
    return shown
