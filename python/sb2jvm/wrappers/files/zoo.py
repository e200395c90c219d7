"""The RL Zoo's `config.yml`, which says what wrapped the environment."""

import ast
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.source import Source
from sb2jvm.loading.text import load_yaml
from sb2jvm.wrappers.files.folders import NearbyFolders

BEST_MODEL = "best_model"
"""The name under which EvalCallback saves."""

_CONFIG_NAME = "config.yml"
_KEYS = frozenset({"policy", "n_timesteps", "normalize", "frame_stack", "env_wrapper", "vec_env_wrapper"})
_FRAME_STACK = re.compile(r"stable_baselines3\.common\.vec_env(\.vec_frame_stack)?\.VecFrameStack")
_PASSIVE = re.compile(r"stable_baselines3\.common\.vec_env[\w.]*\.Vec(Monitor|CheckNan)\b")


@dataclass(eq=False)
class ZooConfig:
    path: Path
    frame_stack: int | None
    frame_axis: str | None
    wrappers: list[str]
    """The wrappers whose work is left to Java."""
    _normalize: Any

    @property
    def normalize(self) -> Mapping[str, Any] | None:
        """VecNormalize's arguments, or None without the wrapper. They are parsed late, as options may outrank them."""
        value = self._normalize
        if isinstance(value, str):
            try:
                return _parse_dict(value)
            except (SyntaxError, ValueError) as error:
                raise Refusal(
                    f"In {self.path}, `normalize` is Python that sb2jvm will not evaluate: {value!r:.200}. "
                    "Write it with plain values, as in dict(norm_obs=True, clip_obs=5.0)."
                ) from error
        if isinstance(value, dict):
            return value
        return {} if value else None


def find_config(around: NearbyFolders) -> ZooConfig | None:
    """The zoo's `X/config.yml`, for `X` or for the `best_model` beside it. On the Hub it lies beside `X` itself."""
    found = [path for path in [around.own.path / _CONFIG_NAME] if os.path.isfile(path)]
    if not found and around.stem == BEST_MODEL:
        for folder in around.beside.subfolders:
            path = folder.path / _CONFIG_NAME
            # A folder that holds a checkpoint, as a repository from the Hub does, belongs to that one.
            if os.path.isfile(path) and (folder.namesakes or _written_by_zoo(path)) and not any(folder.checkpoints()):
                found.append(path)
    beside = around.beside.path / _CONFIG_NAME
    if not found and _written_by_zoo(beside) and not any(around.others(around.beside.checkpoints())):
        found = [beside]
    return _load_config(found[0]) if len(found) == 1 else None


def _written_by_zoo(path: Path) -> bool:
    """Whether the zoo wrote this config.yml. Many other programs use that name."""
    head = Source(path).head if os.path.isfile(path) else b""
    return b"collections.OrderedDict" in head and b"n_timesteps" in head


def _load_config(path: Path) -> ZooConfig | None:
    """The zoo's settings, or None for those of another program, whose silence on `normalize` means nothing."""
    content = load_yaml(path)
    with reading(path):
        # An OrderedDict is saved as its one argument, a list of pairs.
        settings = dict(content[0] if isinstance(content, list) else content)
        if not isinstance(content, list) and _KEYS.isdisjoint(settings):
            return None
        vector_wrappers = [each for each in _listed(settings.get("vec_env_wrapper")) if not _PASSIVE.search(str(each))]
        stacking = {"n_stack": settings.get("frame_stack")}
        # Only the outermost wrapper can go inside the export, and `frame_stack` lies outside all of them.
        if vector_wrappers and not stacking["n_stack"] and (arguments := _frame_stack_arguments(vector_wrappers[-1])):
            stacking, vector_wrappers = arguments, vector_wrappers[:-1]
        wrappers = [str(each) for each in _listed(settings.get("env_wrapper")) + vector_wrappers]
        frames = int(stacking["n_stack"] or 0) or None
        return ZooConfig(path, frames, stacking.get("channels_order"), wrappers, settings.get("normalize"))


def _listed(wrappers: Any) -> list[Any]:
    """The zoo takes one wrapper or a list. Each is a class's name, or a dict from that name to its arguments."""
    if isinstance(wrappers, list):
        return wrappers
    return [wrappers] if wrappers else []


def _frame_stack_arguments(wrapper: Any) -> dict[str, Any] | None:
    """The arguments of the trainer's VecFrameStack, unless they give each field of a Dict an order of its own."""
    for name, arguments in wrapper.items() if isinstance(wrapper, dict) else ():
        if _FRAME_STACK.fullmatch(name) and arguments.get("channels_order") in (None, "first", "last"):
            return dict(arguments)
    return None


def _parse_dict(text: str) -> dict[str, Any]:
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return {str(word.arg): ast.literal_eval(word.value) for word in keywords}
        case ast.Dict() as literal:
            return dict(ast.literal_eval(literal))
    raise ValueError("not a dict")
