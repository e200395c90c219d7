"""Lists the behaviours that differ between Ray's releases, and looks them up for a checkpoint's release."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from sb2jvm.errors import Refusal

Version: TypeAlias = tuple[int, ...]
T = TypeVar("T")

OLDEST_RELEASE: Version = (0, 8, 0)
FIRST_UNCHECKED_RELEASE: Version = (2, 62)
"""This is the first Ray release whose source was not checked. It is assumed to act like the one before, bugs aside."""
_NEXT_RELEASE_BY_NIGHTLY_VERSION: dict[str, Version] = {"0.9.0.dev0": (1, 0, 1), "1.1.0.dev0": (1, 1, 1)}
"""This maps Ray's early nightly builds to the first newer release. Later nightly builds kept one name for years."""


@dataclass(frozen=True)
class BehaviorByRayRelease(Generic[T]):
    """Maps each Ray release in which a behaviour changed to its new value. None marks an unsupported behaviour."""

    subject: str
    since: dict[Version, T | None]


# The comment above each behaviour names the code in Ray that changed.

# Ray 1.5 changed the defaults of normalize_actions and clip_actions, in COMMON_CONFIG of trainer.py.
NORMALIZES_ACTIONS_BY_DEFAULT = BehaviorByRayRelease(
    "the default of normalize_actions", {OLDEST_RELEASE: False, (1, 5): True}
)
CLIPS_ACTIONS_BY_DEFAULT = BehaviorByRayRelease("the default of clip_actions", {OLDEST_RELEASE: True, (1, 5): False})
# Ray 1.5 moved the rescaling of actions from NormalizeActionWrapper to unsquash_action in the sampler.
RESCALES_ACTIONS_IN_WRAPPER = BehaviorByRayRelease("where actions are rescaled", {OLDEST_RELEASE: True, (1, 5): False})
# Before Ray 1.11, unsquash_action gave NaN for a Box with infinite bounds. Later it leaves such an action alone.
SKIPS_RESCALING_UNBOUNDED_ACTIONS = BehaviorByRayRelease(
    "rescaling a Box with infinite bounds", {OLDEST_RELEASE: None, (1, 11): True}
)
# Before Ray 1.12, flatten_space and the tree library ordered the keys of a Dict action differently.
SORTS_DICT_ACTION_KEYS = BehaviorByRayRelease(
    "a Dict action whose keys are not sorted", {OLDEST_RELEASE: None, (1, 12): True}
)
# Since Ray 0.8.6, DDPGTFModel does not squash an action whose bounds are infinite.
DDPG_ALWAYS_SQUASHES = BehaviorByRayRelease("DDPG with infinite bounds", {OLDEST_RELEASE: True, (0, 8, 6): False})
# Ray 1.4 raised MIN_LOG_NN_OUTPUT, the lower limit of SAC's log std.
SAC_MIN_LOG_STD = BehaviorByRayRelease("SAC's least deviation", {OLDEST_RELEASE: -20.0, (1, 4): -5.0})
# Since Ray 2.4, build_sac_model merges the `model` settings into those of SAC's actor.
SAC_INHERITS_MODEL_CONFIG = BehaviorByRayRelease("SAC's model settings", {OLDEST_RELEASE: False, (2, 4): True})
# TorchSquashedGaussian.to_deterministic omits the tanh, a bug that a later Ray release may fix.
RL_MODULE_SAC_SKIPS_TANH = BehaviorByRayRelease(
    "SAC's deterministic action", {OLDEST_RELEASE: True, FIRST_UNCHECKED_RELEASE: None}
)
# Before Ray 1.5, distributional DQN's compute_q_values wrongly took its softmax over the batch in torch.
TORCH_SUPPORTS_DISTRIBUTIONAL_DQN = BehaviorByRayRelease("num_atoms with torch", {OLDEST_RELEASE: None, (1, 5): True})
# DQN's _qf_forward_helper centred its logits over the actions before Ray 2.43 (2.39 to 2.42 were not checked).
RL_MODULE_HAS_DISTRIBUTIONAL_DQN = BehaviorByRayRelease(
    "num_atoms in an RLModule", {OLDEST_RELEASE: False, (2, 43): True}
)
# Since Ray 1.2, get_preprocessor one-hot encodes a MultiDiscrete observation.
ONE_HOT_MULTI_DISCRETE = BehaviorByRayRelease(
    "the encoding of a MultiDiscrete observation", {OLDEST_RELEASE: False, (1, 2): True}
)
# Since Ray 1.2, DictFlatteningPreprocessor and TupleFlatteningPreprocessor write into a float32 array.
FLATTENS_TO_FLOAT32 = BehaviorByRayRelease(
    "the precision of a flattened observation", {OLDEST_RELEASE: False, (1, 2): True}
)
# Before Ray 1.3, AtariRamPreprocessor subtracted 128 in the observation's own type, so uint8 wrapped around.
ATARI_RAM_SHIFT_UNDERFLOWS_UINT8 = BehaviorByRayRelease(
    "Atari RAM preprocessing", {OLDEST_RELEASE: True, (1, 3): False}
)
# Since Ray 1.10, MeanStdFilter has a larger epsilon, and casts its result to the observation's type.
FILTER_EPSILON = BehaviorByRayRelease("the observation filter's epsilon", {OLDEST_RELEASE: 1e-8, (1, 10): 1e-6})
FILTER_KEEPS_DTYPE = BehaviorByRayRelease("filtering whole numbers", {OLDEST_RELEASE: False, (1, 10): True})
# Since Ray 1.1, get_placeholder gives the TensorFlow input the space's type, which casts the filter's result.
TF_INPUT_KEEPS_DTYPE = BehaviorByRayRelease(
    "filtering whole numbers with TensorFlow", {OLDEST_RELEASE: False, (1, 1): True}
)
# Each of these Ray releases made ModelCatalog._get_v2_model_class choose ComplexInputNetwork for more spaces.
COMPLEX_INPUT_NET_FOR_TUPLES = BehaviorByRayRelease(
    "the network for a Tuple that holds an image", {OLDEST_RELEASE: False, (1, 3): True}
)
COMPLEX_INPUT_NET_FOR_DICTS = BehaviorByRayRelease(
    "the network for a Dict that holds an image", {OLDEST_RELEASE: False, (1, 7): True}
)
COMPLEX_INPUT_NET_FOR_NESTED_IMAGES = BehaviorByRayRelease(
    "the network for an image in an inner Dict or Tuple", {OLDEST_RELEASE: False, (2, 0): True}
)
COMPLEX_INPUT_NET_HAS_SUBMODELS = BehaviorByRayRelease(
    "the network for an observation that is no vector", {OLDEST_RELEASE: False, (1, 10): True}
)
TORCH_SAVES_COMPLEX_INPUT_SUBMODELS = BehaviorByRayRelease(
    "a torch ComplexInputNetwork, whose branches were not saved", {OLDEST_RELEASE: True, (1, 10): None, (2, 1): True}
)
# Only in Ray 1.7 does a preprocessor_pref of None turn off RolloutWorker.preprocessing_enabled.
PREF_NONE_DISABLES_PREPROCESSOR = BehaviorByRayRelease(
    "a preprocessor_pref of None", {OLDEST_RELEASE: False, (1, 7): True, (1, 8): False}
)
# Since Ray 1.10, the DEFAULT_CONFIG of the algorithm PG turns the preprocessor off.
PG_SKIPS_PREPROCESSOR = BehaviorByRayRelease(
    "PG's default of _disable_preprocessor_api", {OLDEST_RELEASE: False, (1, 10): True}
)
# Before Ray 0.8.5, the torch VisionNetwork ignored conv_activation.
TORCH_OBEYS_CONV_ACTIVATION = BehaviorByRayRelease(
    "conv_activation with torch", {OLDEST_RELEASE: None, (0, 8, 5): True}
)
# Before Ray 0.8.7, try_import_tf always gave tf.compat.v1, whose LSTM has hard sigmoid gates.
LSTM_HAS_HARD_SIGMOID_GATES = BehaviorByRayRelease("the gates of an LSTM", {OLDEST_RELEASE: True, (0, 8, 7): False})
# Ray 0.8.5 ignores use_lstm: ModelCatalog.get_model_v2 had dropped the old LSTM and had no LSTMWrapper yet.
OBEYS_USE_LSTM_SETTING = BehaviorByRayRelease("use_lstm", {OLDEST_RELEASE: True, (0, 8, 5): False, (0, 8, 6): True})
# Ray's releases differ in whether LSTMWrapper reads the previous action and reward, and how it encodes them.
LSTM_READS_PREVIOUS_ACTION_AND_REWARD = BehaviorByRayRelease(
    "lstm_use_prev_action_reward", {OLDEST_RELEASE: True, (0, 8, 6): False, (0, 8, 7): True, (2, 0): False}
)
ONE_HOT_PREVIOUS_ACTION = BehaviorByRayRelease(
    "the encoding of the previous action", {OLDEST_RELEASE: False, (1, 1): True}
)
ONE_HOT_PREVIOUS_NESTED_ACTION = BehaviorByRayRelease(
    "the encoding of a previous Tuple or Dict action", {OLDEST_RELEASE: False, (1, 11): True}
)
# Before Ray 2.2, EnvRunnerV2._process_policy_eval_results fed the rescaled action back as the previous action.
CONNECTORS_FEED_BACK_RAW_ACTION = BehaviorByRayRelease(
    "lstm_use_prev_action with connectors", {OLDEST_RELEASE: None, (2, 2): True}
)
# In Ray 2.38, DefaultModelConfig renamed the setting for the activation of an RLModule's head.
RL_MODULE_HEAD_ACTIVATION_KEY = BehaviorByRayRelease(
    "an RLModule", {OLDEST_RELEASE: None, (2, 6): "post_fcnet_activation", (2, 38): "head_fcnet_activation"}
)


@dataclass(frozen=True)
class RayReleaseRange:
    """Holds the range of Ray releases that may have saved a checkpoint, from `earliest` up to but excluding `end`."""

    earliest: Version
    end: Version
    name: str = ""

    @classmethod
    def from_version(cls, name: object, earliest: Version, end: Version) -> RayReleaseRange:
        """Returns the named Ray release, which must lie in the given range, or the whole range if there is no name."""
        if not isinstance(name, str) or not re.fullmatch(r"\d+\.\d+\.\d+(rc\d+|\.post\d+)?", name):
            return cls(earliest, min(end, _NEXT_RELEASE_BY_NIGHTLY_VERSION.get(str(name), end)))
        major, minor, patch = map(int, re.findall(r"\d+", name)[:3])
        if (major, minor, patch) < OLDEST_RELEASE:
            raise Refusal(f"This checkpoint is from Ray {name}, and sb2jvm can export only those from 0.8.0 on.")
        if not earliest <= (major, minor, patch) < end:
            raise Refusal(
                f"The metadata beside this checkpoint names Ray {name}, which saves another layout. "
                "Remove the file that belongs to another checkpoint."
            )
        return cls((major, minor, patch), (major, minor, patch + 1), name)

    def __getitem__(self, difference: BehaviorByRayRelease[T]) -> T:
        first = max(start for start in difference.since if start <= self.earliest)
        values = {value for start, value in difference.since.items() if first <= start < self.end}
        if len(values) > 1:
            raise Refusal(
                f"Ray's releases differ on {difference.subject}, and no file names the release that saved this "
                "checkpoint. Put back the .tune_metadata or .json file that was saved beside it."
            )
        value = values.pop()
        if value is None:
            raise Refusal(
                f"For {self}, sb2jvm does not support {difference.subject}, so these files cannot be exported."
            )
        return value

    def behavior_in_newest_release(self, difference: BehaviorByRayRelease[T]) -> T:
        """Returns a behaviour's value in the newest Ray release that may have saved the checkpoint."""
        return RayReleaseRange(max(start for start in difference.since if start < self.end), self.end, self.name)[
            difference
        ]

    def require_supported_behavior(self, difference: BehaviorByRayRelease[bool]) -> None:
        """Raises a refusal unless sb2jvm supports the given behaviour in the checkpoint's Ray release."""
        self[difference]

    def __str__(self) -> str:
        return f"Ray {self.name}" if self.name else "this unnamed release of Ray"
