"""This module runs an export step by step in Python, as Java's `PolicyRunner` does, without a JVM."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sb2jvm.errors import Refusal
from sb2jvm.extras import require_installed
from sb2jvm.formats.exported_graph import read_graph
from sb2jvm.formats.manifest import Manifest
from sb2jvm.policy.arrays import Array
from sb2jvm.verify import same_action
from sb2jvm.verify.numpy_engine import NumpyEngine

_RunGraphFunction: TypeAlias = Callable[[Mapping[str, Array]], Mapping[str, Array]]
"""An engine is a function from a graph's named inputs to its named outputs."""


class InvalidStepError(Exception):
    """This error marks a step at which the Java library would throw an exception. The message says why."""


class PythonRunner:
    """This runs an export for one agent and carries its recurrent state. Call `reset` before each episode."""

    def __init__(self, export: Path, manifest: Manifest, sample: bool) -> None:
        self._manifest, self._sample = manifest, sample
        graph = read_graph(export, manifest)
        self._engine: _RunGraphFunction = NumpyEngine(graph).run if graph else _load_tensorflow_engine(export)
        fields = manifest.observation.fields
        self._discrete = np.flatnonzero(~same_action.continuous_entries(manifest.observation))
        self._low = np.concatenate([np.broadcast_to(field.low, field.size) for field in fields])[self._discrete]
        self._high = np.concatenate([np.broadcast_to(field.high, field.size) for field in fields])[self._discrete]
        self.reset(seed=0)

    def reset(self, seed: int) -> None:
        """Starts an episode: clears the recurrent state, and seeds the generator for sampled actions."""
        self._state = np.zeros((1, self._manifest.state_size), np.float32)
        self._random = np.random.default_rng(seed)

    def compute_action(self, observation: Array, mask: Array | None, prev_reward: float) -> Array:
        """Returns the policy's action for one step. The observation, the mask and the action are flat vectors."""
        manifest = self._manifest
        rounded = observation.astype(np.float32)
        self._require_valid_observation(rounded)
        inputs = {"obs": rounded[None]}
        if manifest.format > 1:
            inputs["obs_low"] = (observation.astype(np.float64) - rounded).astype(np.float32)[None]
        if manifest.state_size:
            inputs["state"] = self._state
        if manifest.reads_reward:
            inputs["prev_reward"] = np.array([[prev_reward]], np.float32)
        if manifest.mask_size:
            inputs["mask"] = self._validated_mask_input(mask)[None]
        elif manifest.mask == "observation":
            self._require_an_allowed_choice(rounded)
        if manifest.sampling:
            inputs["noise"] = self._draw_sampling_noise()[None]

        outputs = self._engine(inputs)
        self._state = outputs.get("next_state", self._state)
        action: Array = outputs["action"][0]
        if not np.isfinite(action).all():
            raise InvalidStepError(
                "The policy's action holds a NaN or an infinity, as when an observation is far too large"
            )
        return action

    def _require_valid_observation(self, observation: Array) -> None:
        valid = np.isfinite(observation)
        if self._discrete.size:
            choices = observation[self._discrete]
            valid[self._discrete] = choices == np.rint(choices).clip(self._low, self._high)
        if not valid.all():
            index = valid.argmin()
            raise InvalidStepError(
                f"observation[{index}] is {observation[index]}, which the observation space does not hold"
            )

    def _validated_mask_input(self, mask: Array | None) -> Array:
        size = self._manifest.mask_size
        if mask is None:
            if self._manifest.mask == "required":
                raise InvalidStepError(
                    "This policy never acts without a mask, and the environment has neither a method `action_masks` "
                    "nor `action_mask` in its info"
                )
            return np.ones(size, np.float32)
        if len(mask) != size:
            raise InvalidStepError(f"The mask has {len(mask)} entries, and the export expects {size}")
        self._require_an_allowed_choice(mask)
        return mask.astype(np.float32)

    def _require_an_allowed_choice(self, mask: Array) -> None:
        for head in self._manifest.mask_heads:
            if not (mask[head.start : head.stop] > 0).any():
                raise InvalidStepError("The mask allows no choice")

    def _draw_sampling_noise(self) -> Array:
        """Draws the graph's sampling noise, or zeros for deterministic actions. The manifest uses NumPy's names."""
        parts = []
        for distribution, count in self._manifest.noise:
            if self._sample:
                parts.append(getattr(self._random, distribution)(size=count))
            else:
                parts.append(np.zeros(count))
        return np.concatenate(parts, dtype=np.float32)


def _load_tensorflow_engine(export: Path) -> _RunGraphFunction:
    require_installed("tensorflow", extra="savedmodel", purpose="Playing a SavedModel")
    import tensorflow as tf

    session = tf.compat.v1.Session(graph=tf.Graph())
    try:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(export)).signature_def
    except (RuntimeError, tf.errors.OpError) as error:
        raise Refusal(f"TensorFlow cannot load {export}: {error}") from error
    signature = signatures["wide" if "wide" in signatures else "serving_default"]
    fetches = {name: tensor.name for name, tensor in signature.outputs.items()}

    def run_session(inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        feeds = {signature.inputs[name].name: array for name, array in inputs.items()}
        outputs: Mapping[str, Array] = session.run(fetches, feeds)
        return outputs

    return run_session
