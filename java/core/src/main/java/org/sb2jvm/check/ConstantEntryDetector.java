package org.sb2jvm.check;

import java.util.List;

/**
 * Decides which observation entries that never change are likely mistakes. Correct environments
 * have many constant entries: a sensor at its limit, a contact that good play avoids, a goal that
 * is set once an episode.
 */
final class ConstantEntryDetector {
  private static final int MIN_OBSERVATIONS = 50;

  /**
   * A constant observation entry is suspect once it would have changed this many times at the rate
   * seen in recorded play.
   */
  private static final int MIN_EXPECTED_CHANGES_TO_REPORT = 50;

  /**
   * An observation entry that changed at less than this share of the recorded steps may stay
   * constant without being wrong.
   */
  private static final double MAX_CHANGE_RATE_OF_RARE_ENTRY = 0.02;

  /**
   * This many observations span several episodes, so even a goal that is set once an episode should
   * have changed in them.
   */
  private static final int STEPS_IN_SEVERAL_EPISODES = 2000;

  /**
   * Normalisers add an epsilon or start from a variance of 1, so they store a standard deviation of
   * up to this much for a constant entry.
   */
  private static final double MAX_STD_OF_CONSTANT_ENTRY = 5e-3;

  /**
   * Stable-Baselines 2's DDPG stores no standard deviation below 0.1, even for a constant entry.
   */
  private static final double SB2_DDPG_STD_FLOOR = 0.1001;

  private int unexplainedCount;
  private boolean allConstant = true;

  ConstantEntryDetector(List<EntryStats> entries) {
    for (EntryStats entry : entries) {
      unexplainedCount += isConstantWithoutReason(entry) ? 1 : 0;
      allConstant &= entry.isConstant();
    }
  }

  static boolean variedInTraining(Moments training) {
    return training.std > MAX_STD_OF_CONSTANT_ENTRY;
  }

  /** Returns whether an observation entry never changed although it should have. */
  boolean shouldHaveChanged(EntryStats entry) {
    if (!entry.isConstant() || entry.observationCount() < MIN_OBSERVATIONS) {
      return false;
    }
    if (entry.isWholeImage()) {
      return allConstant || entry.observationCount() >= STEPS_IN_SEVERAL_EPISODES;
    }
    ExpectedEntryStats reference = entry.reference;
    if (reference.recorded != null) {
      double changes = reference.recorded.changeRate;
      // A constant 1 is excused, because a distance sensor that sees nothing stays at 1.
      boolean saturated = entry.least == 1;
      boolean overdue =
          changes > MAX_CHANGE_RATE_OF_RARE_ENTRY
              && changes * entry.count > MIN_EXPECTED_CHANGES_TO_REPORT;
      return changes > 0.5 || (overdue && !saturated);
    }
    if (!isConstantWithoutReason(entry)) {
      return false;
    }
    // Entries that stay constant for a good reason come in groups, such as the six of a contact
    // force, so only small groups are suspect.
    boolean isGoal = entry.least != 0 && entry.count < STEPS_IN_SEVERAL_EPISODES;
    int largestSuspectGroup = reference.training == null || isGoal ? 1 : 3;
    return allConstant || unexplainedCount <= largestSuspectGroup;
  }

  /**
   * Returns whether an observation entry is constant, although it is not at a limit and was not
   * constant in training.
   */
  private static boolean isConstantWithoutReason(EntryStats entry) {
    if (!entry.isConstant() || !entry.isBox() || entry.isWholeImage()) {
      return false;
    }
    double value = entry.least;
    Moments training = entry.reference.training;
    if (training == null) {
      return Math.abs(value) != 1 && !entry.bounds.equalsDeclaredBound(value);
    }
    boolean saturated =
        value != 0 && (Math.abs(value) == 1 || entry.bounds.equalsDeclaredBound(value));
    boolean floored = (float) value == training.mean && training.std < SB2_DDPG_STD_FLOOR;
    boolean asInTraining = floored || !variedInTraining(training);
    return !saturated && !asInTraining && !training.areConsistentWithBinaryValues();
  }
}
