package org.sb2jvm.check;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Finds pairs of entries that each look like what is expected of the other. */
final class SwappedEntries {
  private static final int FEWEST_OBSERVATIONS = 20;
  private static final int FEWEST_WITHOUT_A_FINDING = 200;

  /** With more candidates than this, a swap must fit better in proportion. */
  private static final double FEW_CANDIDATES = 8;

  /** A swapped entry has at least this {@linkplain Moments#misfit misfit} with its reference. */
  private static final double LEAST_OWN_MISFIT = 0.08;

  /** A worse fit than this is no more evidence of a swap, since any wrong entry has one. */
  private static final double MOST_OWN_MISFIT = 1.5;

  /** If neither entry has a finding, one must lie this many deviations from its reference. */
  private static final double LEAST_DISTANCE = 2;

  /** An entry this many deviations from its reference is strong evidence of a mistake. */
  private static final double STRONG_DISTANCE = 3;

  /** Swapping back may leave this share of the misfit, if neither entry has a finding. */
  private static final double LEFT_BY_A_CLEAR_SWAP = 0.15;

  /** Swapping back may leave this share of the misfit, if one entry has a finding. */
  private static final double LEFT_BY_A_LIKELY_SWAP = 0.3;

  private final Set<EntryStats> candidates = new LinkedHashSet<>();
  private final Map<EntryStats, EntryStats> partners = new HashMap<>();

  /** Finds the swaps that are clear even though neither entry is far off by itself. */
  SwappedEntries(List<EntryStats> entries) {
    for (EntryStats entry : entries) {
      boolean comparable = entry.isBox() && entry.reference.expected != null && !entry.isConstant();
      if (!comparable || entry.count < FEWEST_OBSERVATIONS || entry.isFlagAsExpected()) {
        continue;
      }
      if (ownMisfit(entry) > LEAST_OWN_MISFIT) {
        candidates.add(entry);
      }
    }
    // The more entries are somewhat off, the likelier two of them match by chance.
    double mostLeft = LEFT_BY_A_CLEAR_SWAP * Math.min(1, FEW_CANDIDATES / candidates.size());
    for (EntryStats entry : candidates) {
      boolean isOff = entry.moments().distanceFrom(entry.reference.expected) > LEAST_DISTANCE;
      if (isOff && entry.changesOften() && entry.count >= FEWEST_WITHOUT_A_FINDING) {
        pair(entry, mostLeft);
      }
    }
  }

  /** Looks for a partner on weaker evidence, since the entry is known to be wrong. */
  void explain(EntryStats entry) {
    if (candidates.contains(entry)) {
      pair(entry, LEFT_BY_A_LIKELY_SWAP);
    }
  }

  /** Returns the entry that this one looks swapped with, or null. */
  EntryStats partnerOf(EntryStats entry) {
    return partners.get(entry);
  }

  /** Pairs the entry with its best partner, if that leaves under {@code mostLeft} of the misfit. */
  private void pair(EntryStats entry, double mostLeft) {
    if (partners.containsKey(entry)) {
      return;
    }
    boolean strong = entry.moments().distanceFrom(entry.reference.expected) > STRONG_DISTANCE;
    EntryStats best = null;
    double leastLeft = mostLeft;
    for (EntryStats other : candidates) {
      if (other == entry || partners.containsKey(other)) {
        continue;
      }
      double swapped = Math.max(misfit(entry, other, strong), misfit(other, entry, strong));
      double left = swapped / Math.min(ownMisfit(entry), ownMisfit(other));
      if (left < leastLeft) {
        best = other;
        leastLeft = left;
      }
    }
    if (best != null) {
      partners.put(entry, best);
      partners.put(best, entry);
    }
  }

  private static double ownMisfit(EntryStats entry) {
    return Math.min(entry.moments().misfit(entry.reference.expected), MOST_OWN_MISFIT);
  }

  /** Returns how badly the values of {@code seen} fit what is expected of {@code place}. */
  private static double misfit(EntryStats seen, EntryStats place, boolean strong) {
    Moments values = seen.moments();
    Moments expected = place.reference.expected;
    double misfit = values.misfit(expected);
    // Trained play is often narrower than training. That alone does not rule out a swap, once the
    // other evidence is strong.
    boolean excused =
        strong && !place.reference.isFromRecording() && values.distanceFrom(expected) < 1;
    return excused ? misfit / 3 : misfit;
  }
}
