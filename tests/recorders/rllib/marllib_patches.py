"""Applies MARLlib's patches to RLlib, as its add_patch.py would. Import this module before RLlib."""

import importlib.util
import sys
from pathlib import Path

PATCHED = (
    "execution.replay_buffer",
    "execution.train_ops",
    "models.preprocessors",
    "policy.rnn_sequencing",
    "policy.torch_policy",
)


class PatchFinder:
    """Loads the RLlib files that MARLlib's installer replaces, without editing the installed Ray."""

    root = Path(importlib.util.find_spec("marllib").origin).parent / "patch" / "rllib"

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        inner = name[len("ray.rllib.") :]
        if name.startswith("ray.rllib.") and inner in PATCHED:
            file = cls.root / (inner.replace(".", "/") + ".py")
            return importlib.util.spec_from_file_location(name, file)
        return None


sys.meta_path.insert(0, PatchFinder)
