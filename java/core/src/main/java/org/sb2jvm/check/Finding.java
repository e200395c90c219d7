package org.sb2jvm.check;

import org.sb2jvm.ObservationFinding.Kind;

/** The content of an {@link org.sb2jvm.ObservationFinding}. It is immutable. */
public final class Finding {
  public final int index;
  public final String field;
  public final Kind kind;
  public final String text;

  /** Findings are sorted by this number, which is about how many times the entry is off. */
  final double strength;

  Finding(EntryStats entry, Kind kind, double strength, String problem) {
    this.kind = kind;
    this.strength = strength;
    index = entry.index();
    field = entry.field.name();
    text = entry.label() + " " + problem;
  }
}
