"""What differs between Ray's releases, and what is known of the release that saved a checkpoint."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from sb2jvm.errors import Refusal

Version: TypeAlias = tuple[int, ...]
T = TypeVar("T")

FIRST: Version = (0, 8, 0)
UNREAD: Version = (2, 62)
"""The first release whose source was not read. It is taken to act as the one before, bugs aside."""
_NIGHTLY_ENDS: dict[str, Version] = {"0.9.0.dev0": (1, 0, 1), "1.1.0.dev0": (1, 1, 1)}
"""For early nightly builds, the first release that is newer. Later nightly builds kept one name for years."""


@dataclass(frozen=True)
class Difference(Generic[T]):
    """One behaviour, by the release in which each value began. None stands for a release that is not supported."""

    subject: str
    since: dict[Version, T | None]


# The comment above each difference names the code in Ray that changed.

# COMMON_CONFIG in trainer.py holds these two defaults.
NORMALIZE_BY_DEFAULT = Difference("the default of normalize_actions", {FIRST: False, (1, 5): True})
CLIP_BY_DEFAULT = Difference("the default of clip_actions", {FIRST: True, (1, 5): False})
# NormalizeActionWrapper gave way to unsquash_action in the sampler.
WRAPPER_RESCALES = Difference("where actions are rescaled", {FIRST: True, (1, 5): False})
# unsquash_action gave NaN until it learnt to leave such a Box alone.
SKIPS_UNBOUNDED = Difference("rescaling a Box with infinite bounds", {FIRST: None, (1, 11): True})
# flatten_space and the tree library disagreed about the order.
SORTS_ACTION_KEYS = Difference("a Dict action whose keys are not sorted", {FIRST: None, (1, 12): True})
# DDPGTFModel gained `bounded`, and with it left an unbounded action alone.
DDPG_ALWAYS_SQUASHES = Difference("DDPG with infinite bounds", {FIRST: True, (0, 8, 6): False})
# The constant MIN_LOG_NN_OUTPUT was raised.
SAC_LEAST_LOG_STD = Difference("SAC's least deviation", {FIRST: -20.0, (1, 4): -5.0})
# build_sac_model began to merge `model` into the actor's own settings.
SAC_INHERITS_MODEL = Difference("SAC's model settings", {FIRST: False, (2, 4): True})
# TorchSquashedGaussian.to_deterministic leaves out the tanh, which a later release may well mend.
MODULE_SAC_SKIPS_TANH = Difference("SAC's deterministic action", {FIRST: True, UNREAD: None})
# compute_q_values took its softmax over the batch.
TORCH_ATOMS = Difference("num_atoms with torch", {FIRST: None, (1, 5): True})
# _qf_forward_helper centred its logits over the choices. The source of 2.39 to 2.42 was not checked.
MODULE_ATOMS = Difference("num_atoms in an RLModule", {FIRST: False, (2, 43): True})
# get_preprocessor began to encode MultiDiscrete as it does Discrete.
ONE_HOT_MULTI_DISCRETE = Difference("the encoding of a MultiDiscrete observation", {FIRST: False, (1, 2): True})
# DictFlatteningPreprocessor and TupleFlatteningPreprocessor began to write into a float32 array.
FLATTENS_TO_FLOAT32 = Difference("the precision of a flattened observation", {FIRST: False, (1, 2): True})
# AtariRamPreprocessor subtracted in the observation's own type.
RAM_WRAPS_AROUND = Difference("Atari RAM preprocessing", {FIRST: True, (1, 3): False})
# MeanStdFilter.__call__ changed its epsilon, and began to cast its result to the observation's type.
FILTER_EPSILON = Difference("the observation filter's epsilon", {FIRST: 1e-8, (1, 10): 1e-6})
FILTER_KEEPS_TYPE = Difference("filtering whole numbers", {FIRST: False, (1, 10): True})
# get_placeholder gives the graph's input the space's own type, to which TensorFlow casts what the filter gave.
GRAPH_KEEPS_TYPE = Difference("filtering whole numbers with TensorFlow", {FIRST: False, (1, 1): True})
# ModelCatalog._get_v2_model_class chose ComplexInputNetwork for ever more spaces.
BRANCHES_FOR_TUPLES = Difference("the network for a Tuple that holds an image", {FIRST: False, (1, 3): True})
BRANCHES_FOR_DICTS = Difference("the network for a Dict that holds an image", {FIRST: False, (1, 7): True})
BRANCHES_FOR_NESTS = Difference("the network for an image in an inner Dict or Tuple", {FIRST: False, (2, 0): True})
BRANCHES_ARE_NETWORKS = Difference("the network for an observation that is no vector", {FIRST: False, (1, 10): True})
TORCH_SAVES_BRANCHES = Difference(
    "a torch ComplexInputNetwork, whose branches were not saved", {FIRST: True, (1, 10): None, (2, 1): True}
)
# RolloutWorker.preprocessing_enabled followed preprocessor_pref for one release.
PREF_SKIPS_PREPROCESSOR = Difference("a preprocessor_pref of None", {FIRST: False, (1, 7): True, (1, 8): False})
# PG's DEFAULT_CONFIG turned the preprocessor off.
PG_SKIPS_PREPROCESSOR = Difference("PG's default of _disable_preprocessor_api", {FIRST: False, (1, 10): True})
# The torch VisionNetwork began to read conv_activation.
TORCH_CONV_ACTIVATION = Difference("conv_activation with torch", {FIRST: None, (0, 8, 5): True})
# try_import_tf gave tf.compat.v1, whichever TensorFlow was installed.
HARD_SIGMOID_GATES = Difference("the gates of an LSTM", {FIRST: True, (0, 8, 7): False})
# ModelCatalog.get_model_v2 had lost the old LSTM, and not yet got LSTMWrapper.
BUILDS_LSTM = Difference("use_lstm", {FIRST: True, (0, 8, 5): False, (0, 8, 6): True})
# LSTMWrapper changed which previous values it reads, and how it encodes them.
READS_PREVIOUS = Difference(
    "lstm_use_prev_action_reward", {FIRST: True, (0, 8, 6): False, (0, 8, 7): True, (2, 0): False}
)
ONE_HOT_PREVIOUS = Difference("the encoding of the previous action", {FIRST: False, (1, 1): True})
ONE_HOT_PREVIOUS_PARTS = Difference("the encoding of a previous Tuple or Dict action", {FIRST: False, (1, 11): True})
# EnvRunnerV2._process_policy_eval_results fed back the rescaled action.
CONNECTORS_KEEP_RAW_ACTION = Difference("lstm_use_prev_action with connectors", {FIRST: None, (2, 2): True})
# DefaultModelConfig renamed the setting that Catalog reads for the head's activation.
MODULE_HEAD_ACTIVATION = Difference(
    "an RLModule", {FIRST: None, (2, 6): "post_fcnet_activation", (2, 38): "head_fcnet_activation"}
)


@dataclass(frozen=True)
class Release:
    """The releases that may have saved a checkpoint: one, or all from `earliest` and before `end`."""

    earliest: Version
    end: Version
    name: str = ""

    @classmethod
    def of(cls, name: object, earliest: Version, end: Version) -> Release:
        """The named release, which must lie in the range that saves this layout; without a name, that whole range."""
        if not isinstance(name, str) or not re.fullmatch(r"\d+\.\d+\.\d+(rc\d+|\.post\d+)?", name):
            return cls(earliest, min(end, _NIGHTLY_ENDS.get(str(name), end)))
        major, minor, patch = map(int, re.findall(r"\d+", name)[:3])
        if (major, minor, patch) < FIRST:
            raise Refusal(f"This checkpoint is from Ray {name}, and sb2jvm can export only those from 0.8.0 on.")
        if not earliest <= (major, minor, patch) < end:
            raise Refusal(
                f"The metadata beside this checkpoint names Ray {name}, which saves another layout. "
                "Remove the file that belongs to another checkpoint."
            )
        return cls((major, minor, patch), (major, minor, patch + 1), name)

    def __getitem__(self, difference: Difference[T]) -> T:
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

    def latest(self, difference: Difference[T]) -> T:
        """The behaviour of the last of the possible releases."""
        return Release(max(start for start in difference.since if start < self.end), self.end, self.name)[difference]

    def require(self, difference: Difference[bool]) -> None:
        """Refuses unless sb2jvm supports this behaviour in this release."""
        self[difference]

    def __str__(self) -> str:
        return f"Ray {self.name}" if self.name else "this unnamed release of Ray"
