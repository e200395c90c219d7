package org.sb2jvm;

import static org.sb2jvm.Moments.rounded;

/** Words for the factor or the offset that would make a wrong entry right. */
final class LikelyCause {
  private static final double DEGREES = Math.toDegrees(1);

  /** A correction is named only if it leaves at most this {@linkplain Moments#misfit misfit}. */
  private static final double GOOD_FIT = 0.3;

  /** An angle or its rate in radians is rarely larger. */
  private static final double MOST_RADIANS = 15;

  private LikelyCause() {}

  /** Returns a sentence after a space, or nothing where the numbers support none. */
  static String of(Tally tally) {
    if (tally.isConstant()) {
      return "";
    }
    Moments expected = tally.reference.expected;
    if (expected == null) {
      return fromBounds(tally);
    }
    // A policy that gets a wrong entry loses its calm, so the spread overstates a large factor.
    boolean overstated = tally.outside > 0 && tally.moments().size() > DEGREES * expected.size();
    String fromBounds = overstated ? fromBounds(tally) : "";
    return fromBounds.isEmpty() ? fromMoments(tally.moments(), expected) : fromBounds;
  }

  private static String fromMoments(Moments seen, Moments expected) {
    double factor = seen.size() / expected.size();
    boolean hasSign = Math.abs(expected.mean) > expected.std;
    if (hasSign && seen.mean * expected.mean < 0) {
      factor = -factor;
    }
    double asFactor = new Moments(seen.mean / factor, seen.std / Math.abs(factor)).misfit(expected);
    double asOffset = new Moments(expected.mean, seen.std).misfit(expected);
    if (Math.min(asFactor, asOffset) > GOOD_FIT) {
      return "";
    }
    boolean onlySign = factor < -0.8 && factor > -1.25;
    if (onlySign && asFactor <= GOOD_FIT) {
      return " It looks like the wrong sign.";
    }
    if (asOffset < asFactor) {
      return " It looks shifted by an offset of about " + rounded(seen.mean - expected.mean) + ".";
    }
    if (Math.abs(factor) > 0.5 && Math.abs(factor) < 2) {
      return "";
    }
    String sentence = " It looks scaled by a factor of about " + rounded(factor) + ".";
    if (isNearDegrees(factor) && expected.size() < MOST_RADIANS) {
      return sentence + " Degrees in place of radians would give 57.3.";
    }
    if (isNearDegrees(1 / factor) && seen.size() < MOST_RADIANS) {
      return sentence + " Radians in place of degrees would give 0.0175, or 1/57.3.";
    }
    return sentence;
  }

  private static boolean isNearDegrees(double factor) {
    return factor > DEGREES / 3 && factor < DEGREES * 1.5;
  }

  /** Bounds around zero give only the least factor that would explain the values. */
  private static String fromBounds(Tally tally) {
    double low = tally.leeway.low;
    double high = tally.leeway.high;
    boolean fitsSigns = (low < 0 || tally.least >= low) && (high > 0 || tally.greatest <= high);
    boolean spansZero =
        tally.least <= 0.25 * tally.greatest && tally.greatest >= 0.25 * tally.least;
    if (low > 0 || high < 0 || !fitsSigns || !spansZero) {
      return "";
    }
    double factor = Math.max(high > 0 ? tally.greatest / high : 0, low < 0 ? tally.least / low : 0);
    if (factor < 3) {
      return "";
    }
    String sentence = " It looks scaled by a factor of " + rounded(factor) + " or more.";
    double bound = Math.max(-low, high);
    // A bound such as pi or 0.4189 is a whole number of degrees, which shows an angle in radians.
    boolean isAngle = Math.abs(bound * DEGREES - Math.rint(bound * DEGREES)) < 0.005;
    boolean fits = isAngle || (bound < MOST_RADIANS && isNearDegrees(factor));
    if (fits && factor < DEGREES * 1.1) {
      return sentence + " Degrees in place of radians would give 57.3.";
    }
    return sentence;
  }
}
