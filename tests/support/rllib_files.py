"""Changes the files of a copied RLlib or MARLlib case, as users and other settings would."""

import json
import pickle
import shutil

from cases import case, refusal, run
from onnx_replay import assert_parity


class Trial:
    def __init__(self, name, folder):
        self.case = case(name).copied_to(folder / "case")
        self.checkpoint = self.case.checkpoint
        self.out = folder / "model.onnx"

    def find(self, pattern):
        (path,) = self.case.folder.rglob(pattern)
        return path

    def remove(self, *patterns):
        for pattern in patterns:
            path = self.find(pattern)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def configure(self, model=(), **settings):
        """Changes params.json, which the export reads only if params.pkl is gone."""
        self.remove("params.pkl")
        config = json.loads(self.find("params.json").read_text())
        self.find("params.json").write_text(
            json.dumps({**config, **settings, "model": {**config["model"], **dict(model)}})
        )

    def set_release(self, name):
        self.find("*.tune_metadata").write_bytes(pickle.dumps({"ray_version": name}))

    def swap(self, pattern, one, other):
        """Replaces a word inside a pickle with another of the same length."""
        path = self.find(pattern)
        parts = path.read_bytes().split(one.encode())
        assert len(one) == len(other)
        assert len(parts) > 1
        path.write_bytes(other.encode().join(part.replace(other.encode(), one.encode()) for part in parts))

    def exports(self, *options, path=None):
        """Exports the checkpoint, compares it with the trainer's actions, and returns the summary on one line."""
        result = run("export", path or self.checkpoint, "-o", self.out, *options)
        assert result.exit_code == 0, result.output
        assert_parity(self.case, self.out)
        return " ".join(result.output.split())

    def refuses(self, *options, path=None):
        message = refusal("export", path or self.checkpoint, "-o", self.out, *options)
        assert not self.out.exists()
        return message
