"""The plan for Stable-Baselines 2. A trace starts at the policy's placeholder, before its encoding and scaling."""

import os

from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.chains import clip_to, rescale_to
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Continuous, Head
from sb2jvm.policy.layers import Chain, Clip
from sb2jvm.readers import sb2
from sb2jvm.readers.sb2.actions import action_head
from sb2jvm.readers.sb2.checkpoint import load_checkpoint
from sb2jvm.readers.sb2.networks import Network
from sb2jvm.readers.sb2.surroundings import TRAINER, Surroundings
from sb2jvm.tracing import baselines
from sb2jvm.tracing.networks import Traced
from sb2jvm.tracing.plan import Plan, unless_custom
from sb2jvm.tracing.recording import Recording


def plan(source: Source, options: Options) -> Plan:
    stock = unless_custom(lambda: sb2.read(source, options))
    outside = Surroundings.of(load_checkpoint(source), source.path, options)
    algorithm, space = outside.algorithm, outside.action_space

    def around(traced: Traced, recording: Recording) -> Policy:
        head: Head = Continuous([], None, _finishing(outside))
        if not recording.decides:
            head = action_head(algorithm, space, Network([], *traced.parts))
        return outside.policy(outside.casting(pixels=len(outside.model_space.shape) == 3), traced.chain(), head)

    job = {
        "probe": "sb2",
        "checkpoint": os.path.abspath(source.path),
        "algorithm": algorithm.name,
        "family": algorithm.family,
        "policy": algorithm.policy,
        "her": outside.her,
        "wrappers": baselines.wrappers_job(outside.wrappers, outside.observation_space),
    }
    moments = baselines.moments(outside.wrappers, outside.observation_space)
    return Plan(TRAINER, outside.observation_space, space, job, stock, around, baselines.heads(space), moments)


def _finishing(outside: Surroundings) -> Chain:
    """What `predict` does to the policy's own action."""
    space, family = outside.action_space, outside.algorithm.family
    if not isinstance(space, spaces.Box):
        return []
    return clip_to(space) if family == "common" else [*([Clip(-1, 1)] if family == "ddpg" else []), *rescale_to(space)]
