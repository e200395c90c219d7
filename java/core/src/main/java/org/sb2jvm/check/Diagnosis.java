package org.sb2jvm.check;

import static org.sb2jvm.ObservationFinding.Kind.NEVER_CHANGES;
import static org.sb2jvm.ObservationFinding.Kind.OUT_OF_BOUNDS;
import static org.sb2jvm.ObservationFinding.Kind.UNLIKE_TRAINING;
import static org.sb2jvm.check.Moments.rounded;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/**
 * Turns the running totals of the entries into findings.
 *
 * <p>The thresholds are wide, because a trained policy visits a much narrower range than all of
 * training did, and one episode differs from the next. docs/observation-check.md gives the false
 * alarms and catches that they lead to, and the command that measures those again.
 */
final class Diagnosis {
  private static final int FEWEST_FOR_DISTANCE = 20;
  private static final int FEWEST_FOR_SMALLNESS = 100;

  /** An entry is out of bounds if this share of its values is. */
  private static final double OUTSIDE_SHARE = 0.02;

  /** An entry is also out of bounds if one value oversteps them by this many widths. */
  private static final double WILD_EXCESS = 5;

  // An entry is far off if its values lie this many deviations from the mean, on average.
  private static final double FAR_FROM_TRAINING = 4.5;
  private static final double FAR_FROM_RECORDED = 2.75;

  // An entry is too small if its values are this many times smaller.
  private static final double SMALLER_THAN_TRAINING = 40;
  private static final double SMALLER_THAN_RECORDED = 8;
  private static final double SMALLER_THAN_OTHERS = 15;

  /**
   * Within the bounds, an entry gets a cause only if it is this many times as far off as others.
   */
  private static final double STANDS_OUT = 5;

  private static final int WHITE = 255;

  private final List<EntryStats> entries;
  private final SwappedEntries swaps;
  private final ConstantEntries constants;
  private final double usualSpread;

  Diagnosis(List<EntryStats> entries) {
    this.entries = entries;
    swaps = new SwappedEntries(entries);
    constants = new ConstantEntries(entries);
    usualSpread = usualSpread(entries);
  }

  List<Finding> findings() {
    for (EntryStats entry : entries) {
      if (isOutside(entry) || isFar(entry) || isSmall(entry)) {
        swaps.explain(entry);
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

  /** Returns the finding of the first rule that the entry breaks, or null. */
  private Finding findingFor(EntryStats entry) {
    if (entry.invalid > 0) {
      return invalid(entry);
    }
    if (entry.isConstant() && (isFar(entry) || constants.isSuspect(entry)) && !isOutside(entry)) {
      return constant(entry);
    }
    if (isOutside(entry)) {
      return outside(entry);
    }
    if (isScaledImage(entry)) {
      String problem =
          "lies within 0 to 1, but its bounds are 0 to 255. It looks divided by 255: pass the"
              + " pixels unscaled.";
      return new Finding(entry, UNLIKE_TRAINING, WHITE, problem);
    }
    if (isFar(entry) || isSmall(entry) || swaps.partnerOf(entry) != null) {
      return unlike(entry);
    }
    return null;
  }

  private static boolean isOutside(EntryStats entry) {
    if (entry.outside == 0) {
      return false;
    }
    return entry.outside >= OUTSIDE_SHARE * entry.count || excess(entry) > WILD_EXCESS;
  }

  private static double excess(EntryStats entry) {
    return Math.max(entry.bounds.excess(entry.least), entry.bounds.excess(entry.greatest));
  }

  private static boolean isFar(EntryStats entry) {
    Reference reference = entry.reference;
    if (!entry.isBox() || reference.expected == null || entry.count < FEWEST_FOR_DISTANCE) {
      return false;
    }
    if (entry.isFlagAsExpected()) {
      return false; // A trained policy may often set a flag that was rare in training.
    }
    if (!reference.isFromRecording()) {
      Reference.Recorded recorded = reference.recorded;
      boolean asRecorded =
          recorded != null
              && (float) entry.least >= recorded.least
              && (float) entry.greatest <= recorded.greatest;
      return !asRecorded && entry.meanDistance() > FAR_FROM_TRAINING;
    }
    // A short recording may lack much of the spread, and a short check sees only an episode's
    // start.
    double doubt = 3 / reference.recorded.independent + 60.0 / entry.count;
    return entry.meanDistance() > FAR_FROM_RECORDED * (1 + doubt);
  }

  private boolean isSmall(EntryStats entry) {
    if (!canBeSmall(entry)) {
      return false;
    }
    Reference reference = entry.reference;
    if (reference.isFromRecording()) {
      double doubt = 200.0 / entry.count;
      if (entry.meanMagnitude() * SMALLER_THAN_RECORDED * (1 + doubt)
          < reference.recorded.medianMagnitude) {
        return true;
      }
    }
    // Calm play shrinks most entries, while a wrong unit shrinks a few.
    double share = entry.moments().rootMeanSquare() / reference.expected.rootMeanSquare();
    return share * SMALLER_THAN_TRAINING < 1 && share * SMALLER_THAN_OTHERS < usualSpread;
  }

  /** An entry that mostly rests, such as a contact force, is small whenever play goes well. */
  private static boolean canBeSmall(EntryStats entry) {
    Reference reference = entry.reference;
    if (!entry.isBox() || reference.expected == null || entry.count < FEWEST_FOR_SMALLNESS) {
      return false;
    }
    return entry.changesOften() && ConstantEntries.variedInTraining(reference.expected);
  }

  /** Returns the median of the entries' spreads, as shares of the expected ones. */
  private static double usualSpread(List<EntryStats> entries) {
    List<Double> shares = new ArrayList<>();
    for (EntryStats entry : entries) {
      if (canBeSmall(entry)) {
        shares.add(entry.moments().std / entry.reference.expected.std);
      }
    }
    Collections.sort(shares);
    return shares.isEmpty() ? 0 : shares.get(shares.size() / 2);
  }

  private static boolean isScaledImage(EntryStats entry) {
    boolean ofBytes = entry.coversImage() && entry.bounds.low == 0 && entry.bounds.high == WHITE;
    return ofBytes && entry.hasFractions && entry.greatest <= 1;
  }

  private static Finding invalid(EntryStats entry) {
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
            + share(entry.invalid, entry)
            + " values were invalid.";
    return new Finding(entry, OUT_OF_BOUNDS, Double.POSITIVE_INFINITY, problem);
  }

  private Finding outside(EntryStats entry) {
    String problem =
        "ranges from "
            + rounded(entry.least)
            + " to "
            + rounded(entry.greatest)
            + ", and "
            + share(entry.outside, entry)
            + " values lie well outside its bounds, "
            + entry.bounds
            + ".";
    double strength = Math.max(FAR_FROM_TRAINING * (1 + excess(entry)), entry.timesOff());
    return new Finding(entry, OUT_OF_BOUNDS, strength, problem + cause(entry));
  }

  private Finding unlike(EntryStats entry) {
    Reference reference = entry.reference;
    String problem =
        "has "
            + entry.moments()
            + ", but "
            + reference.source()
            + " had "
            + reference.expected
            + ".";
    return new Finding(entry, UNLIKE_TRAINING, entry.timesOff(), problem + cause(entry));
  }

  private static Finding constant(EntryStats entry) {
    Reference reference = entry.reference;
    String problem =
        "never changes: it was "
            + rounded(entry.least)
            + " in all "
            + entry.observations()
            + " observations";
    if (reference.expected != null) {
      problem += ", but " + reference.source() + " had " + reference.expected + ".";
    } else if (reference.recorded != null) {
      problem += ", but it changed in the recorded observations.";
    } else {
      problem +=
          entry.coversImage() ? "." : ". If it is constant in training too, export with --against.";
    }
    return new Finding(entry, NEVER_CHANGES, SMALLER_THAN_TRAINING, problem);
  }

  private static String share(long part, EntryStats entry) {
    return part + " of " + (entry.count + entry.invalid);
  }

  /**
   * Returns what to say of the cause, after a space. Play keeps to the bounds, so values outside
   * them show a mistake. Within them, other play shifts and scales entries as a mistake does, but
   * it seldom moves one entry far more than all the others.
   */
  private String cause(EntryStats entry) {
    EntryStats partner = swaps.partnerOf(entry);
    String cause =
        partner == null ? LikelyCause.of(entry) : "swapped with " + partner.label() + ".";
    if (isOutside(entry) || (partner != null && isOutside(partner))) {
      return cause.isEmpty() ? "" : " It looks " + cause;
    }
    if (!cause.isEmpty() && standsOut(entry, partner)) {
      return " If this policy chose the actions, it looks " + cause;
    }
    return " Other play can cause this too.";
  }

  /** Returns whether the entry, or its partner if any, is much farther off than any other entry. */
  private boolean standsOut(EntryStats entry, EntryStats partner) {
    double own = Math.max(entry.timesOff(), partner == null ? 0 : partner.timesOff());
    for (EntryStats other : entries) {
      if (other != entry && other != partner && other.timesOff() * STANDS_OUT > own) {
        return false;
      }
    }
    return own > STANDS_OUT;
  }
}
