package org.sb2jvm;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Finds pairs of entries that each look like what is expected of the other. */
final class Swaps {
  private static final int FEWEST_OBSERVATIONS = 20;
  private static final int FEWEST_WITHOUT_A_FINDING = 100;

  /** Each entry must fit its own reference at least this badly. */
  private static final double LEAST_OWN_MISFIT = 0.15;

  private final List<Tally> candidates = new ArrayList<>();
  private final Map<Tally, Tally> partners = new HashMap<>();

  /** Finds the swaps that are clear even though neither entry is far off by itself. */
  Swaps(List<Tally> tallies) {
    for (Tally tally : tallies) {
      boolean comparable = tally.isBox() && tally.reference.expected != null && tally.invalid == 0;
      if (comparable && tally.count >= FEWEST_OBSERVATIONS && !tally.isConstant()) {
        if (misfit(tally, tally) > LEAST_OWN_MISFIT) {
          candidates.add(tally);
        }
      }
    }
    for (Tally tally : candidates) {
      boolean stray = tally.moments().distanceFrom(tally.reference.expected) > 2.5;
      if (stray && tally.count >= FEWEST_WITHOUT_A_FINDING) {
        pair(tally, 0.1);
      }
    }
  }

  /** Looks for a partner on weaker evidence, since the entry is known to be wrong. */
  void explain(Tally tally) {
    if (candidates.contains(tally)) {
      pair(tally, 0.4);
    }
  }

  /** Returns the entry that this one looks swapped with, or null. */
  Tally partnerOf(Tally tally) {
    return partners.get(tally);
  }

  /** Pairs with the best entry whose swap leaves at most {@code share} of each one's misfit. */
  private void pair(Tally tally, double share) {
    if (partners.containsKey(tally)) {
      return;
    }
    Tally best = null;
    double bestShare = share;
    for (Tally other : candidates) {
      if (other == tally || partners.containsKey(other)) {
        continue;
      }
      double swapped = Math.max(misfit(tally, other), misfit(other, tally));
      double own = Math.min(misfit(tally, tally), misfit(other, other));
      double left = swapped / Math.min(own, 1.5);
      if (left < bestShare) {
        best = other;
        bestShare = left;
      }
    }
    if (best != null) {
      partners.put(tally, best);
      partners.put(best, tally);
    }
  }

  /** Returns how badly the values of {@code seen} fit what is expected of {@code place}. */
  private static double misfit(Tally seen, Tally place) {
    return seen.moments().misfit(place.reference.expected);
  }
}
