"""Reads the RL Zoo's `config.yml`, which says which wrappers the training environment had."""

import ast
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.loading.input_path import InputPath
from sb2jvm.loading.text import load_yaml
from sb2jvm.wrappers.files.folders import NearbyFolders

BEST_MODEL_FILE_STEM = "best_model"
"""This is the file name under which EvalCallback saves the best model."""

_CONFIG_NAME = "config.yml"
_ZOO_KEYS = frozenset({"policy", "n_timesteps", "normalize", "frame_stack", "env_wrapper", "vec_env_wrapper"})
_FRAME_STACK_CLASS_PATTERN = re.compile(r"stable_baselines3\.common\.vec_env(\.vec_frame_stack)?\.VecFrameStack")
_READ_ONLY_WRAPPER_PATTERN = re.compile(r"stable_baselines3\.common\.vec_env[\w.]*\.Vec(Monitor|CheckNan)\b")


@dataclass(eq=False)
class ZooConfig:
    path: Path
    frame_stack: int | None
    frame_axis: str | None
    wrappers: list[str]
    """These are the declared wrappers that the export leaves out, so that the Java caller must do their work."""
    _normalize: object

    @property
    def normalize_kwargs(self) -> Mapping[str, Any] | None:
        """Returns VecNormalize's arguments, or None without it. Parsing is lazy, since options may override them."""
        value = self._normalize
        if isinstance(value, str):
            try:
                return _parse_dict_literal(value)
            except (SyntaxError, ValueError) as error:
                raise Refusal(
                    f"In {self.path}, `normalize` is Python that sb2jvm will not evaluate: {value!r:.200}. "
                    "Write it with plain values, as in dict(norm_obs=True, clip_obs=5.0)."
                ) from error
        if isinstance(value, dict):
            return value
        return {} if value else None


def find_zoo_config(around: NearbyFolders) -> ZooConfig | None:
    """Loads the RL Zoo's `X/config.yml` for `X.zip` or `best_model.zip`, or the config that the Hub puts beside it."""
    own = around.own.path / _CONFIG_NAME
    found = [own] if os.path.isfile(own) else []
    if not found and around.stem == BEST_MODEL_FILE_STEM:
        for folder in around.beside.subfolders:
            path = folder.path / _CONFIG_NAME
            from_zoo = os.path.isfile(path) and (folder.sibling_checkpoints_named_like_folder or _written_by_zoo(path))
            # A folder with its own checkpoint, such as a Hugging Face repository, holds that checkpoint's config.
            if from_zoo and not any(folder.checkpoint_paths()):
                found.append(path)
    beside = around.beside.path / _CONFIG_NAME
    if (
        not found
        and _written_by_zoo(beside)
        and not any(around.exclude_exported_checkpoint(around.beside.checkpoint_paths()))
    ):
        found = [beside]
    return _load_config(found[0]) if len(found) == 1 else None


def _written_by_zoo(path: Path) -> bool:
    """Returns whether the RL Zoo wrote this config.yml, since many other programs use that file name."""
    head = InputPath(path).first_bytes if os.path.isfile(path) else b""
    return b"collections.OrderedDict" in head and b"n_timesteps" in head


def _load_config(path: Path) -> ZooConfig | None:
    """Returns the RL Zoo's settings, or None for another program's file, where a missing `normalize` means nothing."""
    content = load_yaml(path)
    with refusing_corrupt_file(path):
        # YAML saves an OrderedDict as its constructor's only argument, which is a list of pairs.
        settings = dict(content[0] if isinstance(content, list) else content)
        if not isinstance(content, list) and _ZOO_KEYS.isdisjoint(settings):
            return None
        listed = _as_wrapper_list(settings.get("vec_env_wrapper"))
        vector_wrappers = [each for each in listed if not _READ_ONLY_WRAPPER_PATTERN.search(str(each))]
        stacking = {"n_stack": settings.get("frame_stack")}
        # Only the outermost wrapper can be exported, and the zoo applies `frame_stack` outside every listed wrapper.
        if vector_wrappers and not stacking["n_stack"] and (arguments := _frame_stack_arguments(vector_wrappers[-1])):
            stacking, vector_wrappers = arguments, vector_wrappers[:-1]
        wrappers = [str(each) for each in _as_wrapper_list(settings.get("env_wrapper")) + vector_wrappers]
        frames = int(stacking["n_stack"] or 0) or None
        return ZooConfig(path, frames, stacking.get("channels_order"), wrappers, settings.get("normalize"))


def _as_wrapper_list(wrappers: object) -> list[object]:
    """Returns the config's wrappers as a list. Each is a class name, or a dict from that name to its arguments."""
    if isinstance(wrappers, list):
        return wrappers
    return [wrappers] if wrappers else []


def _frame_stack_arguments(wrapper: object) -> dict[str, object] | None:
    """Returns the arguments of a VecFrameStack entry, or None for another wrapper or a per-field `channels_order`."""
    if not isinstance(wrapper, dict):
        return None
    for name, arguments in wrapper.items():
        if _FRAME_STACK_CLASS_PATTERN.fullmatch(name) and arguments.get("channels_order") in (None, "first", "last"):
            return dict(arguments)
    return None


def _parse_dict_literal(text: str) -> dict[str, Any]:
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return {str(word.arg): ast.literal_eval(word.value) for word in keywords}
        case ast.Dict() as literal:
            return dict(ast.literal_eval(literal))
    raise ValueError("not a dict")
