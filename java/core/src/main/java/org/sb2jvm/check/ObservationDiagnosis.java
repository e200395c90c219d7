package org.sb2jvm.check;

import static org.sb2jvm.ObservationFinding.Kind.NEVER_CHANGES;
import static org.sb2jvm.ObservationFinding.Kind.OUT_OF_BOUNDS;
import static org.sb2jvm.ObservationFinding.Kind.UNLIKE_TRAINING;
import static org.sb2jvm.check.Moments.formatThreeDigits;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/**
 * Turns the statistics of the observations seen so far into findings about the entries that look
 * wrong.
 *
 * <p>The thresholds are wide, because a trained policy visits a much narrower range than all of
 * training did, and one episode differs from the next. docs/observation-check.md gives the false
 * alarms and catches that they lead to, and the command that measures those again.
 */
final class ObservationDiagnosis {
  private static final int MIN_VALUES_TO_JUDGE_MEAN = 20;
  private static final int MIN_VALUES_TO_JUDGE_MAGNITUDE = 100;

  /**
   * An observation entry is reported as out of bounds if at least this share of its values lies
   * well outside its bounds.
   */
  private static final double MAX_SHARE_OUT_OF_BOUNDS = 0.02;

  /**
   * An observation entry is also reported as out of bounds if one value oversteps the allowed range
   * by this many times its width.
   */
  private static final double MAX_OVERSTEP_IN_RANGE_WIDTHS = 5;

  // An observation entry is reported if its values lie this many standard deviations from the
  // expected mean, on average.
  private static final double MAX_STDS_FROM_TRAINING_MEAN = 4.5;
  private static final double MAX_STDS_FROM_RECORDED_MEAN = 2.75;

  // An observation entry is reported as too small by these factors: against training, against
  // recorded play, and against how much the other entries have shrunk.
  private static final double MAX_SHRINK_FACTOR_VS_TRAINING = 40;
  private static final double MAX_SHRINK_FACTOR_VS_RECORDED = 8;
  private static final double MAX_SHRINK_FACTOR_VS_OTHER_ENTRIES = 15;

  /**
   * A likely cause is named for an entry within its bounds only if that entry is this many times
   * further off than every other entry.
   */
  private static final double MIN_MISMATCH_RATIO_TO_NAME_CAUSE = 5;

  private static final int MAX_PIXEL_VALUE = 255;

  private final List<EntryStats> entries;
  private final SwappedEntryDetector swaps;
  private final ConstantEntryDetector constants;
  private final double medianObservedToExpectedStd;

  ObservationDiagnosis(List<EntryStats> entries) {
    this.entries = entries;
    swaps = new SwappedEntryDetector(entries);
    constants = new ConstantEntryDetector(entries);
    medianObservedToExpectedStd = medianObservedToExpectedStd(entries);
  }

  List<Finding> findings() {
    for (EntryStats entry : entries) {
      if (isOutOfBounds(entry)
          || isFarFromExpectedMean(entry)
          || isMuchSmallerThanExpected(entry)) {
        swaps.searchPartnerOfWrongEntry(entry);
      }
    }
    List<Finding> findings = new ArrayList<>();
    for (EntryStats entry : entries) {
      Finding finding = findingFor(entry);
      if (finding != null) {
        findings.add(finding);
      }
    }
    findings.sort(Comparator.comparingDouble(finding -> -finding.strength));
    return findings;
  }

  /**
   * Returns a finding for the first check that the observation entry fails, or null if it passes
   * all.
   */
  private Finding findingFor(EntryStats entry) {
    if (entry.invalidCount > 0) {
      return invalidValueFinding(entry);
    }
    if (entry.isConstant()
        && (isFarFromExpectedMean(entry) || constants.shouldHaveChanged(entry))
        && !isOutOfBounds(entry)) {
      return neverChangesFinding(entry);
    }
    if (isOutOfBounds(entry)) {
      return outOfBoundsFinding(entry);
    }
    if (isImageDividedBy255(entry)) {
      String problem =
          "lies within 0 to 1, but its bounds are 0 to 255. It looks divided by 255: pass the"
              + " pixels unscaled.";
      return new Finding(entry, UNLIKE_TRAINING, MAX_PIXEL_VALUE, problem);
    }
    if (isFarFromExpectedMean(entry)
        || isMuchSmallerThanExpected(entry)
        || swaps.swapPartnerOf(entry) != null) {
      return unlikeTrainingFinding(entry);
    }
    return null;
  }

  private static boolean isOutOfBounds(EntryStats entry) {
    if (entry.outOfBoundsCount == 0) {
      return false;
    }
    return entry.outOfBoundsCount >= MAX_SHARE_OUT_OF_BOUNDS * entry.count
        || largestBoundsOverstep(entry) > MAX_OVERSTEP_IN_RANGE_WIDTHS;
  }

  private static double largestBoundsOverstep(EntryStats entry) {
    return Math.max(
        entry.bounds.overstepInRangeWidths(entry.least),
        entry.bounds.overstepInRangeWidths(entry.greatest));
  }

  private static boolean isFarFromExpectedMean(EntryStats entry) {
    ExpectedEntryStats reference = entry.reference;
    if (!entry.isBox() || reference.expected == null || entry.count < MIN_VALUES_TO_JUDGE_MEAN) {
      return false;
    }
    if (entry.isBinaryAsExpected()) {
      // A 0-or-1 entry is never far off, because a trained policy may often set a flag that was
      // rare in training.
      return false;
    }
    if (!reference.isFromRecording()) {
      ExpectedEntryStats.RecordedStats recorded = reference.recorded;
      boolean asRecorded =
          recorded != null
              && (float) entry.least >= recorded.least
              && (float) entry.greatest <= recorded.greatest;
      return !asRecorded && entry.meanStandardizedDistance() > MAX_STDS_FROM_TRAINING_MEAN;
    }
    // The threshold rises for few samples: a short recording may lack much of the spread, and a
    // short check sees only an episode's start.
    double doubt = 3 / reference.recorded.effectiveSamples + 60.0 / entry.count;
    return entry.meanStandardizedDistance() > MAX_STDS_FROM_RECORDED_MEAN * (1 + doubt);
  }

  private boolean isMuchSmallerThanExpected(EntryStats entry) {
    if (!canJudgeMagnitude(entry)) {
      return false;
    }
    ExpectedEntryStats reference = entry.reference;
    if (reference.isFromRecording()) {
      double doubt = 200.0 / entry.count;
      if (entry.meanMagnitude() * MAX_SHRINK_FACTOR_VS_RECORDED * (1 + doubt)
          < reference.recorded.medianMagnitude) {
        return true;
      }
    }
    // A good policy makes most entries smaller than in training, while a wrong unit shrinks only a
    // few, so the entry is compared with the others too.
    double share = entry.moments().rootMeanSquare() / reference.expected.rootMeanSquare();
    return share * MAX_SHRINK_FACTOR_VS_TRAINING < 1
        && share * MAX_SHRINK_FACTOR_VS_OTHER_ENTRIES < medianObservedToExpectedStd;
  }

  /**
   * Returns whether an observation entry varies enough to be reported as too small. An entry that
   * is mostly constant, such as a contact force, is small whenever play goes well.
   */
  private static boolean canJudgeMagnitude(EntryStats entry) {
    ExpectedEntryStats reference = entry.reference;
    if (!entry.isBox()
        || reference.expected == null
        || entry.count < MIN_VALUES_TO_JUDGE_MAGNITUDE) {
      return false;
    }
    return entry.changesOften() && ConstantEntryDetector.variedInTraining(reference.expected);
  }

  /**
   * Returns the median, over the observation's entries, of the ratio of the observed standard
   * deviation to the expected one.
   */
  private static double medianObservedToExpectedStd(List<EntryStats> entries) {
    List<Double> shares = new ArrayList<>();
    for (EntryStats entry : entries) {
      if (canJudgeMagnitude(entry)) {
        shares.add(entry.moments().std / entry.reference.expected.std);
      }
    }
    Collections.sort(shares);
    return shares.isEmpty() ? 0 : shares.get(shares.size() / 2);
  }

  private static boolean isImageDividedBy255(EntryStats entry) {
    boolean ofBytes =
        entry.isWholeImage() && entry.bounds.low == 0 && entry.bounds.high == MAX_PIXEL_VALUE;
    return ofBytes && entry.hasFractions && entry.greatest <= 1;
  }

  private static Finding invalidValueFinding(EntryStats entry) {
    String expected =
        entry.isBox()
            ? "a finite number within a float's range"
            : "a whole number from " + entry.bounds;
    String problem =
        "was "
            + entry.firstInvalid
            + ", expected "
            + expected
            + ". "
            + formatCountOfTotal(entry.invalidCount, entry)
            + " values were invalid.";
    return new Finding(entry, OUT_OF_BOUNDS, Double.POSITIVE_INFINITY, problem);
  }

  private Finding outOfBoundsFinding(EntryStats entry) {
    String problem =
        "ranges from "
            + formatThreeDigits(entry.least)
            + " to "
            + formatThreeDigits(entry.greatest)
            + ", and "
            + formatCountOfTotal(entry.outOfBoundsCount, entry)
            + " values lie well outside its bounds, "
            + entry.bounds
            + ".";
    double strength =
        Math.max(
            MAX_STDS_FROM_TRAINING_MEAN * (1 + largestBoundsOverstep(entry)),
            entry.mismatchWithExpectedStats());
    return new Finding(entry, OUT_OF_BOUNDS, strength, problem + describeLikelyCause(entry));
  }

  private Finding unlikeTrainingFinding(EntryStats entry) {
    ExpectedEntryStats reference = entry.reference;
    String problem =
        "has "
            + entry.moments()
            + ", but "
            + reference.describeSourceOfStats()
            + " had "
            + reference.expected
            + ".";
    return new Finding(
        entry,
        UNLIKE_TRAINING,
        entry.mismatchWithExpectedStats(),
        problem + describeLikelyCause(entry));
  }

  private static Finding neverChangesFinding(EntryStats entry) {
    ExpectedEntryStats reference = entry.reference;
    String problem =
        "never changes: it was "
            + formatThreeDigits(entry.least)
            + " in all "
            + entry.observationCount()
            + " observations";
    if (reference.expected != null) {
      problem += ", but " + reference.describeSourceOfStats() + " had " + reference.expected + ".";
    } else if (reference.recorded != null) {
      problem += ", but it changed in the recorded observations.";
    } else {
      problem +=
          entry.isWholeImage()
              ? "."
              : ". If it is constant in training too, export with --against.";
    }
    return new Finding(entry, NEVER_CHANGES, MAX_SHRINK_FACTOR_VS_TRAINING, problem);
  }

  private static String formatCountOfTotal(long part, EntryStats entry) {
    return part + " of " + (entry.count + entry.invalidCount);
  }

  /**
   * Returns the sentence about a finding's likely cause with a leading space, or "" for none.
   * Values outside the bounds show a mistake, whatever policy played. Within the bounds, another
   * policy's play shifts and scales entries as a mistake does, but it seldom moves one entry far
   * more than all the others.
   */
  private String describeLikelyCause(EntryStats entry) {
    EntryStats partner = swaps.swapPartnerOf(entry);
    String cause =
        partner == null
            ? LikelyCause.describeLikelyCause(entry)
            : "swapped with " + partner.labelForMessage() + ".";
    if (isOutOfBounds(entry) || (partner != null && isOutOfBounds(partner))) {
      return cause.isEmpty() ? "" : " It looks " + cause;
    }
    if (!cause.isEmpty() && deviatesFarMoreThanOthers(entry, partner)) {
      return " If this policy chose the actions, it looks " + cause;
    }
    return " Other play can cause this too.";
  }

  /**
   * Returns whether an observation entry, or the entry that it looks swapped with, is much further
   * from its expected values than any other entry.
   */
  private boolean deviatesFarMoreThanOthers(EntryStats entry, EntryStats partner) {
    double own =
        Math.max(
            entry.mismatchWithExpectedStats(),
            partner == null ? 0 : partner.mismatchWithExpectedStats());
    for (EntryStats other : entries) {
      if (other != entry
          && other != partner
          && other.mismatchWithExpectedStats() * MIN_MISMATCH_RATIO_TO_NAME_CAUSE > own) {
        return false;
      }
    }
    return own > MIN_MISMATCH_RATIO_TO_NAME_CAUSE;
  }
}
