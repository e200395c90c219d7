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
final class SwappedEntryDetector {
  private static final int MIN_OBSERVATIONS = 20;
  private static final int MIN_OBSERVATIONS_FOR_SWAP_ALONE = 200;

  /**
   * If more observation entries than this look somewhat wrong, the misfit that a swap may leave
   * shrinks in proportion to their count.
   */
  private static final double MAX_CANDIDATES_BEFORE_TIGHTENING = 8;

  /**
   * An observation entry can be part of a swap only if its {@linkplain
   * Moments#bhattacharyyaDistance Bhattacharyya distance} from its expected statistics exceeds
   * this.
   */
  private static final double MIN_MISFIT_OF_SWAP_CANDIDATE = 0.08;

  /**
   * An entry's misfit, its Bhattacharyya distance from its expected statistics, is capped at this
   * value. A larger one is no more evidence of a swap, since any wrong entry has it.
   */
  private static final double OWN_STATS_MISFIT_CAP = 1.5;

  /**
   * To report a swap of two entries that pass the other checks, one must lie this many standard
   * deviations from its expected mean.
   */
  private static final double MIN_STDS_FROM_EXPECTED_MEAN = 2;

  /**
   * An observation entry that lies this many standard deviations from its expected mean is strong
   * evidence of a mistake.
   */
  private static final double MIN_STDS_FOR_STRONG_EVIDENCE = 3;

  /**
   * Two entries that pass the other checks count as swapped if swapping them back leaves less than
   * this share of their distance from the expected statistics.
   */
  private static final double MAX_MISFIT_SHARE_LEFT_BY_CLEAR_SWAP = 0.15;

  /**
   * An entry that already looks wrong counts as swapped with another if swapping them back leaves
   * less than this share of their distance from the expected statistics.
   */
  private static final double MAX_MISFIT_SHARE_LEFT_BY_LIKELY_SWAP = 0.3;

  private final Set<EntryStats> candidates = new LinkedHashSet<>();
  private final Map<EntryStats, EntryStats> partners = new HashMap<>();

  /**
   * Finds the swaps of observation entries that are clear even though neither entry looks wrong by
   * itself.
   */
  SwappedEntryDetector(List<EntryStats> entries) {
    for (EntryStats entry : entries) {
      boolean comparable = entry.isBox() && entry.reference.expected != null && !entry.isConstant();
      if (!comparable || entry.count < MIN_OBSERVATIONS || entry.isBinaryAsExpected()) {
        continue;
      }
      if (misfitToOwnExpectedStats(entry) > MIN_MISFIT_OF_SWAP_CANDIDATE) {
        candidates.add(entry);
      }
    }
    // The more entries look somewhat wrong, the likelier two of them look swapped by chance, so the
    // threshold tightens.
    double mostLeft =
        MAX_MISFIT_SHARE_LEFT_BY_CLEAR_SWAP
            * Math.min(1, MAX_CANDIDATES_BEFORE_TIGHTENING / candidates.size());
    for (EntryStats entry : candidates) {
      boolean isOff =
          entry.moments().standardizedDistanceFrom(entry.reference.expected)
              > MIN_STDS_FROM_EXPECTED_MEAN;
      if (isOff && entry.changesOften() && entry.count >= MIN_OBSERVATIONS_FOR_SWAP_ALONE) {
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
      pairWithBestPartner(entry, MAX_MISFIT_SHARE_LEFT_BY_LIKELY_SWAP);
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
        entry.moments().standardizedDistanceFrom(entry.reference.expected)
            > MIN_STDS_FOR_STRONG_EVIDENCE;
    EntryStats best = null;
    double leastLeft = mostLeft;
    for (EntryStats other : candidates) {
      if (other == entry || partners.containsKey(other)) {
        continue;
      }
      double swapped =
          Math.max(
              misfitToExpectedStatsOf(entry, other, strong),
              misfitToExpectedStatsOf(other, entry, strong));
      double left =
          swapped / Math.min(misfitToOwnExpectedStats(entry), misfitToOwnExpectedStats(other));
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

  private static double misfitToOwnExpectedStats(EntryStats entry) {
    return Math.min(
        entry.moments().bhattacharyyaDistance(entry.reference.expected), OWN_STATS_MISFIT_CAP);
  }

  /**
   * Returns how badly the values of the entry {@code seen} fit the statistics that are expected of
   * the entry {@code place}.
   */
  private static double misfitToExpectedStatsOf(EntryStats seen, EntryStats place, boolean strong) {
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
