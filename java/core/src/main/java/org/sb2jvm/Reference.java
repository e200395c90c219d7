package org.sb2jvm;

import java.util.Arrays;

/** What an export knows of one entry's right values. docs/format.md defines the keys. */
final class Reference {
  static final Reference NONE = new Reference(null, null);

  /** Below this many independent values, recorded rows say too little of an entry's spread. */
  private static final double FEWEST_INDEPENDENT = 2;

  /** The normaliser's statistics, or null. */
  final Moments training;

  /** The statistics of the rows given with {@code --against}, or null. */
  final Recorded recorded;

  /** The better of the two to measure distances by, or null. */
  final Moments expected;

  private Reference(Moments training, Recorded recorded) {
    this.training = training;
    this.recorded = recorded;
    boolean enough = recorded != null && recorded.independent >= FEWEST_INDEPENDENT;
    expected = enough ? recorded.moments : training;
  }

  /** Returns the reference of each entry. An export may have none of these keys. */
  static Reference[] read(Keys keys, int size) {
    Reference[] references = new Reference[size];
    Arrays.fill(references, NONE);
    for (float[] row : table(keys, "training", 3, size)) {
      references[(int) row[0]] = new Reference(new Moments(row[1], row[2]), null);
    }
    for (float[] row : table(keys, "recorded", 8, size)) {
      int index = (int) row[0];
      references[index] = new Reference(references[index].training, new Recorded(row));
    }
    return references;
  }

  private static float[][] table(Keys keys, String key, int width, int size) {
    if (!keys.has(key)) {
      return new float[0][];
    }
    float[][] table = keys.table(key, keys.count(key + ".entries"), width);
    for (float[] row : table) {
      if (!(row[0] >= 0 && row[0] < size)) {
        throw keys.invalid(key, "indices below " + size);
      }
    }
    return table;
  }

  /** Returns whether {@link #expected} comes from recorded rows. */
  boolean isSharp() {
    return recorded != null && expected == recorded.moments;
  }

  /** Returns where {@link #expected} comes from, for a message. */
  String source() {
    return isSharp() ? "the recorded observations" : "training";
  }

  /** An entry's figures in the recorded rows. */
  static final class Recorded {
    final Moments moments;
    final double least;
    final double greatest;

    /** The median of the absolute values. */
    final double usualSize;

    /** The share of steps at which the value changed. */
    final double changes;

    /** How many independent values the rows are worth, since neighbouring steps are alike. */
    final double independent;

    private Recorded(float[] row) {
      moments = new Moments(row[1], row[2]);
      least = row[3];
      greatest = row[4];
      usualSize = row[5];
      changes = row[6];
      independent = row[7];
    }
  }
}
