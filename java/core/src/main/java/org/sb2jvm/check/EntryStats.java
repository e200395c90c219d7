package org.sb2jvm.check;

import org.sb2jvm.Field;

/** The running totals of one entry of the observation, or of all pixels of one image. */
final class EntryStats {
  /** A value counts as at most this many deviations away, so that one crash decides nothing. */
  private static final double MOST_DEVIATIONS = 15;

  /** The most numbers of a two-dimensional field that is taken for a table and not an image. */
  private static final int LARGEST_TABLE = 1024;

  final Field field;
  final Reference reference;
  final Bounds bounds;
  private final int start;
  private final int size;
  private final double expectedStd;

  /** How many valid values were added. An image adds one for each pixel. */
  long count;

  double least = Double.POSITIVE_INFINITY;
  double greatest = Double.NEGATIVE_INFINITY;
  boolean hasFractions;

  /** How many valid values lay well outside the bounds. */
  long outside;

  /** How many values were not finite, or were no choice of a discrete field. */
  long invalid;

  double firstInvalid;

  private int firstWrongIndex = -1;
  private long changes;
  private double last;
  private double mean;
  private double sumOfSquaredGaps;
  private double sumOfMagnitudes;
  private double sumOfDistances;

  /** Covers {@code size} entries from {@code entry}, which counts from the field's start. */
  EntryStats(Field field, int entry, int size, Reference reference) {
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
    bounds = new Bounds(low, high, reference);
    Moments expected = reference.expected;
    // The stored mean is rounded to a float, which must not count as a distance.
    expectedStd = expected == null ? 0 : Math.max(expected.std, Math.ulp((float) expected.mean));
  }

  /** Returns whether a field's entries are judged together. The exporter has the same rule. */
  static boolean isImage(Field field) {
    int rank = field.shape().length;
    boolean shaped = rank > 2 || (rank == 2 && field.size() > LARGEST_TABLE);
    return shaped && field.size() > 1 && field.kind() == Field.Kind.BOX;
  }

  void add(double[] observation) {
    for (int index = start; index < start + size; index++) {
      double value = observation[index];
      boolean valid = isValid(value);
      boolean beyond = valid && bounds.excess(value) > 0;
      if (firstWrongIndex < 0 && (beyond || !valid)) {
        firstWrongIndex = index;
      }
      if (valid) {
        outside += beyond ? 1 : 0;
        addValid(value);
      } else if (invalid++ == 0) {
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

  private void addValid(double value) {
    if (count > 0 && value != last) {
      changes++;
    }
    last = value;
    count++;
    // Welford's update keeps the digits of a small spread around a large mean.
    double step = value - mean;
    mean += step / count;
    sumOfSquaredGaps += step * (value - mean);
    sumOfMagnitudes += Math.abs(value);
    least = Math.min(least, value);
    greatest = Math.max(greatest, value);
    hasFractions |= value != Math.rint(value);
    if (reference.expected != null) {
      double distance = Math.abs(value - reference.expected.mean) / expectedStd;
      sumOfDistances += Math.min(distance, MOST_DEVIATIONS);
    }
  }

  boolean isBox() {
    return field.kind() == Field.Kind.BOX;
  }

  boolean coversImage() {
    return size > 1;
  }

  long observations() {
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

  /** Returns the mean distance from the expected mean, in expected deviations. */
  double meanDistance() {
    return sumOfDistances / count;
  }

  /** Returns whether the entry holds only 0 and 1, as its reference did. */
  boolean isFlagAsExpected() {
    boolean isFlag = !hasFractions && least >= 0 && greatest <= 1;
    return isFlag && reference.expected.areOfFlag();
  }

  /** Returns how many times too far or too small the values are; 0 with nothing to compare. */
  double timesOff() {
    Moments expected = reference.expected;
    if (expected == null || isConstant()) {
      return 0;
    }
    Moments seen = moments();
    return Math.max(seen.distanceFrom(expected), expected.rootMeanSquare() / seen.rootMeanSquare());
  }

  /** Returns whether the value changed at over half of the steps, as a flag's does not. */
  boolean changesOften() {
    return changes > count / 2;
  }

  /** Returns the entry's index; for an image, that of the first wrong pixel, or else its start. */
  int index() {
    return Math.max(firstWrongIndex, start);
  }

  /** Names the entry for a message. */
  String label() {
    String name = field.name();
    if (coversImage()) {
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
