"""Replays the trainer's script on the whole exported graph, and refuses a difference."""

import threading
from dataclasses import replace

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import SpaceLayout
from sb2jvm.graph.imported import Imported
from sb2jvm.graph.importer import interpreter
from sb2jvm.graph.importer.translator import Translator
from sb2jvm.graph.lowering import Lowered, lower
from sb2jvm.graph.model import OPSET
from sb2jvm.graph.protobuf import to_model
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.tracing.recording import CAUSES, Recording
from sb2jvm.verify import same_action

_OUTPUT_TOLERANCE = 1e-4
# Larger numbers stand for a masked choice, and say nothing of the scale of the others.
_LARGEST_OUTPUT = 1e6
_STORED_ROWS = 8
_STORED_NUMBERS = 1 << 14

_STOCK_CAUSES = (
    "Check the options that state facts, such as --activation, and that the interpreter has the release that trained "
    "the model, unpatched."
)


def checked(policy: Policy, recording: Recording) -> Policy:
    """The policy with some of the trainer's rows to store, once its graph gives the action of every row."""
    lowered = lower(policy)
    inputs = lowered.graph.inputs
    sequential = "state" in inputs
    kept = recording.decisive(sequential)
    actions, outputs = _replay(lowered, recording)
    space = SpaceLayout.of(policy.action_space)
    gaps = np.abs(actions.astype(np.float64) - recording.actions)
    traced = any(isinstance(layer, Imported) for layer in policy.network)
    causes = CAUSES if traced else _STOCK_CAUSES
    if (differing := kept & ~(gaps <= same_action.tolerance(space, recording.actions[kept])).all(axis=1)).any():
        raise _difference("action", differing, kept, actions, recording.actions, causes)
    # One choice may win whatever the observation, so a trace must also get the scores right.
    if traced and (differing := kept & ~_outputs_agree(outputs, recording.outputs)).any():
        raise _difference("network's output", differing, kept, outputs, recording.outputs, causes)

    # Java's engines round differently, so a stored row needs room to spare, even if no other row is stored.
    alone = np.array([same_action.tolerance(space, action[None]) for action in recording.actions])
    roomy = kept & (gaps <= alone / 4).all(axis=1)
    count = np.clip(_STORED_NUMBERS // inputs["obs"], 2 if sequential else 1, _STORED_ROWS)
    rows = recording.rows(np.flatnonzero(recording.up_to_first_gap(roomy) if sequential else roomy)[:count])
    stored = {"obs", "action", "mask", *(["episode_start"] if sequential else []), *inputs}
    note = f"Gave the trainer's own action for all {kept.sum()} observations that were compared (--python)."
    return replace(policy, notes=[*policy.notes, note], test_rows={key: rows[key] for key in rows if key in stored})


def _replay(lowered: Lowered, recording: Recording) -> tuple[Array, Array]:
    """Each row's action and network output. The episodes run side by side, which also tries the free batch."""
    graph, script = lowered.graph, recording.script
    model = to_model(graph, {})
    starts = np.flatnonzero(script["episode_start"])
    lengths = np.diff(starts, append=len(script["obs"]))
    state = np.zeros((len(starts), graph.inputs.get("state", 0)), np.float32)
    names = ["action", lowered.network_output, *graph.outputs.keys() & {"next_state"}]
    found: dict[int, tuple[Array, Array]] = {}
    for step in range(lengths.max()):
        running = lengths > step
        rows = starts[running] + step
        feed = {name: script[name][rows].reshape(len(rows), -1) for name in graph.inputs if name != "state"}
        results = interpreter.run(
            Translator(threading.Event()), model.graph, OPSET, {**feed, "state": state[running]}, names
        )
        actions, outputs, *following = map(np.asarray, results)
        found.update(zip(rows, zip(actions, outputs, strict=True), strict=True))
        if following:
            state[running] = following[0]
    actions, outputs = map(np.array, zip(*(found[row] for row in sorted(found)), strict=True))
    return actions, outputs


def _outputs_agree(actual: Array, expected: Array) -> Array:
    actual, expected = (np.clip(each, -_LARGEST_OUTPUT, _LARGEST_OUTPUT) for each in (actual, expected))
    scale = np.abs(expected).max(initial=1, where=np.abs(expected) < _LARGEST_OUTPUT)
    return np.asarray(np.isclose(actual, expected, rtol=_OUTPUT_TOLERANCE, atol=_OUTPUT_TOLERANCE * scale).all(axis=1))


def _difference(what: str, differing: Array, kept: Array, actual: Array, expected: Array, causes: str) -> Refusal:
    ours, theirs = (np.array2string(each[differing.argmax()], threshold=12) for each in (actual, expected))
    return Refusal(
        f"The {what} would differ from the trainer's for {differing.sum()} of {kept.sum()} observations, so nothing "
        f"was exported. For the first, the trainer gives {theirs} and the export {ours}. {causes}"
    )
