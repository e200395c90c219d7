"""The RL Zoo's `config.yml`, which says what wrapped the environment."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.text import load_yaml

CONFIG_NAME = "config.yml"


@dataclass(eq=False)
class ZooConfig:
    path: Path
    normalize: Mapping[str, Any] | None
    """VecNormalize's arguments, or None without the wrapper."""
    frame_stack: int | None
    wrappers: list[str]


def load_config(path: Path) -> ZooConfig:
    content = load_yaml(path)
    with reading(path):
        # An OrderedDict is saved as its one argument, a list of pairs.
        settings = dict(content[0] if isinstance(content, list) else content)
        wrappers = [settings.get(key) or [] for key in ("env_wrapper", "vec_env_wrapper")]
        return ZooConfig(
            path,
            _normalize(settings.get("normalize", False), path),
            int(settings.get("frame_stack") or 0) or None,
            [str(wrapper) for entry in wrappers for wrapper in (entry if isinstance(entry, list) else [entry])],
        )


def _normalize(value: Any, path: Path) -> Mapping[str, Any] | None:
    if isinstance(value, str):
        try:
            return _parse_dict(value)
        except (SyntaxError, ValueError) as error:
            raise Refusal(
                f"In {path}, `normalize` is Python that sb2jvm will not evaluate: {value!r:.200}. "
                "Write it with plain values, as in dict(norm_obs=True, clip_obs=5.0)."
            ) from error
    if isinstance(value, dict):
        return value
    return {} if value else None


def _parse_dict(text: str) -> dict[str, Any]:
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return {str(word.arg): ast.literal_eval(word.value) for word in keywords}
        case ast.Dict() as literal:
            return dict(ast.literal_eval(literal))
    raise ValueError("not a dict")
