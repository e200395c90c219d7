"""The `sb2jvm.*` keys that travel with a graph. docs/format.md defines them."""

import base64
from collections.abc import Iterator, Mapping

import numpy as np

from sb2jvm.graph.heads import has_distribution
from sb2jvm.graph.lowering import Lowered
from sb2jvm.policy import spaces
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Choice
from sb2jvm.version import __version__

FORMAT_VERSION = 1
PREFIX = "sb2jvm."
CLASS_KEY = PREFIX + "class"
"""The qualified name of a jar's class. Its writer is given this key, and keeps it out of the model."""

_KINDS = {
    spaces.Box: "box",
    spaces.Discrete: "discrete",
    spaces.MultiDiscrete: "multi_discrete",
    spaces.MultiBinary: "multi_binary",
}


def describe(policy: Policy, lowered: Lowered, checkpoint_name: str) -> dict[str, str]:
    """Every key but the checksum, which a writer adds."""
    graph = lowered.graph
    notes = list(policy.notes)
    if foreign := graph.foreign_operators():
        notes.append(f"The network uses {foreign}, so this file runs on ONNX Runtime only.")
    keys: dict[str, object] = {
        "format": FORMAT_VERSION,
        **dict(_space("observation", policy.observation_space)),
        **dict(_space("action", policy.action_space)),
        "state.size": graph.inputs.get("state", 0),
        "reward": str("prev_reward" in graph.inputs).lower(),
        **_mask(policy),
        "distribution": str(all(map(has_distribution, policy.heads))).lower(),
        **({"noise": ",".join(f"{kind}:{count}" for kind, count in lowered.noise)} if lowered.noise else {}),
        "probs.size": graph.outputs.get("probs", 0),
        "mean.size": graph.outputs.get("mean", 0),
        "trainer": policy.trainer,
        "algorithm": policy.algorithm,
        "checkpoint": checkpoint_name,
        "exporter": __version__,
        "diagram": lowered.diagram,
        **{f"side_file.{index}": path.name for index, path in enumerate(policy.side_files)},
        **{f"note.{index}": note for index, note in enumerate(notes)},
        **dict(_test(policy.test_rows)),
    }
    # File names and pickled text may hold lone surrogates, which UTF-8 cannot.
    return {PREFIX + key: str(value).encode(errors="replace").decode() for key, value in keys.items()}


def _space(role: str, space: spaces.Space) -> Iterator[tuple[str, object]]:
    fields = spaces.fields(space)
    yield f"{role}.space", space
    yield f"{role}.size", spaces.flat_size(space)
    yield f"{role}.fields", len(fields)
    for index, field in enumerate(fields):
        low, high = spaces.bounds(field.space)
        yield f"{role}.{index}.name", ".".join(field.path)
        yield f"{role}.{index}.kind", _KINDS[type(field.space)]
        yield f"{role}.{index}.offset", field.offset
        yield f"{role}.{index}.shape", ",".join(map(str, field.space.shape))
        yield f"{role}.{index}.low", _numbers(low)
        yield f"{role}.{index}.high", _numbers(high)


def _test(rows: Mapping[str, Array]) -> Iterator[tuple[str, object]]:
    if count := len(rows.get("obs", ())):
        yield "test.rows", count
        for name, column in rows.items():
            yield f"test.{name}", base64.b64encode(column.astype("<f4").tobytes()).decode()


def _numbers(values: Array) -> str:
    with np.errstate(over="ignore"):
        shown = (values[:1] if (values == values[0]).all() else values).astype(np.float32)
    return ",".join(str(value).removesuffix(".0") for value in shown).replace("inf", "Infinity")


def _mask(policy: Policy) -> dict[str, str]:
    keys, stretches = {"mask": "none"}, []
    for head in policy.heads:
        if isinstance(head, Choice) and head.mask:
            starts = np.cumsum([head.mask.offset, *head.sizes])
            stretches += [f"{start}:{size}" for start, size in zip(starts, head.sizes, strict=False)]
            keys = {"mask": head.mask.source, "mask.heads": ",".join(stretches)}
    return keys
