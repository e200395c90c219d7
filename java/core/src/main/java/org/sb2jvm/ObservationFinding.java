package org.sb2jvm;

/** An entry of the observation that looks wrong to an {@link ObservationCheck}. It is immutable. */
public final class ObservationFinding {
  /** What is wrong with an entry. */
  public enum Kind {
    /** It lies well outside its bounds, is not finite, or is no choice of its discrete field. */
    OUT_OF_BOUNDS,
    /** It is far from the values of training, or far smaller than they were. */
    UNLIKE_TRAINING,
    /** It has had one value all along. */
    NEVER_CHANGES
  }

  /** Orders findings. It is about how many times the entry is off. */
  final double strength;

  private final int index;
  private final String field;
  private final Kind kind;
  private final String text;

  ObservationFinding(Tally tally, Kind kind, double strength, String problem) {
    this.kind = kind;
    this.strength = strength;
    index = tally.index();
    field = tally.field.name();
    text = tally.place() + " " + problem;
  }

  /** Returns the entry's index in the flat observation. */
  public int index() {
    return index;
  }

  /** Returns the {@linkplain Field#name name} of the entry's field; empty for a plain space. */
  public String field() {
    return field;
  }

  /** Returns what is wrong. */
  public Kind kind() {
    return kind;
  }

  /** Returns the finding in words, with a likely cause where the numbers suggest one. */
  @Override
  public String toString() {
    return text;
  }
}
