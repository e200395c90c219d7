"""The plan for Stable-Baselines3. A trace starts at the tensor that `_predict` gets, before `preprocess_obs`."""

import re
from typing import Any

from sb2jvm.loading.source import Source
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import Continuous, Head
from sb2jvm.readers import sb3
from sb2jvm.readers.sb3 import algorithms
from sb2jvm.readers.sb3.actions import action_head, box_head
from sb2jvm.readers.sb3.checkpoint import TRAINER, Checkpoint
from sb2jvm.readers.sb3.environment import Environment, as_chw
from sb2jvm.readers.sb3.inputs import counted_from_zero
from sb2jvm.readers.sb3.networks import Network
from sb2jvm.readers.sb3.stated import stated_environment
from sb2jvm.tracing import baselines
from sb2jvm.tracing.launching import for_probe
from sb2jvm.tracing.networks import Traced
from sb2jvm.tracing.plan import Plan, unless_custom
from sb2jvm.tracing.recording import Recording

_SYSTEM = "system_info.txt"


def plan(source: Source, options: Options) -> Plan:
    checkpoint = Checkpoint.of(source.archive)
    environment = stated_environment(checkpoint, source.path, options)
    stock = unless_custom(lambda: sb3.describe(checkpoint, lambda: environment))
    frames = counted_from_zero(environment.unwrap(checkpoint)[0])

    def around(traced: Traced, recording: Recording) -> Policy:
        algorithm = algorithms.identify(checkpoint.data) or algorithms.by_attributes(
            checkpoint.data, recording.masked, recurrent="state" in traced.layer.graph.inputs
        )
        network, space = Network([], *traced.parts), checkpoint.action_space
        head: Head
        if isinstance(space, spaces.Box):
            head = box_head(space, network, recording.report["tanh"], recording.report["rescales"])
        else:
            head = Continuous([]) if recording.decides else action_head(checkpoint, algorithm, network)
        return sb3.assemble(checkpoint, algorithm, environment, [], traced.chain(), head)

    job = {
        "probe": "sb3",
        "model_space": for_probe(checkpoint.observation_space),
        "python": _saving_python(source),
        "wrappers": _wrappers_job(checkpoint, environment, frames),
    }
    actions, moments = checkpoint.action_space, baselines.moments(environment.wrappers, frames)
    files = {name: source.archive.read(name) for name in ("data", "policy.pth")}
    return Plan(TRAINER, frames, actions, job, stock, around, baselines.heads(actions), moments, files)


def _saving_python(source: Source) -> list[int] | None:
    found = _SYSTEM in source.archive and re.search(rb"Python: (\d+)\.(\d+)", source.archive.read(_SYSTEM))
    return [int(number) for number in found.groups()] if found else None


def _wrappers_job(checkpoint: Checkpoint, environment: Environment, frames: spaces.Space) -> dict[str, Any]:
    wrappers, transposed = environment.wrappers, environment.transposed
    job = baselines.wrappers_job(wrappers, frames)
    saved = wrappers.statistics.moments if wrappers.statistics else {}
    means = {
        field.space: saved[field.path][0]
        for field in spaces.fields(checkpoint.observation_space)
        if field.path in transposed and field.path in saved
    }
    # Transposing comes last, as the trainer adds it, unless the statistics are those of transposed images.
    early = any(as_chw(mean, image) is mean for image, mean in means.items())
    if transposed:
        job["order"].insert(0 if early else len(job["order"]), "transpose")
    orders = {
        path: "first" if axis == 0 and (early or path not in transposed) else "last"
        for path, axis in environment.stack_axes.items()
    }
    job["channels_order"] = [orders[()] if () in orders else {path[0]: order for path, order in orders.items()}]
    return job
