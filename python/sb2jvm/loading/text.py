"""Reads the JSON and YAML files that trainers save beside a checkpoint."""

import json
from pathlib import Path
from typing import Any

from sb2jvm.errors import Refusal, refusing_corrupt_file
from sb2jvm.limits import MAX_YAML_BYTES, NestingChecker, check_size
from sb2jvm.loading.archives import read_file


def load_json(path: Path) -> Any:
    with refusing_corrupt_file(path):
        try:
            return json.loads(read_file(path))
        except json.JSONDecodeError as error:
            raise _syntax_error_refusal(path, error.lineno, error.msg) from error


def load_yaml(path: Path) -> Any:
    """Reads a YAML file without building Python objects. A Python tag, such as the zoo's OrderedDict, is ignored."""
    import yaml  # PyYAML is imported late, since most exports read no YAML and start sooner without it.

    class _TagIgnoringLoader(yaml.SafeLoader):
        def construct_without_tag(self, tag: str, node: yaml.Node) -> object:
            if isinstance(node, yaml.SequenceNode):
                return self.construct_sequence(node, deep=True)
            if isinstance(node, yaml.MappingNode):
                return self.construct_mapping(node, deep=True)
            return node.value or tag

    _TagIgnoringLoader.add_multi_constructor("tag:yaml.org,2002:python/", _TagIgnoringLoader.construct_without_tag)
    with refusing_corrupt_file(path):
        check_size(path, path.stat().st_size, MAX_YAML_BYTES)
        try:
            content = yaml.load(read_file(path), _TagIgnoringLoader)
        except yaml.MarkedYAMLError as error:
            assert error.problem_mark
            problem = str(error.problem)
            if error.context_mark and error.context_mark.line != error.problem_mark.line:
                problem += f", {error.context} from line {error.context_mark.line + 1}"
            raise _syntax_error_refusal(path, error.problem_mark.line + 1, problem) from error
    NestingChecker(path).check(content)
    return content


def _syntax_error_refusal(path: Path, line: int, problem: str) -> Refusal:
    return Refusal(f"{path} has a syntax error in line {line} ({problem}). Mend it, or restore the trainer's own file.")
