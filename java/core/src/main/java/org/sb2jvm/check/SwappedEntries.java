package org.sb2jvm.check;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Finds pairs of observation entries that look swapped: each has the statistics that are expected
 * of the other.
 */
final class SwappedEntries {
  private static final int MIN_OBSERVATIONS = 20;
  private static final int MIN_OBSERVATIONS_WITHOUT_FINDING = 200;

  /**
   * If more observation entries than this look somewhat wrong, a swap must fit proportionally
   * better to be reported.
   */
  private static final double FEW_CANDIDATES = 8;

  /**
   * An observation entry can be part of a swap only if its {@linkplain
   * Moments#bhattacharyyaDistance Bhattacharyya distance} from its expected statistics exceeds
   * this.
   */
  private static final double MIN_MISFIT_IN_OWN_PLACE = 0.08;

  /**
   * An entry's distance from its expected statistics is capped at this value. A larger one is no
   * more evidence of a swap, since any wrong entry has it.
   */
  private static final double MAX_MISFIT_IN_OWN_PLACE = 1.5;

  /**
   * To report a swap of two entries that pass the other checks, one must lie this many standard
   * deviations from its expected mean.
   */
  private static final double MIN_DISTANCE = 2;

  /**
   * An observation entry that lies this many standard deviations from its expected mean is strong
   * evidence of a mistake.
   */
  private static final double STRONG_DISTANCE = 3;

  /**
   * Two entries that pass the other checks count as swapped if swapping them back leaves less than
   * this share of their distance from the expected statistics.
   */
  private static final double MAX_DISTANCE_SHARE_AFTER_CLEAR_SWAP = 0.15;

  /**
   * An entry that already looks wrong counts as swapped with another if swapping them back leaves
   * less than this share of their distance from the expected statistics.
   */
  private static final double MAX_DISTANCE_SHARE_AFTER_LIKELY_SWAP = 0.3;

  private final Set<EntryStats> candidates = new LinkedHashSet<>();
  private final Map<EntryStats, EntryStats> partners = new HashMap<>();

  /**
   * Finds the swaps of observation entries that are clear even though neither entry looks wrong by
   * itself.
   */
  SwappedEntries(List<EntryStats> entries) {
    for (EntryStats entry : entries) {
      boolean comparable = entry.isBox() && entry.reference.expected != null && !entry.isConstant();
      if (!comparable || entry.count < MIN_OBSERVATIONS || entry.isBinaryAsExpected()) {
        continue;
      }
      if (misfitInOwnPlace(entry) > MIN_MISFIT_IN_OWN_PLACE) {
        candidates.add(entry);
      }
    }
    // The more entries look somewhat wrong, the likelier two of them look swapped by chance, so the
    // threshold tightens.
    double mostLeft =
        MAX_DISTANCE_SHARE_AFTER_CLEAR_SWAP * Math.min(1, FEW_CANDIDATES / candidates.size());
    for (EntryStats entry : candidates) {
      boolean isOff =
          entry.moments().standardizedDistanceFrom(entry.reference.expected) > MIN_DISTANCE;
      if (isOff && entry.changesOften() && entry.count >= MIN_OBSERVATIONS_WITHOUT_FINDING) {
        pairWithBestPartner(entry, mostLeft);
      }
    }
  }

  /**
   * Looks for an entry that the given one was swapped with. Weaker evidence suffices, since the
   * given entry is known to be wrong.
   */
  void searchPartnerOfWrongEntry(EntryStats entry) {
    if (candidates.contains(entry)) {
      pairWithBestPartner(entry, MAX_DISTANCE_SHARE_AFTER_LIKELY_SWAP);
    }
  }

  /**
   * Returns the observation entry that the given one looks swapped with, or null if there is none.
   */
  EntryStats swapPartnerOf(EntryStats entry) {
    return partners.get(entry);
  }

  /**
   * Marks an entry as swapped with the entry that fits best, if swapping them back leaves less than
   * the share {@code mostLeft} of their distance from the expected statistics.
   */
  private void pairWithBestPartner(EntryStats entry, double mostLeft) {
    if (partners.containsKey(entry)) {
      return;
    }
    boolean strong =
        entry.moments().standardizedDistanceFrom(entry.reference.expected) > STRONG_DISTANCE;
    EntryStats best = null;
    double leastLeft = mostLeft;
    for (EntryStats other : candidates) {
      if (other == entry || partners.containsKey(other)) {
        continue;
      }
      double swapped =
          Math.max(misfitInPlaceOf(entry, other, strong), misfitInPlaceOf(other, entry, strong));
      double left = swapped / Math.min(misfitInOwnPlace(entry), misfitInOwnPlace(other));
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

  private static double misfitInOwnPlace(EntryStats entry) {
    return Math.min(
        entry.moments().bhattacharyyaDistance(entry.reference.expected), MAX_MISFIT_IN_OWN_PLACE);
  }

  /**
   * Returns how badly the values of the entry {@code seen} fit the statistics that are expected of
   * the entry {@code place}.
   */
  private static double misfitInPlaceOf(EntryStats seen, EntryStats place, boolean strong) {
    Moments values = seen.moments();
    Moments expected = place.reference.expected;
    double misfit = values.bhattacharyyaDistance(expected);
    // A trained policy's observations often spread less than training's. That alone does not rule
    // out a swap, once the other evidence is strong.
    boolean excused =
        strong
            && !place.reference.isFromRecording()
            && values.standardizedDistanceFrom(expected) < 1;
    return excused ? misfit / 3 : misfit;
  }
}
