"""A model in this process, with its wrapped environment. It is only read: training can go on afterwards."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal, guarded
from sb2jvm.loading.archives import Archive
from sb2jvm.options import Options
from sb2jvm.policy.arrays import Shape
from sb2jvm.policy.description import Policy
from sb2jvm.trainers.sb3 import normalization
from sb2jvm.trainers.sb3.checkpoint import Checkpoint
from sb2jvm.trainers.sb3.surroundings import FieldPath, Surroundings
from sb2jvm.trainers.sb3.surroundings_from_files import surroundings_from_files
from sb2jvm.trainers.sb3.trainer import SB3, Sb3Model
from sb2jvm.wrappers.statistics import Statistics
from sb2jvm.wrappers.vector import Wrappers

_PACKAGES = ("stable_baselines3.", "sb3_contrib.")
_ONLY_WATCHING = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")
_REPRODUCED = ("VecNormalize", "VecFrameStack", "VecTransposeImage")


def read_live(model: Any, options: Options) -> Policy:
    """Describe the policy that `model.save` would write, behind the wrappers of `model.get_env()`."""
    if not any(_is_stock(kind) and kind.__name__ == "BaseAlgorithm" for kind in type(model).__mro__):
        raise TypeError(f"Expected a checkpoint's path or a Stable-Baselines3 model, not {type(model).__name__}.")
    for owner in (model, model.policy):
        if "predict" in vars(owner) or not _is_stock(owner.predict):
            raise Refusal(f"{type(owner).__name__} has a predict of its own, which sb2jvm cannot reproduce.")
    if type(getattr(model.policy, "_orig_mod", model.policy)) is not model.policy_class:  # Past torch.compile.
        raise Refusal(f"The model's policy was replaced by a {type(model.policy).__name__}, which `save` forgets.")
    env = model.get_env()
    if unused := sorted(options.stated() - (SB3.options if env is None else {"no_vec_normalize"})):
        raise Refusal(f"{', '.join(unused)} has no meaning for this live model. Leave it out, or export a saved one.")
    saved = io.BytesIO()
    model.save(saved)
    name = f"The {type(model).__name__} model"

    def find_surroundings(checkpoint: Checkpoint) -> Surroundings:
        if env is None:
            return surroundings_from_files(checkpoint, None, options)
        return _surroundings(checkpoint, env, options.no_vec_normalize)

    with guarded(name):
        return Sb3Model(Archive(saved.getvalue(), name), find_surroundings).stock_policy()


def _is_stock(definition: Any) -> bool:
    return str(definition.__module__).startswith(_PACKAGES)


def _surroundings(checkpoint: Checkpoint, env: Any, unnormalized: bool) -> Surroundings:
    wrappers = Wrappers(None, frames=1, settled=True, live=True)
    transposed: set[FieldPath] = set()
    axes: dict[FieldPath, int] = {}
    for name, wrapper in _wrappers(env):
        inner, outer = _shapes(wrapper.venv), _shapes(wrapper)
        changed = [path for path in outer if inner[path] != outer[path]]
        if name == "VecNormalize":
            wrappers.statistics = _statistics(wrapper)
        elif name == "VecTransposeImage":
            transposed.update(changed)
        else:
            for path in changed:
                axis = int(np.argmax(np.not_equal(inner[path], outer[path])))
                wrappers.frames = outer[path][axis] // inner[path][axis]
                axes[path] = (axis + 1) % 3 if path in transposed else axis
    if unnormalized and wrappers.normalizes:
        raise Refusal("The model's environment normalises observations. Leave no_vec_normalize out.")
    if not (wrappers.statistics or unnormalized) and normalization.shows_use(checkpoint):
        raise Refusal(
            "The model was trained under VecNormalize, but its present environment has none. Wrap that with "
            "VecNormalize.load, or pass no_vec_normalize=True if only rewards were normalised."
        )
    return Surroundings(wrappers, transposed, axes)


def _wrappers(env: Any) -> Iterator[tuple[str, Any]]:
    """The wrappers that change observations, from the model inwards."""
    met = set()
    while "venv" in vars(env):
        name = type(env).__name__
        if not _is_stock(type(env)) or name not in _ONLY_WATCHING + _REPRODUCED or name in met:
            raise Refusal(
                f"The environment has {'a second' if name in met else 'the wrapper'} {name}, and sb2jvm cannot tell "
                "what that does to observations and actions. Save the model and export the file: the caller then "
                "passes observations as that wrapper gives them."
            )
        if name in _REPRODUCED:
            met.add(name)
            yield name, env
        env = env.venv


def _shapes(env: Any) -> dict[FieldPath, Shape]:
    space = env.observation_space
    return {(key,): part.shape for key, part in space.spaces.items()} if space.shape is None else {(): space.shape}


def _statistics(wrapper: Any) -> Statistics:
    running = wrapper.obs_rms if wrapper.norm_obs else {}
    by_path: dict[FieldPath, Any] = (
        {(key,): part for key, part in running.items()} if isinstance(running, dict) else {(): running}
    )
    moments = {path: (np.array(part.mean), np.array(part.var)) for path, part in by_path.items()}
    return Statistics(Path("VecNormalize"), moments, float(wrapper.clip_obs), float(wrapper.epsilon))
