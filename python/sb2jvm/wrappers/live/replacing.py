"""Finds the wrappers that the option `java_replaces` names, and words the work that Java must then do itself."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.wrappers.live.levels import EnvLayer, Levels
from sb2jvm.wrappers.live.normalizers import is_normalizer
from sb2jvm.wrappers.live.sides import SIDES, Side

Depths: TypeAlias = Mapping[Side, int]
"""This type says how many of the outer wrappers are exported, separately for observations and for actions."""


def by_side(java_replaces: Any) -> dict[Side, Any]:
    """Splits `java_replaces` into the wrapper for observations and the one for actions, as far as each was given."""
    given = java_replaces if isinstance(java_replaces, Mapping) else dict.fromkeys(SIDES, java_replaces)
    if unknown := [key for key in given if key not in SIDES]:
        raise Refusal(f'java_replaces has the key {unknown[0]!r}. Its keys are "observation" and "action".')
    return {side: each.__name__ if isinstance(each, type) else each for side, each in given.items() if each is not None}


def chosen_members(members: Mapping[int, Levels], named: Mapping[Side, Any]) -> dict[int, Levels]:
    """Returns the sub-environments or agents that contain every wrapper or agent that `java_replaces` names."""
    chosen = dict(members)
    for wanted in named.values():
        having = {number: levels for number, levels in chosen.items() if _positions(levels, wanted)}
        levels = next(iter(chosen.values()))
        if not having:
            name = wanted if isinstance(wanted, str) else f"this {type(wanted).__name__}"
            names = ", ".join(level.name for level in levels)
            raise Refusal(f"java_replaces is {name}, which is no part of the environment. That consists of {names}.")
        is_class_name = any(level.name == wanted for levels in having.values() for level in levels)
        if is_class_name and len(having) < len(chosen):
            raise Refusal(f"Only some of the environments have a {wanted}. Pass the object as java_replaces.")
        chosen = having
    return chosen


def _positions(levels: Levels, wanted: Any) -> list[int]:
    if not isinstance(wanted, str):
        return [depth for depth, level in enumerate(levels) if level.identity == id(wanted)]
    if levels[-1].agent is not None and str(levels[-1].agent) == wanted:
        return [len(levels) - 1]
    return [depth for depth, level in enumerate(levels) if level.name == wanted]


def depths_in(levels: Levels, named: Mapping[Side, Any]) -> Depths:
    innermost = levels[-1]
    if innermost.hidden and len(named) < len(SIDES):
        raise Refusal(
            f"sb2jvm cannot see what lies within {innermost.name}: {innermost.hidden}. "
            f'Or pass java_replaces="{innermost.name}", if Java stands in for all of it.'
        )
    depths = dict.fromkeys(SIDES, len(levels) - 1)
    for side, wanted in named.items():
        depths[side], *others = _positions(levels, wanted)
        if others:
            raise Refusal(
                f"The environment has {len(others) + 1} wrappers named {wanted}. Pass the one that Java stands in for "
                "as java_replaces: the object itself, or the name of a subclass that you give it."
            )
    return depths


def advice(levels: Levels, depths: Depths) -> str:
    """Words the `java_replaces` argument to pass. It names only one side if that keeps more work in the export."""
    outer = min(depths.values())
    keeps_work = any(side in level.changes for side in SIDES for level in levels[outer : depths[side]])
    if not keeps_work:
        return (
            f"Pass {_as_argument(levels, dict.fromkeys(SIDES, outer))}, and Java stands in for that wrapper and all "
            "within it: Java passes observations as the wrapper gives them, and gets the actions that it takes."
        )
    moved = {side: depth for side, depth in depths.items() if depth < len(levels) - 1}
    return (
        f"Pass {_as_argument(levels, moved)}. Java then passes observations as {levels[depths['observation']].name} "
        f"gives them, and gets the actions that {levels[depths['action']].name} takes."
    )


def _as_argument(levels: Levels, depths: Depths) -> str:
    spelled = {}
    for side, depth in depths.items():
        name = levels[depth].name
        spelled[side] = f'"{name}"' if len(_positions(levels, name)) == 1 else f"<that {name} object>"
    if len(depths) == len(SIDES) and depths["observation"] == depths["action"]:
        return f"java_replaces={spelled['action']}"
    entries = ", ".join(f'"{side}": {name}' for side, name in spelled.items())
    return f"java_replaces={{{entries}}}"


def java_work(levels: Levels, depths: Depths) -> list[str]:
    """Returns a sentence for each wrapper whose work Java must do itself, from the innermost wrapper outwards."""
    sentences = []
    if levels[-1].hidden:
        sentences.append(f"Do the work of any wrapper within {levels[-1].name}, which sb2jvm cannot see into.")
    for depth, level in reversed(list(enumerate(levels))):
        sides = [side for side in SIDES if side in level.changes and depth >= depths[side]]
        if sides and is_normalizer(level):
            sentences.append(_normalizing_work(levels, depths, level))
        elif sides:
            verb = "changes" if all(level.changes[side].is_certain for side in sides) else "may change"
            sentences.append(f"Do the work of {level.name}, which {verb} the {' and the '.join(sides)}.")
    if levels[-1].agent is not None and any(level.name == "black_death_v3" for level in levels):
        sentences.append("Ask for no action once an agent has left the episode: black_death_v3 discards those.")
    return sentences


def _normalizing_work(levels: Levels, depths: Depths, normalizer: EnvLayer) -> str:
    sentence = (
        f"Normalise observations as {normalizer.name} does. Its statistics are not in the export, so save the mean "
        "and var of its obs_rms yourself"
    )
    between = levels[depths["observation"] : levels.index(normalizer)]
    if any("observation" in level.changes for level in between) or levels[depths["observation"]] is normalizer:
        return f"{sentence}."
    return f"{sentence}, or keep them in with {_as_argument(levels, {'action': depths['action']})}."
