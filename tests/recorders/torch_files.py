"""Writes tests/loading/torch_files. Run `python torch_files.py OUTPUT_FOLDER` in the sb3 environment."""

import sys
from pathlib import Path

import torch

grid = torch.arange(24.0).reshape(4, 6) - 5
content = {
    "grid": grid,
    "view": grid[1:, ::2].T,
    "expanded": grid[0, :1].expand(3),
    "scalar": grid[2, 3],
    "empty": torch.zeros(0, 3),
    "parameter": torch.nn.Parameter(grid.clone()),
    **{name: grid.to(getattr(torch, name)) for name in ("float16", "bfloat16", "float64", "int64")},
}
for name, zipped in (("zip.pt", True), ("legacy.pt", False)):
    torch.save(content, Path(sys.argv[1], name), _use_new_zipfile_serialization=zipped)
