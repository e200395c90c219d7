package org.sb2jvm;

import org.sb2jvm.check.Finding;

/**
 * Describes an entry of the observation that looks wrong to an {@link ObservationCheck}. It is
 * immutable.
 */
public final class ObservationFinding {
  /** Names what is wrong with an entry of the observation. */
  public enum Kind {
    /**
     * The entry lies well outside its bounds, is not finite, or is not a valid value of its
     * discrete field.
     */
    OUT_OF_BOUNDS,
    /** The entry's values are far from those seen in training, or far smaller than they were. */
    UNLIKE_TRAINING,
    /** The entry has had the same value in every observation. */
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

  /**
   * Returns the {@linkplain Field#name name} of the field that holds the entry. The name is empty
   * if the space is no Dict or Tuple.
   */
  public String field() {
    return finding.field;
  }

  /** Returns the kind of problem that the observation entry has. */
  public Kind kind() {
    return finding.kind;
  }

  /** Returns the finding in words, with a likely cause if the evidence for one is strong. */
  @Override
  public String toString() {
    return finding.text;
  }
}
