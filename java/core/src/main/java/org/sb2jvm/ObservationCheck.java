package org.sb2jvm;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.sb2jvm.check.Finding;
import org.sb2jvm.check.ObservationStats;

/**
 * Tells whether an environment's observations look like those that a policy was trained on. It
 * finds mistakes of a port to Java, such as degrees for radians or two swapped entries.
 *
 * <pre>{@code
 * ObservationCheck check = policy.newObservationCheck();
 * check.add(observation);   // At each step of a few episodes that the policy plays.
 * check.findings().forEach(System.out::println);
 * }</pre>
 *
 * <p>It keeps running totals and no observation, so its memory is fixed. Threads may share it, and
 * it goes on working after its policy is closed.
 */
public final class ObservationCheck {
  private final Space space;
  private final ObservationStats stats;

  /**
   * This array holds a {@code float[]} observation as doubles, so that adding an observation
   * allocates nothing.
   */
  private final double[] widened;

  ObservationCheck(Space space, MetadataReader keys) {
    this.space = space;
    widened = new double[space.size()];
    float[][] training =
        readStatisticsTable(keys, "check.training", ObservationStats.TRAINING_STATS_COLUMN_COUNT);
    float[][] recorded =
        readStatisticsTable(keys, "check.recorded", ObservationStats.RECORDED_STATS_COLUMN_COUNT);
    stats = new ObservationStats(space, training, recorded);
  }

  /**
   * Reads a table of observation statistics from the export's metadata. Each line starts with the
   * index of an observation entry. A missing table gives no lines.
   */
  private float[][] readStatisticsTable(MetadataReader keys, String key, int columns) {
    if (!keys.hasKey(key)) {
      return new float[0][];
    }
    float[][] table = keys.readFloatTable(key, keys.readNonNegativeInt(key + ".entries"), columns);
    for (float[] line : table) {
      if (!(line[0] >= 0 && line[0] < space.size())) {
        throw keys.invalidValueError(key, "indices below " + space.size());
      }
    }
    return table;
  }

  /** Adds a float observation to the check, as {@link #add(double[])} does. */
  public synchronized void add(float[] observation) {
    requireLength(Objects.requireNonNull(observation, "The observation is null").length);
    for (int i = 0; i < widened.length; i++) {
      widened[i] = observation[i];
    }
    add(widened);
  }

  /**
   * Adds an observation to the check, exactly as the policy gets it. The array is not kept. A value
   * that the policy would refuse, such as NaN, becomes a finding.
   *
   * @throws IllegalArgumentException if the observation's length is wrong
   */
  public synchronized void add(double[] observation) {
    requireLength(Objects.requireNonNull(observation, "The observation is null").length);
    stats.add(observation);
  }

  /**
   * Returns what looks wrong in the observations so far: at most one finding for each entry, the
   * strongest first. A wrong entry changes how the policy plays, so later findings may only follow
   * from the first. An empty list does not prove the port right.
   */
  public synchronized List<ObservationFinding> findings() {
    List<ObservationFinding> findings = new ArrayList<>();
    for (Finding finding : stats.findings()) {
      findings.add(new ObservationFinding(finding));
    }
    return Collections.unmodifiableList(findings);
  }

  /** Returns the findings, one on each line, or says that there are none. */
  @Override
  public String toString() {
    List<String> lines = new ArrayList<>();
    for (ObservationFinding finding : findings()) {
      lines.add(finding.toString());
    }
    return lines.isEmpty() ? "No findings" : String.join(System.lineSeparator(), lines);
  }

  private void requireLength(int length) {
    if (length != space.size()) {
      throw new IllegalArgumentException(
          "The observation has " + length + " numbers, expected " + space.size() + " for " + space);
    }
  }
}
