"""JSON and YAML side files."""

import json
from pathlib import Path
from typing import Any

from sb2jvm.errors import reading
from sb2jvm.limits import MAX_TEXT_BYTES, Nesting, check_size


def load_json(path: Path) -> Any:
    with reading(path):
        return json.loads(_content(path))


def load_yaml(path: Path) -> Any:
    """A node under a Python tag, such as the zoo's OrderedDict, is read as if it had no tag."""
    import yaml  # Most exports meet no YAML.

    class Loader(yaml.SafeLoader):
        def untagged(self, tag: str, node: yaml.Node) -> Any:
            if isinstance(node, yaml.SequenceNode):
                return self.construct_sequence(node, deep=True)
            return self.construct_mapping(node, deep=True) if isinstance(node, yaml.MappingNode) else node.value or tag

    Loader.add_multi_constructor("tag:yaml.org,2002:python/", Loader.untagged)
    with reading(path):
        content = yaml.load(_content(path), Loader)
    Nesting(path).check(content)
    return content


def _content(path: Path) -> bytes:
    check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
    return path.read_bytes()
