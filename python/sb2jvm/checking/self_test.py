"""Generates rows for Java's `selfTest` if an export was checked only on real observations, which it must not store."""

import numpy as np

from sb2jvm.checking.agreement import agreement, replay, rows_before_first_gap
from sb2jvm.checking.episodes import EpisodePlan, draw_test_episodes, moments_of
from sb2jvm.formats.manifest import Manifest
from sb2jvm.graph.lowering import lower
from sb2jvm.policy.arrays import Array
from sb2jvm.policy.description import Policy

# An export stores at most eight rows. More are drawn, since rows with nearly tied logits are left out.
_DRAWN_ROWS = 33


def generated_test_rows(policy: Policy, manifest: Manifest) -> dict[str, Array]:
    """Returns generated observations, with the actions that the policy's own graph gives for them in NumPy."""
    lowered = lower(policy)
    episodes = draw_test_episodes(
        EpisodePlan(policy.observation_space, manifest.mask_heads, moments_of(policy)), _DRAWN_ROWS
    )
    if manifest.mask == "observation":
        for head in manifest.mask_heads:
            allows_nothing = ~episodes["obs"][:, head].any(axis=1)
            episodes["obs"][allows_nothing, head.start] = 1  # Java refuses an action mask that allows no action.
    actions = replay(lowered.graph, episodes).actions
    usable = np.asarray(np.isfinite(actions).all(axis=1))
    if manifest.state_size:
        usable = rows_before_first_gap(usable, episodes["episode_start"])
    if not usable.any():
        return {}
    rows = agreement(lowered, manifest.action, {**episodes, "action": actions}, "the export", "", usable).test_rows
    return rows if len(rows["obs"]) else {}
