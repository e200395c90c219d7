package org.sb2jvm.check;

import java.util.Arrays;

/** What an export knows of one entry's right values. docs/format.md defines the keys. */
final class Reference {
  static final Reference NONE = new Reference(null, null);

  /** Below this many independent values, recorded rows say too little of an entry's spread. */
  private static final double FEWEST_INDEPENDENT = 2;

  /** The normaliser's statistics, or null. */
  final Moments training;

  /** The statistics of the real play that the export was checked on, or null. */
  final Recorded recorded;

  /** The moments to compare with: the recorded ones if they suffice, else training's, or null. */
  final Moments expected;

  private Reference(Moments training, Recorded recorded) {
    this.training = training;
    this.recorded = recorded;
    boolean enough = recorded != null && recorded.independent >= FEWEST_INDEPENDENT;
    expected = enough ? recorded.moments : training;
  }

  /** Returns the reference of each of {@code size} entries, from the export's two tables. */
  static Reference[] forEachEntry(int size, float[][] training, float[][] recorded) {
    Reference[] references = new Reference[size];
    Arrays.fill(references, NONE);
    for (float[] line : training) {
      references[(int) line[0]] = new Reference(new Moments(line[1], line[2]), null);
    }
    for (float[] line : recorded) {
      int index = (int) line[0];
      references[index] = new Reference(references[index].training, new Recorded(line));
    }
    return references;
  }

  /** Returns whether {@link #expected} comes from recorded rows. */
  boolean isFromRecording() {
    return recorded != null && expected == recorded.moments;
  }

  /** Returns where {@link #expected} comes from, for a message. */
  String source() {
    return isFromRecording() ? "the recorded observations" : "training";
  }

  /** An entry's statistics in recorded play. Its extremes are rounded outwards. */
  static final class Recorded {
    final Moments moments;
    final double least;
    final double greatest;

    /** The median of the absolute values. */
    final double medianMagnitude;

    /** The share of steps at which the value changed. */
    final double changes;

    /** How many independent values the rows are worth, since neighbouring steps are alike. */
    final double independent;

    private Recorded(float[] row) {
      moments = new Moments(row[1], row[2]);
      least = row[3];
      greatest = row[4];
      medianMagnitude = row[5];
      changes = row[6];
      independent = row[7];
    }
  }
}
