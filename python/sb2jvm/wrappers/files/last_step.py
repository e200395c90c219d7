"""Reads what a model's own file shows of its last training step and of the wrappers that it was trained under."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sb2jvm.policy.spaces import Space
from sb2jvm.wrappers.files.statistics import ObservationsByField, observations_by_field


@dataclass(eq=False)
class LastTrainingStep:
    """Holds what a Stable-Baselines3 model saved of its last training step. Other kinds of file get the defaults."""

    steps: int = 0
    environments: int = 1
    seen: ObservationsByField = field(default_factory=dict)
    """This is `_last_obs`, the model's last input. A model that a callback saved is one step behind its environment."""
    original: ObservationsByField = field(default_factory=dict)
    """This is `_last_original_obs`. With VecNormalize, it is the raw `_last_obs` of an off-policy model, or the raw
    first reset of any other. Without VecNormalize, only off-policy models save it: the step before `_last_obs`."""
    off_policy: bool = False
    rollout_steps: int = 0
    """This is the number of environment steps between two updates of PPO, A2C or TRPO."""
    learn_steps: int = 0
    """This is the number of environment steps in the last call of `learn`."""
    earlier_steps: int = 0
    """This is the number of steps in all calls of `learn` before the last, as far as the file shows them."""
    saved_mid_training: bool = False
    """This is true if the model was saved before `learn` reached its end."""
    had_no_vec_normalize: bool = False
    """This is true if the model was trained, and had no VecNormalize when it last reset its environments."""
    started_at: float = 0.0
    """This is the time when the last call of `learn` began, in Unix seconds. It also identifies the training run."""
    saved_at: float = 0.0
    """This is the time when the model's file was last written, in Unix seconds."""

    @classmethod
    def from_attributes(cls, data: Mapping[str, Any]) -> LastTrainingStep:
        steps, environments = int(data.get("num_timesteps") or 0), int(data.get("n_envs") or 1)
        first_step, total = int(data.get("_num_timesteps_at_start") or 0), int(data.get("_total_timesteps") or 0)
        # ARS keeps neither its progress nor its last observation up to date.
        remaining = 0 if "n_delta" in data else data.get("_current_progress_remaining") or 0
        rollout_steps = int(data["n_steps"]) * environments if "gae_lambda" in data else 0

        # By default each call of `learn` restarts the step count, but never the update count.
        rollouts = int(data.get("_n_updates") or 0) // int(data.get("n_epochs") or 1)
        last_update = round((1 - remaining) * total)
        updated_steps = last_update - first_step if first_step < last_update <= steps else 0
        started_at = float(data.get("start_time") or 0)
        seen = observations_by_field(data.get("_last_obs"))
        return cls(
            steps,
            environments,
            seen,
            observations_by_field(data.get("_last_original_obs")),
            off_policy="buffer_size" in data,
            rollout_steps=rollout_steps,
            learn_steps=steps - first_step,
            earlier_steps=max(first_step, rollouts * rollout_steps - updated_steps),
            saved_mid_training=remaining > 0 or steps < total,
            had_no_vec_normalize=bool(steps or seen) and data.get("_last_original_obs", "unsaved") is None,
            # Later releases save the start time in nanoseconds.
            started_at=started_at / 1e9 if started_at > 1e12 else started_at,
        )

    @property
    def resumed_without_reset(self) -> bool:
        """Returns whether the last `learn` resumed training without a reset, and so may have missed a VecNormalize."""
        return self.learn_steps < self.steps

    def is_same_run(self, other: LastTrainingStep) -> bool:
        return self.started_at == other.started_at != 0


@dataclass(eq=False)
class ModelFacts:
    """Holds a model's spaces and last training step, and what they alone show about its use of VecNormalize."""

    space: Space
    action_space: Space
    last: LastTrainingStep = field(default_factory=LastTrainingStep)
    wrapped: bool | None = None
    """This says whether the model had a VecNormalize, even one only for rewards. None means that this is uncertain."""
    normalized: bool | None = None
    """This says whether the model's observations were normalised. None means that this is uncertain."""
    vec_normalize_sign: str = ""
    """This is a sentence for the user that names the model's sign of VecNormalize, or "" if there is no sign."""
