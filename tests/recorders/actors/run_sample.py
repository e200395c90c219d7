"""This script records a case, and then runs a sample of docs/actors.md as the end of that case's training script.

python run_sample.py record_cleanrl cleanrl-dqn sample.py

The variable SETTINGS may hold other settings for the case, as JSON.
"""

import importlib
import json
import os
import sys
from pathlib import Path

import sb2jvm

if __name__ == "__main__":
    recorder, case, sample = sys.argv[1:]
    code = compile(Path(sample).read_text("utf-8"), sample, "exec")
    names = importlib.import_module(recorder).CASES[case](case, **json.loads(os.environ.get("SETTINGS", "{}")))
    exec(code, {**names, "sb2jvm": sb2jvm})
