"""This module finds the Java and Python samples in README.md and docs/, and prepares the folders that they run in.

Each sample runs on its own, beside the demo's model.pkl, its exports model.onnx and model-savedmodel, and CartPole.jar.
Words after a fence's language change that:

    case=sb2/her-sac   the files and exports are those of this case in tests/corpus
    jar=Reach          the jar's class has this name
    trainer=sb2        this environment's interpreter runs it, under the `trainers` marker
    after=RECORDER:A,B it runs after each of these cases of tests/recorders/actors, with that function's variables, and
                       its policy.onnx must give the actions that the trainer played
    excerpt=PATH       it is not run, but must be part of that file, which other tests run
"""

import re
import shutil
import textwrap
from dataclasses import dataclass

from cases import case, run
from jvm_worker import ROOT

_FENCE = re.compile(r"^ *```(java|python)\b(.*)\n((?s:.*?))^ *```", re.MULTILINE)


@dataclass
class DocSample:
    place: str
    language: str
    tags: dict
    code: str

    def __repr__(self):
        return self.place

    def write_files_for_sample(self, folder):
        if "case" in self.tags:
            copy = case(self.tags["case"]).copied_to(folder)
            source, sampling = [copy.checkpoint, *copy.options], bool(copy.rows.keys() & {"probs", "mean"})
        else:
            source, sampling = [shutil.copy(ROOT / "examples" / "cartpole" / "model.pkl", folder)], True
        name = self.tags.get("jar", "CartPole")
        for format, out, mention in (
            ("onnx", "model.onnx", ""),
            ("savedmodel", "model-savedmodel", "savedmodel"),
            ("jar", f"{name}.jar", name),
        ):
            if mention in self.code and not (folder / out).exists():
                flags = ["--sampling"] if sampling else []
                result = run("export", *source, "--format", format, "-o", folder / out, *flags)
                assert result.exit_code == 0, result.output


def find_doc_samples():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text("utf-8")
        for fence in _FENCE.finditer(text):
            line = text.count("\n", 0, fence.start()) + 1
            tags = dict(word.split("=") for word in fence[2].split())
            yield DocSample(f"{page.name}:{line}", fence[1], tags, textwrap.dedent(fence[3]))
