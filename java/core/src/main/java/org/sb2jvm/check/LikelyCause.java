package org.sb2jvm.check;

import static org.sb2jvm.check.Moments.formatThreeDigits;

/** Names the scale factor, offset or sign error that would explain a wrong observation entry. */
final class LikelyCause {
  private static final double DEGREES_PER_RADIAN = Math.toDegrees(1);

  /**
   * A scale factor or offset is suggested only if undoing it brings the values within this
   * {@linkplain Moments#bhattacharyyaDistance Bhattacharyya distance} of the expected ones.
   */
  private static final double MAX_BHATTACHARYYA_OF_GOOD_FIT = 0.3;

  /** An angle or an angular speed in radians is rarely larger than this. */
  private static final double MAX_USUAL_RADIANS = 15;

  private LikelyCause() {}

  /**
   * Returns the likely cause of a wrong observation entry, worded to follow "It looks". Returns ""
   * if no cause fits the numbers.
   */
  static String describeLikelyCause(EntryStats entry) {
    if (entry.isConstant()) {
      return "";
    }
    Moments expected = entry.reference.expected;
    if (expected == null) {
      return guessCauseFromBounds(entry);
    }
    // A policy that reads a wrongly scaled entry plays erratically, which widens that entry's
    // spread further. So the bounds estimate a large scale factor better than the spread does.
    boolean overstated =
        entry.outOfBoundsCount > 0
            && entry.moments().rootMeanSquare() > DEGREES_PER_RADIAN * expected.rootMeanSquare();
    String fromBounds = overstated ? guessCauseFromBounds(entry) : "";
    return fromBounds.isEmpty() ? guessCauseFromMoments(entry.moments(), expected) : fromBounds;
  }

  private static String guessCauseFromMoments(Moments seen, Moments expected) {
    double factor = seen.rootMeanSquare() / expected.rootMeanSquare();
    boolean hasSign = Math.abs(expected.mean) > expected.std;
    if (hasSign && seen.mean * expected.mean < 0) {
      factor = -factor;
    }
    double asFactor =
        new Moments(seen.mean / factor, seen.std / Math.abs(factor))
            .bhattacharyyaDistance(expected);
    double asOffset = new Moments(expected.mean, seen.std).bhattacharyyaDistance(expected);
    if (Math.min(asFactor, asOffset) > MAX_BHATTACHARYYA_OF_GOOD_FIT) {
      return "";
    }
    boolean onlySign = factor < -0.8 && factor > -1.25;
    if (onlySign && asFactor <= MAX_BHATTACHARYYA_OF_GOOD_FIT) {
      return "like the wrong sign.";
    }
    if (asOffset < asFactor) {
      return "shifted by an offset of about " + formatThreeDigits(seen.mean - expected.mean) + ".";
    }
    if (Math.abs(factor) > 0.5 && Math.abs(factor) < 2) {
      return "";
    }
    String sentence = "scaled by a factor of about " + formatThreeDigits(factor) + ".";
    if (isNearDegreesPerRadian(factor) && expected.rootMeanSquare() < MAX_USUAL_RADIANS) {
      return sentence + " Degrees in place of radians would give 57.3.";
    }
    if (isNearDegreesPerRadian(1 / factor) && seen.rootMeanSquare() < MAX_USUAL_RADIANS) {
      return sentence + " Radians in place of degrees would give 0.0175, or 1/57.3.";
    }
    return sentence;
  }

  private static boolean isNearDegreesPerRadian(double factor) {
    return factor > DEGREES_PER_RADIAN / 3 && factor < DEGREES_PER_RADIAN * 1.5;
  }

  /**
   * Describes the least scale factor that explains values outside bounds that include zero, or
   * returns "" if no factor does.
   */
  private static String guessCauseFromBounds(EntryStats entry) {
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
    String sentence = "scaled by a factor of " + formatThreeDigits(factor) + " or more.";
    double bound = Math.max(-low, high);
    // A bound such as pi or 0.4189 is a whole number of degrees when converted, which shows that
    // the entry is an angle in radians.
    boolean isAngle =
        Math.abs(bound * DEGREES_PER_RADIAN - Math.rint(bound * DEGREES_PER_RADIAN)) < 0.005;
    boolean fits = isAngle || (bound < MAX_USUAL_RADIANS && isNearDegreesPerRadian(factor));
    if (fits && factor < DEGREES_PER_RADIAN * 1.1) {
      return sentence + " Degrees in place of radians would give 57.3.";
    }
    return sentence;
  }
}
