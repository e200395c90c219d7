"""Finds the wrappers that the option `java_replaces` names, and describes the work that Java must then do itself."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from sb2jvm.errors import Refusal
from sb2jvm.wrappers.live.env_layers import EnvLayer, EnvLayers
from sb2jvm.wrappers.live.normalizers import is_normalizer
from sb2jvm.wrappers.live.sides import SIDES, Side

ExportedWrapperCounts: TypeAlias = Mapping[Side, int]
"""This type says how many of the outer wrappers are exported, separately for observations and for actions."""


def split_java_replaces_by_side(java_replaces: object) -> dict[Side, Any]:
    """Splits `java_replaces` into the wrapper for observations and the one for actions, as far as each was given."""
    given = java_replaces if isinstance(java_replaces, Mapping) else dict.fromkeys(SIDES, java_replaces)
    if unknown := [key for key in given if key not in SIDES]:
        raise Refusal(f'java_replaces has the key {unknown[0]!r}. Its keys are "observation" and "action".')
    named = {}
    for side, wanted in given.items():
        if wanted is not None:
            named[side] = wanted.__name__ if isinstance(wanted, type) else wanted
    return named


def sub_envs_matching_java_replaces(
    members: Mapping[int, EnvLayers], named: Mapping[Side, Any]
) -> dict[int, EnvLayers]:
    """Returns the sub-environments or agents that contain every wrapper or agent that `java_replaces` names."""
    chosen = dict(members)
    for wanted in named.values():
        having = {number: layers for number, layers in chosen.items() if _depths_matching(layers, wanted)}
        layers = next(iter(chosen.values()))
        if not having:
            name = wanted if isinstance(wanted, str) else f"this {type(wanted).__name__}"
            names = ", ".join(layer.name for layer in layers)
            raise Refusal(f"java_replaces is {name}, which is no part of the environment. That consists of {names}.")
        is_class_name = any(layer.name == wanted for layers in having.values() for layer in layers)
        if is_class_name and len(having) < len(chosen):
            raise Refusal(f"Only some of the environments have a {wanted}. Pass the object as java_replaces.")
        chosen = having
    return chosen


def _depths_matching(layers: EnvLayers, wanted: object) -> list[int]:
    if not isinstance(wanted, str):
        return [depth for depth, layer in enumerate(layers) if layer.identity == id(wanted)]
    if layers[-1].agent is not None and str(layers[-1].agent) == wanted:
        return [len(layers) - 1]
    return [depth for depth, layer in enumerate(layers) if layer.name == wanted]


def count_exported_wrappers(layers: EnvLayers, named: Mapping[Side, Any]) -> ExportedWrapperCounts:
    innermost = layers[-1]
    if innermost.hidden and len(named) < len(SIDES):
        raise Refusal(
            f"sb2jvm cannot see what lies within {innermost.name}: {innermost.hidden}. "
            f'Or pass java_replaces="{innermost.name}", if Java stands in for all of it.'
        )
    depths = dict.fromkeys(SIDES, len(layers) - 1)
    for side, wanted in named.items():
        depths[side], *others = _depths_matching(layers, wanted)
        if others:
            raise Refusal(
                f"The environment has {len(others) + 1} wrappers named {wanted}. Pass the one that Java stands in for "
                "as java_replaces: the object itself, or the name of a subclass that you give it."
            )
    return depths


def java_replaces_advice(layers: EnvLayers, depths: ExportedWrapperCounts) -> str:
    """Returns advice on what to pass as `java_replaces`. It names only one side if that exports more wrappers."""
    outer = min(depths.values())
    keeps_work = any(side in layer.changes for side in SIDES for layer in layers[outer : depths[side]])
    if not keeps_work:
        argument = _format_java_replaces_argument(layers, dict.fromkeys(SIDES, outer))
        return (
            f"Pass {argument}, and Java stands in for that wrapper and all within it: Java passes observations as the "
            "wrapper gives them, and gets the actions that it takes."
        )
    moved = {side: depth for side, depth in depths.items() if depth < len(layers) - 1}
    observed, acting = layers[depths["observation"]], layers[depths["action"]]
    return (
        f"Pass {_format_java_replaces_argument(layers, moved)}. "
        f"Java then passes observations as {observed.name} gives them, "
        f"and gets the actions that {acting.name} takes."
    )


def _format_java_replaces_argument(layers: EnvLayers, depths: ExportedWrapperCounts) -> str:
    spelled = {}
    for side, depth in depths.items():
        name = layers[depth].name
        spelled[side] = f'"{name}"' if len(_depths_matching(layers, name)) == 1 else f"<that {name} object>"
    if len(depths) == len(SIDES) and depths["observation"] == depths["action"]:
        return f"java_replaces={spelled['action']}"
    entries = ", ".join(f'"{side}": {name}' for side, name in spelled.items())
    return f"java_replaces={{{entries}}}"


def describe_work_left_to_java(layers: EnvLayers, depths: ExportedWrapperCounts) -> list[str]:
    """Returns a sentence for each wrapper whose work Java must do itself, from the innermost wrapper outwards."""
    sentences = []
    if layers[-1].hidden:
        sentences.append(f"Do the work of any wrapper within {layers[-1].name}, which sb2jvm cannot see into.")
    for depth, layer in reversed(list(enumerate(layers))):
        sides = [side for side in SIDES if side in layer.changes and depth >= depths[side]]
        if sides and is_normalizer(layer):
            sentences.append(_normalizing_instruction(layers, depths, layer))
        elif sides:
            verb = "changes" if all(layer.changes[side].is_certain for side in sides) else "may change"
            sentences.append(f"Do the work of {layer.name}, which {verb} the {' and the '.join(sides)}.")
    if layers[-1].agent is not None and any(layer.name == "black_death_v3" for layer in layers):
        sentences.append("Ask for no action once an agent has left the episode: black_death_v3 discards those.")
    return sentences


def _normalizing_instruction(layers: EnvLayers, depths: ExportedWrapperCounts, normalizer: EnvLayer) -> str:
    sentence = (
        f"Normalise observations as {normalizer.name} does. Its statistics are not in the export, so save the mean "
        "and var of its obs_rms yourself"
    )
    between = layers[depths["observation"] : layers.index(normalizer)]
    if any("observation" in layer.changes for layer in between) or layers[depths["observation"]] is normalizer:
        return f"{sentence}."
    return f"{sentence}, or keep them in with {_format_java_replaces_argument(layers, {'action': depths['action']})}."
