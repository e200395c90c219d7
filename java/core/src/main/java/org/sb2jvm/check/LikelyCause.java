package org.sb2jvm.check;

import static org.sb2jvm.check.Moments.rounded;

/** Names the factor, offset or sign that would explain a wrong entry. */
final class LikelyCause {
  private static final double DEGREES = Math.toDegrees(1);

  /** A correction is named only if it leaves at most this {@linkplain Moments#misfit misfit}. */
  private static final double GOOD_FIT = 0.3;

  /** An angle or its rate in radians is rarely larger. */
  private static final double MOST_RADIANS = 15;

  private LikelyCause() {}

  /** Returns the words that follow "It looks", or "" if no cause fits the numbers. */
  static String of(EntryStats entry) {
    if (entry.isConstant()) {
      return "";
    }
    Moments expected = entry.reference.expected;
    if (expected == null) {
      return fromBounds(entry);
    }
    // A policy that reads a wrong entry plays more wildly, which widens the entry further. So for a
    // large factor, the bounds give a better estimate than the spread does.
    boolean overstated =
        entry.outside > 0 && entry.moments().rootMeanSquare() > DEGREES * expected.rootMeanSquare();
    String fromBounds = overstated ? fromBounds(entry) : "";
    return fromBounds.isEmpty() ? fromMoments(entry.moments(), expected) : fromBounds;
  }

  private static String fromMoments(Moments seen, Moments expected) {
    double factor = seen.rootMeanSquare() / expected.rootMeanSquare();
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
      return "like the wrong sign.";
    }
    if (asOffset < asFactor) {
      return "shifted by an offset of about " + rounded(seen.mean - expected.mean) + ".";
    }
    if (Math.abs(factor) > 0.5 && Math.abs(factor) < 2) {
      return "";
    }
    String sentence = "scaled by a factor of about " + rounded(factor) + ".";
    if (isNearDegrees(factor) && expected.rootMeanSquare() < MOST_RADIANS) {
      return sentence + " Degrees in place of radians would give 57.3.";
    }
    if (isNearDegrees(1 / factor) && seen.rootMeanSquare() < MOST_RADIANS) {
      return sentence + " Radians in place of degrees would give 0.0175, or 1/57.3.";
    }
    return sentence;
  }

  private static boolean isNearDegrees(double factor) {
    return factor > DEGREES / 3 && factor < DEGREES * 1.5;
  }

  /** Names the least factor that would bring the values within bounds that include zero. */
  private static String fromBounds(EntryStats entry) {
    double low = entry.bounds.low;
    double high = entry.bounds.high;
    boolean fitsSigns = (low < 0 || entry.least >= low) && (high > 0 || entry.greatest <= high);
    boolean spansZero =
        entry.least <= 0.25 * entry.greatest && entry.greatest >= 0.25 * entry.least;
    if (low > 0 || high < 0 || !fitsSigns || !spansZero) {
      return "";
    }
    double factor = Math.max(high > 0 ? entry.greatest / high : 0, low < 0 ? entry.least / low : 0);
    if (factor < 3) {
      return "";
    }
    String sentence = "scaled by a factor of " + rounded(factor) + " or more.";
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
