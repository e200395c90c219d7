package org.sb2jvm;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Finds pairs of entries that each look like what is expected of the other. */
final class Swaps {
  private static final int FEWEST_OBSERVATIONS = 20;
  private static final int FEWEST_WITHOUT_A_FINDING = 200;
  private static final double FEW_CANDIDATES = 8;

  /** Each of the two must {@linkplain Moments#misfit fit} its own place at least this badly. */
  private static final double LEAST_OWN_MISFIT = 0.08;

  /** A worse fit than this is no more evidence of a swap, since any wrong entry has one. */
  private static final double MOST_OWN_MISFIT = 1.5;

  /** Without a finding, one of the two must stray this many deviations from its own place. */
  private static final double STRAY = 2;

  private static final double FAR_STRAY = 3;

  /** The share of the misfit that a swap may leave: with no finding, and to explain one. */
  private static final double LEFT_BY_A_CLEAR_SWAP = 0.15;

  private static final double LEFT_BY_A_LIKELY_SWAP = 0.3;

  private final Set<Tally> candidates = new LinkedHashSet<>();
  private final Map<Tally, Tally> partners = new HashMap<>();

  /** Finds the swaps that are clear even though neither entry is far off by itself. */
  Swaps(List<Tally> tallies) {
    for (Tally tally : tallies) {
      boolean comparable = tally.isBox() && tally.reference.expected != null && !tally.isConstant();
      if (comparable && tally.count >= FEWEST_OBSERVATIONS && ownMisfit(tally) > LEAST_OWN_MISFIT) {
        candidates.add(tally);
      }
    }
    // The more entries are somewhat off, the likelier two of them match by chance.
    double mostLeft = LEFT_BY_A_CLEAR_SWAP * Math.min(1, FEW_CANDIDATES / candidates.size());
    for (Tally tally : candidates) {
      boolean strays = tally.moments().distanceFrom(tally.reference.expected) > STRAY;
      if (strays && tally.isLively() && tally.count >= FEWEST_WITHOUT_A_FINDING) {
        pair(tally, mostLeft);
      }
    }
  }

  /** Looks for a partner on weaker evidence, since the entry is known to be wrong. */
  void explain(Tally tally) {
    if (candidates.contains(tally)) {
      pair(tally, LEFT_BY_A_LIKELY_SWAP);
    }
  }

  /** Returns the entry that this one looks swapped with, or null. */
  Tally partnerOf(Tally tally) {
    return partners.get(tally);
  }

  private void pair(Tally tally, double mostLeft) {
    if (partners.containsKey(tally)) {
      return;
    }
    boolean strong = tally.moments().distanceFrom(tally.reference.expected) > FAR_STRAY;
    Tally best = null;
    double leastLeft = mostLeft;
    for (Tally other : candidates) {
      if (other == tally || partners.containsKey(other)) {
        continue;
      }
      double swapped = Math.max(misfit(tally, other, strong), misfit(other, tally, strong));
      double left = swapped / Math.min(ownMisfit(tally), ownMisfit(other));
      if (left < leastLeft) {
        best = other;
        leastLeft = left;
      }
    }
    if (best != null) {
      partners.put(tally, best);
      partners.put(best, tally);
    }
  }

  private static double ownMisfit(Tally tally) {
    return Math.min(tally.moments().misfit(tally.reference.expected), MOST_OWN_MISFIT);
  }

  /** Returns how badly the values of {@code seen} fit what is expected of {@code place}. */
  private static double misfit(Tally seen, Tally place, boolean strong) {
    Moments values = seen.moments();
    Moments expected = place.reference.expected;
    double misfit = values.misfit(expected);
    // Trained play is often narrower than training. That alone does not rule out a swap, once the
    // other evidence is strong.
    boolean excused = strong && !place.reference.isSharp() && values.distanceFrom(expected) < 1;
    return excused ? misfit / 3 : misfit;
  }
}
