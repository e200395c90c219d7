"""Puts the wrappers of Stable-Baselines 2 or 3 around an environment."""

from types import ModuleType
from typing import Any, Dict

from ...checking.probe.user_code import CheckpointUnpickler


def wrap(vec_env: ModuleType, environment: object, wrappers: Dict[str, Any], loader: CheckpointUnpickler) -> Any:
    """Wraps the environment in a DummyVecEnv and the listed wrappers, from the trainer's module `vec_env`."""
    wrapped = vec_env.DummyVecEnv([lambda: environment])
    for index, name in enumerate(wrappers["order"]):
        if name == "stack":
            wrapped = vec_env.VecFrameStack(wrapped, wrappers["frames"], *wrappers["channels_order"])
        elif name == "transpose":
            wrapped = vec_env.VecTransposeImage(wrapped)
        else:
            own_space = wrapped.observation_space
            wrapped = _wrap_in_vec_normalize(vec_env, wrapped, wrappers, loader)
            # The releases that allowed transposing after VecNormalize left the image's space unchanged.
            if "transpose" in wrappers["order"][index:]:
                wrapped.observation_space = own_space
    return wrapped


def _wrap_in_vec_normalize(
    vec_env: ModuleType, wrapped: Any, wrappers: Dict[str, Any], loader: CheckpointUnpickler
) -> Any:
    with open(wrappers["statistics"], "rb") as file:
        saved = loader.load(file)
    # A bare RunningMeanStd holds no settings, so the export's own clip and epsilon fill in.
    settings = {key: vars(saved).get(key, wrappers[key]) for key in ("clip_obs", "epsilon")}
    statistics = vars(saved).get("obs_rms", saved)
    if isinstance(statistics, dict) and len(statistics) < len(wrapped.observation_space.spaces):
        settings["norm_obs_keys"] = list(statistics)
    wrapper = vec_env.VecNormalize(wrapped, training=False, norm_reward=False, **settings)
    wrapper.obs_rms = statistics
    return wrapper
