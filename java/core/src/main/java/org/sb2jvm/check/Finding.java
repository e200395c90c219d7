package org.sb2jvm.check;

import org.sb2jvm.ObservationFinding.Kind;

/**
 * Holds the content of an {@link org.sb2jvm.ObservationFinding}: which observation entry looks
 * wrong, and why. It is immutable.
 */
public final class Finding {
  public final int index;
  public final String field;
  public final Kind kind;
  public final String text;

  /**
   * Findings are sorted by this number, which is about the factor by which the entry differs from
   * what is expected.
   */
  final double strength;

  Finding(EntryStats entry, Kind kind, double strength, String problem) {
    this.kind = kind;
    this.strength = strength;
    index = entry.observationIndexToReport();
    field = entry.field.name();
    text = entry.labelForMessage() + " " + problem;
  }
}
