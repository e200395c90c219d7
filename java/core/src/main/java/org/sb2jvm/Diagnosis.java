package org.sb2jvm;

import static org.sb2jvm.Moments.rounded;
import static org.sb2jvm.ObservationFinding.Kind.NEVER_CHANGES;
import static org.sb2jvm.ObservationFinding.Kind.OUT_OF_BOUNDS;
import static org.sb2jvm.ObservationFinding.Kind.UNLIKE_TRAINING;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * Turns the totals of an {@link ObservationCheck} into findings.
 *
 * <p>The thresholds are wide, because a trained policy visits a much narrower range than all of
 * training did, and one episode differs from the next. docs/observation-check.md gives the false
 * alarms and catches that they lead to, and the command that measures those again.
 */
final class Diagnosis {
  private static final int FEWEST_FOR_DISTANCE = 20;
  private static final int FEWEST_FOR_SMALLNESS = 100;

  private static final double OUTSIDE_SHARE = 0.02;
  private static final double WILD_EXCESS = 5;
  private static final double FAR_FROM_TRAINING = 4.5;
  private static final double FAR_FROM_RECORDED = 2.75;
  private static final double SMALLER_THAN_TRAINING = 40;
  private static final double SMALLER_THAN_RECORDED = 8;
  private static final double SMALLER_THAN_OTHERS = 15;
  private static final int WHITE = 255;

  private final List<Tally> tallies;
  private final Swaps swaps;
  private final Stillness stillness;
  private final double usualSpread;

  Diagnosis(List<Tally> tallies) {
    this.tallies = tallies;
    swaps = new Swaps(tallies);
    stillness = new Stillness(tallies);
    usualSpread = usualSpread(tallies);
  }

  List<ObservationFinding> findings() {
    for (Tally tally : tallies) {
      if (isOutside(tally) || isFar(tally) || isSmall(tally)) {
        swaps.explain(tally);
      }
    }
    List<ObservationFinding> findings = new ArrayList<>();
    for (Tally tally : tallies) {
      ObservationFinding finding = findingFor(tally);
      if (finding != null) {
        findings.add(finding);
      }
    }
    return findings;
  }

  /** Returns the entry's plainest fault, or null. */
  private ObservationFinding findingFor(Tally tally) {
    if (tally.invalid > 0) {
      return invalid(tally);
    }
    if (tally.isConstant() && (isFar(tally) || stillness.isSuspect(tally)) && !isOutside(tally)) {
      return constant(tally);
    }
    if (isOutside(tally)) {
      return outside(tally);
    }
    if (isScaledImage(tally)) {
      String problem =
          "lies within 0 to 1, but its bounds are 0 to 255. It looks divided by 255: pass the"
              + " pixels unscaled.";
      return new ObservationFinding(tally, UNLIKE_TRAINING, WHITE, problem);
    }
    if (isFar(tally) || isSmall(tally) || swaps.partnerOf(tally) != null) {
      return unlike(tally);
    }
    return null;
  }

  private static boolean isOutside(Tally tally) {
    if (tally.outside == 0) {
      return false;
    }
    return tally.outside >= OUTSIDE_SHARE * tally.count || excess(tally) > WILD_EXCESS;
  }

  private static double excess(Tally tally) {
    return Math.max(tally.leeway.excess(tally.least), tally.leeway.excess(tally.greatest));
  }

  private static boolean isFar(Tally tally) {
    Reference reference = tally.reference;
    if (!tally.isBox() || reference.expected == null || tally.count < FEWEST_FOR_DISTANCE) {
      return false;
    }
    boolean isFlag = !tally.hasFractions && tally.least >= 0 && tally.greatest <= 1;
    if (isFlag && reference.expected.fitFlag()) {
      return false; // A trained policy may often set a flag that was rare in training.
    }
    if (!reference.isSharp()) {
      Reference.Recorded recorded = reference.recorded;
      boolean asRecorded =
          recorded != null
              && (float) tally.least >= recorded.least
              && (float) tally.greatest <= recorded.greatest;
      return !asRecorded && tally.meanDistance() > FAR_FROM_TRAINING;
    }
    // A short recording may lack much of the spread, and a short check sees only an episode's
    // start.
    double doubt = 3 / reference.recorded.independent + 60.0 / tally.count;
    return tally.meanDistance() > FAR_FROM_RECORDED * (1 + doubt);
  }

  private boolean isSmall(Tally tally) {
    if (!canBeSmall(tally)) {
      return false;
    }
    Reference reference = tally.reference;
    if (reference.isSharp()) {
      double doubt = 200.0 / tally.count;
      if (tally.meanSize() * SMALLER_THAN_RECORDED * (1 + doubt) < reference.recorded.usualSize) {
        return true;
      }
    }
    // Calm play shrinks most entries, while a wrong unit shrinks a few.
    double share = tally.moments().size() / reference.expected.size();
    return share * SMALLER_THAN_TRAINING < 1 && share * SMALLER_THAN_OTHERS < usualSpread;
  }

  /** An entry that mostly rests, such as a contact force, is small whenever play goes well. */
  private static boolean canBeSmall(Tally tally) {
    Reference reference = tally.reference;
    if (!tally.isBox() || reference.expected == null || tally.count < FEWEST_FOR_SMALLNESS) {
      return false;
    }
    return tally.isLively() && Stillness.variedInTraining(reference.expected);
  }

  /** Returns the median of the entries' spreads, as shares of the expected ones. */
  private static double usualSpread(List<Tally> tallies) {
    List<Double> shares = new ArrayList<>();
    for (Tally tally : tallies) {
      if (canBeSmall(tally)) {
        shares.add(tally.moments().std / tally.reference.expected.std);
      }
    }
    Collections.sort(shares);
    return shares.isEmpty() ? 0 : shares.get(shares.size() / 2);
  }

  private static boolean isScaledImage(Tally tally) {
    boolean ofBytes = tally.coversImage() && tally.leeway.low == 0 && tally.leeway.high == WHITE;
    return ofBytes && tally.hasFractions && tally.greatest <= 1;
  }

  private static ObservationFinding invalid(Tally tally) {
    String expected =
        tally.isBox()
            ? "a finite number within a float's range"
            : "a whole number from " + tally.leeway;
    String problem =
        "was "
            + tally.firstInvalid
            + ", expected "
            + expected
            + ". "
            + share(tally.invalid, tally)
            + " values were invalid.";
    return new ObservationFinding(tally, OUT_OF_BOUNDS, Double.POSITIVE_INFINITY, problem);
  }

  private ObservationFinding outside(Tally tally) {
    String problem =
        "ranges from "
            + rounded(tally.least)
            + " to "
            + rounded(tally.greatest)
            + ", and "
            + share(tally.outside, tally)
            + " values lie well outside its bounds, "
            + tally.leeway
            + ".";
    double strength = Math.max(FAR_FROM_TRAINING * (1 + excess(tally)), timesOff(tally));
    return new ObservationFinding(tally, OUT_OF_BOUNDS, strength, problem + cause(tally));
  }

  private ObservationFinding unlike(Tally tally) {
    Reference reference = tally.reference;
    String problem =
        "has "
            + tally.moments()
            + ", but "
            + reference.source()
            + " had "
            + reference.expected
            + ".";
    return new ObservationFinding(tally, UNLIKE_TRAINING, timesOff(tally), problem + cause(tally));
  }

  private static ObservationFinding constant(Tally tally) {
    Reference reference = tally.reference;
    String problem =
        "never changes: it was "
            + rounded(tally.least)
            + " in all "
            + tally.observations()
            + " observations";
    if (reference.expected != null) {
      problem += ", but " + reference.source() + " had " + reference.expected + ".";
    } else if (reference.recorded != null) {
      problem += ", but it changed in the recorded observations.";
    } else {
      problem +=
          tally.coversImage() ? "." : ". If it is constant in training too, export with --against.";
    }
    return new ObservationFinding(tally, NEVER_CHANGES, SMALLER_THAN_TRAINING, problem);
  }

  private static String share(long part, Tally tally) {
    return part + " of " + (tally.count + tally.invalid);
  }

  /** Returns how many times too far or too small the values are; 0 with nothing to compare. */
  private static double timesOff(Tally tally) {
    Moments expected = tally.reference.expected;
    if (expected == null || tally.isConstant()) {
      return 0;
    }
    Moments seen = tally.moments();
    return Math.max(seen.distanceFrom(expected), expected.size() / seen.size());
  }

  private String cause(Tally tally) {
    Tally partner = swaps.partnerOf(tally);
    return partner != null
        ? " It looks swapped with " + partner.place() + "."
        : LikelyCause.of(tally);
  }
}
