package org.sb2jvm;

import org.sb2jvm.check.Finding;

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

  private final Finding finding;

  ObservationFinding(Finding finding) {
    this.finding = finding;
  }

  /** Returns the entry's index in the flat observation. */
  public int index() {
    return finding.index;
  }

  /** Returns the {@linkplain Field#name name} of the entry's field; empty for a plain space. */
  public String field() {
    return finding.field;
  }

  /** Returns what is wrong. */
  public Kind kind() {
    return finding.kind;
  }

  /** Returns the finding in words, with a likely cause if the evidence for one is strong. */
  @Override
  public String toString() {
    return finding.text;
  }
}
