package org.sb2jvm.check;

/** A Box entry's bounds, and how far a right environment may overstep them. It is immutable. */
final class Bounds {
  /** Gym's environments write the largest float for "no bound". */
  private static final double NO_BOUND = 1e30;

  /** The overstep that is allowed, as a share of the width between the bounds. */
  private static final double MARGIN = 0.25;

  /** A value this many deviations from the mean of training is allowed, whatever the bounds. */
  private static final double TRAINING_DEVIATIONS = 3;

  final double low;
  final double high;

  // The least and the greatest value that is allowed, and the distance between them.
  private final double lowest;
  private final double highest;
  private final double width;

  Bounds(double declaredLow, double declaredHigh, Reference reference) {
    low = declaredLow <= -NO_BOUND ? Double.NEGATIVE_INFINITY : declaredLow;
    high = declaredHigh >= NO_BOUND ? Double.POSITIVE_INFINITY : declaredHigh;
    // Some environments declare bounds that they never keep. What the trainer saw is right too.
    double seenLow = low;
    double seenHigh = high;
    if (reference.recorded != null) {
      seenLow = Math.min(low, reference.recorded.least);
      seenHigh = Math.max(high, reference.recorded.greatest);
    }
    double usualLow = seenLow;
    double usualHigh = seenHigh;
    if (reference.training != null && !reference.isFromRecording()) {
      double reach = TRAINING_DEVIATIONS * reference.training.std;
      usualLow = Math.min(seenLow, reference.training.mean - reach);
      usualHigh = Math.max(seenHigh, reference.training.mean + reach);
    }
    double declaredWidth = widthOf(seenLow, seenHigh, reference.expected);
    lowest = Math.min(seenLow - MARGIN * declaredWidth, usualLow);
    highest = Math.max(seenHigh + MARGIN * declaredWidth, usualHigh);
    width = widthOf(lowest, highest, reference.expected);
  }

  /** Returns the length of an interval, or a stand-in for it if that is infinite or zero. */
  private static double widthOf(double from, double to, Moments expected) {
    double between = to - from;
    if (between > 0 && Double.isFinite(between)) {
      return between;
    }
    double bound = Math.min(Math.abs(from), Math.abs(to));
    double spread = expected == null ? 1 : 2 * expected.std;
    return Double.isFinite(bound) ? Math.max(bound, spread) : spread;
  }

  /** Returns how many widths the value lies beyond the allowed overstep; at most 0 if within. */
  double excess(double value) {
    return Math.max(value - highest, lowest - value) / width;
  }

  /** Returns whether the value is one of the bounds. */
  boolean isBound(double value) {
    return (float) value == low || (float) value == high;
  }

  @Override
  public String toString() {
    return Moments.rounded(low) + " to " + Moments.rounded(high);
  }
}
