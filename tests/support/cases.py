"""This module loads the test cases: real checkpoints, each with the actions that the real trainer gave.

`tests/corpus` is always there. If SB2JVM_CORPUS names another folder of cases, those that it adds are used too.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from sb2jvm.cli import main

CORPUS = Path(__file__).parents[1] / "corpus"
REFUSED = 2


def run(*words):
    """Runs the sb2jvm command line in this process. An exception that escapes it fails the test."""
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def refusal(*words):
    """Runs a command, asserts that sb2jvm refuses it, and returns the error message."""
    result = run(*words)
    assert result.exit_code == REFUSED, result.output
    return result.stderr


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.facts = json.loads((folder / "case.json").read_text())
        self.name = f"{folder.parent.name}/{folder.name}"
        self.checkpoint = folder / self.facts["checkpoint"]
        self.options = self.facts["options"]
        self.expect = self.facts["expect"]

    def __repr__(self):
        return self.name

    @property
    def rows(self):
        return dict(np.load(self.folder / "expected.npz"))

    def copied_to(self, folder):
        """Returns a copy of the test case in a folder where a test may rename, move and damage its files."""
        shutil.copytree(self.folder, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        return Case(folder)

    def export(self, out, *extra):
        result = run("export", self.checkpoint, "-o", out, *self.options, *extra)
        assert result.exit_code == 0, result.output
        return out

    def assert_actions(self, actions):
        np.testing.assert_allclose(actions, self.rows["action"], rtol=1e-4, atol=self.facts.get("atol", 1e-5))


def case(name):
    return Case(CORPUS / name)


def all_cases(*expect):
    roots = [Path(root) for root in (os.environ.get("SB2JVM_CORPUS"), CORPUS) if root]
    found = {each.name: each for root in roots for each in (Case(path.parent) for path in root.rglob("case.json"))}
    return [found[name] for name in sorted(found) if found[name].expect in expect]
