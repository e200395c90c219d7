package org.sb2jvm.check;

/**
 * Holds the bounds of one entry of a Box observation, and how far a correct environment may
 * overstep them. It is immutable.
 */
final class EntryBounds {
  /**
   * A bound of at least this magnitude counts as infinite, since Gym's environments write the
   * largest float for "no bound".
   */
  private static final double MIN_MAGNITUDE_OF_INFINITE_BOUND = 1e30;

  /** A value may overstep its bounds by this share of the distance between them. */
  private static final double ALLOWED_OVERSTEP_SHARE = 0.25;

  /**
   * A value within this many standard deviations of the training mean is allowed, whatever the
   * declared bounds.
   */
  private static final double ALLOWED_STDS_FROM_TRAINING_MEAN = 3;

  final double low;
  final double high;

  // These fields are the least and the greatest value that is allowed, and the distance between the
  // two.
  private final double lowest;
  private final double highest;
  private final double width;

  EntryBounds(double declaredLow, double declaredHigh, ExpectedEntryStats reference) {
    low = declaredLow <= -MIN_MAGNITUDE_OF_INFINITE_BOUND ? Double.NEGATIVE_INFINITY : declaredLow;
    high =
        declaredHigh >= MIN_MAGNITUDE_OF_INFINITE_BOUND ? Double.POSITIVE_INFINITY : declaredHigh;
    // Some environments overstep the bounds that they declare, so any value that the trainer saw is
    // allowed too.
    double seenLow = low;
    double seenHigh = high;
    if (reference.recorded != null) {
      seenLow = Math.min(low, reference.recorded.least);
      seenHigh = Math.max(high, reference.recorded.greatest);
    }
    double usualLow = seenLow;
    double usualHigh = seenHigh;
    if (reference.training != null && !reference.isFromRecording()) {
      double reach = ALLOWED_STDS_FROM_TRAINING_MEAN * reference.training.std;
      usualLow = Math.min(seenLow, reference.training.mean - reach);
      usualHigh = Math.max(seenHigh, reference.training.mean + reach);
    }
    double declaredWidth = intervalWidthOrFallback(seenLow, seenHigh, reference.expected);
    lowest = Math.min(seenLow - ALLOWED_OVERSTEP_SHARE * declaredWidth, usualLow);
    highest = Math.max(seenHigh + ALLOWED_OVERSTEP_SHARE * declaredWidth, usualHigh);
    width = intervalWidthOrFallback(lowest, highest, reference.expected);
  }

  /**
   * Returns the length of an interval. If that is infinite or zero, it returns a usable scale
   * instead, from the finite bound and the expected spread.
   */
  private static double intervalWidthOrFallback(double from, double to, Moments expected) {
    double between = to - from;
    if (between > 0 && Double.isFinite(between)) {
      return between;
    }
    double bound = Math.min(Math.abs(from), Math.abs(to));
    double spread = expected == null ? 1 : 2 * expected.std;
    return Double.isFinite(bound) ? Math.max(bound, spread) : spread;
  }

  /**
   * Returns how far a value lies beyond the allowed range, in multiples of that range's width. The
   * result is at most 0 for an allowed value.
   */
  double overstepInRangeWidths(double value) {
    return Math.max(value - highest, lowest - value) / width;
  }

  /** Returns whether the value equals the declared lower or upper bound. */
  boolean equalsDeclaredBound(double value) {
    return (float) value == low || (float) value == high;
  }

  @Override
  public String toString() {
    return Moments.formatThreeDigits(low) + " to " + Moments.formatThreeDigits(high);
  }
}
