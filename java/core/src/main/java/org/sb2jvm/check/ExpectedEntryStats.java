package org.sb2jvm.check;

import java.util.Arrays;

/**
 * Holds the statistics that an export stores about the correct values of one observation entry.
 * docs/format.md defines the keys.
 */
final class ExpectedEntryStats {
  static final ExpectedEntryStats NO_STATS = new ExpectedEntryStats(null, null);

  /**
   * Recorded play that is worth fewer independent samples than this says too little about an
   * entry's spread.
   */
  private static final double MIN_EFFECTIVE_SAMPLES = 2;

  /**
   * These are the statistics that the observation normaliser gathered in training, or null if the
   * export has none.
   */
  final Moments training;

  /**
   * These are the statistics of the real episodes that the export was checked on, or null if there
   * were none.
   */
  final RecordedStats recorded;

  /**
   * New observations are compared with this mean and standard deviation. They come from recorded
   * play if there was enough of it, and else from training. The field is null if neither exists.
   */
  final Moments expected;

  private ExpectedEntryStats(Moments training, RecordedStats recorded) {
    this.training = training;
    this.recorded = recorded;
    boolean enough = recorded != null && recorded.effectiveSamples >= MIN_EFFECTIVE_SAMPLES;
    expected = enough ? recorded.moments : training;
  }

  /**
   * Returns the expected statistics of each of an observation's {@code size} entries, from the
   * export's tables of training and recorded statistics.
   */
  static ExpectedEntryStats[] fromStoredTables(int size, float[][] training, float[][] recorded) {
    ExpectedEntryStats[] references = new ExpectedEntryStats[size];
    Arrays.fill(references, NO_STATS);
    for (float[] line : training) {
      references[(int) line[0]] = new ExpectedEntryStats(new Moments(line[1], line[2]), null);
    }
    for (float[] line : recorded) {
      int index = (int) line[0];
      references[index] =
          new ExpectedEntryStats(references[index].training, new RecordedStats(line));
    }
    return references;
  }

  /**
   * Returns whether the {@link #expected} mean and standard deviation come from recorded play, and
   * not from training.
   */
  boolean isFromRecording() {
    return recorded != null && expected == recorded.moments;
  }

  /** Returns the words for where the {@link #expected} statistics come from, for a message. */
  String describeSourceOfStats() {
    return isFromRecording() ? "the recorded observations" : "training";
  }

  /**
   * Holds an observation entry's statistics in recorded play. Its minimum is rounded down, and its
   * maximum up.
   */
  static final class RecordedStats {
    final Moments moments;
    final double least;
    final double greatest;

    /** This is the median of the entry's absolute values in recorded play. */
    final double medianMagnitude;

    /** This is the share of the recorded steps at which the entry's value changed. */
    final double changeRate;

    /**
     * This is how many independent samples the recorded steps are worth, since neighbouring steps
     * are alike.
     */
    final double effectiveSamples;

    private RecordedStats(float[] row) {
      moments = new Moments(row[1], row[2]);
      least = row[3];
      greatest = row[4];
      medianMagnitude = row[5];
      changeRate = row[6];
      effectiveSamples = row[7];
    }
  }
}
