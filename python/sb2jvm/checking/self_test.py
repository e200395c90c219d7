"""Generates rows for Java's `selfTest` if an export was checked only on real observations, which it must not store."""

import numpy as np

from sb2jvm.checking.agreement import mask_episodes_until_first_drop, require_agreement, run_graph_on_rows
from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes, normalizer_mean_and_std
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.lowering import lower_policy
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

# An export stores at most eight rows. More are drawn, since rows with nearly tied logits are left out.
_GENERATED_ROW_COUNT = 33


def generated_test_rows(policy: Policy, manifest: Manifest) -> dict[str, Array]:
    """Returns generated observations, with the actions that the policy's own graph gives for them in NumPy."""
    lowered = lower_policy(policy)
    episodes = draw_test_episodes(
        EpisodePlan(policy.observation_space, manifest.mask_heads, normalizer_mean_and_std(policy)),
        _GENERATED_ROW_COUNT,
    )
    if manifest.mask == "observation":
        for head in manifest.mask_heads:
            allows_nothing = ~episodes["obs"][:, head].any(axis=1)
            episodes["obs"][allows_nothing, head.start] = 1  # Java refuses an action mask that allows no action.
    actions = run_graph_on_rows(lowered.graph, episodes).actions
    usable = np.asarray(np.isfinite(actions).all(axis=1))
    if manifest.state_size:
        usable = mask_episodes_until_first_drop(usable, episodes["episode_start"])
    if not usable.any():
        return {}
    rows = require_agreement(
        lowered, manifest.action, {**episodes, "action": actions}, "the export", "", usable
    ).test_rows
    return rows if len(rows["obs"]) else {}
