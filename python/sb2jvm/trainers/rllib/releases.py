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
"""Nightly builds that came before some release. Later names were shared for years."""


@dataclass(frozen=True)
class Trait(Generic[T]):
    """One behaviour, by the release in which each value began. None stands for a release that is not supported."""

    words: str
    since: dict[Version, T | None]


# The table. Each row names the upstream code that changed.

# trainer.py, COMMON_CONFIG
NORMALIZE_BY_DEFAULT = Trait("the default of normalize_actions", {FIRST: False, (1, 5): True})
CLIP_BY_DEFAULT = Trait("the default of clip_actions", {FIRST: True, (1, 5): False})
# NormalizeActionWrapper gave way to unsquash_action in the sampler.
WRAPPER_RESCALES = Trait("where actions are rescaled", {FIRST: True, (1, 5): False})
# unsquash_action gave NaN until it learnt to leave such a Box alone.
SKIPS_UNBOUNDED = Trait("rescaling a Box with infinite bounds", {FIRST: None, (1, 11): True})
# flatten_space and the tree library disagreed about the order.
SORTS_ACTION_KEYS = Trait("a Dict action whose keys are not sorted", {FIRST: None, (1, 12): True})
# DDPGTFModel.bounded
DDPG_ALWAYS_SQUASHES = Trait("DDPG with infinite bounds", {FIRST: True, (0, 8, 6): False})
# MIN_LOG_NN_OUTPUT
SAC_LEAST_LOG_STD = Trait("SAC's least deviation", {FIRST: -20.0, (1, 4): -5.0})
# build_sac_model
SAC_INHERITS_MODEL = Trait("SAC's model settings", {FIRST: False, (2, 4): True})
# TorchSquashedGaussian.to_deterministic leaves out the tanh, which a later release may well mend.
MODULE_SAC_SKIPS_TANH = Trait("SAC's deterministic action", {FIRST: True, UNREAD: None})
# compute_q_values took its softmax over the batch.
TORCH_ATOMS = Trait("num_atoms with torch", {FIRST: None, (1, 5): True})
# _qf_forward_helper centred its logits over the choices. Releases from 2.39 to 2.42 were not read.
MODULE_ATOMS = Trait("num_atoms in an RLModule", {FIRST: False, (2, 43): True})
# get_preprocessor
ONE_HOT_MULTI_DISCRETE = Trait("the encoding of a MultiDiscrete observation", {FIRST: False, (1, 2): True})
# DictFlatteningPreprocessor and TupleFlatteningPreprocessor
FLATTENS_TO_FLOAT32 = Trait("the precision of a flattened observation", {FIRST: False, (1, 2): True})
# AtariRamPreprocessor subtracted in the observation's own type.
RAM_WRAPS_AROUND = Trait("Atari RAM preprocessing", {FIRST: True, (1, 3): False})
# MeanStdFilter.__call__
FILTER_EPSILON = Trait("the observation filter's epsilon", {FIRST: 1e-8, (1, 10): 1e-6})
FILTER_KEEPS_TYPE = Trait("filtering whole numbers", {FIRST: False, (1, 10): True})
# get_placeholder gives the graph's input the space's own type, to which TensorFlow casts what the filter gave.
GRAPH_KEEPS_TYPE = Trait("filtering whole numbers with TensorFlow", {FIRST: False, (1, 1): True})
# ModelCatalog._get_v2_model_class, and ComplexInputNetwork
BRANCHES_FOR_TUPLES = Trait("the network for a Tuple that holds an image", {FIRST: False, (1, 3): True})
BRANCHES_FOR_DICTS = Trait("the network for a Dict that holds an image", {FIRST: False, (1, 7): True})
BRANCHES_FOR_NESTS = Trait("the network for an image in an inner Dict or Tuple", {FIRST: False, (2, 0): True})
BRANCHES_ARE_NETWORKS = Trait("the network for an observation that is no vector", {FIRST: False, (1, 10): True})
TORCH_SAVES_BRANCHES = Trait(
    "a torch ComplexInputNetwork, whose branches were not saved", {FIRST: True, (1, 10): None, (2, 1): True}
)
# RolloutWorker.preprocessing_enabled
PREF_SKIPS_PREPROCESSOR = Trait("a preprocessor_pref of None", {FIRST: False, (1, 7): True, (1, 8): False})
# PG's DEFAULT_CONFIG
PG_SKIPS_PREPROCESSOR = Trait("PG's default of _disable_preprocessor_api", {FIRST: False, (1, 10): True})
# VisionNetwork
TORCH_CONV_ACTIVATION = Trait("conv_activation with torch", {FIRST: None, (0, 8, 5): True})
# try_import_tf gave tf.compat.v1, whichever TensorFlow was installed.
HARD_SIGMOID_GATES = Trait("the gates of an LSTM", {FIRST: True, (0, 8, 7): False})
# ModelCatalog.get_model_v2 had lost the old LSTM, and not yet got LSTMWrapper.
BUILDS_LSTM = Trait("use_lstm", {FIRST: True, (0, 8, 5): False, (0, 8, 6): True})
# LSTMWrapper
READS_PREVIOUS = Trait("lstm_use_prev_action_reward", {FIRST: True, (0, 8, 6): False, (0, 8, 7): True, (2, 0): False})
ONE_HOT_PREVIOUS = Trait("the encoding of the previous action", {FIRST: False, (1, 1): True})
ONE_HOT_PREVIOUS_PARTS = Trait("the encoding of a previous Tuple or Dict action", {FIRST: False, (1, 11): True})
# EnvRunnerV2._process_policy_eval_results fed back the rescaled action.
CONNECTORS_KEEP_RAW_ACTION = Trait("lstm_use_prev_action with connectors", {FIRST: None, (2, 2): True})
# Catalog._get_encoder_config, and DefaultModelConfig
MODULE_HEAD_ACTIVATION = Trait(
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
        """The named release, if the file's layout allows it."""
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

    def __getitem__(self, trait: Trait[T]) -> T:
        first = max(start for start in trait.since if start <= self.earliest)
        values = {value for start, value in trait.since.items() if first <= start < self.end}
        if len(values) > 1:
            raise Refusal(
                f"Ray's releases differ on {trait.words}, and no file names the release that saved this checkpoint. "
                "Put back the .tune_metadata or .json file that was saved beside it."
            )
        value = values.pop()
        if value is None:
            raise Refusal(f"For {self}, sb2jvm does not support {trait.words}, so these files cannot be exported.")
        return value

    def latest(self, trait: Trait[T]) -> T:
        """The value in the last of the possible releases."""
        return Release(max(start for start in trait.since if start < self.end), self.end, self.name)[trait]

    def require(self, trait: Trait[bool]) -> None:
        """Refuse unless the release supports what the trait names."""
        self[trait]

    def __str__(self) -> str:
        return f"Ray {self.name}" if self.name else "this unnamed release of Ray"
