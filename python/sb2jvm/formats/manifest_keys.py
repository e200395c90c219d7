"""Turns a manifest into the `sb2jvm.*` keys of an exported file, and back. docs/format.md defines the keys."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.formats.manifest import NEWEST_FORMAT_VERSION, FieldLayout, Manifest, SpaceLayout
from sb2jvm.graph.diagram import INDENT, DiagramLine
from sb2jvm.policy.arrays import Array, Shape

KEY_PREFIX = "sb2jvm."


def to_keys(manifest: Manifest) -> dict[str, str]:
    """Returns the manifest as the export's metadata keys and values, without the checksum, which is added later."""
    keys: dict[str, object] = {"format": manifest.format}
    keys |= _space_to_keys("observation", manifest.observation)
    keys |= _space_to_keys("action", manifest.action)
    keys["state.size"] = manifest.state_size
    keys["reward"] = str(manifest.reads_reward).lower()
    keys["mask"] = manifest.mask
    if manifest.mask_heads:
        keys["mask.heads"] = ",".join(f"{head.start}:{len(head)}" for head in manifest.mask_heads)
    keys["distribution"] = str(manifest.has_distribution).lower()
    if manifest.noise:
        keys["noise"] = ",".join(f"{kind}:{count}" for kind, count in manifest.noise)
    keys["probs.size"] = manifest.probs_size
    keys["mean.size"] = manifest.mean_size
    keys["trainer"] = manifest.trainer
    keys["algorithm"] = manifest.algorithm
    keys["checkpoint"] = manifest.checkpoint
    keys["exporter"] = manifest.exporter
    if manifest.is_live:
        keys["live"] = "true"
    keys["diagram"] = "\n".join(map(str, manifest.diagram))
    keys |= _list_to_keys("side_file", manifest.side_files)
    keys |= _list_to_keys("note", manifest.notes)
    keys |= _list_to_keys("held_to", manifest.held_to)
    keys |= _list_to_keys("java_work", manifest.java_work)
    if manifest.training_return is not None:
        keys["training_return"] = float(manifest.training_return)
    if manifest.test_rows:
        keys["test_source"] = manifest.test_source
        keys["test.rows"] = len(manifest.test_rows["obs"])
        for name, column in manifest.test_rows.items():
            keys[f"test.{name}"] = _table_to_base64(column)
    for name, table in manifest.check_tables.items():
        keys[f"check.{name}.entries"] = len(table)
        keys[f"check.{name}"] = _table_to_base64(table)
    if manifest.java_class:
        keys["class"] = manifest.java_class
    # File names and pickled text may hold lone surrogates, which UTF-8 cannot encode.
    return {KEY_PREFIX + key: str(value).encode(errors="replace").decode() for key, value in keys.items()}


def from_keys(metadata: Mapping[str, str], name: object) -> Manifest:
    """Parses an export's metadata keys into a manifest. `name` identifies the file in error messages."""
    keys = {key.removeprefix(KEY_PREFIX): value for key, value in metadata.items()}
    with refusing_corrupt_file(name):
        if int(keys["format"]) > NEWEST_FORMAT_VERSION:
            raise Refusal(f"{name} was exported by a newer sb2jvm. Upgrade to read it.")
        return Manifest(
            format=int(keys["format"]),
            observation=_space_from_keys(keys, "observation"),
            action=_space_from_keys(keys, "action"),
            state_size=int(keys["state.size"]),
            reads_reward=keys["reward"] == "true",
            mask=keys["mask"],
            mask_heads=[
                range(int(start), int(start) + size)
                for start, size in _parse_name_count_pairs(keys.get("mask.heads", ""))
            ],
            has_distribution=keys["distribution"] == "true",
            noise=_parse_name_count_pairs(keys.get("noise", "")),
            probs_size=int(keys["probs.size"]),
            mean_size=int(keys["mean.size"]),
            trainer=keys["trainer"],
            algorithm=keys["algorithm"],
            checkpoint=keys["checkpoint"],
            exporter=keys["exporter"],
            diagram=[_parse_diagram_line(text) for text in keys["diagram"].split("\n")],
            side_files=_list_from_keys(keys, "side_file"),
            notes=_list_from_keys(keys, "note"),
            training_return=float(keys["training_return"]) if "training_return" in keys else None,
            held_to=_list_from_keys(keys, "held_to"),
            java_work=_list_from_keys(keys, "java_work"),
            is_live="live" in keys,
            test_source=keys.get("test_source", "trainer"),
            test_rows=_self_test_rows_from_keys(keys),
            check_tables=_observation_statistics_from_keys(keys),
        )


def format_bound(bound: Array) -> str:
    """Formats a space's lower or upper bound as comma-separated numbers that Java can parse."""
    return ",".join(str(value).removesuffix(".0") for value in bound).replace("inf", "Infinity")


def _space_to_keys(role: str, space: SpaceLayout) -> dict[str, object]:
    keys: dict[str, object] = {"space": space.words, "size": space.size, "fields": len(space.fields)}
    for index, field in enumerate(space.fields):
        keys[f"{index}.name"] = field.name
        keys[f"{index}.kind"] = field.kind
        keys[f"{index}.offset"] = field.offset
        keys[f"{index}.shape"] = ",".join(map(str, field.shape))
        keys[f"{index}.low"] = format_bound(field.low)
        keys[f"{index}.high"] = format_bound(field.high)
    return {f"{role}.{key}": value for key, value in keys.items()}


def _space_from_keys(keys: Mapping[str, str], role: str) -> SpaceLayout:
    fields = []
    for index in range(int(keys[f"{role}.fields"])):
        prefix = f"{role}.{index}"
        field = FieldLayout(
            name=keys[f"{prefix}.name"],
            kind=keys[f"{prefix}.kind"],
            offset=int(keys[f"{prefix}.offset"]),
            shape=_parse_shape(keys[f"{prefix}.shape"], ","),
            low=np.array(keys[f"{prefix}.low"].split(","), np.float32),
            high=np.array(keys[f"{prefix}.high"].split(","), np.float32),
        )
        fields.append(field)
    return SpaceLayout(keys[f"{role}.space"], fields)


def _parse_shape(text: str, separator: str) -> Shape:
    return tuple(int(size) for size in text.split(separator) if size)


def _parse_name_count_pairs(text: str) -> list[tuple[str, int]]:
    pairs = (pair.split(":") for pair in text.split(",") if pair)
    return [(first, int(count)) for first, count in pairs]


def _parse_diagram_line(text: str) -> DiagramLine:
    indented, _, size = text.rpartition(" ")
    depth = (len(indented) - len(indented.lstrip())) // len(INDENT)
    return DiagramLine(depth, indented.strip(), _parse_shape(size, "x"))


def _list_to_keys(name: str, values: Sequence[str]) -> dict[str, object]:
    return {f"{name}.{index}": value for index, value in enumerate(values)}


def _list_from_keys(keys: Mapping[str, str], name: str) -> list[str]:
    values: list[str] = []
    while f"{name}.{len(values)}" in keys:
        values.append(keys[f"{name}.{len(values)}"])
    return values


def _self_test_rows_from_keys(keys: Mapping[str, str]) -> dict[str, Array]:
    columns = {key.removeprefix("test."): value for key, value in keys.items() if key.startswith("test.")}
    count = int(columns.pop("rows", "0"))
    return {name: _table_from_base64(text, count) for name, text in columns.items()}


def _observation_statistics_from_keys(keys: Mapping[str, str]) -> dict[str, Array]:
    names = [name for name in ("training", "recorded") if f"check.{name}" in keys]
    return {name: _table_from_base64(keys[f"check.{name}"], int(keys[f"check.{name}.entries"])) for name in names}


def _table_to_base64(table: Array) -> str:
    return base64.b64encode(table.astype("<f4").tobytes()).decode()


def _table_from_base64(text: str, lines: int) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(lines, -1)
