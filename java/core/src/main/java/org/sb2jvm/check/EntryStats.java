package org.sb2jvm.check;

import org.sb2jvm.Field;

/** Accumulates the statistics of one entry of the observation, or of all pixels of one image. */
final class EntryStats {
  /**
   * A value counts as at most this many standard deviations from the expected mean, so that a few
   * outliers cannot cause a finding.
   */
  private static final double STANDARDIZED_DISTANCE_CAP = 15;

  /**
   * A two-dimensional observation field with more numbers than this is treated as an image, and a
   * smaller one as a table.
   */
  private static final int MAX_SIZE_OF_NON_IMAGE_GRID = 1024;

  final Field field;
  final ExpectedEntryStats reference;
  final EntryBounds bounds;
  private final int start;
  private final int size;
  private final double expectedStd;

  /** This counts the valid values that were added. An image adds one value for each pixel. */
  long count;

  double least = Double.POSITIVE_INFINITY;
  double greatest = Double.NEGATIVE_INFINITY;
  boolean hasFractions;

  /** This counts the valid values that lay well outside the entry's bounds. */
  long outOfBoundsCount;

  /** This counts the values that were not finite, or were not a valid value of a discrete field. */
  long invalidCount;

  double firstInvalid;

  private int firstWrongIndex = -1;
  private long changes;
  private double last;
  private double mean;
  private double sumOfSquaredGaps;
  private double sumOfMagnitudes;
  private double sumOfDistances;

  /**
   * Creates the statistics for {@code size} consecutive numbers of a field, starting at the index
   * {@code entry} within that field.
   */
  EntryStats(Field field, int entry, int size, ExpectedEntryStats reference) {
    this.field = field;
    this.reference = reference;
    this.size = size;
    start = field.offset() + entry;
    double low = field.low(entry);
    double high = field.high(entry);
    for (int i = entry + 1; i < entry + size; i++) {
      low = Math.min(low, field.low(i));
      high = Math.max(high, field.high(i));
    }
    bounds = new EntryBounds(low, high, reference);
    Moments expected = reference.expected;
    // The standard deviation is at least one float step of the mean, so that the rounding of the
    // stored mean does not count as a distance.
    expectedStd = expected == null ? 0 : Math.max(expected.std, Math.ulp((float) expected.mean));
  }

  /**
   * Returns whether an observation field counts as an image, whose pixels are judged together. The
   * Python exporter has the same rule.
   */
  static boolean isImage(Field field) {
    int rank = field.shape().length;
    boolean shaped = rank > 2 || (rank == 2 && field.size() > MAX_SIZE_OF_NON_IMAGE_GRID);
    return shaped && field.size() > 1 && field.kind() == Field.Kind.BOX;
  }

  void addObservation(double[] observation) {
    for (int index = start; index < start + size; index++) {
      double value = observation[index];
      boolean valid = isValid(value);
      boolean beyond = valid && bounds.overstepInRangeWidths(value) > 0;
      if (firstWrongIndex < 0 && (beyond || !valid)) {
        firstWrongIndex = index;
      }
      if (valid) {
        outOfBoundsCount += beyond ? 1 : 0;
        addValidValue(value);
      } else if (invalidCount++ == 0) {
        firstInvalid = value;
      }
    }
  }

  private boolean isValid(double value) {
    if (isBox()) {
      return Float.isFinite((float) value);
    }
    return value == Math.rint(value) && value >= bounds.low && value <= bounds.high;
  }

  private void addValidValue(double value) {
    if (count > 0 && value != last) {
      changes++;
    }
    last = value;
    count++;
    // Welford's algorithm updates the mean and variance, and keeps the digits of a small spread
    // around a large mean.
    double step = value - mean;
    mean += step / count;
    sumOfSquaredGaps += step * (value - mean);
    sumOfMagnitudes += Math.abs(value);
    least = Math.min(least, value);
    greatest = Math.max(greatest, value);
    hasFractions |= value != Math.rint(value);
    if (reference.expected != null) {
      double distance = Math.abs(value - reference.expected.mean) / expectedStd;
      sumOfDistances += Math.min(distance, STANDARDIZED_DISTANCE_CAP);
    }
  }

  boolean isBox() {
    return field.kind() == Field.Kind.BOX;
  }

  boolean isWholeImage() {
    return size > 1;
  }

  long observationCount() {
    return count / size;
  }

  boolean isConstant() {
    return least == greatest;
  }

  Moments moments() {
    return new Moments(mean, Math.sqrt(sumOfSquaredGaps / count));
  }

  /** Returns the mean of the absolute values. */
  double meanMagnitude() {
    return sumOfMagnitudes / count;
  }

  /** Returns the values' mean distance from the expected mean, in expected standard deviations. */
  double meanStandardizedDistance() {
    return sumOfDistances / count;
  }

  /**
   * Returns whether the observation entry holds only 0 and 1, as its stored statistics say it
   * should.
   */
  boolean isBinaryAsExpected() {
    boolean isFlag = !hasFractions && least >= 0 && greatest <= 1;
    return isFlag && reference.expected.areConsistentWithBinaryValues();
  }

  /**
   * Returns how wrong the values look: the larger of their distance from the expected mean, in
   * standard deviations, and the factor by which they are too small. It is 0 for a constant entry,
   * or without expected statistics.
   */
  double mismatchWithExpectedStats() {
    Moments expected = reference.expected;
    if (expected == null || isConstant()) {
      return 0;
    }
    Moments seen = moments();
    return Math.max(
        seen.standardizedDistanceFrom(expected), expected.rootMeanSquare() / seen.rootMeanSquare());
  }

  /**
   * Returns whether the entry's value changed at over half of the steps, which sets a continuous
   * quantity apart from a flag.
   */
  boolean changesOften() {
    return changes > count / 2;
  }

  /**
   * Returns the index in the observation that a finding reports. For an image, that is the first
   * wrong pixel, or else the image's start.
   */
  int observationIndexToReport() {
    return Math.max(firstWrongIndex, start);
  }

  /** Returns the entry's name for a message, such as {@code observation[3] (speed)}. */
  String labelForMessage() {
    String name = field.name();
    if (isWholeImage()) {
      String range = "observation[" + start + " to " + (start + size - 1) + "]";
      return range + (name.isEmpty() ? " (an image)" : " (the image " + name + ")");
    }
    String flatName = "observation[" + start + "]";
    if (name.isEmpty()) {
      return flatName;
    }
    String indexInField = field.size() > 1 ? "[" + (start - field.offset()) + "]" : "";
    return flatName + " (" + name + indexInField + ")";
  }
}
