"""What a model's own file shows of the wrappers that it was trained under."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sb2jvm.policy.spaces import Space
from sb2jvm.wrappers.files.statistics import Batch, as_batch


@dataclass(eq=False)
class LastStep:
    """What a Stable-Baselines3 model saved of its last training step. Any other file gives the defaults."""

    steps: int = 0
    environments: int = 1
    seen: Batch = field(default_factory=dict)
    """`_last_obs`, the observation that the model saw last. In a callback it is the one before the newest."""
    original: Batch = field(default_factory=dict)
    """`_last_original_obs`. Under VecNormalize it is the raw form of `seen` for an off-policy model, and of the first
    reset for any other. Without the wrapper only an off-policy model has it, and it is the step before `seen`."""
    off_policy: bool = False
    rollout_steps: int = 0
    """The steps between two updates of PPO, A2C or TRPO."""
    learn_steps: int = 0
    """The steps of the last call of `learn`."""
    earlier_steps: int = 0
    """The steps of all calls of `learn` before that one, as far as the file shows them."""
    early: bool = False
    """Whether the model was saved before `learn` reached its end."""
    unwrapped: bool = False
    """Whether the model was trained, and met no VecNormalize when it last reset its environments."""
    started_at: float = 0.0
    """When the last call of `learn` began, in Unix seconds. This also tells one run from another."""
    saved_at: float = 0.0
    """When the model's file was last written."""

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> LastStep:
        steps, environments = int(data.get("num_timesteps") or 0), int(data.get("n_envs") or 1)
        first_step, total = int(data.get("_num_timesteps_at_start") or 0), int(data.get("_total_timesteps") or 0)
        # ARS keeps neither its progress nor its last observation up to date.
        remaining = 0 if "n_delta" in data else data.get("_current_progress_remaining") or 0
        rollout_steps = int(data["n_steps"]) * environments if "gae_lambda" in data else 0

        # `learn` counts its steps from zero again by default, but never its updates.
        rollouts = int(data.get("_n_updates") or 0) // int(data.get("n_epochs") or 1)
        last_update = round((1 - remaining) * total)
        updated_steps = last_update - first_step if first_step < last_update <= steps else 0
        started_at = float(data.get("start_time") or 0)
        seen = as_batch(data.get("_last_obs"))
        return cls(
            steps,
            environments,
            seen,
            as_batch(data.get("_last_original_obs")),
            off_policy="buffer_size" in data,
            rollout_steps=rollout_steps,
            learn_steps=steps - first_step,
            earlier_steps=max(first_step, rollouts * rollout_steps - updated_steps),
            early=remaining > 0 or steps < total,
            unwrapped=bool(steps or seen) and data.get("_last_original_obs", "unsaved") is None,
            started_at=started_at / 1e9 if started_at > 1e12 else started_at,  # Later releases save nanoseconds.
        )

    @property
    def resumed(self) -> bool:
        """Whether `learn` went on without a reset, in which case `unwrapped` speaks only of the earlier training."""
        return self.learn_steps < self.steps

    def is_same_run(self, other: LastStep) -> bool:
        return self.started_at == other.started_at != 0


@dataclass(eq=False)
class SavedModel:
    """A model's spaces and last step, and what follows from them alone."""

    space: Space
    action_space: Space
    last: LastStep = field(default_factory=LastStep)
    wrapped: bool | None = None
    """Whether there was a VecNormalize, if only for rewards. None if that is not certain."""
    normalized: bool | None = None
    """Whether observations were normalised. None if that is not certain."""
    suspicion: str = ""
    """A sentence that names a sign of VecNormalize."""
