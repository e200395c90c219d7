package org.sb2jvm;

/** The running totals of one entry of the observation, or of all pixels of one image. */
final class Tally {
  /** A value counts as at most this many deviations away, so that one crash decides nothing. */
  private static final double FARTHEST = 15;

  /** The most numbers of a two-dimensional field that is taken for a table and not an image. */
  private static final int LARGEST_TABLE = 1024;

  final Field field;
  final Reference reference;
  final Leeway leeway;
  private final int start;
  private final int size;
  private final double unit;

  /** The valid values so far. An image adds one for each pixel. */
  long count;

  double least = Double.POSITIVE_INFINITY;
  double greatest = Double.NEGATIVE_INFINITY;
  boolean hasFractions;
  long outside;
  long invalid;
  double firstInvalid;

  private int firstOffender = -1;
  private long changes;
  private double last;
  private double mean;
  private double squares;
  private double sizes;
  private double deviations;

  /** Covers {@code size} entries from {@code entry}, which counts from the field's start. */
  Tally(Field field, int entry, int size, Reference reference) {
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
    leeway = new Leeway(low, high, reference);
    Moments expected = reference.expected;
    // The stored mean is rounded to a float, which must not count as a distance.
    unit = expected == null ? 0 : Math.max(expected.std, Math.ulp((float) expected.mean));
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
      boolean beyond = valid && leeway.excess(value) > 0;
      if (firstOffender < 0 && (beyond || !valid)) {
        firstOffender = index;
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
    return value == Math.rint(value) && value >= leeway.low && value <= leeway.high;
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
    squares += step * (value - mean);
    sizes += Math.abs(value);
    least = Math.min(least, value);
    greatest = Math.max(greatest, value);
    hasFractions |= value != Math.rint(value);
    if (reference.expected != null) {
      deviations += Math.min(Math.abs(value - reference.expected.mean) / unit, FARTHEST);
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
    return new Moments(mean, Math.sqrt(squares / count));
  }

  /** Returns the mean of the absolute values. */
  double meanSize() {
    return sizes / count;
  }

  /** Returns the mean distance from the expected mean, in expected deviations. */
  double meanDistance() {
    return deviations / count;
  }

  /** Returns whether it changes at most steps, unlike a flag or a contact force. */
  boolean isLively() {
    return changes > count / 2;
  }

  /** Returns the entry's index; for an image, that of the first wrong pixel, or else its start. */
  int index() {
    return Math.max(firstOffender, start);
  }

  /** Names the entry for a message. */
  String place() {
    String name = field.name();
    if (coversImage()) {
      String range = "observation[" + start + " to " + (start + size - 1) + "]";
      return range + (name.isEmpty() ? " (an image)" : " (the image " + name + ")");
    }
    String place = "observation[" + start + "]";
    if (name.isEmpty()) {
      return place;
    }
    return place + " (" + name + (field.size() > 1 ? "[" + (start - field.offset()) + "])" : ")");
  }
}
