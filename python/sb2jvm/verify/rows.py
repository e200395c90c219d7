"""This module reads and checks recordings. A row is one step: an observation, and the trainer's action for it."""

import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.formats.manifest import Manifest
from sb2jvm.loading.arrays import load_npy
from sb2jvm.loading.input_path import InputPath
from sb2jvm.policy.arrays import Array

Rows: TypeAlias = Mapping[str, Array]
"""A recording maps names such as `obs` and `action` to arrays with one entry for each step."""

_MAX_COLUMN_LIST_LENGTH = 300
_COLUMN_DESCRIPTIONS = {
    "obs": "each observation, as the environment emitted it",
    "action": "each deterministic action, as the environment received it",
    "episode_start": "true at each episode's first row, since this policy has state",
    "prev_reward": "the reward of the step before, which this policy reads",
    "mask": "1 for each allowed choice, since this policy never acts without a mask",
}


def read_rows(path: Path) -> Rows:
    """Reads a recording from an `.npz` file, without unpickling anything."""
    source = InputPath(path)
    if source.kind != "zip":
        raise source.wrong_file_refusal("is not an .npz file. Save the rows with numpy.savez")
    rows = {}
    for name in _COLUMN_DESCRIPTIONS:
        if f"{name}.npy" in source.archive:
            content = source.archive.read(f"{name}.npy")
            try:
                rows[name] = load_npy(content)
            except Exception as error:
                raise Refusal(
                    f"`{name}` in {path} is not a plain array ({error}). Save one flat list of numbers for each row."
                ) from error
    if "obs" not in rows or "action" not in rows:
        held = [name.removesuffix(".npy") for name in source.archive.names]
        listed = textwrap.shorten(", ".join(held), _MAX_COLUMN_LIST_LENGTH, placeholder=" ...") or "nothing"
        missing = _describe_columns(name for name in ("obs", "action") if name not in rows)
        raise Refusal(f"{path} holds {listed}. Save these arrays in it too, under these names:{missing}")
    return rows


def validate_rows(rows: Rows, manifest: Manifest) -> Rows:
    """Raises `Refusal` if a recording does not fit the export. Returns its arrays reshaped to two dimensions."""
    needed = {
        "obs": True,
        "action": True,
        "episode_start": manifest.state_size > 0 or manifest.reads_reward,
        "prev_reward": manifest.reads_reward,
        "mask": manifest.mask == "required",
    }
    missing = [name for name in needed if needed[name] and name not in rows]
    if missing:
        raise Refusal(f"The rows lack arrays that this export needs. Record them too:{_describe_columns(missing)}")
    count = len(np.atleast_1d(rows["obs"]))
    if not count:
        raise Refusal("There are no rows, so nothing would be checked. Record some.")
    tables = {name: _as_numeric_table(name, rows[name], count) for name in _COLUMN_DESCRIPTIONS if name in rows}
    widths = {"obs": manifest.observation.size, "action": manifest.action.size, "episode_start": 1, "prev_reward": 1}
    if manifest.mask_size:
        widths["mask"] = manifest.mask_size
    else:  # A recorder saves the environment's mask even for a policy that takes none, so the mask is dropped.
        tables.pop("mask", None)
    for name, table in tables.items():
        if table.shape[1] != widths[name]:
            raise Refusal(
                f"`{name}` has {table.shape[1]} numbers in a row, and the export expects {widths[name]}. "
                "Check that the rows are this policy's, and come from one environment."
            )
    if manifest.mask_size:
        tables.setdefault("mask", np.ones((count, manifest.mask_size), bool))
        _refuse_masks_allowing_nothing(tables["mask"], manifest)
    return tables


def _describe_columns(names: Iterable[str]) -> str:
    return "".join(f"\n  {name}: {_COLUMN_DESCRIPTIONS[name]}" for name in names)


def _refuse_masks_allowing_nothing(masks: Array, manifest: Manifest) -> None:
    for head in manifest.mask_heads:
        bad = np.flatnonzero(~masks[:, head].any(axis=1))
        if bad.size:
            raise Refusal(f"`mask` allows no choice in row {bad[0]}. It must hold 1 for each allowed choice.")


def _as_numeric_table(name: str, values: Array, count: int) -> Array:
    if values.dtype.kind not in "biuf":
        raise Refusal(f"`{name}` has the type {values.dtype}. Save it as numbers.")
    if values.shape[:1] != (count,):
        raise Refusal(f"`{name}` has the shape {values.shape}, and there are {count} rows. Save one entry for each.")
    table = values.reshape(count, -1)
    bad = np.flatnonzero(~np.isfinite(table).all(axis=1))
    if bad.size:
        raise Refusal(f"`{name}` holds a NaN or an infinity in row {bad[0]}. Record the rows again.")
    return table
