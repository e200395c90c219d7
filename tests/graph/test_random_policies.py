"""Tests on randomly generated policies that every engine agrees with ONNX's reference evaluator."""

import numpy as np
import onnx
from hypothesis import HealthCheck, assume, given, settings
from onnx.reference import ReferenceEvaluator

from descriptions import random_policies
from jvm_worker import ENGINES, format_for
from onnx_replay import replay_on_session
from sb2jvm.formats.manifest import Manifest
from sb2jvm.formats.table import FORMATS
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy import spaces
from sb2jvm.policy.heads import BernoulliHead
from sb2jvm.verify.replay import verify

STEPS = 4


def random_policy_inputs(policy, inputs):
    random = np.random.default_rng(0)
    columns = []
    for field in spaces.fields(policy.observation_space):
        draw = (
            random.uniform
            if isinstance(field.space, spaces.Box)
            else lambda *args: random.integers(*args, endpoint=True)
        )
        columns.append(draw(*spaces.bounds(field.space), (STEPS, field.size)))
    rows = {"obs": np.hstack(columns).astype(np.float32), "episode_start": np.arange(STEPS) % 3 == 0}
    if "prev_reward" in inputs:
        rows["prev_reward"] = (random.normal(size=STEPS) * ~rows["episode_start"]).astype(np.float32)
    if "mask" in inputs:
        rows["mask"] = np.tile(np.arange(inputs["mask"]) % 3 != 0, (STEPS, 1))
    return rows


def has_nearly_tied_actions(policy, probs):
    head = policy.heads[-1]
    sizes = [2] * 3 if isinstance(head, BernoulliHead) else head.sizes
    ranked = (np.sort(block) for block in np.split(probs, np.cumsum(sizes)[:-1], axis=1))
    return any((block[:, -1] - block[:, -2] < 1e-3).any() for block in ranked)


@given(policy=random_policies())
@settings(max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
def test_engines_agree_with_the_reference_evaluator(policy, jvm, simd_jvm, tmp_path_factory):
    lowered, folder = lower_policy(policy, sampling=True), tmp_path_factory.mktemp("random")
    for format in ("onnx", "savedmodel"):
        FORMATS[format].write(lowered.graph, Manifest.from_policy(policy, lowered, "random"), folder / format)
    onnx.checker.check_model(folder / "onnx", full_check=True)
    rows = random_policy_inputs(policy, lowered.graph.inputs)
    reference = ReferenceEvaluator(onnx.load(folder / "onnx", format="protobuf"))
    expected = replay_on_session(reference, lowered.graph.inputs, list(lowered.graph.outputs), rows)
    assume("probs" not in expected or not has_nearly_tied_actions(policy, expected["probs"]))
    for worker, engine in [*((jvm, engine) for engine in ENGINES), (simd_jvm, "JAVA")]:
        comparison = worker(verify, folder / format_for(engine), {**rows, "action": expected["action"]}, engine)
        assert comparison.matches, f"{comparison}\n{lowered.diagram}"
