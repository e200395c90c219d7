"""These tests check that exports run on the oldest Python and dependencies that pyproject.toml allows."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest

from cases import case
from environments.build import interpreter
from importer_graphs import model_of
from jvm_worker import ROOT
from onnx_replay import assert_parity, replay

CASES = [
    "sb2/ppo2-normalize-then-stack",
    "sb3/recurrent-ppo-two-layers",
    "rllib/ray29-ppo-connector-filter",
    "marllib/happo-gru",
    "mlagents/ppo-memory",
    "mlagents/ppo-buffer-onnx",
]
RUN_COMMANDS = """
import json, sys
from sb2jvm.cli import main
for words in json.loads(sys.argv[1]):
    main(words, standalone_mode=False)
"""


def run_commands_on_oldest_versions(folder, *commands):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    words = [interpreter("oldest"), "-c", RUN_COMMANDS, json.dumps(commands, default=str)]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_pins_are_the_projects_floors():
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    pins = (ROOT / "tests" / "environments" / "oldest.txt").read_text("utf-8").lower()
    floors = re.findall(r'"([\w-]+)>=([\d.]+)"', re.search(r"^dependencies = \[.*?\]", project, re.M | re.S)[0])
    assert floors
    for name, floor in [("python", re.search(r'requires-python = ">=(.*)"', project)[1]), *floors]:
        assert re.search(rf"{name}==?{re.escape(floor)}(\.0)?$", pins, re.M), name


@pytest.mark.trainers
def test_a_checkpoint_of_each_trainer_is_exported(tmp_path):
    cases = {tmp_path / f"{index}.onnx": case(name) for index, name in enumerate(CASES)}
    commands = [["export", each.checkpoint, *each.options, "-o", out] for out, each in cases.items()]
    run_commands_on_oldest_versions(
        tmp_path, *commands, ["inspect", "0.onnx"], ["export", case(CASES[1]).checkpoint, "--format", "jar"]
    )
    for out, each in cases.items():
        assert_parity(each, out)


@pytest.mark.trainers
def test_an_actor_takes_the_weights_beside_it_and_not_those_in_the_current_folder(tmp_path):
    (tmp_path / "best").mkdir()
    weights = np.random.default_rng(0).normal(size=(2, 4, 2)).astype(np.float32)
    for path, own in zip([tmp_path / "best" / "actor.onnx", tmp_path / "actor.onnx"], weights, strict=True):
        model = model_of([1, 4], "y = MatMul(x, w)", w=own)
        onnx.save(model, path, save_as_external_data=True, location="actor.onnx.data", size_threshold=0)
    spaces = ["--observation-space", "Box(-9,9,(4,))", "--action-space", "Box(-inf,inf,(2,))"]
    run_commands_on_oldest_versions(
        tmp_path, ["export", "best/actor.onnx", *spaces, "--returns", "action", "-o", "out.onnx"]
    )
    rows = np.eye(4, dtype=np.float32)
    np.testing.assert_allclose(replay(tmp_path / "out.onnx", {"obs": rows})["action"], weights[0], rtol=1e-6)
