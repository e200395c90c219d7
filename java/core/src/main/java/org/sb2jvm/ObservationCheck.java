package org.sb2jvm;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;

/**
 * Tells whether an environment's observations look like those that a policy was trained on. It
 * finds mistakes of a port to Java, such as degrees for radians or two swapped entries.
 *
 * <pre>{@code
 * ObservationCheck check = policy.newObservationCheck();
 * check.add(observation);   // At each step of a few whole episodes.
 * check.findings().forEach(System.out::println);
 * }</pre>
 *
 * <p>It keeps running totals and no observation, so its memory is fixed. Threads may share it, and
 * it goes on working after its policy is closed.
 */
public final class ObservationCheck {
  private final Space space;
  private final List<Tally> tallies = new ArrayList<>();
  private final double[] widened;

  ObservationCheck(Space space, Keys keys) {
    this.space = space;
    widened = new double[space.size()];
    Reference[] references = Reference.read(keys.section("check"), space.size());
    for (Field field : space.fields()) {
      if (Tally.isImage(field)) {
        tallies.add(new Tally(field, 0, field.size(), Reference.NONE));
        continue;
      }
      for (int entry = 0; entry < field.size(); entry++) {
        tallies.add(new Tally(field, entry, 1, references[field.offset() + entry]));
      }
    }
  }

  /** Does as {@link #add(double[])}. */
  public synchronized void add(float[] observation) {
    requireLength(Objects.requireNonNull(observation, "The observation is null").length);
    for (int i = 0; i < widened.length; i++) {
      widened[i] = observation[i];
    }
    add(widened);
  }

  /**
   * Adds an observation, exactly as the policy gets it. The array is not kept. A value that the
   * policy would refuse, such as NaN, becomes a finding.
   *
   * @throws IllegalArgumentException if its length is wrong
   */
  public synchronized void add(double[] observation) {
    requireLength(Objects.requireNonNull(observation, "The observation is null").length);
    for (int i = 0; i < tallies.size(); i++) {
      tallies.get(i).add(observation);
    }
  }

  /**
   * Returns what looks wrong in the observations so far: at most one finding for each entry, the
   * strongest first. A wrong entry changes how the policy plays, so later findings may only follow
   * from the first. An empty list does not prove the port right.
   */
  public synchronized List<ObservationFinding> findings() {
    List<ObservationFinding> findings = new Diagnosis(tallies).findings();
    findings.sort(Comparator.comparingDouble(finding -> -finding.strength));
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
